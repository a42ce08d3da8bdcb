"""Every recorded session, against what really happened in it."""

from collections import Counter

import orjson
import pytest

from codex_browser.export.document import Document
from codex_browser.export.exporter import as_json
from codex_browser.model import Message, Notice, ToolCall
from codex_browser.sources.codex import AGENT
from tests.support.library import indexed, transcript_of
from tests.support.recordings import VERSIONS
from tests.support.rollouts import rollout_bytes


def typed(prompt):
    return prompt.split("## My request for Codex:")[-1].strip()


def without_plan(answer):
    return (answer or "").split("<proposed_plan>")[0].strip()


def finished_commands(turns):
    ran = (command for turn in turns for command in turn.get("commands", []))
    return Counter((c["command"], c["exit_code"]) for c in ran if c["exit_code"] is not None)


def compare(shown, truth, raw):
    """Facts that a rollout of its time cannot hold are not asked for."""
    assert (shown["name"], shown["skipped_lines"]) == (truth["name"], 0)
    assert shown["archived"] is truth["archived"]
    if not truth["parent"]:
        assert (shown["parent"], shown["forked_from"]) == (None, truth["forked_from"])
    elif truth["parent"].encode() in raw:
        assert shown["parent"] == truth["parent"]
    if not raw.startswith(b'{"id"'):
        assert shown["compactions"] == truth["compactions"]
        if truth["last_usage"] and truth["context_window"]:
            left = AGENT.context_left(truth["last_usage"]["total_tokens"], truth["context_window"])
            assert shown["context_left"] == left

    kept = [turn for turn in shown["turns"] if turn["prompt"] and not turn["undone"]]
    true = [turn for turn in truth["turns"] if turn["prompt"]]
    # Before turns had ids, a steering message or a review request looks like a prompt.
    asides = {text for t in truth["turns"] for text in (*t.get("steered", ()), t.get("review"))}
    kept = [turn for turn in kept if turn["prompt"] not in asides]
    kept = kept[len(kept) - len(true) :] if truth["parent"] else kept
    assert [turn["prompt"].strip() for turn in kept] == [typed(turn["prompt"]) for turn in true]
    for turn, real in zip(kept, true, strict=True):
        assert turn["inherited"] == real["inherited"]
        if real["final"] and not real.get("steered"):
            assert without_plan(turn["answer"]) == without_plan(real["final"])
        if real["status"] == "interrupted" and b"turn_aborted" in raw:
            assert turn["status"] == "interrupted"
    if not truth["label"].startswith("migrated"):
        undone = {turn["prompt"] for turn in shown["turns"] if turn["undone"]}
        assert undone >= {turn["prompt"] for turn in truth["removed_turns"]}
    if b'"name":"exec"' not in raw or b'"CommandExecution"' in raw:
        own = [turn for turn in truth["turns"] if not turn["inherited"]]
        assert finished_commands(own) <= finished_commands(shown["turns"])


@pytest.mark.parametrize("version", VERSIONS)
def test_every_session_reads_as_it_happened(recording, version, subtests):
    recorded = recording(version)
    library, files = indexed(recorded.home), rollout_bytes(recorded.home)
    assert library.sessions.keys() == {truth["id"] for truth in recorded.sessions}
    for truth in recorded.sessions:
        transcript = transcript_of(library, truth["id"])
        shown = "".join(as_json(Document(transcript, transcript.turns, masking=False)))
        raw = b"".join(files[name.removesuffix(".zst")] for name in truth["files"])
        with subtests.test(truth["label"]):
            compare(orjson.loads(shown), truth, raw)


@pytest.mark.parametrize("version", VERSIONS)
def test_no_message_shows_twice_and_no_record_is_unknown(recording, version):
    library = indexed(recording(version).home)
    for session in library.sessions:
        for _, entries in transcript_of(library, session).read():
            said = [(e.role, e.text) for e in entries if isinstance(e, Message)]
            said = [each for each in said if each[0] != "context"]
            assert len(said) == len(set(said)), said
            assert [e for e in entries if isinstance(e, Notice) and e.kind == "unknown"] == []
            outputs = [entry.output for entry in entries if isinstance(entry, ToolCall)]
            assert not any(output.startswith(("Chunk ID:", "Wall time")) for output in outputs)


@pytest.mark.parametrize("version", ["0.63.0", "0.98.0", "0.147.0", "0.177.3"])
def test_the_gauge_is_the_one_on_codexs_screen(recording, version):
    readings = recording(version).expected["gauge"]
    ours = [AGENT.context_left(reading["usage"]["total_tokens"], 258_400) for reading in readings]
    assert ours == [reading["percent_left"] for reading in readings] != []
