"""A command that is killed while it makes a worktree is finished by running it again."""

import itertools
import re
import subprocess
import sys
import threading
import time

import pytest

from codex_browser.changes.git import Git
from tests.support.cli import run_here
from tests.support.dying import is_killed
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow

RULES = '{"permissions": {"deny": ["Bash"]}}'


def git_writes(step):
    """Before and after a git command that makes part of a worktree."""
    run = Git.__call__

    def call(git, command, *words, **options):
        if command not in ("branch", "worktree", "read-tree", "checkout-index"):
            return run(git, command, *words, **options)
        step()
        output = run(git, command, *words, **options)
        step()
        return output

    Git.__call__ = call


def after_checkout(step):
    run = Git.__call__

    def call(git, command, *words, **options):
        output = run(git, command, *words, **options)
        if command == "read-tree":
            step()
        return output

    Git.__call__ = call


@pytest.fixture
def repo(user_home):
    repo = make_repo(user_home / "shop", {"a.txt": "a\n", ".gitignore": ".claude\n"})
    (repo / ".claude").mkdir()
    (repo / ".claude/settings.local.json").write_text(RULES)
    return repo


def new(repo, name):
    return "new", "--agent=claude-code", "--no-launch", "--repo", repo, "--worktree", name


def test_new_killed_at_each_step(repo):
    for steps in itertools.count():
        name = f"try-{steps}"
        if not is_killed(git_writes, steps, *new(repo, name)):
            break
        run_here(*new(repo, name))
        worktree = repo.with_name(f"shop-{name}")
        assert git(worktree, "status", "--short", "--branch") == f"## {name}"
        assert (worktree / ".claude/settings.local.json").read_text() == RULES
        assert "already" in run_here(*new(repo, name), check=False).stderr
    assert steps >= 6
    assert len(git(repo, "worktree", "list").splitlines()) == steps + 2


def test_rewind_killed_at_each_step(repo, home_dir):
    session = Rollout(home_dir, cwd=repo, commit=git(repo, "rev-parse", "HEAD"))
    session.turn("Add notes.", patches={"notes.txt": "one\n"})
    for steps in itertools.count():
        worktree = repo.with_name(f"back-{steps}")
        rewind = ("rewind", session.id, "--turn=1", "--no-fork", "--to", worktree)
        if not is_killed(git_writes, steps, *rewind):
            break
        run_here(*rewind)
        assert git(worktree, "status", "--short") == "?? notes.txt"
    assert steps >= 6
    assert len(git(repo, "branch").splitlines()) == steps + 2


def test_what_was_done_in_the_unfinished_worktree_stays(repo):
    assert is_killed(after_checkout, 0, *new(repo, "vat"))
    edited = repo.with_name("shop-vat") / "a.txt"
    edited.write_text("mine\n")
    run_here(*new(repo, "vat"))
    assert edited.read_text() == "mine\n"


def test_a_branch_that_has_gained_a_commit_is_not_taken_over(repo):
    assert is_killed(after_checkout, 0, *new(repo, "vat"))
    worktree = repo.with_name("shop-vat")
    git(worktree, "commit", "--allow-empty", "-m", "Mine")
    git(repo, "worktree", "remove", str(worktree))
    assert "already" in run_here(*new(repo, "vat"), check=False).stderr
    assert git(repo, "log", "-1", "--format=%s", "vat") == "Mine"


def test_a_git_that_outlived_the_command_is_waited_for(repo):
    assert is_killed(after_checkout, 0, *new(repo, "vat"))
    lock = repo / ".git/worktrees/shop-vat/index.lock"
    argv = ["git", "update-index", "--add", "--stdin"]  # it holds the lock until its input ends
    with subprocess.Popen(argv, cwd=repo.with_name("shop-vat"), stdin=subprocess.PIPE) as late:
        while not lock.exists():
            time.sleep(0.01)
        (repo.with_name("shop-vat") / "late.txt").touch()
        threading.Timer(0.5, late.communicate, [b"late.txt\n"]).start()
        run_here(*new(repo, "vat"))
        assert late.wait() == 0


def rewind_of(repo, home_dir):
    session = Rollout(home_dir, cwd=repo, commit=git(repo, "rev-parse", "HEAD"))
    session.turn("Add notes.", patches={"notes.txt": "one\n"})
    session.turn("Add more.", patches={"more.txt": "two\n"})
    return "rewind", session.id, "--no-fork", "--to", repo.with_name("back")


def after_worktree_checkout(step):
    run = Git.__call__

    def call(git, *words, **options):
        output = run(git, *words, **options)
        if words == ("read-tree", "--reset", "-u", "HEAD"):
            step()
        return output

    Git.__call__ = call


def before_note_is_removed(step):
    def audit(event, args):
        if event == "os.remove" and re.search(r"/worktrees/\w+\.json$", str(args[0])):
            step()

    sys.addaudithook(audit)


@pytest.mark.parametrize("name", ["notes.txt", "a.txt"])
def test_finishing_replaces_no_file_that_was_written_since(repo, home_dir, name):
    rewind = (*rewind_of(repo, home_dir), "--turn=1")
    assert is_killed(after_worktree_checkout, 0, *rewind)
    if name == "a.txt":  # as if git had been killed too
        (repo / ".git/worktrees/back/index").unlink()
    mine = repo.with_name("back") / name
    mine.write_text("mine\n")
    assert f"would replace {mine}" in run_here(*rewind, check=False).stderr
    assert mine.read_text() == "mine\n"
    mine.unlink()
    run_here(*rewind)
    assert git(mine.parent, "status", "--short") == "?? notes.txt"


def test_a_worktree_that_has_its_files_is_not_written_again(repo, home_dir):
    rewind = rewind_of(repo, home_dir)
    assert is_killed(before_note_is_removed, 0, *rewind, "--turn=1")
    notes = repo.with_name("back") / "notes.txt"
    notes.write_text("mine\n")
    assert "already exists" in run_here(*rewind, "--turn=2", check=False).stderr
    run_here(*rewind, "--turn=1")
    assert notes.read_text() == "mine\n"
    assert "already exists" in run_here(*rewind, "--turn=1", check=False).stderr
