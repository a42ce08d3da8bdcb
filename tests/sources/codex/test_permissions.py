"""What the real Codex does with the restrictions that a start adds."""

import json
from contextlib import closing

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources import headless, own_worktrees
from tests.support.cli import run_here
from tests.support.library import unindexed
from tests.support.mock_model import Reply, message
from tests.support.real_codex import run


def run_read_only(codex, *commands):
    """Return what the model is told of some commands."""
    codex.model.script(*(Reply(run(command)) for command in commands), Reply([message("Seen.")]))
    unattended = unindexed().home.source.headless()
    outcome = headless.run(unattended, unattended.start(str(codex.repo), True), "Look.", 60)
    assert outcome.answer == "Seen.", outcome
    return json.dumps(codex.model.requests[-1].body["input"])


@pytest.fixture
def on_path(codex, tmp_path, monkeypatch):
    (tmp_path / "codex").symlink_to(codex.binary)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")


@pytest.mark.sandboxed
@pytest.mark.usefixtures("on_path")
def test_inherited_denials_and_the_users_guard_hold(codex, home_dir, user_home):
    (user_home / "private").write_text("walrus")
    profiles = """
        [permissions.base]
        extends = ":workspace"
        filesystem."~/private" = "deny"
        [permissions.mine]
        extends = "base"
    """
    config = home_dir / "config.toml"
    chosen = 'default_permissions = "mine"'
    config.write_text(
        config.read_text().replace('sandbox_mode = "danger-full-access"', chosen) + profiles
    )
    guard = {
        "hooks": [
            {"type": "command", "command": "! grep -q cart.py || { echo Not that >&2; exit 2; }"}
        ]
    }
    (home_dir / "hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [guard]}}))
    run_here("hooks", "install", "checkpoint")
    codex.trust_hooks()
    refs = codex.git("for-each-ref")

    told = run_read_only(codex, "cat README.md ~/private; touch made", "cat cart.py")
    assert "A tiny shopping cart" in told
    assert "Not that" in told
    assert "walrus" not in told
    assert not (codex.repo / "made").exists()
    assert codex.git("for-each-ref") == refs

    (codex.repo / ".codex").mkdir()
    (codex.repo / ".codex/hooks.json").write_text(json.dumps({"hooks": {"PreToolUse": [guard]}}))
    codex.trust_hooks()
    with pytest.raises(BrowserError, match=r"shop/\.codex/hooks\.json"):
        run_read_only(codex)


@pytest.mark.usefixtures("on_path")
def test_a_worktree_that_codex_trusts_less_than_its_checkout_is_refused(codex, home_dir, user_home):
    checkout, worktree = user_home / "checkout", user_home / "worktree"
    for folder in (checkout, worktree):
        codex.git("worktree", "add", str(folder))
        (folder / ".codex").mkdir()
        (folder / ".codex/config.toml").write_text('sandbox_mode = "workspace-write"')
    config = home_dir / "config.toml"
    config.write_text(config.read_text().replace(str(codex.repo), str(checkout)))
    own_worktrees.register(str(worktree), str(checkout))
    with pytest.raises(BrowserError, match="sandbox_mode"):
        unindexed().home.source.headless().start(str(worktree), read_only=False)


@pytest.mark.sandboxed
@pytest.mark.usefixtures("on_path")
def test_asking_a_session_that_had_full_access_only_reads(codex, home_dir):
    with closing(codex.start()) as thread:
        thread.turn("Look at the cart.")
    (home_dir / "rules").mkdir()
    rules = 'prefix_rule(["touch"], decision="allow")\nprefix_rule(["id"], decision="forbidden")'
    (home_dir / "rules/default.rules").write_text(rules)
    codex.model.script(Reply(run("touch made")), Reply(run("id")), Reply([message("Seen.")]))
    run_here("handoff", thread.id, "--ask", check=False)
    told = json.dumps(codex.model.requests[-1].body["input"])
    assert "Read-only file system" in told or "Operation not permitted" in told
    assert "policy forbids" in told
    assert not (codex.repo / "made").exists()
