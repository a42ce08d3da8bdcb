"""`setup`: showing the extras, installing those that are chosen, and undoing them."""

import json
import tomllib

import pytest

from codex_browser.cli import terminal
from tests.support.cli import run_here

OWN = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "say done"}]}]}, "model": "x"}


@pytest.fixture
def files(user_home, home_dir):
    """Homes of three agents, with the files that get their hooks."""
    for folder in (".claude/projects", ".local/share/opencode"):
        (user_home / folder).mkdir(parents=True)
    settings = user_home / ".claude/settings.json"
    settings.write_text(json.dumps(OWN))
    plugin = user_home / ".config/opencode/plugins/codex-browser.js"
    return home_dir / "hooks.json", settings, plugin


def installed():
    return {
        each["agent"]: {name for name, extra in each["extras"].items() if extra["installed"]}
        for each in run_here("setup", "--json").json["agents"]
    }


def answer(monkeypatch, *answers):
    given = iter(answers)
    monkeypatch.setattr(terminal, "is_interactive", lambda: True)
    monkeypatch.setattr(terminal, "ask", lambda _: next(given))


def test_each_agent_gets_what_it_can_have_and_undo_leaves_the_rest(files):
    hooks, settings, plugin = files
    assert "starts Python after every request" in " ".join(run_here("setup").stdout.split())
    assert "Python" not in run_here("setup", "--agent", "claude-code").stdout
    assert f"+++ {plugin}" in run_here("setup", "all", "--dry-run").stdout
    run_here("setup", "--yes")
    assert not (hooks.exists() or plugin.exists())

    assert f"+++ {settings}" in run_here("setup", "checkpoint", "state").stderr
    both = {"checkpoint", "state"}
    assert installed() == {"codex": both, "claude-code": both, "opencode": {"state"}}
    assert run_here("setup", "state").stdout.count("installed already") == 3

    assert "Checkpoints" not in run_here("setup", "--undo", "state", "--agent", "codex").stdout
    assert installed() == {"codex": {"checkpoint"}, "claude-code": both, "opencode": {"state"}}
    assert run_here("setup", "--undo").stdout.count("Checkpoints stay") == 2
    assert not any(installed().values()) and not plugin.exists()
    assert json.loads(settings.read_text()) == OWN
    assert run_here("setup", "--undo").stdout == "There is nothing to undo.\n"


@pytest.mark.parametrize(
    ("answers", "wanted"),
    [([""], set()), (["state", "n"], set()), (["State, journal", "y"], {"state", "journal"})],
)
def test_a_person_chooses_and_then_agrees(monkeypatch, answers, wanted):
    answer(monkeypatch, *answers)
    run_here("setup", check=False)
    assert installed() == {"codex": wanted}


def test_a_person_is_told_the_files_and_sees_the_diff_on_request(files, monkeypatch):
    hooks, settings, _ = files
    answer(monkeypatch, "n", "d", "y")
    said = run_here("setup", "state", check=False).stderr
    assert f"Codex: create {hooks}" in said and f"Claude Code: edit {settings}" in said
    assert "+++" not in said and not hooks.exists()
    assert f"+++ {hooks}" in run_here("setup", "state").stderr and hooks.exists()


def test_a_lease_keeps_its_limits(files):
    run_here("hooks", "install", "--turns", "7")
    run_here("setup", "all")
    assert run_here("hooks", "--json").json["hooks"]["lease"]["command"].count(" 7 0") == 1


def test_a_damaged_file_is_left_alone_and_holds_up_no_other_agent(files):
    hooks, settings, plugin = files
    settings.write_text("{")
    result = run_here("setup", "state", check=False)
    assert result.returncode == 1 and f"Cannot read {settings}" in result.stdout
    assert settings.read_text() == "{" and hooks.exists() and plugin.exists()


def test_mistakes_are_named(tmp_path):
    assert "no extra “stat”" in run_here("setup", "stat", check=False).stderr
    assert "can have mcp" in run_here("setup", "mcp", check=False).stderr
    missing = tmp_path / "typo"
    assert "does not exist" in run_here("setup", "all", "--home", missing, check=False).stderr
    assert not missing.exists()


def test_the_real_codex_gets_the_mcp_entry_and_loses_it(codex, home_dir):
    config = home_dir / "config.toml"
    before = tomllib.loads(config.read_text())
    assert "its model's provider" in " ".join(
        run_here("--codex", codex.binary, "setup", "mcp").stderr.split()
    )
    assert installed() == {"codex": {"mcp"}}
    run_here("--codex", codex.binary, "setup", "--undo")
    assert tomllib.loads(config.read_text()) == before
