"""What the first two releases stored says nothing of its home, and still follows it."""

import os
import shutil
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.claude_recordings import LATEST, extract
from tests.support.moving import DATA

STORED = Path(__file__).parents[1] / "data"
PINNED = "759360e7-9a77-4ff9-bbee-3647222eeba0"
ARCHIVED = "dec4c506-5012-4478-a408-1b3671b715de"
TRASHED = "65fc8d70-943c-4ebb-802b-2235d3c0e39d"
HANDED_OFF = "21742022-7754-4269-a800-1d8888dc2d88"


def name_for(home):
    return f"{Path(home).name.lstrip('.')}-{zlib.crc32(os.fsencode(home)):08x}"


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("claude")) / LATEST / "home"


@pytest.fixture
def install(recorded, user_home):
    """Put the home in a place, and the second release's data under the name of another."""

    def place(home, former):
        for session in (PINNED, ARCHIVED, HANDED_OFF):
            (transcript,) = recorded.glob(f"projects/*/{session}.jsonl")
            folder = home / "projects" / transcript.parent.name
            folder.mkdir(parents=True, exist_ok=True)
            shutil.copy(transcript, folder)
        shutil.copytree(STORED / "second-release/claude", user_home / DATA / name_for(former))
        return home

    return place


def leave_index(user_home, home):
    """Write as much of the second release's catalogue as tells which home it was of."""
    folder = user_home / ".cache/codex-browser" / name_for(home)
    folder.mkdir(parents=True)
    key = f"-home-dev-projects-shop/{HANDED_OFF}.jsonl"
    with closing(sqlite3.connect(folder / "catalogue.sqlite")) as catalogue, catalogue:
        catalogue.execute("CREATE TABLE units (key TEXT, path TEXT)")
        catalogue.execute("INSERT INTO units VALUES (?, ?)", [key, f"{home}/projects/{key}"])


def stored(run, *options):
    sessions = run(*options, "list", "--all")
    marked = {s["id"] for s in sessions if s["pinned"] or s["archived"]}
    return marked | {entry["id"] for entry in run(*options, "trash")}


EVERYTHING = {PINNED, ARCHIVED, TRASHED}


@pytest.mark.parametrize("former_user", [None, "/Users/me"])
def test_the_second_release_opens_here_and_on_a_new_machine(run, install, user_home, former_user):
    former = Path(former_user or user_home)
    install(user_home / ".claude", former / ".claude")
    (user_home / ".codex").rmdir()
    vault = user_home / DATA / name_for(former / ".codex")
    shutil.copytree(STORED / "second-release/codex", vault)
    assert stored(run) == EVERYTHING
    assert "Round once" in run("handoff", "start", HANDED_OFF, "--no-launch")["command"]
    assert run("restore", TRASHED)["failed"] == []
    assert run("show", TRASHED)["title"] == "Where are we (twin-a)?"


def test_the_first_release_opens_on_a_new_machine(run, recording, user_home):
    history = recording("0.147.0")
    shutil.copytree(history.home, user_home / ".codex", dirs_exist_ok=True)
    for name in ("trash", "vault"):
        place = user_home / DATA / name_for("/Users/me/.codex") / name
        shutil.copytree(STORED / "format-1" / name, place)
    assert {entry["id"] for entry in run("trash")} == {history.id("goal"), history.id("subagents")}
    command = run("handoff", "start", history.id("coding-direct"), "--no-launch")["command"]
    assert "Prices are whole cents." in command


def test_a_home_that_moved_before_the_upgrade_is_followed(run, install, user_home, tmp_path):
    home = install(tmp_path / "agents", user_home / ".claude")
    assert stored(run, "--home", home) == EVERYTHING


def test_the_old_index_tells_a_move_from_a_copy(run, install, user_home, tmp_path):
    original = install(tmp_path / "work" / ".claude", tmp_path / "work" / ".claude")
    leave_index(user_home, original)
    shutil.copytree(original, user_home / ".claude")
    assert stored(run) == set()
    moved = original.rename(tmp_path / "job")
    assert stored(run, "--home", moved) == EVERYTHING


def test_a_copy_that_is_opened_first_takes_nothing(run, install, user_home, tmp_path):
    home = install(user_home / ".claude", "/Users/me/.claude")
    copy = shutil.copytree(home, tmp_path / "laptop" / ".claude")
    assert stored(run, "--home", copy) == set()
    assert stored(run) == EVERYTHING


def test_a_move_of_the_whole_tree_finds_any_other_home(run, install, user_home):
    home = install(user_home / "work" / ".claude", "/Users/me/work/.claude")
    assert stored(run, "--home", home) == set()
    run("moved", "/Users/me", user_home)
    assert stored(run, "--home", home) == EVERYTHING
