"""`make test-agents`: the newest release of each agent writes a session, and we read it.

Its name keeps it out of `make test`. AGENTS names the folder in which the agents are installed.
"""

import json
import os
import subprocess
import sys
import time
import uuid
from contextlib import closing
from pathlib import Path

import pytest

from codex_browser.sources import registry
from tests.support import mock_anthropic, real_claude, real_codex, real_opencode
from tests.support.git import make_repo
from tests.support.mock_gemini import MockGemini
from tests.support.real_opencode import ChatModel
from tests.support.tmux import Terminal

INSTALLED = Path(os.environ.get("AGENTS") or Path(__file__).parents[2] / ".agents/newest").resolve()
PROMPTS = ["Name a tea.", "Run the check."]
ANSWERS = ["Sencha.", "It failed."]
COMMAND = "echo checked; exit 3"
SECONDS = 180


class Agent:
    """A real agent on PATH, set up to talk only to a scripted model."""

    name = program = shell_tool = ""
    model_class = ChatModel

    def __init__(self, user_home, monkeypatch, cli):
        self.home = user_home
        self.monkeypatch = monkeypatch
        self.cli = cli
        self.repo = user_home / "projects/shop"
        self.path = INSTALLED / self.name / "node_modules/.bin" / self.program
        assert self.path.exists(), f"{self.path} is not installed"
        monkeypatch.setenv("PATH", str(self.path.parent), prepend=os.pathsep)
        self.model = self.open_model()
        if not self.repo.exists():
            make_repo(self.repo, {"README.md": "# Shop\n"})
        self.set_up()

    def open_model(self):
        return self.model_class()

    def set_up(self):
        pass

    def close(self):
        self.model.close()

    def write(self, name, settings):
        (self.home / name).parent.mkdir(parents=True, exist_ok=True)
        (self.home / name).write_text(json.dumps(settings))

    def export(self, **variables):
        for name, value in variables.items():
            self.monkeypatch.setenv(name, value)

    def run(self, *arguments):
        done = subprocess.run(
            [self.path, *arguments], cwd=self.repo, env=os.environ | {"PWD": str(self.repo)},
            stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=SECONDS,
        )  # fmt: skip
        assert done.returncode == 0, done.stdout + done.stderr

    def shell_call(self):
        return self.shell_tool, {"command": COMMAND, "description": "Check"}

    def record(self):
        self.model.replies.extend([ANSWERS[0], self.shell_call(), ANSWERS[1]])
        self.run(*self.turn(PROMPTS[0], resume=False))
        self.run(*self.turn(PROMPTS[1], resume=True))

    def sessions(self):
        return self.cli("list", "--all", "--agent", self.name, "--json").json

    def turns(self, session_id):
        return self.cli("show", session_id, "--json").json["turns"]


class Codex(Agent):
    name = program = "codex"

    def open_model(self):
        self.export(OTHER_CODEX=str(self.path))
        return real_codex.Codex(self.home / ".codex", self.repo)

    def record(self):
        thread = self.model.start()
        thread.turn(PROMPTS[0], answer=ANSWERS[0])
        thread.turn(PROMPTS[1], real_codex.run(COMMAND), answer=ANSWERS[1])
        thread.close()


class Claude(Agent):
    name = "claude-code"
    program = "claude"

    def open_model(self):
        self.export(TEST_CLAUDE=str(self.path))
        return real_claude.Claude(self.home, self.monkeypatch)

    def record(self):
        session = self.model.turn(None, PROMPTS[0], answer=ANSWERS[0])
        check = mock_anthropic.use("Bash", command=COMMAND)
        self.model.turn(session, PROMPTS[1], check, answer=ANSWERS[1])


class OpenCode(Agent):
    name = program = "opencode"
    shell_tool = "shell"

    def set_up(self):
        real_opencode.configure(self.home, self.model, self.monkeypatch)

    def turn(self, prompt, resume):
        # Without --standalone, it starts a service that outlives the test.
        return ["run", "--standalone", *(["--continue"] if resume else []), *prompt.split()]


class OpenClaw(Agent):
    name = program = "openclaw"

    def set_up(self):
        self.session = str(uuid.uuid4())
        self.export(OPENCLAW_OFFLINE="1", OPENCLAW_DISABLE_BONJOUR="1", OPENCLAW_NO_AUTO_UPDATE="1")
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "apiKey": "made-up",
            "api": "openai-completions",
            "models": [{"id": "scripted", "name": "Scripted", "contextWindow": 200_000}],
        }
        defaults = {
            "model": {"primary": "mock/scripted"},
            "utilityModel": "",
            "workspace": str(self.repo),
            "skipBootstrap": True,
        }
        settings = {
            "update": {"checkOnStart": False},
            "models": {"providers": {"mock": provider}, "catalogRefresh": {"enabled": False}},
            "agents": {"defaults": defaults},
            "memory": {"search": {"enabled": False}},
            "plugins": {"enabled": False},
        }
        self.write(".openclaw/openclaw.json", settings)

    def shell_call(self):
        return "exec", {"command": COMMAND}

    def turn(self, prompt, resume):
        return ["agent", "--local", "--session-id", self.session, "--message", prompt]


class Copilot(Agent):
    name = program = "copilot"
    shell_tool = "bash"
    ready = "\N{HEAVY RIGHT-POINTING ANGLE QUOTATION MARK ORNAMENT}"

    def set_up(self):
        self.write(".copilot/config.json", {"trusted_folders": [str(self.repo)], "banner": "never"})
        self.export(
            COPILOT_OFFLINE="true",
            COPILOT_AUTO_UPDATE="false",
            COPILOT_PROVIDER_BASE_URL=f"{self.model.url}/v1",
            COPILOT_PROVIDER_API_KEY="made-up",
            COPILOT_MODEL="gpt-4.1",
        )

    def turn(self, prompt, resume):
        return ["--allow-all", *(["--continue"] if resume else []), "-p", prompt]


class Gemini(Agent):
    name = program = "gemini"
    shell_tool = "run_shell_command"
    model_class = MockGemini
    ready = "Type your message"

    def set_up(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
            "model": {"name": "gemini-2.5-pro"},
            "tools": {"useRipgrep": False},
        }
        self.write(".gemini/settings.json", settings)
        self.write(".gemini/trustedFolders.json", {str(self.repo): "TRUST_FOLDER"})
        self.export(GEMINI_API_KEY="made-up", GOOGLE_GEMINI_BASE_URL=self.model.url)

    def turn(self, prompt, resume):
        return ["--yolo", *(["--resume", "latest"] if resume else []), "-p", prompt]


class Pi(Agent):
    name = program = "pi"
    ready = "scripted"

    def set_up(self):
        provider = {
            "baseUrl": f"{self.model.url}/v1",
            "api": "openai-completions",
            "apiKey": "made-up",
            "models": [{"id": "scripted", "contextWindow": 128_000}],
        }
        self.write(".pi/agent/models.json", {"providers": {"mock": provider}})
        self.write(
            ".pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "scripted"}
        )
        self.export(PI_OFFLINE="1", PI_TELEMETRY="0", PI_SKIP_VERSION_CHECK="1")

    def shell_call(self):
        return "bash", {"command": COMMAND}

    def turn(self, prompt, resume):
        return [*(["--continue"] if resume else []), "-p", prompt]


def each_of(*classes):
    return pytest.mark.parametrize("agent", classes, indirect=True, ids=lambda each: each.name)


@pytest.fixture
def agent(request, user_home, monkeypatch, cli):
    with closing(request.param(user_home, monkeypatch, cli)) as agent:
        yield agent


def wait_until(condition):
    deadline = time.monotonic() + SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.5)


def launcher_of(agent):
    return registry.open_source(registry.usual_home(registry.driver_named(agent.name))).launcher()


@each_of(Codex, Claude, OpenCode, OpenClaw, Copilot, Gemini, Pi)
def test_two_turns_are_read(agent, cli):
    agent.record()
    (session,) = agent.sessions()
    turns = agent.turns(session["id"])
    assert [turn["prompt"] for turn in turns] == PROMPTS
    assert [turn["answer"] for turn in turns] == ANSWERS
    assert [turn["status"] for turn in turns] == ["completed"] * 2
    assert [(each["command"], each["exit_code"]) for each in turns[1]["commands"]] == [(COMMAND, 3)]
    assert session["context_tokens"]
    (report,) = cli("doctor", "--agent", agent.name, "--json").json["homes"]
    assert (report["unreadable"], report["damaged"], report["unknown_records"]) == ([], [], {})


@each_of(Copilot, Gemini, Pi)
def test_a_resume_goes_on_in_the_session(agent):
    agent.record()
    (session,) = agent.sessions()
    agent.model.replies.append("Assam, then.")
    with closing(Terminal([sys.executable, "-m", "codex_browser", "resume", session["id"]])) as tty:
        if agent.name == "copilot":
            assert "--allow-all" in tty.wait_for("Go on?")
            tty.press("y", "Enter")
        tty.wait_for(ANSWERS[1], timeout=SECONDS)
        tty.wait_for(agent.ready, timeout=SECONDS)
        time.sleep(3)  # it draws its box before it listens
        tty.submit("Another tea.")
        tty.wait_for("Assam, then.", timeout=SECONDS)
        assert ANSWERS[0] in json.dumps(agent.model.requests[-1])
        wait_until(lambda: [each["state"] for each in agent.sessions()] == ["idle"])
    assert [turn["prompt"] for turn in agent.turns(session["id"])] == [*PROMPTS, "Another tea."]


@each_of(OpenCode, Copilot, Pi)
def test_a_resume_sends_its_message_as_text(agent):
    agent.record()
    (session,) = agent.sessions()
    agent.model.replies.append("Assam, then.")
    resume = [sys.executable, "-m", "codex_browser", "resume", session["id"]]
    with closing(Terminal([*resume, "--say", "/init another tea."])) as tty:
        if agent.name == "copilot":
            tty.wait_for("Go on?")
            tty.press("y", "Enter")
        tty.wait_for("Assam, then.", timeout=SECONDS)
    sent = json.dumps(agent.model.requests[-1])
    assert ANSWERS[0] in sent and "/init another tea." in sent


@each_of(Copilot, Gemini, Pi)
def test_a_start_attaches_no_file_that_its_prompt_quotes(agent):
    (agent.repo / "secret.txt").write_text("aardvark")
    prompt = "Continue: tea\n\n/clear\nIt said @secret.txt there. (@secret.txt) \\@secret.txt"
    launch = launcher_of(agent).start(str(agent.repo), prompt, read_only=False)
    with closing(Terminal(launch.argv, cwd=launch.directory)):
        wait_until(lambda: agent.model.requests)
    sent = json.dumps(agent.model.requests[0])
    assert "/clear" in sent and "secret.txt there." in sent
    assert "aardvark" not in sent and "<tagged_files>" not in sent


@each_of(Pi)
def test_pi_forks_at_a_turn_and_can_be_held_to_reading(agent, cli):
    agent.record()
    (session,) = agent.sessions()
    original = Path(session["files"][0]).read_bytes()
    for options, prompts in ((["--turn", "1"], PROMPTS[:1]), ([], PROMPTS)):
        fork = cli("fork", session["id"], *options, "--no-launch", "--json").json
        assert fork["forked_from"] == session["id"]
        assert [turn["prompt"] for turn in agent.turns(fork["id"])] == prompts
    assert Path(session["files"][0]).read_bytes() == original
    assert len(agent.model.requests) == 3
    agent.run("-p", *launcher_of(agent).start(str(agent.repo), "Verify", read_only=True).arguments)
    assert [tool["function"]["name"] for tool in agent.model.requests[-1]["tools"]] == ["read"]
