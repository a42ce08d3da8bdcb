"""The settings and options that a start adds, without running Claude Code."""

import json

import pytest

from codex_browser.sources import registry
from codex_browser.sources.claude import permissions
from tests.support.git import make_repo
from tests.support.worktrees import our_worktree


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "shop", {"cart.py": ""})


@pytest.fixture
def home(user_home):
    """`home(**settings)` writes the user's settings."""
    folder = user_home / ".claude"
    folder.mkdir()

    def configure(**settings):
        (folder / "settings.json").write_text(json.dumps(settings))
        return registry.make_home(registry.driver_named("claude-code"), folder, "claude")

    return configure


def test_a_read_only_start_has_no_writing_tool_server_or_hook(home, repo):
    launch = registry.open_source(home()).launcher().start(str(repo), "", read_only=True)
    assert "--strict-mcp-config" in launch.arguments
    assert "--disallowedTools=Bash,Edit,Write,NotebookEdit,Task" in launch.arguments
    assert '"disableAllHooks":true' in launch.command


@pytest.mark.parametrize(
    ("matcher", "stays"), [("Bash,Read", True), ("*", True), ("", True), ("Bash", False)]
)
def test_hooks_stay_on_if_one_may_guard_reading(home, repo, matcher, stays):
    guarded = home(hooks={"PreToolUse": [{"matcher": matcher}]})
    assert (permissions.hook_settings(guarded, str(repo)) != permissions.NO_HOOKS) == stays


def test_each_limit_covers_both_a_worktree_and_its_checkout(home, repo, tmp_path, monkeypatch):
    managed = tmp_path / "managed.json"
    managed.write_text(json.dumps({"permissions": {"deny": ["Read(~/shop/keys/**)"]}}))
    monkeypatch.setattr(permissions, "MANAGED_FILES", [str(managed)])
    rules = {"deny": ["Read(./.env)", "Read(!a.env)"], "ask": ["Edit(~/shop)"]}
    limits = {"denyRead": ["secrets"], "denyWrite": ["~/shop/ci"]}
    limited = home(permissions=rules, sandbox={"filesystem": limits})
    root = our_worktree(repo, "[1]").root
    escaped = rf"{root.parent}/\[1\]"
    added = permissions.worktree_settings(limited, str(root))
    assert added["permissions"] == {
        "deny": [f"Read(/{repo}/**/.env)", f"Read(/{escaped}/keys/**)"],
        "ask": [f"Edit(/{escaped}/**)"],
    }
    twins = {"denyRead": [str(repo / "secrets")], "denyWrite": [str(root / "ci")]}
    assert added["sandbox"] == {"filesystem": twins}


@pytest.mark.parametrize(
    ("mode", "default", "is_kept"),
    [
        ("acceptEdits", "bypassPermissions", False),
        ("default", "plan", False),
        ("default", "acceptEdits", True),
        ("plan", "unheard-of", True),
    ],
)
def test_a_fork_is_given_its_mode_only_to_narrow_it(home, repo, tmp_path, mode, default, is_kept):
    transcript = tmp_path / "session.jsonl"
    transcript.write_text(json.dumps({"permissionMode": mode}) + "\n")
    usual = home(permissions={"defaultMode": default})
    option = permissions.mode_option(usual, str(repo), str(transcript))
    assert option == ([f"--permission-mode={mode}"] if is_kept else [])


@pytest.mark.parametrize(("mode", "never"), [("default", True), ("acceptEdits", False)])
def test_a_mode_that_writes_may_edit(home, repo, mode, never):
    assert permissions.never_edits(home(permissions={"defaultMode": mode}), str(repo)) == never
