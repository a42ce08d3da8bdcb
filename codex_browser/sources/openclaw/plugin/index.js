// Carries Telegram's job commands and buttons to `codex-browser telegram relay`, and its messages
// back. The relay decides who is heard and what is said. No model and no shell takes part.
import { spawn } from "node:child_process";
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const ID = "codex-browser";
const COMMANDS = {
  job: "Start a job: PROJECT TASK",
  jobs: "Show the latest jobs, or one",
  jobdeny: "Send a plan back: PLAN REASON",
  jobcancel: "End a job",
  jobresume: "Take up a job that has stopped",
};
const NEWS_MS = 2_000;
const LAST_RETRY_MS = 60_000;
// A job's agents and checks inherit the relay's environment.
const GATEWAY_SECRET = /^(TELEGRAM|OPENCLAW)_.*(TOKEN|PASSWORD|SECRET)/;

function startRelay(logger, onEnd) {
  const { command, variables } = JSON.parse(readFileSync(new URL("relay.json", import.meta.url)));
  const inherited = Object.entries(process.env).filter(([name]) => !GATEWAY_SECRET.test(name));
  const env = { ...Object.fromEntries(inherited), ...variables };
  const child = spawn(command[0], command.slice(1), { env });
  const waiting = []; // it answers in order
  const warn = (text) => logger.warn(`${ID}: ${text}`);
  createInterface(child.stdout).on("line", (line) => waiting.shift()?.resolve(line));
  createInterface(child.stderr).on("line", warn);
  child.on("error", warn);
  child.stdin.on("error", warn);
  child.on("close", () => {
    onEnd();
    for (const { reject } of waiting) reject(new Error("the relay has ended"));
  });
  return {
    stop: () => child.stdin.end(),
    ask(request) {
      child.stdin.write(`${JSON.stringify(request)}\n`);
      return new Promise((resolve, reject) => waiting.push({ resolve, reject })).then(JSON.parse);
    },
  };
}

// OpenClaw reads text as Markdown or HTML. In a <pre> it is neither, and its links get no preview.
function literal(text) {
  const escaped = text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  return `<pre>${escaped}</pre>`;
}

// Telegram probably has a message whose answer came too late, so another try would repeat it.
function wasAnsweredLate(error, depth = 0) {
  if (!error || depth > 5) return false;
  if (/timed out after|Headers Timeout/i.test(error.message ?? "")) return true;
  return wasAnsweredLate(error.cause ?? error.error, depth + 1);
}

export default {
  id: ID,
  name: "codex-browser jobs",
  register(api) {
    let relay, timer;
    const ask = (request) => (relay ??= startRelay(api.logger, () => (relay = null))).ask(request);

    async function send({ chat, account }, { text, buttons }) {
      const telegram = await api.runtime.channel.outbound.loadAdapter("telegram");
      const row = buttons.map(({ label, data }) => ({ text: label, callback_data: data }));
      const channelData = row.length ? { telegram: { buttons: [row] } } : undefined;
      await telegram.sendPayload({
        cfg: api.config,
        to: chat,
        accountId: account || undefined,
        formatting: { parseMode: "HTML" },
        payload: { text: literal(text), channelData },
      });
    }

    async function route(ctx, chat, event) {
      const sender = { user: ctx.senderId ?? "", chat, account: ctx.accountId ?? "" };
      const answer = await ask({ ...sender, ...event });
      if (answer) await send(sender, answer);
      return Boolean(answer);
    }

    // Whether all of it was delivered. The rest is offered again.
    async function tellNews() {
      let delivered = true;
      for (const news of await ask("news")) {
        try {
          await send(news, news.message).catch((error) => {
            if (!wasAnsweredLate(error)) throw error;
            api.logger.warn(`${ID}: a message to ${news.chat} was not confirmed in time`);
          });
          await ask({ job: news.job, notice: news.notice });
        } catch (error) {
          api.logger.warn(`${ID}: a message to ${news.chat} failed (${error.name})`);
          delivered = false;
        }
      }
      return delivered;
    }

    function keepTelling(pause) {
      timer = setTimeout(async () => {
        const delivered = await tellNews().catch(() => false);
        if (timer) keepTelling(delivered ? NEWS_MS : Math.min(2 * pause, LAST_RETRY_MS));
      }, pause);
    }

    for (const [name, description] of Object.entries(COMMANDS)) {
      api.registerCommand({
        name,
        description,
        channels: ["telegram"],
        acceptsArgs: true,
        requireAuth: true,
        async handler(ctx) {
          // Another channel's ids could be the same numbers.
          if (ctx.channel !== "telegram") return { text: "Jobs are taken from Telegram only." };
          const chat = (ctx.to ?? "").replace(/^telegram:/, "");
          // OpenClaw does not say whether a message is old or forwarded, so a new job asks first.
          await route(ctx, chat, { text: `/${name} ${ctx.args ?? ""}`, confirm: true });
          return { suppressReply: true };
        },
      });
    }

    api.registerInteractiveHandler({
      channel: "telegram",
      namespace: ID,
      async handler(ctx) {
        const { chatId, data } = ctx.callback;
        if (ctx.auth.isAuthorizedSender && (await route(ctx, chatId, { press: data }))) {
          await ctx.respond.clearButtons().catch(() => {}); // an earlier press has removed them
        }
        return { handled: true }; // or the press would go to the model
      },
    });

    api.registerService({
      id: ID,
      start: () => keepTelling(NEWS_MS),
      stop() {
        clearTimeout(timer);
        timer = null;
        relay?.stop();
      },
    });
  },
};
