"""A project's `cleanupPeriodDays` outranks the user's, and sweeps the sessions of every project."""

import json
import os
import time

import pytest

from tests.support.claude_recordings import browse
from tests.support.cli import run_here
from tests.support.git import git, make_repo

SESSION = "5d0c1f7e-3b1a-4c55-9e0d-7a1b2c3d4e5f"
GUARD = '--settings={"cleanupPeriodDays":36500}'


def set_days(path, days):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"cleanupPeriodDays": days}))


@pytest.fixture
def repo(user_home):
    """A project with one session, 20 days old, which the user's own setting keeps."""
    repo = make_repo(user_home / "shop", {"cart.py": ""})
    set_days(user_home / ".claude/settings.json", 3650)
    message = {"role": "user", "content": "Look at the cart"}
    record = {"type": "user", "uuid": SESSION, "cwd": str(repo), "message": message}
    transcript = user_home / f".claude/projects/-shop/{SESSION}.jsonl"
    transcript.parent.mkdir(parents=True)
    transcript.write_text(json.dumps(record) + "\n")
    os.utime(transcript, (0, time.time() - 20 * 86_400))
    return repo


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_no_start_sweeps_by_a_projects_shorter_period(repo, user_home, name):
    browser = browse(user_home / ".claude")
    source, session = browser.home.source, browser.sessions[SESSION]
    launcher = source.launcher()
    assert launcher.resume(session, None, ()).arguments == ["--resume", SESSION]

    set_days(repo / ".claude" / name, 7)
    git(repo, "worktree", "add", str(user_home / "worktree"))
    for launch in (
        launcher.resume(session, None, ()),
        launcher.fork_on_launch(session, None, ()),
        launcher.start(str(user_home / "worktree"), "Go on.", read_only=False),
        source.headless().start(str(repo), read_only=False),
    ):
        assert GUARD in launch.arguments


def test_retention_takes_the_lowest_figure_and_names_its_file(repo, user_home):
    assert run_here("retention", "--json").json[0]["expiring"] == []
    set_days(project := repo / ".claude/settings.json", 7)
    (found,) = run_here("retention", "--json").json
    assert (found["days"], found["expiring"]) == (7, [SESSION])
    assert found["project_file"] == str(project)

    refused = run_here("retention", "raise", "--days", "10", "--yes", check=False)
    assert f"{project} outranks" in refused.stderr
    assert "3650" in (user_home / ".claude/settings.json").read_text()
