"""Homes that are being written, or are locked, damaged, newer or of two generations."""

import json
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from codex_browser.model import Notice, answer_of, prompt_of
from codex_browser.sources import sqlite
from codex_browser.sources.opencode import database
from codex_browser.sources.protocol import BusyError
from tests.support.opencode_recordings import EARLY_DATABASE, JSON_FILES, LATEST, browser_of

LATER = 1_798_300_000_000


class Writer:
    """Adds to a recorded session, as a running OpenCode does."""

    def __init__(self, home, label):
        self.connection = sqlite3.connect(home.path / "opencode.db", isolation_level=None)
        self.connection.execute("PRAGMA journal_mode = WAL")
        self.session, self.now = home.id(label), LATER

    def close(self):
        self.connection.close()

    def add(self, role, *parts, **info):
        self.now += 1
        message = f"msg_{self.now}"
        info = {"role": role, "time": {"created": self.now, "completed": self.now}} | info
        row = self.session, self.now, self.now
        self.connection.execute(
            "INSERT INTO message VALUES (?, ?, ?, ?, ?)", (message, *row, json.dumps(info))
        )
        for number, part in enumerate(parts):
            self.connection.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)",
                (f"prt_{self.now}_{number}", message, *row, json.dumps(part)),
            )
        return message

    def rewrite(self, message, part):
        self.now += 1
        self.connection.execute(
            "UPDATE part SET data = ?, time_updated = ? WHERE message_id = ?",
            (json.dumps(part), self.now, message),
        )


def text(words):
    return {"type": "text", "text": words}


def command(output):
    state = {"status": "completed", "input": {"command": "make"}, "output": output}
    return {"type": "tool", "tool": "bash", "state": state}


def test_only_what_changed_is_indexed_again(recorded):
    home = recorded(EARLY_DATABASE)
    with closing(Writer(home, "plain")) as writer:
        writer.add("user", text("And a queue?"))
        streaming = writer.add("assistant", text(""))
        assert [prompt_of(entries) for _, entries in home.sync()] == ["And a queue?"]
        writer.rewrite(streaming, text("It waits."))
        assert [answer_of(entries) for _, entries in home.sync()] == ["It waits."]
        assert home.sync() == []
        writer.connection.execute("DELETE FROM message WHERE time_created > ?", [LATER])
        assert home.sync() == []
    assert home.session("plain").turn_count == 3
    assert [path.name for path in home.path.glob("opencode.db*")] == ["opencode.db"]


def test_a_long_turn_is_cut_into_passages(recorded):
    home = recorded(EARLY_DATABASE)
    with closing(Writer(home, "empty")) as writer:
        writer.add("user", text("Build it."))
        for _ in range(10):
            writer.add("assistant", command("x" * 100_000))
        assert [passage.calls for passage, _ in home.sync()] == [3, 3, 3, 1]
        writer.add("assistant", text("Built."))
        assert [passage.number for passage, _ in home.sync()] == [3]
    ((turn, entries),) = home.transcript("empty").read()
    assert (turn.status, len(entries), answer_of(entries)) == ("completed", 12, "Built.")


def test_a_rename_and_an_undo_index_nothing(recorded):
    home = recorded(LATEST)
    undo = json.dumps({"messageID": home.transcript("plain").turns[1].id})
    home.sql("UPDATE session SET title = 'Pools', revert = ? WHERE id = ?", undo, home.id("plain"))
    assert home.sync() == []
    assert (home.session("plain").title, home.session("plain").turn_count) == ("Pools", 1)


def test_an_undo_is_read_from_the_ids_before_its_diff(recorded):
    home = recorded(LATEST)
    first, second, third = (turn.id for turn in home.transcript("plain").turns)
    diff = f'+{{"messageID": "{first}", "partID": "prt_1"}}, é\n' * 10_000
    for start, turns_left in [(second, 1), (third, 2), (None, 3)]:
        undo = start and json.dumps({"messageID": start, "diff": diff}, ensure_ascii=False)
        home.sql("UPDATE session SET revert = ? WHERE id = ?", undo, home.id("plain"))
        home.sync()
        assert home.session("plain").turn_count == turns_left


def test_of_an_image_only_its_type_and_size_are_kept(recorded):
    home = recorded(EARLY_DATABASE)
    image = {"type": "file", "mime": "image/png", "url": "data:image/png;base64," + "A" * 400}
    linked = {"type": "file", "mime": "application/pdf", "url": "file:///plan.pdf"}
    read = command("Read.")
    read["state"]["attachments"] = [image]
    with closing(Writer(home, "empty")) as writer:
        messages = [writer.add("user", text("See."), image, linked), writer.add("assistant", read)]
    home.sync()
    prompt, call = home.entries("empty")
    assert (prompt.images, call.output) == (["image/png, 300 B", "application/pdf"], "Read.")
    unit = home.transcript("empty").turns[0].unit
    with database.Database(unit.path).open(unit) as stored:
        assert "AAAA" not in repr([stored.message(each) for each in messages])


def test_messages_keep_their_order_when_the_clock_of_ids_wraps(recorded):
    home = recorded(EARLY_DATABASE)
    with closing(Writer(home, "plain")) as writer:
        writer.add("user", text("After the wrap."))  # its id sorts before the recorded ones
        home.sync()
    assert home.session("plain").last_prompt == "After the wrap."


def test_reasoning_is_counted_once_where_there_is_no_total(recorded):
    home = recorded(EARLY_DATABASE)
    home.sql("UPDATE message SET data = json_remove(data, '$.tokens.total'), time_updated = 1")
    home.sync()
    assert home.session("reasoning").context_tokens == home.truths["reasoning"]["last_usage"]


def test_a_fork_outlives_its_source(recorded):
    home = recorded(LATEST)
    home.sql("DELETE FROM session WHERE id = ?", home.id("fork-source"))
    home.sync()
    assert home.session("fork-at-message").forked_from is None
    assert [turn.inherited for turn in home.transcript("fork-at-message").turns] == [True, False]


def test_inherited_words_are_found_in_the_fork_once_its_source_is_gone(recorded):
    home = recorded(LATEST)
    phrase = f'"{prompt_of(home.entries("fork-at-message"))}"'

    def found():
        return [session.id for session in browser_of(home).searcher.search(phrase).results()]

    assert home.id("fork-source") in found() and home.id("fork-at-message") not in found()
    home.sql("DELETE FROM session WHERE id = ?", home.id("fork-source"))
    assert home.id("fork-at-message") in found()


def test_odd_records_are_counted_or_shown(recorded, monkeypatch):
    home = recorded(EARLY_DATABASE)
    monkeypatch.setattr(database, "MAX_RECORD_BYTES", 5000)
    with closing(Writer(home, "empty")) as writer:
        writer.add("user", text("Half an emoji: \ud83d"), summary={"diffs": ["x" * 5000]})
        writer.add("assistant", {"type": "hologram"}, [1, 2], text("Still read."))
        home.sync()
        entries = home.entries("empty")
    assert (prompt_of(entries), answer_of(entries)) == ("Half an emoji: �", "Still read.")
    assert [e.kind for e in entries if isinstance(e, Notice)] == ["damaged", "unknown", "damaged"]
    assert home.session("empty").skipped_lines == 2


def scrambled(value, chance):
    if chance.random() < 0.08:
        return chance.choice([None, True, -1, 1e300, 2**70, "", "text", [], [None], {}, {"a": []}])
    if isinstance(value, dict):
        return {key: scrambled(each, chance) for key, each in value.items()}
    return [scrambled(each, chance) for each in value] if isinstance(value, list) else value


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_values_of_any_shape_break_nothing(recorded, seed):
    home, chance = recorded(LATEST), random.Random(seed)
    with closing(sqlite3.connect(home.path / "opencode.db")) as connection, connection:
        connection.create_function(
            "scramble", 1, lambda d: json.dumps(scrambled(json.loads(d), chance))
        )
        for table in ("message", "part", "session_message"):
            connection.execute(f"UPDATE {table} SET data = scramble(data), time_updated = 1")
        connection.execute("DELETE FROM event_sequence")
    assert home.sync()
    assert [session.problem for session in home.library.sessions.values() if session.problem] == []


def test_an_id_that_could_be_an_option_is_left_out_and_counted(recorded):
    home = recorded(LATEST)
    home.sql("UPDATE session SET id = '--auto' WHERE id = ?", home.id("empty"))
    home.sync()
    assert "--auto" not in home.library.sessions
    assert "1 session with no valid id" in home.source.units().problems[0]


def test_a_locked_database_keeps_its_sessions(recorded, monkeypatch):
    home = recorded(LATEST)
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    with closing(Writer(home, "plain")) as writer:
        writer.connection.execute("PRAGMA locking_mode = EXCLUSIVE")
        writer.add("user", text("Locked in."))
        with pytest.raises(BusyError, match="locked"):
            home.sync()
    assert len(home.library.sessions) == len(home.truths)


def test_a_newer_database_is_read_as_far_as_it_can_be(recorded):
    home = recorded(LATEST)
    home.sql("ALTER TABLE session RENAME COLUMN time_archived TO shelved")
    home.sql("ALTER TABLE part ADD COLUMN mood TEXT")
    home.sync()
    assert home.session("plain").turn_count == 3
    home.sql("ALTER TABLE session RENAME TO thread")
    home.sync()
    assert "newer format" in home.source.units().problems[0]


def test_a_file_that_is_no_database_is_named(recorded):
    home = recorded(LATEST)
    (home.path / "opencode-beta.db").write_text("not a database " * 100)
    home.sync()
    assert "opencode-beta.db: file is not a database" in home.source.units().problems[0]
    assert len(home.library.sessions) == len(home.truths)


def test_credentials_are_never_read(recorded, monkeypatch):
    tables, connect = set(), sqlite3.connect

    def note(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            tables.add(table)
        return sqlite3.SQLITE_OK

    def watched(path, *args, **options):
        connection = connect(path, *args, **options)
        if "opencode.db" in str(path):
            connection.set_authorizer(note)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    recorded(LATEST)
    own = {table for table in tables if not table.startswith(("sqlite_", "pragma_"))}
    assert own == {"session", "message", "part", "session_message", "event_sequence", "event"}


def test_the_database_wins_over_files_that_were_left_behind(recorded, pristine_opencode):
    old = recorded(JSON_FILES)
    shutil.copy(pristine_opencode / LATEST / "home/opencode.db", old.path)
    old.sql("UPDATE session SET id = ? WHERE title = 'Old business'", old.id("plain"))
    old.sync()
    assert (old.session("plain").name, old.session("plain").resumable) == ("Old business", True)
    assert not old.transcript("edits").session.resumable


def test_a_half_written_file_is_read_again(recorded):
    home = recorded(JSON_FILES)
    last = max((home.path / "storage/message" / home.id("plain")).iterdir())
    (answer,) = (
        p for p in (home.path / "storage/part" / last.stem).iterdir() if '"text"' in p.read_text()
    )
    whole = answer.read_bytes()
    answer.write_bytes(whole[:40])
    home.sync()
    assert home.session("plain").skipped_lines == 1
    answer.write_bytes(whole)
    assert [answer_of(entries) for _, entries in home.sync()] == ["どういたしまして。Будь ласка."]


def test_expired_output_falls_back_on_the_stored_part(recorded):
    home = recorded(LATEST)
    shutil.rmtree(home.path / "tool-output")
    assert home.entries("large-output")[1].output.startswith("...output truncated...")
