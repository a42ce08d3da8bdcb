"""`mcp install` and `mcp uninstall`."""

import json
import subprocess
from contextlib import closing

import pytest

from tests.support.cli import run_here
from tests.support.real_claude import Claude
from tests.support.real_codex import CODE_MODE_MODEL, tool
from tests.support.real_opencode import ChatModel, configure, find_opencode
from tests.support.rollouts import Rollout

ENTRY = '"codex-browser": {"type": "local", "command": ["a}", "mcp"], "environment": {}}'


def test_codex_asks_the_server_between_install_and_uninstall(
    codex, home_dir, user_home, monkeypatch
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(user_home / "moved"))  # Codex does not pass it on
    (settings := user_home / "moved/codex-browser").mkdir(parents=True)
    (settings / "config.toml").write_text('mcp_exclude = ["vault"]')
    earlier = Rollout(home_dir).turn("Why the deadlock?", "The walrus holds the lock.")
    Rollout(home_dir, cwd="/vault").turn("Why the deadlock?", "The merger.")
    config = home_dir / "config.toml"
    before = config.read_bytes()

    def run(*words):
        return run_here("--codex", codex.binary, *words)

    assert "+[mcp_servers.codex-browser]" in run("mcp", "install", "--dry-run").stdout
    assert run("doctor", "--json").json["mcp"]["installed"] is False
    assert "+[mcp_servers.codex-browser]" in run("mcp", "install").stderr
    assert "installed already" in run("mcp", "install").stdout
    assert "MCP         installed\n" in run("doctor").stdout

    thread = codex.start("-c", "mcp_servers.codex-browser.required=true", model=CODE_MODE_MODEL)
    thread.turn("Look it up.", tool("mcp__codex_browser__recall", question="deadlock"))
    thread.close()
    told = json.dumps(codex.model.requests[-1].body["input"])
    assert "The walrus holds the lock." in told
    assert "merger" not in told
    assert [each["id"] for each in run("search", "--json", "walrus").json] == [earlier.id]

    run("mcp", "uninstall", "codex")
    assert config.read_bytes() == before


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f'{{"a": 1, "mcp": {{\n  {ENTRY}\n}}}}', '{"a": 1}'),
        (f'{{"mcp": {{{ENTRY}, "b": {{}}, /* }} */}}}}', '{"mcp": { "b": {}, /* } */}}'),
        (f'{{"mcp": {{"a": {{}},\n  {ENTRY}\n}}}} // mine', '{"mcp": {"a": {}\n}} // mine'),
        (f'{{"mcp": {{"a": {{}}, // mine\n  {ENTRY}}}}}', '{"mcp": {"a": {} // mine\n  }}'),
        (f'{{"x": {{{ENTRY}}}, "mcp": {{{ENTRY}}}}}', f'{{"x": {{{ENTRY}}}}}'),
    ],
)
def test_only_our_entry_is_cut_out_of_opencodes_settings(user_home, before, after):
    path = user_home / ".config/opencode/opencode.jsonc"
    path.parent.mkdir(parents=True)
    path.write_text(before)
    assert f"--- {path}" in run_here("mcp", "uninstall", "opencode").stderr
    assert path.read_text() == after


def printed(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    return done.stdout + done.stderr


@pytest.mark.slow
def test_claude_code_connects_to_the_entry(user_home, monkeypatch):
    monkeypatch.chdir(user_home)
    with closing(Claude(user_home, monkeypatch)):
        run_here("mcp", "install", "claude-code")
        assert "Connected" in printed("claude", "mcp", "get", "codex-browser")
        run_here("mcp", "uninstall", "claude-code")
        assert "codex-browser" not in printed("claude", "mcp", "list")


@pytest.mark.slow
def test_opencode_connects_to_the_entry(user_home, monkeypatch):
    monkeypatch.chdir(user_home)
    (folder := user_home / "bin").mkdir()
    (folder / "opencode").symlink_to(find_opencode())
    monkeypatch.setenv("PATH", str(folder), prepend=":")
    with closing(ChatModel()) as model:
        configure(user_home, model, monkeypatch)
        run_here("mcp", "install", "opencode")
        assert "connected" in printed("opencode", "mcp", "list")


def test_an_agent_that_is_missing_is_named():
    assert "No agent was found" in run_here("mcp", "install", check=False).stderr
    assert "no agent “cursor”" in run_here("mcp", "install", "cursor", check=False).stderr
    result = run_here("mcp", "install", "claude-code", check=False)
    assert result.returncode == 1
    assert "Claude Code was not found" in result.stdout
