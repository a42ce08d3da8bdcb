"""Marked sessions outlive OpenClaw's maintenance, whether they were files or rows."""

import shutil

import pytest

from tests.support.cli import run_here
from tests.support.openclaw_recordings import DATABASE, FILES, VERSIONS


def prune(recording):
    for agent in (recording.home / "agents").iterdir():
        shutil.rmtree(agent / "sessions", ignore_errors=True)
        shutil.rmtree(agent / "agent", ignore_errors=True)


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_a_pinned_session_reads_the_same_once_it_is_pruned(recorded, version):
    recording = recorded(version)
    labels = ["coding", "delegating", "second-agent"]
    run_here("pin", *map(recording.id, labels))
    before = {label: recording.session(label) for label in [*labels, "subagent"]}
    entries = recording.entries("coding")
    assert not any(session.kept for session in before.values())
    prune(recording)

    archived = [recording.id("archived")] if version == DATABASE else []
    assert recording.sessions.keys() == {*(session.id for session in before.values()), *archived}
    for label, was in before.items():
        now = recording.session(label)
        assert now.kept
        for field in ("name", "parent", "usage", "turn_count"):
            assert getattr(now, field) == getattr(was, field)
    assert recording.entries("coding") == entries
    refused = run_here("resume", recording.id("coding"), "--no-launch", check=False)
    assert "can still be read" in refused.stderr
    assert not list(recording.home.glob("agents/*/sessions/*"))

    run_here("delete", recording.id("coding"), "--forever", "--yes")
    assert recording.id("coding") not in recording.sessions


def test_a_transcript_that_is_renamed_is_listed_once_and_still_kept(recorded):
    recording = recorded(FILES)
    run_here("pin", recording.id("coding"))
    file = recording.file("coding")
    renamed = file.rename(f"{file}.reset.2026-04-01T10-00-00.000Z")
    assert recording.session("coding").files == [str(renamed)]
    renamed.unlink()
    assert recording.session("coding").kept


@pytest.mark.parametrize("version", VERSIONS)
def test_entries_that_cannot_be_read_stop_a_delete_by_query(recorded, version):
    recording = recorded(version)
    if version == FILES:
        (recording.home / "agents/main/sessions/sessions.json").write_text("{")
    else:
        recording.sql("UPDATE session_nodes SET entry_json = '[]'")
    before = recording.sessions.keys()
    command = ["delete", "--agent", "openclaw", "--query", "agent:openclaw", "--forever", "--yes"]
    assert "Cannot tell whether it is pinned" in run_here(*command, check=False).stderr
    assert recording.sessions.keys() == before
