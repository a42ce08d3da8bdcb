"""What real Claude Code wrote, against what really happened."""

import json
from collections import Counter

import pytest

from codex_browser.base.recorded_paths import relative
from codex_browser.catalogue.row_encoding import encode
from codex_browser.model import Message, Notice, PlanStep, ToolCall, answer_of, prompt_of, total
from tests.support.claude_recordings import LATEST, OLDEST, RECORDED_CWD, VERSIONS
from tests.support.library import found


def said(entries, role):
    return [e.text for e in entries if isinstance(e, Message) and e.role == role]


def calls(entries, kind):
    return [e for e in entries if isinstance(e, ToolCall) and e.kind == kind]


def check_turn(turn, entries, truth):
    assert (prompt_of(entries) or turn.headline) == truth["prompt"]
    assert (turn.status, turn.inherited) == (truth["status"], truth["inherited"])
    assert truth["final"] in (None, answer_of(entries))
    assert truth["steered"] in (None, said(entries, "steer"))
    assert said(entries, "reasoning") == truth["reasoning"]
    assert truth["context_tokens"] in (None, turn.gauge_reading and turn.gauge_reading.tokens)
    assert sum(len(e.images) for e in entries if isinstance(e, Message)) == truth["images"]
    ran = [call for call in calls(entries, "command") if not (call.by_user or call.nested)]
    assert [call.title for call in ran] == [command["command"] for command in truth["commands"]]
    for call, command in zip(ran, truth["commands"], strict=True):
        assert call.exit_code == command["exit_code"], call
    assert len(turn.commits) == len(truth["commits"])
    if truth["files_changed"] is not None:
        edited = {relative(path, RECORDED_CWD) for path in turn.changed}
        assert {path for path in edited if path[0] != "/"} <= truth["files_changed"].keys()


@pytest.mark.parametrize("version", VERSIONS)
def test_every_session_reads_as_it_happened(shared, version, subtests):
    recording = shared(version)
    assert recording.browser.sessions.keys() == {t["id"] for t in recording.truths.values()}
    assert recording.browser.library.unreadable == []
    for label, truth in recording.truths.items():
        with subtests.test(label):
            session, transcript = recording.session(label), recording.transcript(label)
            assert encode(transcript.session) == encode(session)
            source = truth["forked_from"] or truth.get("unrecorded", {}).get("forked_from")
            assert session.forked_from == source
            assert session.fork_inferred == (source != truth["forked_from"])
            assert (session.cwd, session.name) == (truth["cwd"], truth["name"])
            assert (session.parent, session.problem) == (truth["parent"], None)
            assert session.compactions == truth["compactions"]
            assert (session.context_tokens, session.skipped_lines) == (truth["last_usage"], 0)
            turns = [(turn, entries) for turn, entries in transcript.read() if turn.headline]
            kept = [(turn, entries) for turn, entries in turns if not turn.undone]
            for (turn, entries), real in zip(kept, truth["turns"], strict=True):
                check_turn(turn, entries, real)
            undone = [prompt_of(entries) for turn, entries in turns if turn.undone]
            assert undone == [turn["prompt"] for turn in truth["removed_turns"]]
            notices = [e.kind for e in recording.entries(label) if isinstance(e, Notice)]
            assert "unknown" not in notices


@pytest.mark.parametrize("version", VERSIONS)
def test_each_reply_is_counted_once_in_the_whole_home(shared, version):
    recording, replies = shared(version), Counter()
    for path in {path for session in recording.browser.sessions.values() for path in session.files}:
        with open(path) as lines:
            for record in map(json.loads, lines):
                if record["type"] == "assistant":
                    usage, reply = record["message"]["usage"], record["message"]["id"]
                    tokens = sum(count for name, count in usage.items() if "input_tokens" in name)
                    replies[reply] = max(replies[reply], tokens)
    spent = total(usage for s in recording.browser.sessions.values() for usage in s.usage)
    assert spent.input == replies.total()


@pytest.mark.parametrize("version", VERSIONS)
def test_what_was_injected_is_in_no_title_and_no_search(shared, version):
    browser = shared(version).browser
    assert not [s.title for s in browser.sessions.values() if s.title.startswith(("<", "Caveat"))]
    for words in ('"built-in text"', "Warmup", '"Note from the"', "Caveat", "warmly"):
        hits = browser.searcher.search(words).results()
        # A summary ends in built-in text, which the recordings replace with other words.
        assert [s.title for s in hits if not s.compactions] == [], words
    assert found(browser, "walrus")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_generated_title_is_used_even_from_another_file(shared, version):
    recording = shared(version)
    assert recording.session("compact-manual" if version == LATEST else "plain").title == (
        "Generated title"
    )
    assert recording.session("fork").title == "Pick another in the fork."


@pytest.mark.parametrize("version", VERSIONS)
def test_todos_are_plans(shared, version):
    last = calls(shared(version).entries("todos"), "plan")[-1]
    assert last.steps[0] == PlanStep("Reproduce", "completed")
    assert [step.text for step in last.steps] == ["Reproduce", "Fix"]


def test_spilled_output_is_read_and_found(shared):
    recording = shared()
    (call,) = [c for c in calls(recording.entries("tools"), "command") if "needle" in c.title]
    assert "\n7000\nneedle-in-the-tail\n1\n" in call.output
    assert call.output.endswith("\n2000\n")
    assert [s.id for s in recording.browser.searcher.search("6987").results()] == [
        recording.id("tools")
    ]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_subagents_work_shows(shared, version):
    recording = shared(version)
    entries = recording.entries("subagent-parent")
    (start,) = calls(entries, "agent")
    assert start.output == "I counted three."
    if version != OLDEST:
        assert start.agent == recording.id("subagent")
        entries = recording.entries("subagent")
    (write,) = calls(entries, "patch")
    assert write.changes == [(f"{RECORDED_CWD}/count.txt", "A", "3\n", None)]
    assert write.nested == (version == OLDEST)


@pytest.mark.parametrize(
    ("version", "window", "left"), [(OLDEST, 200_000, 91), (LATEST, 10**6, 98)]
)
def test_the_gauge_is_an_estimate(shared, version, window, left):
    session = shared(version).session("plain")
    assert (session.context_window, session.context_left) == (window, left)
    assert session.window_estimated
