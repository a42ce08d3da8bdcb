"""Marks, copies, the trash and the vault follow a home that moves, and never go to its copy."""

import os
import shutil
from contextlib import suppress

import pytest

from tests.support.claude_chats import Chat
from tests.support.cli import run_here
from tests.support.moving import DATA, become, carry


class Killed(BaseException):
    pass


class History:
    """A Claude Code home with one of everything that we store."""

    def __init__(self, home):
        self.home = home
        self.pinned = Chat(home, "Design the cart")
        self.swept = Chat(home, "Find the walrus")
        self.trashed = Chat(home, "Try something")
        self.plain = Chat(home, "Say hello")
        run_here("pin", self.pinned.id)
        run_here("tag", self.swept.id, "acme")
        run_here("delete", self.trashed.id, "--yes")
        run_here("handoff", self.plain.id)
        self.swept.sweep()
        run_here("list")

    def assert_whole(self, *options):
        sessions = listed(*options)
        assert sessions[self.pinned.id]["pinned"]
        assert sessions[self.swept.id]["kept"] and sessions[self.swept.id]["tags"] == ["acme"]
        assert self.trashed.id in trashed(*options)
        handoffs = run_here(*options, "handoff", "list", "--json").json
        assert self.plain.id in [handoff["source"]["session"] for handoff in handoffs]


@pytest.fixture
def history(user_home):
    return History(user_home / ".claude")


def listed(*options):
    return {
        session["id"]: session for session in run_here(*options, "list", "--all", "--json").json
    }


def pinned(*options):
    return {session_id for session_id, session in listed(*options).items() if session["pinned"]}


def trashed(*options):
    return {entry["id"] for entry in run_here(*options, "trash", "--json").json}


@pytest.mark.parametrize("found_by", ["variable", "link", "option"])
@pytest.mark.parametrize("same_disk", [True, False])
def test_a_home_that_is_moved_keeps_everything(history, tmp_path, monkeypatch, found_by, same_disk):
    new = tmp_path / "agents"
    if same_disk:
        history.home.rename(new)
    else:
        shutil.copytree(history.home, new)
        shutil.rmtree(history.home)
    if found_by == "variable":
        monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(new))
    elif found_by == "link":
        history.home.symlink_to(new)
    history.assert_whole(*(["--home", new] if found_by == "option" else []))


def test_an_empty_home_in_the_old_place_does_not_hold_the_marks_back(history, tmp_path):
    new = history.home.rename(tmp_path / "agents")
    (history.home / "projects").mkdir(parents=True)
    history.assert_whole("--home", new)
    assert not listed("--home", history.home, "--agent", "claude-code")


@pytest.mark.parametrize("old_is_gone", [True, False])
def test_a_new_user_finds_everything(history, user_home, tmp_path, monkeypatch, old_is_gone):
    carry(user_home, tmp_path / "new", ".claude", DATA)
    if old_is_gone:
        shutil.rmtree(user_home)
    become(monkeypatch, tmp_path / "new")
    history.assert_whole()
    assert run_here("doctor", "--json").json["problems"] == []
    moves = [(move["old"], move["new"]) for move in run_here("moved", "--json").json]
    assert moves == ([(str(user_home), str(tmp_path / "new"))] if old_is_gone else [])


def test_a_copy_gets_no_marks_and_leaves_none_behind(history, tmp_path):
    copy = shutil.copytree(history.home, tmp_path / "laptop" / ".claude")
    assert (pinned("--home", copy), trashed("--home", copy)) == (set(), set())
    run_here("--home", copy, "pin", history.plain.id)
    history.assert_whole()
    shutil.rmtree(copy)
    assert pinned() == {history.pinned.id}
    assert f"moved {copy} NEW" in run_here("doctor").stdout


def test_a_backup_of_a_swept_home_takes_nothing(history, tmp_path):
    backup = shutil.copytree(history.home, tmp_path / "backup")
    shutil.rmtree(history.home / "projects")
    assert pinned("--home", backup) == set()
    assert pinned() == {history.pinned.id}


def test_a_home_that_was_only_away_gets_its_marks_back(history, tmp_path):
    copy = shutil.copytree(history.home, tmp_path / "copy")
    away = history.home.rename(tmp_path / "unplugged")
    listed("--home", copy)
    away.rename(history.home)
    history.assert_whole()
    assert pinned("--home", copy) == set()
    history.assert_whole()


def test_two_homes_of_one_agent_each_keep_their_own(history, user_home, tmp_path, monkeypatch):
    work = Chat(user_home / "work" / ".claude", "Bill the client")
    run_here("--home", work.home, "pin", work.id)
    new = tmp_path / "new"
    carry(user_home, new, ".claude", DATA)
    shutil.copytree(work.home, new / "job")
    shutil.rmtree(user_home)
    become(monkeypatch, new)
    stranger = Chat(tmp_path / "other" / ".claude", "Something else")
    assert trashed("--home", stranger.home) == set()
    history.assert_whole()
    assert (pinned("--home", new / "job"), trashed("--home", new / "job")) == ({work.id}, set())


def test_moved_names_a_home_that_could_be_a_copy(history, tmp_path):
    new = shutil.copytree(history.home, tmp_path / "agents")
    assert pinned("--home", new) == set()
    run_here("--home", new, "moved", history.home, new)
    history.assert_whole("--home", new)


@pytest.mark.slow
def test_data_that_comes_late_is_merged_whenever_that_is_killed(
    history, user_home, tmp_path, monkeypatch
):
    new = tmp_path / "new"
    become(monkeypatch, new)
    later = History(new / ".claude")
    carry(user_home, new, ".claude", DATA)
    shutil.rmtree(user_home)
    steps_left = 0

    def dying(function):
        def step(*args, **options):
            nonlocal steps_left
            steps_left -= 1
            if steps_left < 0:
                raise Killed
            return function(*args, **options)

        return step

    pristine = shutil.copytree(new / DATA, tmp_path / "pristine")
    for steps in range(100):
        shutil.rmtree(new / DATA)
        shutil.copytree(pristine, new / DATA)
        steps_left = steps
        with monkeypatch.context() as patch:
            for name in ("rename", "replace", "rmdir"):
                patch.setattr(os, name, dying(getattr(os, name)))
            with suppress(Killed):
                run_here("trash")
        history.assert_whole()
        later.assert_whole()
        if steps_left >= 0:
            break
    assert 5 < steps < 99
    assert len(list((new / DATA).glob("claude-*"))) == 1
