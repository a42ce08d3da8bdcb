"""The options that a start adds, given what Codex reports of its settings."""

import tomllib

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources.codex import permissions
from codex_browser.sources.codex.config import default_config
from tests.support.git import make_repo
from tests.support.library import unindexed
from tests.support.worktrees import our_worktree

OURS = "codex-browser-read-only"
PROFILES = f"""
default_permissions = "mine"
[permissions.{OURS}]
[permissions.base]
extends = ":workspace"
filesystem = {{ "/data" = "write", "/out" = "write", "~/shop/keys" = "deny" }}
[permissions.mine]
extends = "base"
filesystem = {{ "/data" = "deny", ":workspace_roots" = {{ "." = "write", ".env" = "deny" }} }}
"""
BOTH_STARTS = pytest.mark.parametrize(
    "start", [permissions.read_only_headless, permissions.read_only_at_terminal]
)


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "shop", {"cart.py": ""})


@pytest.fixture
def home(home_dir, monkeypatch):
    """`home(config)` writes config.toml, which is then all that Codex reports, with `hooks`."""

    def configure(config="", hooks=()):
        def report(home, directory):
            return permissions._Settings(default_config(home), list(hooks))

        (home_dir / "config.toml").write_text(config)
        monkeypatch.setattr(permissions, "_ask_codex", report)
        return unindexed().home.home

    return configure


def settings_in(options):
    lines = [word.removeprefix("--config=") for word in options if word.startswith("--config=")]
    return tomllib.loads("\n".join(lines))


def test_an_unattended_reader_has_no_way_past_the_sandbox(home, repo):
    options = permissions.read_only_headless(home(), str(repo))
    assert options[:2] == ["--sandbox=read-only", "--ignore-rules"]
    off = {"apps": False, "plugins": False}
    assert settings_in(options) == {"approval_policy": "never", "features": off}


@BOTH_STARTS
def test_a_reader_starts_no_server(home, repo, start):
    options = start(home('[mcp_servers."my.db"]\ncommand = "db"'), str(repo))
    assert settings_in(options)["mcp_servers"] == {"my.db": {"enabled": False}}


@BOTH_STARTS
def test_a_reader_has_the_users_profile_less_its_writing(home, home_dir, repo, start):
    root = our_worktree(repo).root
    settings = settings_in(start(home(PROFILES), str(root)))
    assert settings["default_permissions"] == f"{OURS}-"
    assert settings["permissions"][f"{OURS}-"] == {
        "extends": ":read-only",
        "filesystem": {
            "/data": "deny",
            "/out": "read",
            "~/shop/keys": "deny",
            ":workspace_roots": {".": "read", ".env": "deny"},
            str(root / "keys"): "deny",
            str(repo / ".env"): "deny",
            str(home_dir / "auth.json"): "deny",
        },
    }


@BOTH_STARTS
def test_a_rule_that_asks_is_not_ignored(home, home_dir, repo, start):
    (home_dir / "rules").mkdir()
    (home_dir / "rules/default.rules").write_text('prefix_rule(["cat"], decision="prompt")')
    assert settings_in(start(home(), str(repo)))["default_permissions"] == OURS


def test_the_profile_that_a_session_ran_with_counts(home, home_dir, repo):
    (home_dir / "work.config.toml").write_text(PROFILES)
    assert "permissions" in settings_in(permissions.read_only_headless(home(), str(repo), "work"))


def test_a_codex_that_would_drop_the_restrictions_is_refused(home, repo, monkeypatch):
    monkeypatch.setattr(permissions.system, "which", lambda program: program)
    monkeypatch.setattr(permissions, "codex_version", lambda _: (0, 1))
    with pytest.raises(BrowserError, match="keep restrictions"):
        permissions.read_only_headless(home(PROFILES), str(repo))


def test_only_the_users_own_guards_stay_on(home, repo):
    hooks = [
        {"key": "guard", "eventName": "preToolUse", "source": "user"},
        {"key": "stop", "eventName": "stop", "source": "user"},
        {"key": "untrusted", "eventName": "preToolUse", "source": "project"},
    ]
    options = permissions.read_only_headless(home(hooks=hooks), str(repo))
    assert list(settings_in(options)["hooks"]["state"]) == ["stop", "untrusted"]


def test_a_worktree_gets_limits_and_no_right_that_replaces_one(home, repo):
    root = our_worktree(repo).root
    config = f"""
        [permissions.mine.filesystem]
        "~/shop/out" = "write"
        "~/shop/ci" = "read"
        "~/shop/keys" = "read"
        '{root / "keys"}' = "deny"
        ":workspace_roots" = {{ "docs" = "read" }}
    """
    added = settings_in(permissions.worktree_options(home(config), str(root)))
    assert added == {"permissions": {"mine": {"filesystem": {str(root / "ci"): "read"}}}}
