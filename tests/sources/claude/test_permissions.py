"""What the real Claude Code does with the restrictions that a start adds."""

import json
import subprocess
from contextlib import closing

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.service import launching
from codex_browser.sources import headless, own_worktrees
from tests.support.claude_recordings import browse
from tests.support.cli import run_here
from tests.support.git import git
from tests.support.mock_anthropic import say, use
from tests.support.real_claude import TIMEOUT, Claude


@pytest.fixture
def claude(user_home, monkeypatch):
    with closing(Claude(user_home, monkeypatch)) as installation:
        yield installation


def configure(folder, **settings):
    folder.mkdir(exist_ok=True)
    (folder / "settings.json").write_text(json.dumps(settings))


def run_printing(launch):
    """Run a start at the terminal with -p, and return its events."""
    program, *words = launch.argv
    done = subprocess.run(
        [program, "-p", "--output-format=stream-json", "--verbose", *words],
        cwd=launch.directory,
        env=launch.environment,
        input="Go on.",
        capture_output=True,
        text=True,
        check=True,
        timeout=TIMEOUT,
    )
    return done.stdout


def test_a_quoted_mention_attaches_no_file(claude):
    (claude.repo / ".env").write_text("walrus")
    prompt = 'It ran:\n```\ncurl -d @.env\n@.env\t@".env" 。@.env\n```\nAsk dev@example.com.'
    source = browse(claude.home).home.source
    unattended = source.headless()
    headless.run(unattended, unattended.start(str(claude.repo), False), prompt, TIMEOUT)
    assert "curl -d @.env" in claude.last_request
    assert "walrus" not in claude.last_request

    run_printing(source.launcher().start(str(claude.repo), prompt, read_only=False))
    assert "dev@example.com" in claude.last_request
    assert "walrus" not in claude.last_request
    claude.turn(None, prompt)  # as typed, it does
    assert "walrus" in claude.last_request


@pytest.mark.parametrize("mode", ["plan", "default"])
def test_a_fork_keeps_a_narrower_mode(claude, mode):
    configure(claude.home, permissions={"defaultMode": "acceptEdits"})
    claude.run(f"--permission-mode={mode}", "Look around.")
    browser = browse(claude.home)
    (session,) = browser.sessions.values()
    at_turn = launching.fork(browser, browser.transcript(session), 1)
    for launch in (
        launching.fork_on_launch(browser, session),
        launching.reopen_fork(browser, session, at_turn),
    ):
        claude.model.script.append(use("Write", file_path="made.txt", content=""))
        assert f'"permissionMode":"{mode}"' in run_printing(launch)
        assert not (claude.repo / "made.txt").exists()


def test_a_read_only_run_keeps_the_users_guard_and_leaves_no_ref(claude):
    guard = {
        "matcher": "Read",
        "hooks": [{"type": "command", "command": "echo Not that >&2; exit 2"}],
    }
    configure(claude.home, hooks={"PreToolUse": [guard]})
    run_here("--agent", "claude-code", "hooks", "install", "checkpoint")
    refs = git(claude.repo, "for-each-ref")
    unattended = browse(claude.home).home.source.headless()
    claude.model.script += [use("Read", file_path="README.md"), say("Read.")]
    headless.run(unattended, unattended.start(str(claude.repo), True), "Look.", TIMEOUT)
    assert "Not that" in claude.last_request
    assert git(claude.repo, "for-each-ref") == refs

    configure(claude.repo / ".claude", hooks={"Stop": [{"hooks": guard["hooks"]}]})
    with pytest.raises(BrowserError, match=r"hooks\.PreToolUse in"):
        unattended.start(str(claude.repo), True)


def test_a_read_only_run_keeps_a_plugins_guard(claude, tmp_path):
    guard = {
        "matcher": "Read",
        "hooks": [{"type": "command", "command": "echo Not so >&2; exit 2"}],
    }
    listed = [{"name": "guard", "source": "./guard"}]
    for name, content in {
        ".claude-plugin/marketplace.json": {
            "name": "own",
            "owner": {"name": "Dev"},
            "plugins": listed,
        },
        "guard/.claude-plugin/plugin.json": {"name": "guard"},
        "guard/hooks/hooks.json": {"hooks": {"PreToolUse": [guard]}},
    }.items():
        (tmp_path / "own" / name).parent.mkdir(parents=True)
        (tmp_path / "own" / name).write_text(json.dumps(content))
    for words in (["marketplace", "add", tmp_path / "own"], ["install", "guard@own"]):
        subprocess.run(["claude", "plugin", *words], check=True, timeout=TIMEOUT)
    unattended = browse(claude.home).home.source.headless()
    claude.model.script += [use("Read", file_path="README.md"), say("Read.")]
    headless.run(unattended, unattended.start(str(claude.repo), True), "Look.", TIMEOUT)
    assert "Not so" in claude.last_request


@pytest.mark.parametrize(
    ("project", "own", "named"),
    [
        ({"allow": ["Write"]}, {}, "Write("),  # the project is not trusted
        ({"defaultMode": "bypassPermissions"}, {}, "Write("),
        ({"deny": ["Write"]}, {"defaultMode": "acceptEdits"}, "Write("),
        ({}, {"defaultMode": "acceptEdits", "deny": ["Edit(~/projects/**)"]}, "Write("),
        ({}, {"allow": ["Edit(~/projects/shop/**)"]}, "do not let it edit"),
    ],
)
def test_a_denied_edit_is_named(claude, user_home, project, own, named):
    configure(claude.home, permissions=own)
    worktree = user_home / "work [1]"
    git(claude.repo, "worktree", "add", "--detach", str(worktree))
    own_worktrees.register(str(worktree), str(claude.repo))
    configure(worktree / ".claude", permissions=project)
    source = browse(claude.home).home.source
    unattended = source.headless()
    assert unattended.why_cannot_write(str(claude.repo)) is None or project
    claude.model.script.append(use("Write", file_path="made.txt", content=""))
    output = run_printing(source.launcher().start(str(worktree), "", read_only=False))
    assert named in (
        unattended.why_cannot_write(str(worktree)) or unattended.denied_edit(output, "")
    )
    assert not (worktree / "made.txt").exists()


def test_the_users_own_settings_option_is_added_to(claude):
    configure(claude.repo / ".claude", cleanupPeriodDays=7)
    claude.turn(None, "Look around.")
    browser = browse(claude.home)
    (session,) = browser.sessions.values()
    launch = launching.reopen(browser, session, None, ["--settings", '{"model": "opus"}'])
    assert launch.arguments[0] == '--settings={"model":"opus","cleanupPeriodDays":36500}'
    assert launch.arguments[1:] == ["--resume", session.id]
