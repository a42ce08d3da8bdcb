"""Archiving and deleting a session of which a sync tool left copies."""

import shutil
from pathlib import Path

import pytest

from tests.support.library import indexed
from tests.support.rollouts import Rollout


def contents(home):
    return sorted(path.read_bytes() for path in home.rglob("rollout-*"))


@pytest.fixture(params=["as files", "through Codex"])
def copied(request, home_dir):
    """A session's id, and the options that reach it. It has a copy, and a twin that differs."""
    if request.param == "as files":
        session, options = Rollout(home_dir).turn("heron").id, []
    else:
        codex = request.getfixturevalue("codex")
        session, options = request.getfixturevalue("finished")("heron"), ["--codex", codex.binary]
    (path,) = home_dir.rglob("rollout-*")
    shutil.copy(path, path.with_stem(f"{path.stem} (1)"))
    (home_dir / "archived_sessions").mkdir(exist_ok=True)
    twin = home_dir / "archived_sessions" / path.name
    twin.write_bytes(path.read_bytes().replace(b"heron", b"ibis"))
    return session, options


@pytest.mark.slow
def test_archiving_moves_every_copy_and_overwrites_none(home_dir, cli, copied):
    session, options = copied
    before = contents(home_dir)
    for verb, emptied in [("archive", "sessions"), ("unarchive", "archived_sessions")]:
        cli(*options, verb, session, "--yes")
        assert (contents(home_dir), contents(home_dir / emptied)) == (before, [])
        assert b"heron" in Path(indexed().sessions[session].files[0]).read_bytes()


@pytest.mark.slow
def test_deleting_takes_every_copy_and_restoring_brings_them_back(home_dir, cli, copied):
    session, options = copied
    before = contents(home_dir)
    cli(*options, "delete", session, "--yes")
    assert contents(home_dir) == []
    cli(*options, "restore", session)
    assert contents(home_dir) == before


@pytest.mark.slow
def test_a_fuller_twin_in_the_archive_survives_a_rename_and_an_unarchive(home_dir, cli, copied):
    session, options = copied
    twin = next(home_dir.glob("archived_sessions/*"))
    twin.write_bytes(twin.read_bytes().replace(b"ibis", b"spoonbill"))
    assert indexed().sessions[session].archived
    cli(*options, "rename", session, "Waders")
    cli(*options, "unarchive", session, "--yes")
    assert sorted(b"spoonbill" in each for each in contents(home_dir)) == [False, False, True]
    assert not indexed().sessions[session].archived
