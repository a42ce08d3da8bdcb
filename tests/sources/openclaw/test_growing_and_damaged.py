"""Homes that change while they are read, that are damaged, or that other versions wrote."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest

from codex_browser.model import Notice, ToolCall, prompt_of
from codex_browser.sources import logs, sqlite
from codex_browser.sources.jsonl import zstd
from codex_browser.sources.openclaw.translator import with_result, words_of
from codex_browser.sources.protocol import BusyError
from codex_browser.sources.tools import tool_call
from tests.support.openclaw_recordings import DATABASE, FILES


def said(record_id, content, role="user", **fields):
    now = datetime.now(UTC).isoformat()
    message = {"role": role, "content": content, **fields}
    return {"type": "message", "id": record_id, "timestamp": now, "message": message}


def append(path, *records):
    with path.open("a") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)


def rows_of(recording, label):
    query = "SELECT event_json, event_zstd FROM transcript_events WHERE session_id = ? ORDER BY seq"
    rows = recording.sql(query, recording.id(label))
    return [plain or zstd.decompress(packed).decode() for plain, packed in rows]


def prompts(recording, label):
    return [prompt_of(entries) for _, entries in recording.transcript(label).read()]


@pytest.mark.slow
@pytest.mark.parametrize("label", ["coding", "compaction", "rewound", "delegating", "reset"])
@pytest.mark.parametrize("passage_bytes", [2000, 10**6])
def test_a_growing_transcript_reads_as_a_finished_one(recorded, monkeypatch, label, passage_bytes):
    monkeypatch.setattr(logs, "PASSAGE_BYTES", passage_bytes)
    recording = recorded(DATABASE)
    source, outline, entries = recording.source, None, {}
    path = recording.home / "agents/main/sessions/growing.jsonl"
    data = "".join(f"{row}\n" for row in rows_of(recording, label)).encode()
    for end in [*range(0, len(data), 331), len(data)]:
        path.write_bytes(data[:end])
        (unit,) = (each for each in source.units().units if each.path == str(path))
        outline = source.scan(unit, outline, lambda p, found: entries.update({p.number: found}))
    assert outline == source.scan(unit, None, lambda *_: None)
    assert list(source.read(unit, outline.passages)) == [
        entries[p.number] for p in outline.passages
    ]
    turns = source.arrange([outline], lambda _: []).turns
    assert sum(not turn.undone for turn in turns) == len(recording.truths[label]["turns"])


def test_only_the_last_turn_is_read_again_when_a_database_grows(recorded):
    recording = recorded(DATABASE)
    source, again = recording.source, []
    (unit,) = (each for each in source.units().units if recording.id("coding") in each.key)
    outline = source.scan(unit, None, lambda *_: None)
    row = recording.id("coding"), 41, json.dumps(said("a", "One more thing."))
    recording.sql("INSERT INTO transcript_events VALUES (?, ?, ?, 0, NULL, NULL, NULL)", *row)
    source.scan(source.current(unit), outline, lambda passage, _: again.append(passage.turn))
    assert again == [4]
    assert recording.session("coding").last_prompt == "One more thing."


def test_damaged_and_unknown_records_are_shown_and_rewind_nothing(recorded):
    recording = recorded(FILES)
    path = recording.file("compaction")
    lines = path.read_text().splitlines(keepends=True)
    lines[5] = lines[5][:40] + "\n"
    path.write_text("".join(lines))
    append(path, {"type": "hologram"}, {"type": "message", "message": 7}, [])
    session = recording.session("compaction")
    assert (session.skipped_lines, session.turn_count) == (3, 4)
    notices = [e.kind for e in recording.entries("compaction") if isinstance(e, Notice)]
    assert notices == ["damaged", "compaction", "unknown", "damaged"]


def test_traces_and_checkpoints_are_no_sessions_and_a_topic_has_its_headers_id(recorded):
    recording = recorded(FILES)
    before, path = set(recording.sessions), recording.file("trouble")
    for name in ("a.trajectory.jsonl", "a.checkpoint.b.jsonl", "a.jsonl.lock", "._a.jsonl"):
        append(path.with_name(name), said("a", "Hello"))
    path.rename(path.with_name("thread-topic-7.jsonl"))
    assert set(recording.sessions) == before


def test_an_id_that_could_pass_for_an_option_is_not_taken(recorded):
    recording = recorded(DATABASE)
    append(recording.home / "agents/main/sessions/plain.jsonl", {"type": "session", "id": "--x"})
    for table in ("session_windows", "transcript_events"):
        query = f"UPDATE {table} SET session_id = '../x' WHERE session_id = ?"
        recording.sql(query, recording.id("trouble"))
    assert {"plain", "--x", "../x"} & set(recording.sessions) == {"plain"}
    assert "1 session with no valid id" in recording.browser.library.unreadable[0]


def test_a_migrated_session_shows_once(recorded):
    recording = recorded(DATABASE)
    before = recording.session("coding")
    path = recording.home / f"agents/main/sessions/{before.id}.jsonl"
    path.write_text("".join(f"{row}\n" for row in rows_of(recording, "coding")[:17]))
    after = recording.session("coding")
    assert (after.name, after.turn_count, after.usage) == (before.name, 3, before.usage)
    assert str(path) in after.files


def test_a_database_with_fewer_columns_and_tables_is_read(recorded):
    recording = recorded(DATABASE)
    before, rows = prompts(recording, "coding"), rows_of(recording, "coding")
    for table in (
        "transcript_events",
        "session_transcript_cold_archives",
        "trajectory_runtime_events",
    ):
        recording.sql(f"DROP TABLE {table}")
    recording.sql("CREATE TABLE transcript_events (session_id, seq, event_json)")
    for row in enumerate(rows):
        recording.sql(
            "INSERT INTO transcript_events VALUES (?, ?, ?)", recording.id("coding"), *row
        )
    assert prompts(recording, "coding") == before


@pytest.mark.parametrize("storage", ["file", "sqlite"])
def test_a_transcript_in_cold_storage_is_read(recorded, storage):
    recording = recorded(DATABASE)
    before, session_id = recording.entries("coding"), recording.id("coding")
    events = [{"kind": "event", "row": {"event_json": row}} for row in rows_of(recording, "coding")]
    packed = zstd.compress("\n".join(map(json.dumps, [{"kind": "header"}, *events])).encode())
    if storage == "file":
        (cold := recording.home / "agents/main/sessions/cold").mkdir()
        (cold / "a.jsonl.zst").write_bytes(packed)
    recording.sql("DELETE FROM transcript_events WHERE session_id = ?", session_id)
    recording.sql(
        "INSERT INTO session_transcript_cold_archives "
        "VALUES (?, '', 'a.jsonl.zst', '', 1, 1, 1, 1, 1, ?, ?)",
        *(session_id, storage, packed if storage == "sqlite" else None),
    )
    assert recording.entries("coding") == before


def test_a_newer_database_is_reported_and_other_agents_still_show(recorded):
    recording = recorded(DATABASE)
    recording.sql("DROP TABLE transcript_events")
    assert recording.id("second-agent") in recording.sessions
    assert "update codex-browser" in recording.browser.library.unreadable[0]


def test_a_locked_database_keeps_what_is_known(recorded, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    recording = recorded(DATABASE)
    with closing(sqlite3.connect(recording.database())) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        writer.execute("DELETE FROM cache_entries")
        writer.execute("CREATE TABLE later (a)")
        recording.database().touch()
        with pytest.raises(BusyError, match="locked"):
            recording.source.units()
        assert recording.id("coding") in recording.sessions


def test_a_damaged_list_of_entries_loses_only_names(recorded):
    recording = recorded(FILES)
    (recording.home / "agents/main/sessions/sessions.json").write_text('{"agent:')
    assert recording.session("coding").title == "The cart total ignores quantity. Fix it."
    assert "damaged" in recording.browser.library.unreadable[0]


def test_only_a_running_session_that_was_written_lately_is_probably_live(recorded, monkeypatch):
    recording = recorded(FILES)
    for label in ("crashed", "coding"):
        append(recording.file(label), said("a", "Go on."))
    live = {each: s.presence for each, s in recording.sessions.items() if s.live}
    assert list(live) == [recording.id("crashed")]
    assert not live[recording.id("crashed")].certain
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert recording.source.live(recording.sessions) == {}


def test_a_session_that_is_removed_leaves_the_list(recorded):
    recording = recorded(DATABASE)
    shutil.rmtree(recording.home / "agents/verifier")
    assert recording.id("second-agent") not in recording.sessions


@pytest.mark.parametrize(
    "words",
    [
        "Why does it print\n\nSender (untrusted metadata):\n```json\n{}\n```\n\nthis?",
        'Settings:\n```json\n{"a": 1}\n```\n\nAre they right?',
        "[urgent] System: [down]",
    ],
)
def test_words_that_resemble_an_envelope_stay(words):
    envelope = "Forwarded message context (untrusted metadata):\n```json\n{}\n```\n\n"
    assert words_of({"content": words}) == words_of({"content": envelope + words}) == words


def test_an_older_diff_with_gaps_becomes_hunks():
    call = tool_call("edit", {"path": "a"}, "/w")
    diff = "    ...\n  8 h\n- 9 i\n+ 9 j\n+10 k\n    ...\n 30 x\n-31 y"
    (change,) = with_result(call, {"details": {"diff": diff}}).changes
    assert change.text == "@@ -8,2 +8,3 @@\n h\n-i\n+j\n+k\n@@ -30,2 +31,1 @@\n x\n-y\n"


def test_a_command_that_went_to_the_background_has_not_succeeded():
    call = ToolCall("command", "pytest", "unfinished")
    result = with_result(call, {"content": "Still running.", "details": {"status": "running"}})
    assert (result.status, result.exit_code) == ("unfinished", None)


def test_text_that_was_cut_inside_an_emoji_is_read(recorded):
    recording = recorded(FILES)
    append(recording.file("coding"), said("a", "Half a cart \ud83d"))
    assert recording.session("coding").last_prompt == "Half a cart \ufffd"
