"""Copies of a rollout, as sync tools and people leave them."""

import pytest

from tests.support.library import found, indexed, is_current, transcript_of
from tests.support.rollouts import Rollout, zstd

NAMES = [
    "{} (1).jsonl",
    "{} copy.jsonl",
    "Copy of {}.jsonl",
    "{}.sync-conflict-20260302-101500-ABCDEFG.jsonl",
    "{} (laptop's conflicted copy 2026-03-02 at 9.15\u202fAM).jsonl",
    "{}-DESKTOP-4F2K.jsonl",
    "{}.jsonl.zst",
    "{}.jsonl (1).zst",
    "../../../../archived_sessions/{}.jsonl",
    "backup.jsonl",
]


def leave_copy(rollout, name, content):
    (rollout.home / "archived_sessions").mkdir(exist_ok=True)
    path = (rollout.path.parent / name.format(rollout.path.stem)).resolve()
    path.write_bytes(zstd.compress(content) if name.endswith(".zst") else content)
    return path


def shown(rollout):
    library = indexed()
    assert list(library.sessions) == [rollout.id]
    assert is_current(library)
    transcript = transcript_of(library, rollout.id)
    assert transcript.session.problem == library.sessions[rollout.id].problem
    assert not any(turn.undone for turn in transcript.turns)
    return [turn.headline for turn in transcript.turns], transcript.session.problem


@pytest.mark.parametrize("name", NAMES)
def test_the_fullest_copy_is_shown_once(home_dir, name):
    rollout = Rollout(home_dir).turn("heron")
    short = rollout.path.read_bytes()
    full = rollout.turn("ibis").path.read_bytes()
    for original, copy in [(full, full), (full, short), (short, full)]:
        rollout.path.write_bytes(original)
        leave_copy(rollout, name, copy)
        assert shown(rollout) == (["heron", "ibis"], None)
        assert found(indexed(), "ibis") == ["heron"]


@pytest.mark.parametrize("name", NAMES)
def test_a_copy_that_went_its_own_way_is_reported_while_it_is_there(home_dir, name):
    rollout = Rollout(home_dir).turn("heron")
    shared = rollout.path.read_bytes()
    elsewhere = rollout.turn("ibis").path.read_bytes()
    rollout.path.write_bytes(shared)
    rollout.turn("stork").turn("avocet")
    assert shown(rollout)[1] is None
    copy = leave_copy(rollout, name, elsewhere)
    turns, problem = shown(rollout)
    assert turns == ["heron", "stork", "avocet"]
    assert f"The copy {copy} differs" in problem
    copy.unlink()
    assert shown(rollout)[1] is None


def test_empty_copies_and_macos_attribute_files_change_nothing(home_dir):
    rollout = Rollout(home_dir).turn("heron")
    leave_copy(rollout, "{} (1).jsonl", b"")
    leave_copy(rollout, "._{}.jsonl", bytes(2**16))
    assert shown(rollout) == (["heron"], None)


def test_between_equal_copies_the_one_that_codex_opens_is_shown(home_dir):
    rollout = Rollout(home_dir).turn("heron")
    for name in NAMES[:-1]:
        leave_copy(rollout, name, rollout.path.read_bytes())
    assert indexed().sessions[rollout.id].files == [str(rollout.path)]
