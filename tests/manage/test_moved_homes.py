"""Marks, copies, the trash and the vault follow a home that moves, and never go to its copy."""

import errno
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from codex_browser.base import stored_file
from codex_browser.handoffs.project_folders import Owner
from codex_browser.manage import moved_homes
from codex_browser.sources import claude, codex
from codex_browser.sources.registry import make_home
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


def data_of(home):
    return Path(make_home(claude.DRIVER, str(home)).data)


def test_a_data_folder_that_the_user_linked_is_not_merged_with_itself(history, tmp_path):
    old = data_of(history.home)
    new = history.home.rename(tmp_path / "agents")
    data_of(new).symlink_to(old)
    run_here("--home", new, "moved", history.home, new)
    history.assert_whole("--home", new)


@pytest.fixture
def arrive(user_home, tmp_path, monkeypatch):
    """`arrive()` copies the user's files to a new machine, and goes on there."""

    def arrive():
        carry(user_home, tmp_path / "new", ".claude", DATA)
        become(monkeypatch, tmp_path / "new")
        return tmp_path / "new"

    return arrive


@pytest.mark.parametrize("is_linked_here", [True, False])
def test_a_vault_that_is_a_link_keeps_its_notes(
    history, user_home, tmp_path, monkeypatch, arrive, is_linked_here
):
    (vault,) = (user_home / DATA).glob("*/vault")
    notes = vault.rename(tmp_path / "notes")
    vault.symlink_to(notes)
    before = set(notes.rglob("*.yaml"))
    new = tmp_path / "new"
    become(monkeypatch, new)
    later = History(new / ".claude")
    if is_linked_here:
        (vault,) = (new / DATA).glob("*/vault")
        shutil.copytree(vault, notes, dirs_exist_ok=True)
        shutil.rmtree(vault)
        vault.symlink_to(notes)
    arrive()
    shutil.rmtree(user_home)
    run_here("list")
    history.assert_whole()
    later.assert_whole()
    assert before and before <= set(notes.rglob("*.yaml"))


@pytest.mark.parametrize("cut_first", [True, False])
def test_a_copy_that_was_cut_short_is_made_whole_by_another(history, tmp_path, arrive, cut_first):
    name = data_of(history.home).name
    history.plain.turn("A long story. " * 1000)
    run_here("pin", history.plain.id)
    history.plain.sweep()
    run_here("list")
    for is_cut in (cut_first, not cut_first):
        new = arrive()
        for path in (new / DATA).glob(f"{name}/**/*.jsonl"):
            os.truncate(path, path.stat().st_size // (2 if is_cut else 1))
        run_here("list")
    history.assert_whole()
    assert listed()[history.plain.id]["turn_count"] == 2
    run_here("restore", history.trashed.id)
    assert "Done." in (new / history.trashed.path.relative_to(history.home.parent)).read_text()


@pytest.mark.parametrize("is_from_a_release", [True, False])
def test_a_second_copy_brings_back_no_mark_that_was_removed(history, arrive, is_from_a_release):
    if is_from_a_release:  # which stored no times
        shutil.rmtree(data_of(history.home) / "marks")
    arrive()
    run_here("unpin", history.pinned.id)
    run_here("tag", history.swept.id, "acme", "--remove")
    arrive()
    assert pinned() == set()
    assert listed()[history.swept.id]["tags"] == []


def test_a_copy_under_the_same_user_name_keeps_the_marks_of_both(history, user_home, tmp_path):
    carry(user_home, tmp_path / "old", DATA)
    shutil.rmtree(user_home / DATA)
    run_here("pin", history.plain.id)
    run_here("tag", history.pinned.id, "new")
    carry(tmp_path / "old", user_home, DATA)
    history.assert_whole()
    assert pinned() == {history.pinned.id, history.plain.id}
    assert listed()[history.pinned.id]["tags"] == ["new"]
    run_here("unpin", history.pinned.id)
    carry(tmp_path / "old", user_home, DATA)
    assert pinned() == {history.plain.id}


def test_no_version_of_a_kept_session_is_lost_in_a_merge(history, user_home, tmp_path, arrive):
    name = history.swept.path.relative_to(history.home)
    start = (data_of(history.home) / "kept/files" / name).read_bytes()
    here = data_of(arrive() / ".claude")
    run_here("list")
    versions = {
        here / "kept/files": b'{"a": 1}\n',
        here / "kept/replaced": b'{"b": 22}\n',
    }
    for folder, ending in versions.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(start + ending * 9)
    (old,) = (user_home / DATA).glob("claude-*")
    (old / "kept/files" / name).write_bytes(start + b'{"c": 3}\n')
    (old / "kept/everything.json").write_text('{"format": 1}')
    arrive()
    run_here("list")
    assert (here / "kept/files" / name).read_bytes().endswith(b'{"a": 1}\n')
    assert (here / "kept/replaced" / name).read_bytes().endswith(b'{"b": 22}\n')
    assert (here / "kept/everything.json").exists()


def test_pins_that_could_not_follow_still_hold_in_a_delete_by_query(history, arrive, monkeypatch):
    def full(*args):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    new = arrive()
    monkeypatch.setattr(moved_homes, "write_owner", full)
    words = "delete", "--agent", "claude-code", "--query", "cart", "--forever", "--yes"
    assert "pinned" in run_here(*words, check=False).stderr
    assert (new / history.pinned.path.relative_to(history.home.parent)).exists()


def test_a_home_json_from_a_newer_release_is_not_written_over(history):
    path = data_of(history.home) / "home.json"
    path.write_text('{"format": 99}')
    Chat(history.home, "One more")
    history.assert_whole()
    assert path.read_text() == '{"format": 99}'


def test_an_instance_that_comes_second_finds_nothing_to_take(history, arrive):
    name = data_of(history.home).name
    new = arrive()
    run_here("list")
    home = make_home(claude.DRIVER, str(new / ".claude"))
    before = Path(home.data, "home.json").read_text()
    moved_homes._take_over(new / DATA / name, home)
    assert Path(home.data, "home.json").read_text() == before


def test_a_merge_keeps_both_of_two_notes_and_keeps_namesakes_apart(user_home, tmp_path):
    def write_vault(home, api):
        vault = Path(make_home(codex.DRIVER, str(home)).data, "vault")
        for name, repository in (("shop", "acme/shop"), ("api", api)):
            (vault / name).mkdir(parents=True)
            stored_file.save(vault / name / "repository.json", Owner(repository))
            (vault / name / "brief.md").write_text(f"From {api}")
        return vault

    old = tmp_path / "old"
    write_vault(old, "acme/api")
    vault = write_vault(user_home / ".codex", "globex/api")
    run_here("moved", old, user_home / ".codex")
    notes = {path.relative_to(vault).as_posix(): path.read_text() for path in vault.rglob("*.md")}
    assert notes == {
        "shop/brief.md": "From globex/api",
        "shop/brief-2.md": "From acme/api",
        "api/brief.md": "From globex/api",
        "api-2/brief.md": "From acme/api",
    }
