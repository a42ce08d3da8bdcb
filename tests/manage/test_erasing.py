"""Deleting for ever: when it is killed, when a worktree is gone, and when the disk is full."""

import errno
import os
import shutil
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

from codex_browser.base.files import private_folder, staged
from codex_browser.catalogue.sync import Sync
from codex_browser.changes.checkpoints import take_checkpoint
from codex_browser.changes.git import open_repository
from codex_browser.cli.main import main
from codex_browser.manage import erasure, erasure_leftovers
from codex_browser.manage.erasure import record_path
from codex_browser.manage.trash import Trash
from codex_browser.sources.codex.manager import CodexManager
from codex_browser.sources.codex.state import thread_row
from tests.support.git import git, make_repo
from tests.support.library import indexed, unindexed
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow


class Killed(BaseException):
    pass


def die(*_, **__):
    raise Killed


def files_with(folder, word):
    return [path for path in folder.rglob("*") if path.is_file() and word in path.read_bytes()]


@pytest.fixture
def repo(tmp_path):
    make_repo(tmp_path / "shop", {"a": "a\n"})
    return tmp_path / "shop"


@pytest.fixture
def family(home_dir, repo):
    """A session and its subagent, each with a handoff and a checkpoint, beside a bystander."""
    Rollout(home_dir).turn("An albatross.")
    parent = Rollout(home_dir, cwd=repo).turn("About zyxquorble.")
    source = {"subagent": {"thread_spawn": {"parent_thread_id": parent.id, "depth": 1}}}
    child = Rollout(home_dir, cwd=repo, source=source).turn("More zyxquorble.")
    for rollout in (parent, child):
        assert main(["handoff", rollout.id]) == 0
        take_checkpoint(open_repository(str(repo)), rollout.id, "turn", "end")
    return parent, child


@pytest.mark.parametrize("route", ["at once", "by emptying the trash"])
@pytest.mark.parametrize(
    "step", [(erasure, "_finish"), (erasure_leftovers, "drop_checkpoints"), (Sync, "erase")]
)
def test_the_next_run_finishes_a_killed_erasure(family, repo, user_home, monkeypatch, route, step):
    command = ["delete", family[0].id, "--forever", "--yes"]
    if route != "at once":
        main(["delete", family[0].id, "--yes"])
        command = ["trash", "--empty", "--yes"]
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(*step, die)
        main(command)
    assert main(["list"]) == 0
    assert files_with(user_home, b"zyxquorble") == []
    assert "codex-browser" not in git(repo, "for-each-ref")
    assert [session.title for session in indexed().sessions.values()] == ["An albatross."]
    assert not record_path(unindexed().home.home).exists()


def test_a_subagent_that_outlived_its_parent_goes_too(family, user_home, monkeypatch, capsys):
    parent, child = family
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(CodexManager, "remove", lambda *_: die(parent.path.unlink()))
        main(["delete", parent.id, "--forever", "--yes"])
    assert child.path.exists()
    main(["trash"])
    assert "Finishing a deletion" in capsys.readouterr().err
    assert files_with(user_home, b"zyxquorble") == []


@pytest.mark.parametrize("trashed", [False, True])
def test_a_session_that_the_erasure_never_reached_keeps_everything(
    family, repo, user_home, monkeypatch, trashed
):
    if trashed:
        main(["delete", family[0].id, "--yes"])
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(CodexManager, "remove", die)
        patch.setattr(Trash, "discard", die)
        main(["delete", family[0].id, "--forever", "--yes"])
    main(["list"])
    suffixes = [path.suffix for path in files_with(user_home, b"zyxquorble")]
    assert (suffixes.count(".jsonl"), suffixes.count(".yaml")) == (2, 2)
    assert git(repo, "for-each-ref").count("refs/codex-browser") == 2
    assert not record_path(unindexed().home.home).exists()


def test_what_killed_saves_left_is_erased_too(family, user_home, monkeypatch):
    data = user_home / ".local/share/codex-browser"
    (handoff,) = data.rglob(f"*{family[0].id}.yaml")
    for path in (data / "remarks.json", handoff):
        Path(f"{path}.0123abcd.tmp").write_text("About zyxquorble.")
    monkeypatch.setattr(erasure_leftovers, "_SAVE_SECONDS", 0.1)
    assert main(["delete", family[0].id, "--forever", "--yes"]) == 0
    assert files_with(data, b"zyxquorble") == []


def test_a_save_that_is_under_way_is_left_to_finish(home_dir):
    home = unindexed().home.home
    saved = Path(private_folder(home.data), "labels.json")
    with staged(str(saved), b"{}") as draft:
        saving = threading.Timer(0.1, os.replace, [draft, saved])
        saving.start()
        erasure_leftovers.remove_killed_saves(home)
        saving.join()
    assert saved.read_bytes() == b"{}"


def test_a_record_of_format_1_is_finished(home_dir, repo, capsys):
    session = "019cadc5-8680-7000-8000-00000000abcd"
    take_checkpoint(open_repository(str(repo)), session, "turn", "end")
    record = record_path(unindexed().home.home)
    record.parent.mkdir(parents=True)
    stored = (Path(__file__).parents[1] / "data/format-1/erasing.json").read_text()
    record.write_text(stored.replace("/home/dev/projects/shop", str(repo)))
    assert main(["list"]) == 0
    assert "Finishing a deletion" in capsys.readouterr().err
    assert (session in git(repo, "for-each-ref"), record.exists()) == (False, False)


def test_checkpoints_of_a_removed_worktree_are_found(home_dir, repo, tmp_path, capsys):
    Rollout(home_dir, cwd=repo).turn("Another session.")
    worktree = tmp_path / "worktree"
    git(repo, "worktree", "add", "-b", "task", str(worktree))
    session = Rollout(home_dir, cwd=worktree).turn("Private.").id
    take_checkpoint(open_repository(str(worktree)), session, "turn", "end")
    git(repo, "worktree", "remove", str(worktree))
    assert main(["delete", session, "--forever", "--yes"]) == 0
    assert session not in git(repo, "for-each-ref")
    assert f"Cannot find {worktree}" in capsys.readouterr().err


def test_disk_is_freed_when_nothing_can_be_written(family, home_dir, user_home, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    trashed = Rollout(home_dir).turn("In the trash.")
    main(["delete", trashed.id, "--yes"])
    grown = Rollout(home_dir).turn("Not indexed yet.")
    with monkeypatch.context() as patch:
        patch.setattr("codex_browser.catalogue.cache_folder.exclusively", full)
        patch.setattr("codex_browser.manage.trash.exclusively", full)
        patch.setattr(os, "fsync", full)
        assert main(["usage"]) == 0
        assert main(["delete", "--query", "albatross", "--forever", "--yes"]) == 1
        assert main(["delete", family[0].id, "--forever", "--yes"]) == 0
        assert main(["trash", "--empty", "--yes"]) == 0
    left = list(user_home.rglob("rollout-*"))
    assert (len(left), grown.path in left) == (2, True)


def test_on_a_full_disk_codex_forgets_a_session_after_its_file_is_gone(
    codex, finished, agreed, monkeypatch
):
    kept, going = finished("Stays."), finished("Goes.")
    path = Path(codex.call("thread/read", threadId=going)["thread"]["path"])
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert main(["--codex", str(codex.binary), "delete", going, "--forever", "--yes"]) == 0
    assert (path.exists(), agreed()[0]) == (False, {kept})
    assert thread_row(unindexed().home.home, going) == {}
