"""What a worktree of ours knows of its checkout, and the settings that follow into it."""

import os
import shutil
import sys

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources import own_worktrees
from codex_browser.sources.own_worktrees import SettingsFiles, worktree_at
from tests.support.git import make_repo
from tests.support.worktrees import our_worktree


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "shop", {"src/cart.py": ""})


def test_a_worktree_of_a_worktree_answers_to_the_users_checkout(repo):
    second = our_worktree(our_worktree(repo).root, "second")
    assert worktree_at(str(second.root / "src")).checkout == repo


@pytest.mark.skipif(sys.platform != "linux", reason="names must be Unicode elsewhere")
def test_a_checkout_whose_name_is_not_utf_8(cli, repo):
    repo = repo.rename(repo.with_name(os.fsdecode(b"caf\xe9")))
    cli("new", "--worktree=x", "--no-launch", cwd=repo)
    assert worktree_at(f"{repo}-x").checkout == repo


@pytest.mark.parametrize(
    ("note", "reason"),
    [("{", "Cannot read"), ("{}", "Cannot read"), ('{"version": 2, "checkout": "/"}', "newer")],
)
def test_a_note_that_is_not_understood_is_not_taken_for_none(repo, note, reason):
    worktree = our_worktree(repo)
    (repo / ".git/worktrees/work/codex-browser.json").write_text(note)
    with pytest.raises(BrowserError, match=reason):
        worktree_at(str(worktree.root))


def test_settings_are_read_from_each_folder_above_and_not_from_a_checkout_that_is_gone(repo):
    worktree = our_worktree(repo)
    for name in ("rules.json", "src/rules.json"):
        (repo / name).write_text("{}")
    files = SettingsFiles(["rules.json"])
    assert set(files.in_checkout(worktree, "src")) == {"rules.json", "src/rules.json"}
    shutil.rmtree(repo)
    with pytest.raises(BrowserError, match="is gone"):
        files.in_checkout(worktree)


@pytest.mark.skipif(os.name != "posix", reason="it is about modes")
def test_a_carried_hook_can_still_be_run_and_a_removed_setting_goes(repo):
    worktree = our_worktree(repo)
    (repo / "guard.sh").touch(0o700)
    own_worktrees.carry(worktree, "guard.sh", b"exit 2")
    assert os.access(worktree.root / "guard.sh", os.X_OK)
    own_worktrees.carry(worktree, "guard.sh", None)
    assert not (worktree.root / "guard.sh").exists()


def test_an_agent_that_is_new_to_a_worktree_gets_its_settings(cli, repo):
    worktree = our_worktree(repo)
    (repo / ".claude").mkdir()
    (repo / ".claude/settings.local.json").write_text("{}")
    cli("new", "--agent=claude-code", "--no-launch", cwd=worktree.root)
    assert (worktree.root / ".claude/settings.local.json").exists()
