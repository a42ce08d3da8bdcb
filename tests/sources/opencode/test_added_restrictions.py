"""The configuration that a start adds, without running OpenCode."""

import json

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources.opencode.permissions import restrictions
from tests.support.git import make_repo
from tests.support.worktrees import our_worktree

CONTENT = "OPENCODE_CONFIG_CONTENT"
OURS = "codex-browser-read-only"


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "projects/shop", {"cart.py": ""})


def configure(folder, **settings):
    (folder / "opencode.json").write_text(json.dumps(settings))


def add_plugin(repo, code):
    (repo / ".opencode/plugins").mkdir(parents=True)
    (repo / ".opencode/plugins/a.js").write_text(code)


def added(directory, **how):
    return json.loads(restrictions(str(directory), **how).variables[CONTENT])


def policies(directory, **how):
    rules = added(directory, major=2, **how)["policies"]
    return [(rule["action"], rule["resource"], rule["effect"]) for rule in rules]


def test_the_reading_agent_borrows_no_tool_and_starts_no_server_or_plugin(repo):
    configure(repo, agent={OURS: {"permission": "allow"}}, mcp={"db": {}})
    add_plugin(repo, "")
    start = restrictions(str(repo), read_only=True)
    assert (start.options, start.variables["OPENCODE_PURE"]) == (["--agent", f"{OURS}-"], "true")
    content = json.loads(start.variables[CONTENT])
    assert content["agent"][f"{OURS}-"]["permission"]["*"] == "deny"
    assert content["mcp"] == {"db": {"enabled": False}}


def test_a_denial_of_all_reading_comes_after_the_usual_exceptions(repo):
    configure(repo, permission={"read": "deny"})
    rules = added(repo, read_only=True)["agent"][OURS]["permission"]["read"]
    assert list(rules.items())[-1] == ("*", "deny")


def test_a_fork_goes_to_no_other_model(repo):
    configure(repo, agent={"build": {"model": "other/model"}})
    assert added(repo, read_only=True)["agent"][OURS]["model"] == "other/model"
    assert "model" not in added(repo, read_only=True, is_fork=True)["agent"][OURS]


def test_a_disabled_default_agent_is_refused(repo):
    configure(repo, agent={"build": {"disable": True}})
    with pytest.raises(BrowserError, match="is disabled"):
        added(repo, read_only=True)


def test_the_users_own_variable_is_added_to(repo, monkeypatch):
    policy = {"action": "tool.use", "resource": "read:*.pem", "effect": "deny"}
    monkeypatch.setenv(CONTENT, json.dumps({"permission": {"bash": "deny"}, "policies": [policy]}))
    assert added(repo, headless=True)["permission"] == {"bash": "deny"}
    assert policies(repo, read_only=True)[-1] == tuple(policy.values())


def test_a_worktree_is_kept_out_of_its_checkout(repo):
    root = our_worktree(repo).root
    content = added(root)
    for settings in (content, content["agent"]["build"]):
        assert settings["permission"]["external_directory"] == {f"{repo}/*": "deny"}
    actions = ("external_directory", "read", "edit")
    assert policies(root) == [("tool.use", f"{action}:{repo}/*", "deny") for action in actions]


def test_version_2_refuses_a_worktree_that_loses_the_settings_above_its_checkout(repo):
    configure(repo.parent, permission={"bash": "deny"})
    with pytest.raises(BrowserError, match="hold for your checkout"):
        policies(our_worktree(repo).root)


def test_version_2_reads_only_and_drops_no_guard(repo):
    rules = policies(repo, read_only=True)
    assert rules[0] == ("tool.use", "*", "deny")
    assert ("integration.use", "mcp:*", "deny") in rules
    hidden = added(repo, read_only=True, major=2)["agents"]["build"]["permissions"]
    assert {"action": "edit", "resource": "*", "effect": "deny"} in hidden
    add_plugin(repo, '"tool.execute.before"')
    with pytest.raises(BrowserError, match=r"\.opencode"):
        policies(repo, read_only=True)
