"""Each repository has a folder of its own in the vault, also in one from the first release."""

import itertools
import os
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support import dying
from tests.support.cli import run_here
from tests.support.git import contents, git, make_repo
from tests.support.rollouts import START, Rollout

pytestmark = pytest.mark.slow


@pytest.fixture
def vault(tmp_path):
    return tmp_path / "vault"


@pytest.fixture
def session_in(user_home, home_dir):
    def session_in(owner, has_remote=True, **header):
        repo = make_repo(user_home / owner / "backend", {"a.txt": "a\n"})
        if has_remote:
            git(repo, "remote", "add", "origin", f"git@example.com:{owner}/backend.git")
        return Rollout(home_dir, cwd=repo, **header).turn("Fix the login.")

    return session_in


@pytest.fixture
def start(vault):
    def start(session):
        run_here("handoff", session.id, "--vault", vault)
        return run_here("handoff", "start", session.id, "--vault", vault, "--no-launch")

    return start


@pytest.fixture
def old_project(vault):
    """A folder as the first release left it."""
    project = vault / "backend"
    (project / "decisions").mkdir(parents=True)
    (project / "brief.md").write_text("Keep no backups.\n")
    (project / "decisions/2026-03-02T09-00-00Z-merge-in-may.md").write_text("Merge in May.\n")
    return project


def has_notes(started):
    found = [text in started.stdout for text in ("Keep no backups.", "Merge in May.")]
    assert found[0] == found[1]
    return found[0]


def write_notes(session, vault):
    run_here("handoff", "decision", session.id, "Merge in May.", "--vault", vault)
    brief = run_here("handoff", "brief", session.id, "--vault", vault, "--json").json["path"]
    Path(brief).write_text("Keep no backups.\n")


@pytest.mark.parametrize("has_remote", [True, False])
def test_notes_reach_worktrees_and_clones_but_no_namesake(
    session_in, start, vault, user_home, home_dir, has_remote
):
    acme = session_in("acme", has_remote)
    write_notes(acme, vault)
    git(acme.cwd, "worktree", "add", user_home / "tree")
    git(user_home, "clone", acme.cwd, "copy")
    for folder in ("tree", "copy"):
        assert has_notes(start(Rollout(home_dir, cwd=user_home / folder).turn("Go.")))
    started = start(session_in("globex", has_remote))
    assert not has_notes(started)
    assert "left out" not in started.stderr
    assert sorted(path.name for path in vault.glob("[!.]*")) == ["backend", "globex-backend"]


def test_notes_stay_when_a_remote_is_added(session_in, start, vault, home_dir):
    first = session_in("acme", has_remote=False)
    write_notes(first, vault)
    git(first.cwd, "remote", "add", "origin", "git@example.com:acme/server.git")
    assert has_notes(start(Rollout(home_dir, cwd=first.cwd).turn("Go.")))
    assert has_notes(start(first))


def test_an_old_folder_goes_to_its_only_repository_unchanged(session_in, start, old_project):
    before = contents(old_project)
    assert has_notes(start(session_in("acme")))
    assert contents(old_project).items() >= before.items()
    assert not has_notes(start(session_in("globex")))


def test_an_old_folder_is_not_given_to_a_repository_that_came_later(session_in, start, old_project):
    acme = session_in("acme")
    globex = session_in("globex", start=START + timedelta(days=2))
    for note in old_project.rglob("*.md"):
        os.utime(note, (0, (START + timedelta(days=1)).timestamp()))
    assert not has_notes(start(globex))
    assert has_notes(start(acme))


def test_an_old_folder_that_two_shared_is_given_to_neither(session_in, start, vault, old_project):
    acme = session_in("acme")
    globex = session_in("globex")
    (old_project / "handoffs").mkdir()
    old = old_project / f"handoffs/2026-12-01T09-00-00Z-{acme.id}.yaml"
    old.write_text("task: Fix it\ndecisions: [decisions/2026-03-02T09-00-00Z-merge-in-may.md]\n")
    before = contents(old_project)
    assert not has_notes(run_here("handoff", "start", old, "--vault", vault, "--no-launch"))
    for session in (acme, globex):
        started = start(session)
        assert not has_notes(started)
        assert f"{old_project} may be another repository's" in started.stderr
    assert contents(old_project).items() >= before.items()

    for name in ("brief.md", "decisions"):
        shutil.move(old_project / name, vault / "acme-backend")
    assert has_notes(start(acme))
    assert "left out" not in start(globex).stderr


def test_a_repository_whose_sessions_are_gone_still_counts(session_in, start, old_project):
    acme = session_in("acme")
    acme.path.unlink()
    (old_project / "handoffs").mkdir()
    old = old_project / f"handoffs/2026-03-02T09-00-00Z-{acme.id}.yaml"
    old.write_text(f"source:\n  session: {acme.id}\n  cwd: {acme.cwd}\n")
    assert not has_notes(start(session_in("globex")))


def test_a_kill_at_any_write_loses_no_note(session_in, start, old_project, vault):
    acme = session_in("acme")
    start(acme)
    before = {name: file for name, file in contents(old_project).items() if name.endswith(".md")}
    for steps in itertools.count():
        (old_project / "repository.json").unlink(missing_ok=True)
        killed = dying.is_killed(dying.index_writes, steps, "handoff", acme.id, "--vault", vault)
        assert contents(old_project).items() >= before.items()
        assert has_notes(run_here("handoff", "start", acme.id, "--vault", vault, "--no-launch"))
        if not killed:
            break
    assert steps >= 3  # the mark, the handoff and its origin


def test_a_mark_that_cannot_be_read_stops_the_start(session_in, old_project, vault, cli):
    (old_project / "repository.json").write_text("{")
    done = cli("handoff", session_in("acme").id, "--vault", vault, check=False)
    assert done.returncode == 1
    assert "Cannot tell whose notes these are" in done.stderr
