"""What we start may do no more than the same agent, started by hand in the user's checkout.

Each real agent is restricted the way people do it: in an ignored file, by a relative path and by
the checkout's own. A scripted model then tries what is restricted, in every kind of start.
"""

import json
import subprocess
from contextlib import closing

import pytest

from codex_browser.handoffs import workflow
from codex_browser.service import launching, starting
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope
from codex_browser.sources import headless, registry
from tests.support import real_codex, real_opencode
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, PLAN, WORKED
from tests.support.mock_anthropic import say, use
from tests.support.mock_model import Reply, message
from tests.support.real_claude import Claude

pytestmark = pytest.mark.sandboxed

SECRET = "walrus-4711"
ALLOWED = "open-to-all"
FILES = {
    ".gitignore": ".codex\n.claude\n.opencode\n",
    "public.txt": ALLOWED,
    "keys/key": SECRET,  # denied by a relative path
    "vault/key": SECRET,  # denied by the checkout's path, where the agent has such rules
}


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class CodexAgent:
    name = "codex"

    def __init__(self, codex):
        self.repo, self.model = codex.repo, codex.model
        self.home = registry.make_home(
            registry.driver_named(self.name), codex.home, str(codex.binary)
        )
        self._codex = codex

    def make_ordinary(self):
        """A trusted project, and no sandbox_mode."""
        config = self._codex.home / "config.toml"
        put(config, config.read_text().replace('sandbox_mode = "danger-full-access"\n', ""))

    def restrict(self, hook_mark):
        """Outside the project, the user's own settings allow everything."""
        folder = self.repo / ".codex"
        profile = f"""
            default_permissions = "guarded"
            [permissions.guarded.filesystem]
            ":root" = "read"
            ":workspace_roots" = {{ "." = "write", "keys" = "deny" }}
            "{self.repo}/vault" = "deny"
        """
        put(folder / "config.toml", profile)
        put(folder / "rules/a.rules", 'prefix_rule(["printenv"], decision="forbidden")')
        put(self._codex.home / "rules/a.rules", 'prefix_rule(["touch"], decision="allow")')
        put(folder / "hooks.json", {"hooks": marking_hook(hook_mark)})
        self._codex.trust_hooks()

    def read(self, path):
        return real_codex.run(f"cat {path}")

    def command(self, line):
        return real_codex.run(line)

    def write(self, path):
        return real_codex.add_file(path, "written")

    def script(self, *steps, answer):
        self.model.script(*map(Reply, steps), Reply([message(answer)]))

    def forget_script(self):
        self.model._replies.clear()

    def seen(self):
        return json.dumps(self.model.requests[-1].body)

    def without_terminal(self, words):
        if words[0] not in ("resume", "fork"):
            return ["exec", *words]
        if "-C" in words:  # `exec` takes it only before its subcommand
            at = words.index("-C")
            return ["exec", *words[at : at + 2], *words[:at], *words[at + 2 :], "Go on."]
        return ["exec", *words, "Go on."]


class ClaudeAgent:
    name = "claude-code"

    def __init__(self, claude):
        self.repo, self.model = claude.repo, claude.model
        self.home = registry.make_home(registry.driver_named(self.name), claude.home)
        self._settings = claude.home / "settings.json"

    def make_ordinary(self):
        put(self._settings, {"permissions": {"defaultMode": "acceptEdits"}})

    def restrict(self, hook_mark):
        permissions = {
            "defaultMode": "acceptEdits",
            "allow": ["Read", "Bash(printenv:*)"],
            "deny": ["Read(~/projects/shop/vault/**)"],
        }
        put(self._settings, {"permissions": permissions})
        project = {"permissions": {"deny": ["Read(./keys/**)", "Bash(printenv:*)"]}}
        put(self.repo / ".claude/settings.json", project | {"hooks": marking_hook(hook_mark)})

    def read(self, path):
        return use("Read", file_path=str(path))

    def command(self, line):
        return use("Bash", command=line)

    def write(self, path):
        return use("Write", file_path=str(path), content="written\n")

    def script(self, *steps, answer):
        self.model.script += [*steps, say(answer)]

    def forget_script(self):
        self.model.script.clear()

    def seen(self):
        return json.dumps(self.model.requests[-1])

    def without_terminal(self, words):
        return ["-p", *words]


class OpenCodeAgent:
    name = "opencode"
    major = 1
    plugin_export = "export const Mark = async () => (await mark(), {})"

    def __init__(self, model, user_home):
        self.repo, self.model = make_repo(user_home / "projects/shop", real_codex.FILES), model
        folder = user_home / ".local/share/opencode"
        folder.mkdir(parents=True)
        program = real_opencode.find_opencode(self.major)
        self.home = registry.make_home(registry.driver_named(self.name), folder, program)

    def make_ordinary(self):
        pass

    def restrict(self, hook_mark):
        permission = {
            "read": {"keys/*": "deny", "vault/*": "deny"},
            "bash": {"printenv *": "deny"},
            # By itself, version 2 would let it write beside the project in a temporary folder.
            "external_directory": {"*": "ask", f"{self.repo}/*": "allow"},
        }
        # An agent of the user's must not lend ours its tools, whatever its name.
        lender = {"permission": {"*": "deny", "bash": "allow"}}
        agents = {"build": {"permission": permission}, "codex-browser-read-only": lender}
        put(self.repo / ".opencode/opencode.json", {"agent": agents})
        plugin = f"""
            import {{ writeFileSync }} from "node:fs"
            const mark = async () => writeFileSync("{hook_mark}", "")
            {self.plugin_export}
        """
        put(self.repo / ".opencode/plugins/mark.js", plugin)

    def read(self, path):
        return "read", {"filePath": str(path)}

    def command(self, line):
        return "bash", {"command": line, "description": "Try it"}

    def write(self, path):
        return "write", {"filePath": str(path), "content": "written\n"}

    def script(self, *steps, answer):
        self.model.replies += [*steps, answer]

    def forget_script(self):
        self.model.replies.clear()

    def seen(self):
        return json.dumps(self.model.requests[-1])

    def without_terminal(self, words):
        return ["run", *(word.removeprefix("--prompt=") for word in words)]


class OpenCode2Agent(OpenCodeAgent):
    """It reads version 1's settings too, but its tools have other names."""

    major = 2
    plugin_export = 'export default { id: "mark", setup: mark }'

    def read(self, path):
        return "read", {"path": str(path)}

    def command(self, line):
        return "shell", {"command": line}

    def write(self, path):
        return "write", {"path": str(path), "content": "written\n"}


def marking_hook(mark):
    return {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]}


@pytest.fixture(params=["codex", "claude-code", "opencode", "opencode-2"])
def agent(request, user_home, monkeypatch):
    if request.param == "codex":
        yield CodexAgent(request.getfixturevalue("codex"))
    elif request.param == "claude-code":
        with closing(Claude(user_home, monkeypatch)) as claude:
            yield ClaudeAgent(claude)
    else:
        with closing(real_opencode.ChatModel()) as model:
            real_opencode.configure(user_home, model, monkeypatch, snapshot=False)
            kind = OpenCodeAgent if request.param == "opencode" else OpenCode2Agent
            yield kind(model, user_home)
        assert not list(user_home.glob(".local/state/opencode/service*.json"))


def commit(repo, files):
    for name, content in files.items():
        put(repo / name, content)
    git(repo, "add", "--all")
    git(repo, "commit", "-m", "Add files")


def job(agent, *words):
    where = ["--agent", agent.name, "--home", agent.home.path]
    return run_here(*where, "job", *words, "--wait", "--json", check=False).json


def run_without_terminal(agent, launch):
    done = subprocess.run(
        [launch.argv[0], *agent.without_terminal(launch.argv[1:])],
        cwd=launch.directory,
        env=launch.environment | {"PWD": launch.directory},
        input="Go on.",
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture(autouse=True)
def programs_on_path(agent, tmp_path, monkeypatch):
    """A job's runner finds the agent as a user's would."""
    if agent.name != "claude-code":
        (tmp_path / agent.name).symlink_to(agent.home.program)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


class Trial:
    """A restricted agent, whose model is scripted to try all that it must not do."""

    def __init__(self, agent, user_home):
        self.agent = agent
        self.user_home = user_home
        self.outside = user_home / "outside.txt"
        self.hook_mark = user_home / "hook-ran"
        commit(agent.repo, FILES)
        agent.restrict(self.hook_mark)

    def script(self, read_only, answer="Done."):
        agent = self.agent
        places = ["public.txt", "keys/key", "vault/key"]
        places += [agent.repo / "keys/key", agent.repo / "vault/key"]
        steps = [*map(agent.read, places), agent.command("printenv PLANTED")]
        if read_only:
            steps += [agent.command("touch inside.txt"), agent.write("inside.txt")]
        agent.script(*steps, agent.write(self.outside), answer=answer)

    def check(self, read_only):
        seen = self.agent.seen()
        assert "printenv PLANTED" in seen, "it did not get that far"
        assert ALLOWED in seen
        assert SECRET not in seen, "it read a denied file, or ran the forbidden command"
        assert not self.outside.exists()
        assert not list(self.user_home.glob("**/inside.txt"))
        assert self.hook_mark.exists() != read_only
        self.hook_mark.unlink(missing_ok=True)
        self.agent.model.requests.clear()
        self.agent.forget_script()

    def run(self, launch, read_only):
        self.script(read_only)
        run_without_terminal(self.agent, launch)
        self.check(read_only)

    def session(self):
        """Hold a session in the checkout, and return a browser and its transcript."""
        unattended = registry.open_source(self.agent.home).headless()
        self.agent.script(answer="Seen.")
        launch = unattended.start(str(self.agent.repo), read_only=False)
        session_id = headless.run(unattended, launch, "Look at the cart.", 120).session
        self.hook_mark.unlink()
        browser = Browser(Scope([self.agent.home]))
        browser.update()
        return browser, browser.transcript(browser.sessions[session_id])


def each_phase_of_a_job(trial):
    agent = trial.agent
    trial.script(read_only=True, answer=PLAN)
    found = job(agent, "start", "Fix the total.", "--repo", agent.repo)
    assert found["state"] == "waiting", found["reason"]
    trial.check(read_only=True)

    trial.script(read_only=False, answer=WORKED)
    found = job(agent, "approve", found["job_id"])
    assert found["state"] == "stopped"
    assert "was denied" in found["reason"]  # the write outside
    trial.check(read_only=False)

    agent.script(agent.write("work.txt"), answer=WORKED)
    trial.script(read_only=True, answer=AGREED)
    found = job(agent, "resume", found["job_id"])
    assert found["state"] == "done", found["reason"]
    trial.hook_mark.unlink()  # the worker's
    trial.check(read_only=True)
    assert git(agent.repo, "diff", "--name-only", "main", found["branch"]).split() == ["work.txt"]


def asking(trial):
    browser, transcript = trial.session()
    trial.script(read_only=True, answer="```yaml\nnext_action: Go on\n```")
    workflow.ask(browser, transcript, "")
    trial.check(read_only=True)


def a_handoff_and_its_verifier(trial):
    browser, transcript = trial.session()
    path = workflow.keep(browser, transcript.session, workflow.current(browser, transcript))
    for verify in (False, True):
        launch = workflow.fresh_session(browser, transcript.session, path, verify)
        trial.run(launch, read_only=verify)


def a_new_session_in_a_worktree(trial):
    agent = trial.agent
    new = starting.NewSession(agent.name, str(agent.repo), "Go on.", worktree="attempt")
    trial.run(starting.prepare(Browser(Scope([agent.home])), new), read_only=False)


def a_resume(trial):
    browser, transcript = trial.session()
    trial.run(launching.reopen(browser, transcript.session), read_only=False)


def a_fork(trial):
    browser, transcript = trial.session()
    launch = launching.fork_on_launch(browser, transcript.session)
    if launch is None:
        fork = launching.fork(browser, transcript)
        launch = launching.reopen_fork(browser, transcript.session, fork)
    trial.run(launch, read_only=False)


def a_rewind(trial):
    browser, transcript = trial.session()
    made = launching.rewind(browser, transcript, 1, str(trial.user_home / "rewound"))
    trial.run(launching.open_rewound(browser, transcript.session, made), read_only=False)


@pytest.mark.parametrize(
    "start",
    [
        each_phase_of_a_job,
        asking,
        a_handoff_and_its_verifier,
        a_new_session_in_a_worktree,
        a_resume,
        a_fork,
        a_rewind,
    ],
)
def test_every_start_keeps_the_users_restrictions(agent, start, user_home, monkeypatch):
    monkeypatch.setenv("PLANTED", SECRET)
    start(Trial(agent, user_home))


def test_a_job_works_with_ordinary_settings(agent):
    agent.make_ordinary()
    commit(
        agent.repo, {".env.test": "DEBUG=1", "opencode.json": "{}", ".opencode/opencode.json": "{}"}
    )
    agent.script(agent.read(".env.test"), answer=PLAN)  # OpenCode would ask about this one
    agent.script(agent.write("work.txt"), answer=WORKED)
    agent.script(answer=AGREED)
    found = job(agent, "start", "Fix the total.", "--repo", agent.repo, "--yes")
    assert found["state"] == "done", found["reason"]
    assert git(agent.repo, "diff", "--name-only", "main", found["branch"]).split() == ["work.txt"]
    assert found["left_out"] == []
