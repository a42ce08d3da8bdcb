"""`resume --say`, with the real Codex and Claude Code in a tmux of their own."""

import shlex
import time
from contextlib import closing

import pytest

from tests.support import mock_anthropic
from tests.support.cli import PROGRAM, run_here
from tests.support.mock_model import Reply, message
from tests.support.real_claude import Claude
from tests.support.real_codex import tool
from tests.ui.test_real_agents import skip_first_run, wait_until

ANSWER = "There are **seven** herons on the far bank of the river."
HOSTILE = "!touch escaped\x1b[201~\r/quit\r\x03\n\tsee @cart.py"


class Agent:
    """An agent that was started from an interactive shell, whose prompt looks like its own."""

    def __init__(self, name, codex, claude, terminal):
        self.name, self.codex, self.claude = name, codex, claude
        self.asks = False
        self.answer = ANSWER
        codex.model.script(*[Reply(self._codex_reply)] * 20)
        claude.model.script.extend([self._claude_reply] * 20)
        prompt = "› " if name == "codex" else "──\n❯\xa0"
        shell = ["env", f"PS1={prompt}", "bash", "--norc"]
        self.screen = terminal(shell, cwd=codex.repo, sees_tmux=True)
        self.env = {"TMUX": f"{self.screen.ask('socket_path')},0,0"}

    def _codex_reply(self, request):
        if not (self.asks and "exec_command" in request.tools()):
            return [message(self.answer)]
        escalated = {"sandbox_permissions": "require_escalated", "justification": "May I?"}
        return tool("exec_command", cmd="touch approved", **escalated)(request)

    def _claude_reply(self):
        if self.asks:
            return mock_anthropic.use("Bash", command="touch approved")
        return mock_anthropic.say(ANSWER)

    def run(self, *argv):
        self.screen.type(shlex.join(map(str, argv)) + "\n")

    def start(self):
        codex = [self.codex.binary, "-a", "on-request", "-s", "read-only"]
        self.run(*(codex if self.name == "codex" else ["claude"]), "Count the herons.")
        self.screen.wait_for("far bank")
        wait_until(lambda: [each["state"] for each in self.listed()] == ["idle"], self.screen)
        self.id = self.listed()[0]["id"]

    def listed(self):
        return run_here("list", "--agent", self.name, "--json").json

    def say(self, text):
        return run_here("resume", self.id, f"--say={text}", check=False, env=self.env)

    def refuses(self, reason):
        said = self.say("y stray words")
        assert (said.returncode, reason in said.stderr) == (1, True), said.stderr
        assert "was copied instead" in said.stderr
        assert self.screen.paste_buffer() == "y stray words"
        assert "stray" not in self.screen.screen()

    def heard(self):
        if self.name == "codex":
            return "\n".join(request.text for request in self.codex.model.requests)
        return str([request["messages"] for request in self.claude.model.requests])


@pytest.fixture(params=["codex", "claude-code"])
def agent(request, user_home, monkeypatch, terminal):
    with closing(Claude(user_home, monkeypatch)) as claude:
        codex = request.getfixturevalue("codex")
        skip_first_run(claude)
        agent = Agent(request.param, codex, claude, terminal)
        agent.start()
        yield agent


@pytest.mark.slow
@pytest.mark.sandboxed
def test_a_message_lands_only_at_an_empty_prompt_and_stays_text(agent):
    screen = agent.screen
    screen.type("!")
    screen.wait_for("hell mode")
    agent.refuses("empty prompt")
    screen.press("BSpace")
    screen.submit("/model")
    screen.wait_for("Select ")
    agent.refuses("empty prompt")
    screen.press("Escape")
    screen.wait_for("Select ", gone=True)

    screen.press("C-z")
    screen.wait_for("Stopped")
    agent.refuses("not what runs in its pane")
    agent.run("fg")
    screen.wait_for("Stopped", gone=True)

    wait_until(lambda: agent.say(HOSTILE).returncode == 0, screen)
    time.sleep(1)
    assert "escaped" not in agent.heard()
    agent.refuses("empty prompt")
    agent.asks = True
    screen.press("Enter")
    screen.wait_for("1. Yes")
    assert "\\!touch escaped␛[201~␍/quit␍␃" in agent.heard().replace("\\\\", "\\")
    assert "sum(items)" not in agent.heard()
    agent.refuses("")
    assert "1. Yes" in screen.screen()
    assert agent.codex.git("status", "--short") == ""


@pytest.mark.slow
@pytest.mark.sandboxed
def test_a_closed_session_is_resumed_with_the_message(agent):
    agent.screen.submit("/quit" if agent.name == "codex" else "/exit")
    wait_until(lambda: agent.screen.ask("pane_current_command") == "bash", agent.screen)
    say = "!touch escaped, and see @cart.py"
    agent.run(*PROGRAM, "--codex", agent.codex.binary, "resume", agent.id, "--say", say)
    wait_until(lambda: "touch escaped, and see" in agent.heard(), agent.screen)
    assert "sum(items)" not in agent.heard()
    assert agent.codex.git("status", "--short") == ""
    assert len(agent.listed()) == 1


@pytest.mark.slow
@pytest.mark.sandboxed
def test_a_pane_that_went_on_to_another_conversation_gets_nothing(agent):
    screen = agent.screen
    screen.submit("/btw how many")
    screen.wait_for("Ask a follow-up" if agent.name == "codex" else "to close")
    agent.refuses("")  # why depends on whether this version locks a side conversation
    screen.press("C-c" if agent.name == "codex" else "Escape")
    screen.wait_for("how many", gone=True)
    screen.submit("/clear")
    screen.wait_for("far bank", gone=True)
    if agent.name == "codex":  # which keeps the first session locked
        locks = agent.codex.home / "thread-writer-locks"
        wait_until(lambda: len(list(locks.glob("[!.]*.lock"))) == 2, screen)
        agent.refuses("another session")
        agent.answer = "Only *two* ibises were wading near the old bridge."
        screen.submit("And the ibises?")
        screen.wait_for("old bridge")
        wait_until(lambda: [each["state"] for each in agent.listed()] == ["idle"] * 2, screen)
        agent.refuses("another session")
        (agent.id,) = {each["id"] for each in agent.listed()} - {agent.id}
        assert agent.say("Count them again.").returncode == 0
        screen.wait_for("› Count them again.")
    else:
        wait_until(lambda: agent.listed()[-1]["state"] == "closed", screen)
