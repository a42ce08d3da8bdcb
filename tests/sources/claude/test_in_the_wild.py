"""Transcripts that grow, are damaged, or come from releases that write them otherwise."""

import json
import os
import random
import shutil
import subprocess
import time
from pathlib import Path

import psutil
import pytest

from codex_browser.changes.hunks import apply_hunks
from codex_browser.model import FileChange, Notice, ToolCall, answer_of, prompt_of
from codex_browser.sources.claude import scanner
from codex_browser.sources.claude.scanner import estimate_window
from codex_browser.sources.claude.tool_results import change_made
from tests.support.claude_recordings import VERSIONS, browse, entries_of

ID = "11111111-2222-4333-8444-555555555555"


def record(kind, uuid, parent, content, **more):
    message = {"role": kind, "content": content}
    if kind == "assistant":
        message |= {"id": uuid, "model": "claude-sonnet-4-5", "usage": {"input_tokens": 100}}
    place = {"cwd": "/shop", "sessionId": ID, "timestamp": "2026-03-02T15:00:00Z"}
    return {"type": kind, "uuid": uuid, "parentUuid": parent, "message": message, **place, **more}


def prompt(uuid, parent, words):
    return record("user", uuid, parent, words)


def answer(uuid, parent, words):
    return record("assistant", uuid, parent, [{"type": "text", "text": words}])


def command(uuid, parent, output, result=None, **arguments):
    call = {"type": "tool_use", "id": uuid, "name": "Bash", "input": {"command": "x", **arguments}}
    block = {"type": "tool_result", "tool_use_id": uuid, "content": output}
    return [
        record("assistant", uuid, parent, [call]),
        record("user", f"{uuid}-result", uuid, [block], toolUseResult=result),
    ]


class Chat:
    def __init__(self, home):
        self.home, self.file = home, home / "projects" / "-shop" / f"{ID}.jsonl"
        self.file.parent.mkdir(parents=True)
        self.browser = browse(home)

    def add(self, *lines):
        with self.file.open("a") as file:
            file.writelines(
                each if isinstance(each, str) else f"{json.dumps(each)}\n" for each in lines
            )
        self.browser.update()

    @property
    def session(self):
        return self.browser.sessions[ID]

    @property
    def transcript(self):
        return self.browser.transcript(self.session)

    @property
    def turns(self):
        return [(prompt_of(e), answer_of(e), turn.undone) for turn, e in self.transcript.read()]

    @property
    def calls(self):
        return [entry for entry in entries_of(self.transcript) if isinstance(entry, ToolCall)]


@pytest.fixture
def chat(user_home):
    return Chat(user_home / ".claude")


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_a_file_read_as_it_grows_is_the_same_as_one_read_whole(recorded, version, monkeypatch):
    monkeypatch.setattr(scanner, "PASSAGE_BYTES", 3000)
    recording, chance = recorded(version), random.Random(1)
    source = recording.browser.home.source
    for unit in sorted(source.units().units):
        whole = {}
        expected = source.scan(
            unit, None, lambda p, e, seen=whole: seen.update({p.number: list(e)})
        )
        if expected.session:
            assert list(source.read(unit, expected.passages)) == [whole[n] for n in sorted(whole)]
        data, outline = Path(unit.path).read_bytes(), None
        for end in [*sorted(chance.randrange(len(data) + 1) for _ in range(6)), len(data)]:
            Path(unit.path).write_bytes(data[:end])
            outline = source.scan(source.current(unit), outline, lambda p, e: None)
        cursor = {"end": 0, "fingerprint": 0}  # a newline that came by itself is read again
        assert outline.notes | cursor == expected.notes | cursor
        for grown, passage in zip(outline.passages, expected.passages, strict=True):
            assert grown._replace(locator=None) == passage._replace(locator=None)
        read = [list(source.read(unit, each.passages)) for each in (outline, expected)]
        assert read[0] == read[1]


def test_an_append_reads_only_the_last_passage_again(chat, monkeypatch):
    monkeypatch.setattr(scanner, "PASSAGE_BYTES", 2000)
    steps = [each for n in range(20) for each in command(f"c{n}", f"c{n - 1}-result", "x" * 500)]
    chat.add(prompt("c-1-result", None, "Work."), *steps)
    source, seen = chat.browser.home.source, []
    earlier = source.scan(source.units().units[0], None, lambda p, e: None)
    assert len(earlier.passages) == 10
    chat.add(answer("a", "c19-result", "Done."))
    source.scan(source.units().units[0], earlier, lambda p, e: seen.append(p.number))
    assert seen == [9, 10]
    assert chat.turns == [("Work.", "Done.", False)]
    assert [call.exit_code for call in chat.calls] == [0] * 20


def test_a_half_written_line_waits_and_a_damaged_one_is_counted(chat):
    line = json.dumps(answer("a", "p", "Hello."))
    chat.add(prompt("p", None, "Hi."), line[:40])
    assert (chat.turns, chat.session.skipped_lines) == ([("Hi.", None, False)], 0)
    chat.add(f"{line[40:]}\n", "{broken\n", {"type": "assistant", "uuid": "b", "message": 3})
    assert (chat.turns, chat.session.skipped_lines) == ([("Hi.", "Hello.", False)], 2)


def test_half_an_emoji_loses_no_line(chat):
    chat.add(prompt("p", None, "Cut \ud83d, whole 🙂, quoted \\ud83d"))
    assert chat.turns == [("Cut \ufffd, whole 🙂, quoted \\ud83d", None, False)]


def test_an_unknown_record_is_shown_without_what_else_it_holds(chat):
    chat.add(prompt("p", None, "Hi."), {"type": "novel", "content": "News", "prompt": "Built in"})
    assert entries_of(chat.transcript)[-1] == Notice("unknown", "novel\nNews")


@pytest.mark.parametrize("at_once", [True, False])
def test_a_record_may_come_before_its_parent(chat, at_once):
    lines = prompt("p", None, "One."), answer("a", "p", "1"), answer("b", "q", "2")
    for batch in (
        [[*lines, prompt("q", "a", "Two.")]] if at_once else [lines, [prompt("q", "a", "Two.")]]
    ):
        chat.add(*batch)
    assert chat.turns == [("One.", "1", False), ("Two.", "2", False)]


def test_missing_parents_circles_and_repeats_lose_nothing(chat):
    progress = {"type": "progress", "uuid": "g", "parentUuid": "p"}
    chat.add(prompt("p", None, "One."), answer("a", "p", "1"), progress, answer("a", "p", "1"))
    chat.add(prompt("q", "never", "Two."), answer("b", "c", "2"), answer("c", "b", "2"))
    assert chat.turns == [("One.", "1", False), ("Two.", "2", False)]
    assert chat.session.usage[0].input == 300


def test_two_processes_in_one_file_keep_their_own_answers(chat):
    chat.add(prompt("p", None, "One."), answer("a", "p", "1"), prompt("q", "a", "Left."))
    chat.add(prompt("r", "a", "Right."), answer("c", "r", "R"), answer("b", "q", "L"))
    assert chat.turns == [("One.", "1", False), ("Left.", "L", False), ("Right.", "R", False)]


def test_a_rewind_to_the_start_and_a_bare_compact(chat):
    chat.add(prompt("p", None, "One."), answer("a", "p", "1"), prompt("q", None, "Again."))
    chat.add(answer("b", "q", "2"), prompt("x", "b", "/compact"), prompt("r", "b", "On."))
    assert chat.turns == [("One.", "1", True), ("Again.", "2", False), ("On.", None, False)]


def early(*lines):
    return [line | {"version": "1.0.77"} for line in lines]


def replayed(uuid, parent, words, of):
    line = answer(uuid, parent, words)
    return line | {"message": line["message"] | {"id": of}}


def test_history_that_is_written_again_under_new_uuids_counts_once(chat):
    again = prompt("q", None, "One."), replayed("b", "q", "1", of="a")
    chat.add(*early(prompt("p", None, "One."), answer("a", "p", "1"), *again))
    chat.add(*early(prompt("r", "b", "Two."), answer("c", "r", "2")))
    assert chat.turns == [("One.", "1", False), ("Two.", "2", False)]
    chat.file = chat.file.with_name("resumed.jsonl")
    later = {"sessionId": "resumed", "timestamp": "2026-03-02T16:00:00Z"}
    chat.add(
        *(line | later for line in early(*again, prompt("s", "b", "On."), answer("d", "s", "3")))
    )
    spent = {each.id: each.usage[0].input for each in chat.browser.sessions.values()}
    assert spent == {ID: 200, "resumed": 100}


def test_a_summary_with_no_boundary_is_a_compaction_and_no_rewind(chat):
    summary = prompt("s", None, "Continued.\nThe gist.") | {"isCompactSummary": True}
    chat.add(prompt("p", None, "One."), answer("a", "p", "1"), summary, prompt("q", "s", "Two."))
    assert chat.turns == [("One.", "1", False), ("Two.", None, False)]
    assert chat.session.compactions == 1


def test_what_an_editor_adds_is_not_in_the_title(chat):
    parts = "<ide_opened_file>a.py</ide_opened_file>", "Fix <system-reminder> handling."
    chat.add(prompt("p", None, [{"type": "text", "text": part} for part in parts]))
    assert chat.session.title == parts[1]


def test_only_local_commands_make_no_session(chat):
    chat.add(prompt("p", None, "<command-name>/exit</command-name>"))
    assert not chat.browser.sessions


def test_a_command_in_the_background_has_no_exit_code(chat):
    chat.add(prompt("p", None, "Test."), *command("c", "p", "Running", {"backgroundTaskId": "b"}))
    assert chat.calls[0].exit_code is None


def test_spilled_output_is_never_read_from_outside_the_home(chat, tmp_path):
    (elsewhere := tmp_path / "private.txt").write_text("private")
    result = {"persistedOutputPath": str(elsewhere)}
    chat.add(prompt("p", None, "Go."), *command("c", "p", "The start", result))
    assert chat.calls[0].output == "The start"


def test_a_copy_shows_once_and_says_when_it_differs(chat):
    chat.add(prompt("p", None, "One."))
    copy = shutil.copytree(chat.file.parent, chat.file.parent.with_name("-moved")) / chat.file.name
    chat.add(answer("a", "p", "A longer answer."))
    assert (len(chat.turns), len(chat.session.files), chat.session.problem) == (1, 2, None)
    copy.write_text(f"{copy.read_text()}{json.dumps(answer('b', 'p', 'Other'))}\n")
    chat.browser.update()
    assert str(copy) in chat.session.problem


def test_a_file_name_is_never_taken_for_an_option(chat):
    chat.file = chat.file.with_name("--help.jsonl")
    chat.add(prompt("p", None, "Hi."))
    (session,) = chat.browser.sessions
    assert session.startswith("file-")


@pytest.mark.parametrize(
    ("noted", "age", "state"),
    [
        ({"status": "waiting"}, 0, "approval"),
        ({"status": "busy"}, 0, "working"),
        ({"status": "waiting", "waitingFor": "dialog open"}, 0, "idle"),
        ({}, 3600, None),
    ],
)
def test_a_session_is_live_only_while_that_very_process_runs(chat, noted, age, state):
    started = psutil.Process().create_time() - age
    process = {"pid": os.getpid(), "sessionId": ID, "startedAt": int(started * 1000), **noted}
    (chat.home / "sessions").mkdir()
    (chat.home / "sessions" / "1.json").write_text(json.dumps(process))
    chat.add(prompt("p", None, "Hi."))
    assert (chat.session.state, chat.session.state_is_guess) == (state or "closed", False)


def test_an_unfinished_subagent_of_a_live_session_is_probably_live(chat):
    (chat.home / "sessions").mkdir()
    (chat.home / "sessions" / "1.json").write_text(
        json.dumps({"pid": os.getpid(), "sessionId": ID})
    )
    chat.add(prompt("p", None, "Delegate."))
    chat.file = chat.file.with_name("agent-a1.jsonl")
    chat.add(prompt("q", None, "Count."))
    assert chat.browser.sessions["a1"].live
    chat.add(answer("a", "q", "Three."))
    assert not chat.browser.sessions["a1"].live


def test_without_process_files_a_session_is_probably_live_while_one_runs_there(chat, tmp_path):
    (tmp_path / "claude").symlink_to(shutil.which("cat"))
    with subprocess.Popen([tmp_path / "claude"], stdin=subprocess.PIPE, cwd=tmp_path) as process:
        soon = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 2))
        chat.add(prompt("p", None, "Hi.") | {"timestamp": soon, "cwd": str(tmp_path)})
        assert (chat.session.presence.certain, chat.session.presence.pid) == (False, process.pid)
    chat.add()
    assert not chat.session.live


@pytest.mark.parametrize(
    ("model", "asked_for", "peak", "window"),
    [
        ("claude-sonnet-4-5-20250929", "", 0, 200_000),
        ("claude-opus-4-20250514", "", 0, 200_000),
        ("claude-3-5-haiku-20241022", "", 0, 200_000),
        ("claude-opus-4-6", "claude-opus-4-6[1m]", 0, 10**6),
        ("claude-opus-4-6", "", 250_000, 10**6),
        ("claude-opus-4-7", "", 0, 10**6),
    ],
)
def test_the_window(model, asked_for, peak, window):
    assert estimate_window(model, asked_for, peak) == window


def test_the_hunks_of_a_write_give_its_text():
    chance = random.Random(2)
    for _ in range(300):
        before = [f"\t{chance.randrange(5)}\n" for _ in range(chance.randrange(1, 40))]
        after = [
            line if chance.random() < 0.9 else chance.choice(["", "a\nb\n"]) for line in before
        ]
        result = {"type": "update", "originalFile": "".join(before)}
        change = change_made(FileChange("f", "A", ""), {"content": "".join(after)}, result)
        assert apply_hunks("".join(before), change.text) == "".join(after)
