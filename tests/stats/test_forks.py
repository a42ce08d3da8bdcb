"""Each turn counts once in `stats`, whether or not the session that ran it is still there."""

import json
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import pytest

from tests.support import claude_recordings, opencode_recordings
from tests.support.cli import run_here
from tests.support.library import indexed
from tests.support.rollouts import START, Rollout


def totals(*words):
    total = run_here("stats", "--json", *words).json["total"]
    return total["turns"], total["tokens"]["input"]


def copying_fork(source, hours):
    """As Codex forks a legacy session: a header of its own, then all of the source's lines."""
    fork = Rollout(source.home, start=START + timedelta(hours=hours), forked_from_id=source.id)
    fork.raw(source.path.read_bytes())
    return fork


def test_forks_count_only_their_own_turns(home_dir):
    source = Rollout(home_dir).turn("First.", tokens=1000)
    copying_fork(source, 1).turn("Second.", tokens=200)
    assert totals() == (2, 1200)
    assert totals("is:fork") == (1, 200)


@pytest.mark.parametrize("flags", [[], ["--forever"]])
def test_the_turns_of_a_deleted_source_count_once_in_its_forks(home_dir, flags):
    source = Rollout(home_dir).turn("First.", tokens=1000)
    early = copying_fork(source, 1).turn("Early.", tokens=20)
    source.now = START + timedelta(hours=2)
    source.turn("Second.", tokens=300)
    late = copying_fork(source, 3).turn("Late.", tokens=4)
    copying_fork(late, 4)
    assert totals() == (4, 1324)
    run_here("delete", source.id, "--yes", *flags)
    assert totals() == (4, 1324)
    run_here("delete", late.id, "--yes", *flags)
    assert totals() == (4, 1324)
    run_here("delete", early.id, "--yes", *flags)
    assert totals() == (3, 1304)


def remove(session):
    """As its agent would, without running it."""
    for path in map(Path, session.files):
        if path.suffix not in (".db", ".sqlite"):
            path.unlink()
            continue
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute("DELETE FROM session WHERE id = ?", [session.id])


@pytest.mark.parametrize(
    ("agent", "version", "label"),
    [
        (None, "0.98.0", "fork-parent"),
        (None, "0.177.3", "fork-legacy-parent"),
        *((claude_recordings, version, "fork-source") for version in claude_recordings.VERSIONS),
        *((opencode_recordings, version, "fork-source") for version in ("1.1.65", "1.19.5")),
    ],
)
def test_recorded_forks_keep_what_they_inherited(agent, version, label, recording, tmp_path):
    if agent:
        folder = agent.extract(tmp_path) / version
        home, expected = folder / "home", json.loads((folder / "expected.json").read_bytes())
    else:
        copy = recording(version)
        home, expected = copy.home, copy.expected
    (source_id,) = (each["id"] for each in expected["sessions"] if each["label"] == label)
    browser = indexed(home)
    source = browser.sessions[source_id]
    forks = [each for each in browser.sessions.values() if each.forked_from == source_id]
    copied = max(sum(turn.inherited for turn in browser.transcript(f).turns) for f in forks)
    lost = browser.transcript(source).turns[copied:]
    turns, tokens = totals("--home", home)
    remove(source)
    lost_tokens = sum(usage.input for turn in lost for usage in turn.usage)
    assert copied
    assert totals("--home", home) == (turns - len(lost), tokens - lost_tokens)
