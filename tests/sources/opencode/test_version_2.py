"""Reading OpenCode 2: fresh, upgraded and half-migrated homes, and what only it stores."""

import json
import shutil

import pytest

from codex_browser.changes.timeline import open_timeline
from codex_browser.model import Message, Notice, ToolCall, answer_of, prompt_of, total
from codex_browser.sources.opencode.reader import OpenCodeReader
from tests.support.cli import run_here
from tests.support.git import contents
from tests.support.opencode_recordings import LATEST, UPGRADED, VERSION_2
from tests.support.screen import open_screen

LATER = 1_798_600_000_000


def calls(entries):
    return [entry for entry in entries if isinstance(entry, ToolCall)]


def add(home, label, kind, **data):
    """Append a message to a session, and return its id."""
    session = home.id(label)
    ((seq,),) = home.sql("SELECT count(*) + 1000 FROM session_message")
    data = {"time": {"created": LATER + seq, "completed": LATER + seq}} | data
    row = f"msg_{seq}", session, kind, seq, LATER, LATER, json.dumps(data)
    home.sql("INSERT INTO session_message VALUES (?, ?, ?, ?, ?, ?, ?)", *row)
    return row[0]


def reply(home, label, *content, **more):
    model = {"id": "mock-coder", "providerID": "mock"}
    return add(home, label, "assistant", **{"model": model, "content": content} | more)


def said(words):
    return {"type": "text", "text": words}


def tool(name, given, status="completed", **metadata):
    state = {"status": status, "input": given, "metadata": metadata}
    return {"type": "tool", "name": name, "state": state, "time": {"created": LATER}}


def names(home):
    home.sync()
    return sorted(session.name for session in home.library.sessions.values())


@pytest.mark.parametrize("version", [VERSION_2, UPGRADED])
def test_sessions_read_as_they_happened(shared, subtests, version):
    home = shared(version)
    assert set(home.library.sessions) == {truth["id"] for truth in home.truths.values()}
    assert not home.source.units().problems
    for label, truth in home.truths.items():
        with subtests.test(label):
            session = home.session(label)
            for field in ("name", "cwd", "forked_from", "parent", "archived", "compactions"):
                assert getattr(session, field) == truth[field], field
            assert (session.context_tokens, session.fork_inferred) == (truth["last_usage"], False)
            if not truth["forked_from"]:
                assert (total(session.usage).cost or 0) == pytest.approx(truth["cost"])
            turns = list(home.transcript(label).read())
            kept = [(turn, entries) for turn, entries in turns if not turn.undone]
            for (turn, entries), true in zip(kept, truth["turns"], strict=True):
                assert (prompt_of(entries), answer_of(entries)) == (true["prompt"], true["final"])
                assert (turn.status, turn.inherited) == (true["status"], true["inherited"])
                ran = [call for call in calls(entries) if call.kind == "command"]
                shown = [{"command": call.title, "exit_code": call.exit_code} for call in ran]
                assert shown == true["commands"]
            assert len(turns) - len(kept) == len(truth["removed_turns"] or [])
            notices = [entry.kind for entry in home.entries(label) if isinstance(entry, Notice)]
            assert not {"unknown", "damaged"} & set(notices)


def test_tool_calls(shared):
    home = shared(VERSION_2)
    (long,) = calls(home.entries("large-output"))
    assert long.output.startswith("1\n2\n") and "needle-midway" in long.output
    (task,) = calls(home.entries("subagent-parent"))
    assert (task.kind, task.agent) == ("agent", home.id("subagent-child"))
    assert [call.status for call in calls(home.entries("permission"))] == ["interrupted"]
    changes = [change for call in calls(home.entries("edits")) for change in call.changes]
    assert [(c.status, c.path.removeprefix("/home/dev/projects/shop/")) for c in changes] == [
        ("M", "shop/cart.py"), ("A", "tests/test_cart.py"), ("A", "shop/discount.py"),
        ("R", "docs/prices.txt"), ("D", "shop/legacy.py"),
    ]  # fmt: skip


@pytest.mark.parametrize("version", [VERSION_2, UPGRADED])
def test_snapshots_give_the_exact_trees(recorded, tmp_path, version):
    home = recorded(version)
    repo = home.clone_repo(tmp_path / "shop")
    labels = ["edits", "subagent-parent"] if version == VERSION_2 else ["old-continued"]
    for label in labels:
        with open_timeline(home.library, home.transcript(label), str(repo)) as timeline:
            for step, truth in zip(timeline.turns, home.truths[label]["turns"], strict=True):
                if "tree_after" in truth:
                    assert (step.exact, step.after.tree) == (True, truth["tree_after"])
                assert sorted(p for f in step.files for p in f.paths) == truth["files_changed"]
    assert contents(home.path) == contents(home.folder / "home")


def test_only_the_person_gives_a_prompt(recorded):
    home = recorded(VERSION_2)
    add(home, "renamed", "user", text="Check the build.", metadata={"schedule": {"id": "sch_1"}})
    reply(home, "renamed", said("Green."), finish="stop")
    add(home, "renamed", "synthetic", text="<subagent>Found.", metadata={"source": "subagent"})
    add(home, "renamed", "synthetic", text="Plan mode is on.")
    reply(home, "renamed", said("Noted."), finish="stop")
    home.sync()
    roles = [entry.role for entry in home.entries("renamed") if isinstance(entry, Message)]
    assert roles[2:] == ["scheduled", "answer", "mail", "context", "answer"]
    session = home.session("renamed")
    assert (session.turn_count, session.last_prompt) == (3, "Name this session.")


def test_a_turn_ends_with_its_last_reply_or_its_outcome(recorded):
    home = recorded(VERSION_2)
    add(home, "empty", "model-switched")
    add(home, "empty", "user", text="Build it.")
    reply(home, "empty", tool("shell", {"command": "make"}, timeout=True), finish="tool-calls")
    home.sync()
    assert home.session("empty").unfinished
    assert calls(home.entries("empty"))[0].status == "failed"
    add(home, "empty", "idle", outcome="failed", error={"message": "No such model."})
    home.sync()
    assert (home.session("empty").failed, home.session("empty").turn_count) == (True, 1)
    assert home.entries("empty")[-1].text == "No such model."


def test_rows_of_parts_replace_a_replys_content(recorded):
    home = recorded(VERSION_2)
    add(home, "empty", "user", text="Hello.")
    message = reply(home, "empty", said("Stale."))
    home.sync()
    for ordinal, words in ((1, "Second."), (0, "First.")):
        row = message, home.id("empty"), ordinal, json.dumps(said(words))
        home.sql("INSERT INTO session_part VALUES (?, ?, ?, 'text', NULL, 1, 1, ?)", *row)
    home.sql("UPDATE event_sequence SET seq = seq + 1")
    home.sync()
    assert [entry.text for entry in home.entries("empty")] == ["Hello.", "First.", "Second."]


def test_edits_before_a_move_are_in_the_directory_that_it_left(recorded):
    home = recorded(VERSION_2)
    previous = {"location": {"directory": "/home/dev/projects/shop"}}
    add(home, "edits", "location-switched", location={"directory": "/moved"}, previous=previous)
    add(home, "edits", "user", text="Once more.")
    reply(home, "edits", tool("write", {"path": "new.txt", "content": "x"}))
    home.sql("UPDATE session_v2 SET directory = '/moved' WHERE id = ?", home.id("edits"))
    home.sync()
    first, *_, last = home.transcript("edits").turns
    assert first.changed == ["/home/dev/projects/shop/shop/cart.py"]
    assert last.changed == ["/moved/new.txt"]


def test_the_gauge_has_the_catalogues_window_and_is_unknown_after_a_compaction(recorded):
    home = recorded(VERSION_2)
    models = {"mock": {"models": {"mock-coder": {"limit": {"context": 20_000}}}}}
    value = json.dumps({"body": json.dumps(models)})
    home.sql("INSERT INTO kv VALUES ('models-dev:v2:catalog', ?, 1, 1)", value)
    reply(home, "renamed", said("More."), tokens={"input": 4000, "output": 600, "reasoning": 400})
    home.sync()
    assert home.session("renamed").context_left == 75
    add(home, "renamed", "compaction", status="completed", reason="manual", summary="Short.")
    home.sync()
    assert home.session("renamed").context_tokens is None


def test_a_half_migrated_home_shows_what_is_still_to_come(recorded):
    home = recorded(UPGRADED)
    untouched, continued = home.id("old-untouched"), home.id("old-continued")
    home.sql("DELETE FROM session_v2 WHERE id = ?", continued)
    set_phase = "UPDATE kv SET value = ?"
    home.sql(set_phase, json.dumps({"phase": "sessions", "cursor": untouched}))
    old = ["After the upgrade", "Before the upgrade", "Fix the cart total"]
    assert names(home) == [*old, "Not worth keeping"]
    assert prompt_of(home.entries("old-continued")) == "List the modules."
    home.sql(set_phase, json.dumps({"phase": "completed"}))
    assert names(home) == ["After the upgrade", "Fix the cart total"]


def test_what_version_1_writes_after_the_upgrade_is_shown_or_named(recorded):
    home = recorded(UPGRADED)
    home.sql("UPDATE session SET time_updated = ? WHERE title != 'Before the upgrade'", LATER)
    assert "Not worth keeping" in names(home)
    (problem,) = home.source.units().problems
    assert "OpenCode 1 wrote to 1 session" in problem and home.id("old-untouched") in problem


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ("CREATE TABLE session_v3 AS SELECT * FROM session_v2", "the table session_v3"),
        ("CREATE TABLE thread_item AS SELECT data FROM session_message", "the table thread_item"),
        ("UPDATE session_v2 SET version = '3.0.1' WHERE title IS NULL", "OpenCode 3 wrote"),
    ],
)
def test_a_newer_format_is_named(recorded, change, named):
    home = recorded(VERSION_2)
    home.sql(change)
    listed = run_here("list", "--all", "--json", "--agent", "opencode")
    assert named in listed.stderr and len(listed.json) == len(home.truths)
    assert named in run_here("doctor", "--agent", "opencode", check=False).stdout


@pytest.mark.parametrize("kind", ["store", "record"])
async def test_a_newer_format_is_named_on_screen(recorded, kind):
    home = recorded(VERSION_2)
    if kind == "store":
        home.sql("CREATE TABLE session_v3 AS SELECT * FROM session_v2")
    else:
        home.sql("DELETE FROM session_v2 WHERE id != ?", home.id("renamed"))
        add(home, "renamed", "utterance")
    async with open_screen() as screen:
        await screen.sees("new OpenCode format: see doctor")


def test_the_fullest_copy_among_release_channels_is_shown(recorded):
    home = recorded(VERSION_2)
    main, beta = home.path / "opencode.db", home.path / "opencode-beta.db"
    alone = home.session("renamed").bytes
    add(home, "renamed", "user", text="Only in beta.")
    shutil.copy(main, beta)
    home.sql("DELETE FROM session_message WHERE seq > 1000")
    home.sync()
    session = home.session("renamed")
    assert (session.last_prompt, session.problem) == ("Only in beta.", None)
    assert (session.files, session.bytes > 2 * alone) == ([str(beta), str(main)], True)
    assert home.session("edits").files[0] == str(main)
    add(home, "renamed", "model-switched")
    add(home, "renamed", "user", text="Another way.")
    home.sync()
    assert home.session("renamed").problem == f"Not shown: 1 turn that only {beta} has."


def test_a_sessions_size_includes_its_events(recorded):
    home = recorded(LATEST)
    before = home.session("plain").bytes
    row = home.id("plain"), "é" * 5000
    home.sql("INSERT INTO event VALUES ('evt_1', ?, 100000, 'message.updated.1', ?)", *row)
    home.sql("UPDATE event_sequence SET seq = seq + 1")
    home.sync()
    assert home.session("plain").bytes == before + 10_000


def test_a_session_that_is_deleted_while_it_is_indexed_holds_up_no_other(recorded, monkeypatch):
    home = recorded(VERSION_2)
    doomed, *others = home.library.sessions
    scan = OpenCodeReader.scan

    def delete_first(*arguments):
        home.sql("DELETE FROM session_v2 WHERE id = ?", doomed)
        return scan(*arguments)

    monkeypatch.setattr(OpenCodeReader, "scan", delete_first)
    run_here("index", "--rebuild")
    listed = run_here("list", "--all", "--json").json
    assert {session["id"] for session in listed} == set(others)
