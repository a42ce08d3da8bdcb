"""Installing the OpenClaw plugin, and the plugin in Node with stand-ins for OpenClaw."""

import json
import os
import shutil
import subprocess

import pytest

from codex_browser.jobs import control
from codex_browser.jobs.telegram.messages import COMMANDS
from codex_browser.jobs.telegram.routing import Routing, Sender
from codex_browser.service.scope import Scope
from tests.support.cli import run_here
from tests.support.jobs import PLAN

OPENCLAW = """\
#!/bin/sh
echo "$2" >> "$HOME/calls"
case $2 in
install) mkdir -p extensions && cp -r "$3" extensions/codex-browser ;;
uninstall) rm -r extensions/codex-browser ;;
esac
"""
GATEWAY = """
const { default: plugin } = await import(process.argv[1]);
const commands = {}, sent = [];
let press, service, onSend = () => {};
const sendPayload = async ({ to, payload }) => {
  sent.push({ to, ...payload });
  onSend();
  const cause = new Error("Telegram sendmessage timed out after 60000ms");
  if (sent.length === 1) throw new Error("Network request failed", { cause });
};
plugin.register({
  logger: { warn() {} },
  runtime: { channel: { outbound: { loadAdapter: async () => ({ sendPayload }) } } },
  registerCommand: ({ name, handler }) => (commands[name] = handler),
  registerInteractiveHandler: ({ handler }) => (press = handler),
  registerService: (given) => (service = given),
});
const from = (id, channel = "telegram") => ({ channel, senderId: id, to: `telegram:${id}` });
const news = new Promise((resolve) => (onSend = resolve));
service.start();
await news;
const data = sent[0].channelData.telegram.buttons[0][0].callback_data;
const auth = { isAuthorizedSender: true };
await press({ ...from("9999"), auth, callback: { chatId: "4242", data } });
await commands.jobs(from("9999"));
await commands.jobs(from("4242", "discord"));
await commands.jobs(from("4242"));
await commands.job({ ...from("4242"), args: "shop Forwarded, perhaps" });
service.stop();
console.log(JSON.stringify({ commands: Object.keys(commands), sent }));
"""


@pytest.fixture
def state(user_home, tmp_path, monkeypatch):
    program = tmp_path / "bin/openclaw"
    program.parent.mkdir()
    program.write_text(OPENCLAW)
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    (user_home / ".openclaw").mkdir()
    (user_home / ".openclaw/openclaw.json").write_text("{}")
    return user_home / ".openclaw"


def test_it_is_shown_installed_and_taken_back(state, user_home):
    assert "openclaw plugins install" in run_here("telegram", "install", "--dry-run").stdout
    assert "add --yes" in run_here("telegram", "install", check=False).stderr
    assert not list(user_home.rglob("relay.json"))
    assert "api.registerCommand" in run_here("telegram", "install", "--yes").stderr
    assert (state / "extensions/codex-browser/index.js").exists()
    run_here("telegram", "uninstall", "--yes")
    assert not list(user_home.rglob("relay.json"))
    assert "does not have the plugin" in run_here("telegram", "uninstall").stdout
    assert (user_home / "calls").read_text().split() == ["install", "enable", "uninstall"]


def test_without_such_an_agent_it_points_to_the_bot():
    assert "needs no plugin" in run_here("telegram", "install", check=False).stderr


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")
def test_it_carries_news_and_commands_for_listed_users_only(state, agent):
    agent.script(PLAN)
    Routing("plugin", Scope([agent.home]), print).hear(
        Sender("4242", "4242"), "/job shop a <b> & c"
    )
    run_here("telegram", "install", "--yes")
    entry = state / "extensions/codex-browser/index.js"
    argv = ["node", "--input-type=module", "-e", GATEWAY, entry]
    seen = json.loads(subprocess.check_output(argv, timeout=60))
    assert seen["commands"] == list(COMMANDS)
    (job,) = control.list_jobs()
    assert (job.state, job.notice) == ("waiting", None)
    plan, listing, question = seen["sent"]
    assert "Start this job in shop?" in question["text"]
    assert "1. Multiply" in plan["text"]
    assert listing == {"to": "4242", "text": f"<pre>{job.id} waiting: a &lt;b&gt; &amp; c</pre>"}
