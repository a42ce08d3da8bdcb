"""Forks, rewinds and resumes carry a session on as it was, with the real Codex."""

import json
import shlex
import time
from contextlib import closing

import pytest

from codex_browser.cli.parser import parse
from tests.support.cli import PROGRAM
from tests.support.mock_model import MockModel
from tests.support.real_codex import FIX_CART, patch
from tests.support.rollouts import Rollout

REWIND = "rewind --turn 1 --to ../earlier"


@pytest.fixture
def corp():
    """A second provider. The default one is `codex.model`."""
    with closing(MockModel()) as model:
        yield model


@pytest.fixture
def browser(codex, cli):
    return lambda *words, **options: cli("--codex", codex.binary, *words, **options)


def provider(url):
    return f'[model_providers.corp]\nname = "Corp"\nbase_url = "{url}"\n'


def add(path, text):
    with path.open("a") as file:
        file.write(text)


def unusual_session(codex, corp, **settings):
    """Two turns, with none of the configuration's defaults."""
    settings = {"sandbox": "read-only", "approvalPolicy": "on-request"} | settings
    thread = codex.start(
        "-c",
        f'model_providers.corp={{name = "Corp", base_url = "{corp.base_url}"}}',
        model="gpt-5.4",
        modelProvider="corp",
        config={"model_reasoning_effort": "high"},
        **settings,
    )
    thread.turn("Say alpha.")
    thread.turn("Say beta.")
    return thread


def last_settings(codex):
    """Of the latest turn in any session."""
    lines = [line for path in codex.home.rglob("rollout-*") for line in path.open()]
    turns = [record for record in map(json.loads, lines) if record["type"] == "turn_context"]
    turn = max(turns, key=lambda record: record["timestamp"])["payload"]
    return turn["model"], turn["effort"], turn["sandbox_policy"]["type"], turn["approval_policy"]


def go_on(terminal, codex, corp, *words):
    """Run a command of ours in a terminal, and wait for the turn that it passes on to Codex."""
    screen = terminal([*PROGRAM, "--codex", codex.binary, *words, "--", "Go on."], cwd=codex.repo)
    deadline = time.monotonic() + 30
    while not any("Go on." in request.text for request in corp.requests):
        assert not codex.model.requests and time.monotonic() < deadline, screen.screen()
        time.sleep(0.05)


def memory_states(browser):
    return sorted(each["state"] for each in browser("memories", "--json").json["sessions"])


@pytest.mark.parametrize(
    ("command", "mode"),
    [("fork", "paginated"), ("fork --turn 1", "legacy"), (REWIND, "paginated")],
)
def test_a_fork_keeps_model_provider_effort_permissions_and_memory_mode(
    codex, corp, browser, terminal, command, mode
):
    add(codex.home / "config.toml", provider(corp.base_url))
    thread = unusual_session(codex, corp, historyMode=mode)
    thread.call("thread/memoryMode/set", mode="disabled")
    thread.close()
    go_on(terminal, codex, corp, *command.split(), thread.id)
    assert last_settings(codex) == ("gpt-5.4", "high", "read-only", "on-request")
    assert memory_states(browser) == ["disabled", "disabled"]


@pytest.mark.parametrize(
    ("sandbox", "approval"), [("danger-full-access", "never"), ("read-only", "on-request")]
)
def test_a_plain_fork_keeps_them_with_memory_on(codex, corp, browser, terminal, sandbox, approval):
    add(codex.home / "config.toml", provider(corp.base_url))
    thread = unusual_session(codex, corp, sandbox=sandbox, approvalPolicy=approval)
    thread.close()
    go_on(terminal, codex, corp, "fork", thread.id)
    assert last_settings(codex) == ("gpt-5.4", "high", sandbox, approval)
    assert memory_states(browser) == ["feature_off", "feature_off"]


@pytest.mark.parametrize(
    ("command", "sandbox"),
    [("resume", "workspace-write"), ("fork", "workspace-write"), (REWIND, "read-only")],
)
def test_a_profile_gives_the_provider_and_changes_nothing_else(
    codex, corp, terminal, command, sandbox
):
    wider = 'model = "gpt-5.2"\nsandbox_mode = "danger-full-access"\napproval_policy = "never"\n'
    add(codex.home / "work.config.toml", wider + provider(corp.base_url))
    add(codex.home / "broken.config.toml", "not TOML")
    thread = unusual_session(codex, corp, sandbox=sandbox)
    thread.close()
    go_on(terminal, codex, corp, *command.split(), thread.id)
    assert last_settings(codex) == ("gpt-5.4", "high", sandbox, "on-request")


def test_profiles_that_disagree_are_left_to_the_person(codex, corp, browser):
    add(codex.home / "work.config.toml", provider(corp.base_url))
    add(codex.home / "play.config.toml", provider(codex.model.base_url))
    thread = unusual_session(codex, corp)
    thread.close()
    for verb in ("resume", "fork"):
        refused = browser(verb, thread.id, "--no-launch", check=False)
        assert (refused.returncode, "play, work" in refused.stderr) == (1, True)
    command = browser("resume", thread.id, "--no-launch", "--", "-p", "work").stdout
    assert shlex.split(command)[-4:] == ["resume", thread.id, "-p", "work"]
    fork = browser("fork", thread.id, "--no-launch", "--json", "--", "--profile=work").json
    assert fork["provider"] == "corp"


def test_a_session_whose_provider_is_gone_moves_only_when_asked(codex, corp, browser):
    thread = unusual_session(codex, corp)
    thread.close()
    refused = browser("fork", thread.id, "--no-launch", check=False)
    assert (refused.returncode, "the provider “corp”" in refused.stderr) == (1, True)
    assert codex.listed() == [thread.id]
    made = browser("fork", thread.id, "--no-launch", "--", "-c", "model_provider=mock")
    codex.resume(made.stdout.strip()).turn("Go on.")
    assert codex.model.requests[-1].body["model"] == "gpt-5.5"


def test_an_ordinary_resume_adds_only_the_persons_arguments(home_dir, cli):
    add(home_dir / "work.config.toml", provider("http://127.0.0.1:9"))
    session = Rollout(home_dir).turn("Hello.").id
    command = cli("resume", session, "--no-launch", "--", "--search", "it's $HOME").stdout
    assert shlex.split(command)[-4:] == ["resume", session, "--search", "it's $HOME"]


@pytest.mark.parametrize(
    ("line", "passed_on"),
    [
        ("resume abcd", []),
        ("resume -- abcd", []),
        ("resume -C there -- abcd --search", ["--search"]),
        ("--json fork --turn 2 abcd -- --json -h -- x", ["--json", "-h", "--", "x"]),
    ],
)
def test_arguments_after_the_dashes_are_codexs(line, passed_on):
    args = parse(line.split())
    assert (args.id, args.passed_on) == ("abcd", passed_on)


@pytest.mark.parametrize("mode", ["paginated", "legacy"])
def test_a_turn_that_codex_was_killed_in_can_be_forked_and_rewound(codex, browser, tmp_path, mode):
    thread = codex.start(historyMode=mode)
    thread.turn("Say alpha.", patch(FIX_CART))
    thread.killed_turn("Say beta.", "touch beta", codex.repo / "beta")
    thread = codex.resume(thread.id)
    thread.turn("Say gamma.")
    thread.killed_turn("Say delta.", "touch delta", codex.repo / "delta")

    def history(fork):
        codex.resume(fork).turn("Go on.")
        told = codex.model.requests[-1].text
        return [word for word in ("alpha", "beta", "gamma", "delta") if f"Say {word}." in told]

    rewound = browser("rewind", thread.id, "--turn", 2, "--to", tmp_path / "earlier", "--json")
    assert history(rewound.json["fork"]) == ["alpha", "beta"]
    forked = browser("fork", thread.id, "--turn", 4, "--no-launch")
    assert history(forked.stdout.strip()) == ["alpha", "beta", "gamma", "delta"]


def test_a_session_whose_directory_is_gone_can_be_forked(codex, browser, tmp_path):
    (tmp_path / "gone").mkdir()
    thread = codex.start(cwd=tmp_path / "gone")
    thread.turn("Hello.")
    thread.close()
    (tmp_path / "gone").rmdir()
    fork = browser("fork", thread.id, "--no-launch", "--json").json
    assert fork["cwd"] == str(tmp_path / "gone")


def test_no_mcp_server_is_started(codex, browser, tmp_path):
    started, untrusted = tmp_path / "started", tmp_path / "untrusted"
    started.mkdir()

    def server(name):
        return f'[mcp_servers."{name}"]\ncommand = "touch"\nargs = ["{started / name}"]\n'

    thread = codex.start()
    thread.turn("Hello.")
    thread.close()
    add(codex.home / "config.toml", server("plain") + server("my.server"))
    for project in (codex.repo, untrusted):
        (project / ".codex").mkdir(parents=True)
        add(project / ".codex/config.toml", server(project.name))
    codex.git("add", ".")
    codex.git("commit", "-m", "Add a server")
    config = (codex.home / "config.toml").read_text()

    browser("delete", thread.id, "--yes")
    browser("restore", thread.id, "--yes")
    browser("fork", thread.id, "--no-launch")
    browser("fork", thread.id, "--no-launch", "-C", untrusted)
    browser("rewind", thread.id, "--turn", 1, "--to", tmp_path / "earlier")
    assert list(started.iterdir()) == []
    assert (codex.home / "config.toml").read_text() == config

    codex.resume(thread.id).turn("Codex itself does start them.")
    assert {path.name for path in started.iterdir()} == {"plain", "my.server", "shop"}
