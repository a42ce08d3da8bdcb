"""Pinned and archived sessions outlive Claude Code's sweep."""

import errno
import json
import os
import shutil
import time
import uuid
from pathlib import Path

import pytest

from codex_browser.catalogue import kept
from codex_browser.catalogue.keep_and_restore import Keeper, keep_marked
from codex_browser.service import launching
from codex_browser.sources import claude
from codex_browser.sources.registry import make_home
from tests.support.claude_chats import Chat
from tests.support.claude_recordings import VERSIONS, browse, entries_of
from tests.support.cli import run_here
from tests.support.screen import open_screen

DAY = 86_400


class Killed(BaseException):
    pass


@pytest.fixture
def home(user_home):
    home = user_home / ".claude"
    (home / "projects").mkdir(parents=True)
    (home / "settings.json").write_text("{}")
    return home


@pytest.fixture
def chat(home):
    return Chat(home, "Design the cart")


@pytest.fixture(params=["linked", "copied"])
def links(request, monkeypatch):
    """Whether hard links can be made, as they cannot between file systems."""

    def refuse(*paths, **options):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    if request.param == "copied":
        monkeypatch.setattr(os, "link", refuse)
    return request.param == "linked"


def data_of(home):
    return Path(make_home(claude.DRIVER, str(home)).data)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def copies(home):
    return contents(data_of(home) / "kept" / "files")


def shown(session_id):
    return run_here("show", session_id, "--json").json


def exported(session_id):
    return run_here("export", session_id, "--format", "json", "-o", "-").stdout


def found(words):
    return run_here("search", words, "--json").stdout


def prompts(session_id):
    return [turn["prompt"] for turn in shown(session_id)["turns"]]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_whole_recorded_home_reads_the_same_after_a_sweep(recorded, version):
    recording = recorded(version)
    sessions = recording.browser.sessions
    run_here("pin", *(session.id for session in sessions.values() if not session.parent))
    entries = {each: entries_of(recording.browser.transcript(s)) for each, s in sessions.items()}
    before = browse(recording.home).sessions
    figures = run_here("stats", "--json").json
    for project in (recording.home / "projects").iterdir():
        shutil.rmtree(project)
    run_here("list")  # which packs the copies

    recording.browser = browse(recording.home)
    after = recording.browser.sessions
    assert all(session.kept for session in after.values())
    assert {each: s._replace(files=(), bytes=0, kept=False) for each, s in after.items()} == {
        each: s._replace(files=(), bytes=0) for each, s in before.items()
    }
    assert sum(s.bytes for s in after.values()) < sum(s.bytes for s in before.values()) / 2
    assert {
        each: entries_of(recording.browser.transcript(s)) for each, s in after.items()
    } == entries
    assert run_here("stats", "--json").json == figures


@pytest.mark.parametrize("mark", ["pin", "archive"])
def test_the_copy_follows_new_turns_subagents_and_long_outputs(home, chat, links, mark):
    run_here(mark, chat.id)
    assert shown(chat.id)["kept"] is False
    assert (chat.path.stat().st_nlink == 2) == links
    chat.turn("Build it", long_output="a walrus in the log")
    subagent = Chat(home, "Look for the heron", parent=chat)
    run_here("list")
    subagent.turn("Once more", long_output="an otter in the log")
    run_here("list")
    chat.sweep()

    assert shown(chat.id)["kept"] is True
    assert prompts(chat.id) == ["Design the cart", "Build it"]
    assert "a walrus in the log" in exported(chat.id)
    assert "an otter in the log" in exported(subagent.id)
    assert shown(subagent.id)["parent"] == chat.id
    assert chat.id in found("walrus is:kept")
    assert "only our copy is left" in run_here("doctor", chat.id).stdout
    assert not chat.path.exists()


def test_a_rewrite_is_followed_and_what_it_dropped_is_set_aside(home, chat, links):
    first_turn = chat.path.read_bytes()
    chat.turn("A second thought")
    whole = chat.path.read_bytes()
    run_here("pin", chat.id)
    chat.path.unlink()
    chat.path.write_bytes(first_turn)
    run_here("list")
    chat.sweep()
    assert prompts(chat.id) == ["Design the cart"]
    assert list(contents(data_of(home) / "kept" / "replaced").values()) == [whole]
    run_here("delete", chat.id, "--forever", "--yes")
    assert not any(b"cart" in data for data in contents(data_of(home)).values())


def test_a_copy_on_another_file_system_only_has_the_new_end_added(tmp_path, monkeypatch):
    original = tmp_path / "original"
    copy = tmp_path / "copy"
    original.write_text("one\ntwo\n")
    copy.write_text("one\n")
    monkeypatch.setattr(kept, "_can_link", lambda original, copy: False)
    assert kept._catch_up(original, copy)
    assert copy.read_text() == "one\ntwo\n"
    original.write_text("rewritten\nwhole\n")
    assert not kept._catch_up(original, copy)


def test_files_that_are_swept_from_beside_a_transcript_still_show(home, chat):
    chat.turn("Build it", long_output="a walrus in the log")
    subagent = Chat(home, "Look for the heron", parent=chat)
    run_here("pin", chat.id)
    shutil.rmtree(chat.folder)
    chat.turn("Go on")
    assert (shown(chat.id)["kept"], shown(subagent.id)["kept"]) == (False, True)
    assert "a walrus in the log" in exported(chat.id)
    shutil.rmtree(make_home(claude.DRIVER, str(home)).cache)
    assert chat.id in found("walrus")


def test_a_pinned_fork_keeps_the_long_outputs_of_its_swept_source(chat):
    chat.turn("Build it", long_output="a walrus in the log")
    fork = str(uuid.uuid4())
    chat.path.with_stem(fork).write_text(chat.path.read_text())
    run_here("pin", fork)
    chat.sweep()
    chat.path.with_stem(fork).unlink()
    assert "a walrus in the log" in exported(fork)


def test_a_project_that_moves_is_not_counted_twice(home, chat, links):
    run_here("pin", chat.id)
    chat.path.parent.rename(home / "projects" / "-store")
    moved = home / "projects" / "-store" / chat.path.name
    assert shown(chat.id)["files"] == [str(moved)]
    assert len(copies(home)) == 1
    moved.unlink()
    assert shown(chat.id)["kept"]


def test_a_new_file_with_no_conversation_does_not_hide_the_copy(chat):
    run_here("pin", chat.id)
    chat.sweep()
    chat.path.write_text('{"type": "queue-operation", "operation": "enqueue"}\n')
    assert prompts(chat.id) == ["Design the cart"]
    assert "is in the way" in run_here("resume", chat.id, "--no-launch", check=False).stderr


def test_marks_from_the_first_release_get_their_copies(home, chat):
    archived = Chat(home, "Old work")
    unmarked = Chat(home, "A typo")
    marks = {"format": 1, "pinned": [chat.id], "archived": [archived.id]}
    data_of(home).mkdir(parents=True)
    (data_of(home) / "labels.json").write_text(json.dumps(marks))
    run_here("list")
    for each in (chat, archived, unmarked):
        each.sweep()
    assert browse(home).sessions.keys() == {chat.id, archived.id}


def test_the_watcher_updates_the_copy_only_after_a_change(home, chat, monkeypatch):
    run_here("pin", chat.id)
    browser = browse(home)
    keeper = Keeper(browser.home.source)
    keeper.poll()
    Chat(home, "Look for the heron", parent=chat)
    browser.sync(browser.home.source).update()
    keeper.poll()
    assert len(copies(home)) == 2
    monkeypatch.setattr(kept.KeptCopies, "update", None)
    keeper.poll()
    run_here("list")


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["resume", "--no-launch"], ["rename", "Cart"]], ids=lambda words: words[0]
)
def test_what_needs_the_agent_puts_it_back_first_with_a_new_time(home, chat, links, command):
    chat.turn("Build it", long_output="a walrus in the log")
    Chat(home, "Look for the heron", parent=chat)
    before = contents(home)
    for path in before:
        os.utime(path, (0, time.time() - 40 * DAY))
    run_here("pin", chat.id)
    chat.sweep()
    run_here(command[0], chat.id, *command[1:])
    after = contents(home)
    assert all(after[path].startswith(data) for path, data in before.items())
    for path in contents(home / "projects"):
        assert path.stat().st_mtime > time.time() - DAY
    assert shown(chat.id)["kept"] is False


def test_a_list_that_is_out_of_date_still_resumes(home, chat):
    run_here("pin", chat.id)
    before_the_sweep = browse(home)
    chat.sweep()
    after_the_sweep = browse(home)
    launching.reopen(before_the_sweep, before_the_sweep.sessions[chat.id])
    assert chat.path.exists()
    run_here("unpin", chat.id)
    assert not copies(home)
    assert chat.id in launching.reopen(after_the_sweep, after_the_sweep.sessions[chat.id]).command


def test_a_delete_through_a_home_that_shares_the_folder_takes_the_copy(home, chat, tmp_path):
    work = tmp_path / "work"
    work.mkdir()
    (work / "projects").symlink_to(home / "projects")
    run_here("pin", chat.id)
    run_here("delete", chat.id, "--home", work, "--forever", "--yes")
    assert not (copies(home) or browse(home).sessions)


@pytest.mark.slow
@pytest.mark.parametrize("command", [["resume", "--no-launch"], ["delete", "--yes"]])
@pytest.mark.parametrize("steps", range(3))
def test_a_kill_while_files_are_linked_loses_nothing(home, chat, monkeypatch, command, steps):
    def kill_at_a_link(*arguments):
        link = os.link
        remaining = iter(range(steps))

        def link_until_killed(*paths):
            if next(remaining, None) is None:
                raise Killed
            link(*paths)

        with monkeypatch.context() as patch, pytest.raises(Killed):
            patch.setattr(os, "link", link_until_killed)
            run_here(*arguments)

    chat.turn("Build it", long_output="a walrus in the log")
    Chat(home, "Look for the heron", parent=chat)
    before = contents(home)
    kill_at_a_link("pin", chat.id)
    run_here("list")
    chat.sweep()
    kill_at_a_link(*command, chat.id)
    assert shown(chat.id)["kept"]
    run_here("resume", chat.id, "--no-launch")
    assert contents(home) == before


def test_a_resume_that_is_refused_puts_nothing_back(chat):
    run_here("archive", chat.id)
    chat.sweep()
    assert "archived" in run_here("resume", chat.id, check=False).stderr
    assert not chat.path.exists()


def test_unpinning_drops_a_spare_copy_but_never_the_last(home, chat):
    run_here("pin", chat.id)
    run_here("archive", chat.id)
    run_here("unpin", chat.id)
    assert copies(home)
    run_here("unarchive", chat.id)
    assert not copies(home)
    assert chat.path.stat().st_nlink == 1

    run_here("pin", chat.id)
    chat.sweep()
    assert "until you delete it" in run_here("unpin", chat.id).stderr
    summary = shown(chat.id)
    assert (summary["pinned"], summary["kept"]) == (False, True)


@pytest.mark.parametrize("is_swept", [False, True])
def test_delete_takes_the_copy_and_restore_brings_it_all_back(home, chat, links, is_swept):
    chat.turn("Build it", long_output="a walrus in the log")
    Chat(home, "Look for the heron", parent=chat)
    before = contents(home)
    run_here("pin", chat.id)
    if is_swept:
        chat.sweep()
    run_here("delete", chat.id, "--yes")
    assert not (browse(home).sessions or copies(home) or contents(home / "projects"))
    run_here("restore", chat.id)
    assert contents(home) == before
    chat.sweep()
    assert "a walrus in the log" in exported(chat.id)


@pytest.mark.parametrize("is_swept", [False, True])
def test_deleting_for_ever_leaves_no_word_in_our_folders(home, chat, is_swept):
    chat.turn("Build it", long_output="a walrus in the log")
    subagent = Chat(home, "Look for the heron", parent=chat)
    run_here("pin", chat.id)
    run_here("rename", chat.id, "The heron")
    if is_swept:
        chat.sweep()
    run_here("delete", subagent.id, "--forever", "--yes")
    assert browse(home).sessions.keys() == {chat.id}
    run_here("delete", chat.id, "--forever", "--yes")
    assert not browse(home).sessions
    left = b"".join(contents(data_of(home)).values())
    assert not any(word in left for word in (b"walrus", b"heron", b"cart"))


def test_unreadable_marks_drop_no_copy(home, chat):
    run_here("pin", chat.id)
    (data_of(home) / "labels.json").write_text("")
    run_here("list")
    chat.sweep()
    assert shown(chat.id)["kept"]


def test_a_damaged_or_lost_manifest_loses_no_session(home, chat):
    chat.turn("Build it", long_output="a walrus in the log")
    before = contents(home)
    run_here("pin", chat.id)
    chat.sweep()
    manifest = data_of(home) / "kept" / "manifest.json"
    manifest.write_text("{")
    assert shown(chat.id)["kept"]
    refused = run_here("delete", chat.id, "--forever", "--yes", check=False)
    assert refused.returncode and "manifest.json is damaged" in refused.stderr
    manifest.unlink()
    run_here("resume", chat.id, "--no-launch")
    assert contents(home) == before


def test_a_manifest_cannot_lead_out_of_the_home(home, chat):
    run_here("pin", chat.id)
    chat.sweep()
    path = data_of(home) / "kept" / "manifest.json"
    manifest = json.loads(path.read_text())
    manifest["sessions"][chat.id]["files"].append("../manifest.json")
    path.write_text(json.dumps(manifest))
    assert "outside the home" in run_here("resume", chat.id, "--no-launch", check=False).stderr
    assert not (home.parent / "manifest.json").exists()


def test_a_pin_that_cannot_be_copied_fails_and_is_tried_again(home, chat):
    data_of(home).mkdir(parents=True)
    obstacle = data_of(home) / "kept"
    obstacle.touch()
    done = run_here("pin", chat.id, check=False)
    assert done.returncode and "Cannot keep a copy" in done.stderr
    obstacle.unlink()
    run_here("list")
    assert copies(home)


def test_only_sessions_without_a_copy_count_as_expiring(home, chat):
    unmarked = Chat(home, "A typo")
    for each in (chat, unmarked):
        os.utime(each.path, (0, time.time() - 29 * DAY))
    run_here("pin", chat.id)
    said = run_here("retention", "--json").stdout
    assert unmarked.id in said and chat.id not in said


def test_an_export_does_not_overwrite_the_copy(chat):
    run_here("pin", chat.id)
    chat.sweep()
    (file,) = shown(chat.id)["files"]
    refused = run_here("export", chat.id, "--format", "md", "-o", file, "--force", check=False)
    assert "own file" in refused.stderr


@pytest.mark.parametrize("command", [["archive"], ["delete"], ["delete", "--forever"]])
def test_unreadable_pins_stop_a_change_by_query(home, chat, command):
    Chat(home, "A cart typo")
    run_here("pin", chat.id)
    (data_of(home) / "labels.json").write_text("")
    before = contents(home)
    done = run_here(*command, "--agent", "claude-code", "--query", "cart", "--yes", check=False)
    assert done.returncode and "Cannot tell whether it is pinned" in done.stderr
    assert contents(home) == before


@pytest.mark.slow
async def test_the_screen_follows_a_pinned_session_through_a_sweep(home, chat):
    async with open_screen(size=(80, 24)) as screen:
        await screen.sees("Design the cart")
        await screen.press("p")
        await screen.sees("pinned")
        Chat(home, "Look for the heron", parent=chat)
        await screen.until(lambda: len(copies(home)) == 2, "copying the subagent")
        chat.sweep()
        await screen.sees("pinned kept")
        await screen.press("p")
        await screen.sees("until you delete it")
        await screen.loses("pinned kept")
        assert screen.main.session.kept


@pytest.mark.parametrize("meanwhile", ["swept", "pinned again"])
def test_a_copy_is_dropped_only_after_a_last_look(home, chat, meanwhile):
    run_here("pin", chat.id)
    index = browse(home).home
    index.own_labels.mark("pinned", [chat.id], False)
    index.refresh()
    if meanwhile == "swept":
        chat.sweep()
    else:
        index.own_labels.mark("pinned", [chat.id], True)
    keep_marked(index)
    assert copies(home)


def test_releasing_a_parent_leaves_the_copy_of_a_tagged_subagent(chat):
    subagent = Chat(chat.home, "Look for the heron", parent=chat)
    run_here("pin", chat.id)
    run_here("tag", subagent.id, "acme")
    copies = browse(chat.home).home.kept
    with copies.locked():
        copies.release({chat.id})
    chat.sweep()
    assert prompts(subagent.id) == ["Look for the heron"]


def test_the_fullest_of_several_rewrites_is_the_one_set_aside(home, chat):
    for prompt in ("Second", "Third"):
        chat.turn(prompt)
    whole = chat.path.read_bytes()
    run_here("pin", chat.id)
    for lines in (4, 2):
        chat.path.unlink()
        chat.path.write_bytes(b"".join(whole.splitlines(keepends=True)[:lines]))
        run_here("list")
    assert list(contents(data_of(home) / "kept" / "replaced").values()) == [whole]


def test_a_file_that_the_home_still_has_is_not_compressed(home, chat):
    chat.turn("Build it", long_output="a walrus in the log\n" * 1000)
    run_here("pin", chat.id)
    chat.path.unlink()
    assert shown(chat.id)["kept"]
    (output,) = chat.folder.rglob("*.txt")
    browse(home).home.kept._pack(output.relative_to(home).as_posix())
    assert output.stat().st_nlink == 2


def test_a_copy_that_is_linked_elsewhere_is_never_added_to(tmp_path, monkeypatch):
    (tmp_path / "original").write_text("one\ntwo\n")
    (tmp_path / "copy").write_text("one\n")
    os.link(tmp_path / "copy", tmp_path / "trashed")
    monkeypatch.setattr(kept, "_can_link", lambda original, copy: False)
    assert not kept._catch_up(tmp_path / "original", tmp_path / "copy")
    assert (tmp_path / "trashed").read_text() == "one\n"


def test_a_kill_while_copying_leaves_no_file_that_a_delete_misses(home, chat, monkeypatch):
    def killed(*arguments):
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(kept.KeptCopies, "_retire", killed)
        run_here("pin", chat.id)
    stored = json.loads((data_of(home) / "kept" / "manifest.json").read_text())
    assert stored["sessions"][chat.id]["files"] == [chat.path.relative_to(home).as_posix()]


def test_a_full_disk_raises_no_alarm_for_a_copy_that_is_whole(home, chat, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    swept = Chat(home, "Find the walrus")
    run_here("pin", chat.id, swept.id)
    swept.sweep()
    monkeypatch.setattr(kept.KeptCopies, "_write", full)
    assert run_here("list").stderr == ""
    chat.turn("Go on")
    assert f"{chat.id}: Cannot keep a copy" in run_here("list").stderr


def test_deleting_for_ever_takes_the_name_from_a_manifest_that_a_kill_left(home, chat):
    run_here("pin", chat.id)
    manifest = data_of(home) / "kept" / "manifest.json"
    draft = shutil.copy(manifest, f"{manifest}.0418d947.tmp")
    run_here("delete", chat.id, "--forever", "--yes")
    assert not os.path.exists(draft)
