"""Homes as people have them: odd ids, locked folders, databases elsewhere, and worktrees."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from codex_browser.base.ids import valid_id
from codex_browser.base.repos import find_checkout, identify
from codex_browser.sources.codex.state import PINNED_SECTION
from tests.support.cli import PROGRAM, run_process
from tests.support.library import indexed
from tests.support.rollouts import Rollout

NOT_IDS = ["--yolo", "-", "../up", "a b", "a\n", "$(id)", "", "x" * 101]


def run_unprivileged(*args):
    """Root reads anything, unless it gives that right up."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    argv = [*(prefix if os.geteuid() == 0 else []), *PROGRAM, *args]
    return subprocess.run(argv, capture_output=True, text=True, check=True)


def state_database(folder, *rows):
    folder.mkdir(exist_ok=True)
    connection = sqlite3.connect(folder / "state_5.sqlite", isolation_level=None)
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("CREATE TABLE threads (id, name, thread_section_id)")
    connection.executemany("INSERT INTO threads VALUES (?, ?, ?)", rows)
    return closing(connection)


def test_no_id_in_a_header_a_name_or_a_database_is_taken_unchecked(home_dir):
    for bad in NOT_IDS:
        rollout = Rollout(home_dir, commit=bad, forked_from_id=bad, parent_thread_id=bad)
        content = rollout.turn("heron").path.read_text()
        rollout.path.unlink()
        renamed = rollout.path.with_name(f"{bad.replace('/', '').strip()}.jsonl")
        renamed.write_text(content.replace(f'"{rollout.id}"', json.dumps(bad)))
    with state_database(home_dir) as database:
        database.execute("CREATE TABLE thread_spawn_edges (parent_thread_id, child_thread_id)")
        database.execute("INSERT INTO thread_spawn_edges VALUES ('--yolo', 'a'), ('b', 'c')")
    library = indexed()
    assert len(library.sessions) == len(NOT_IDS)
    for session in library.sessions.values():
        assert valid_id(session.id)
        assert (session.parent, session.forked_from, session.commit) == (None, None, None)
    assert library.home.labels.parents == {"c": "b"}


@pytest.mark.parametrize("field", ["session_id", "turn_id"])
def test_a_hook_refuses_an_event_with_such_an_id(home_dir, tmp_path, cli, field):
    event = {"hook_event_name": "Stop", "cwd": str(tmp_path), "session_id": "a", "turn_id": "b"}
    run_process(
        "hook", "checkpoint", home_dir, input=json.dumps(event | {field: "../../heads/main"})
    )
    assert "is not an id" in " ".join(cli("doctor", "--json").json["problems"])


@pytest.mark.slow
@pytest.mark.parametrize("mode", [0o000, 0o400])
def test_a_folder_that_cannot_be_read_is_said_until_it_can(home_dir, mode):
    Rollout(home_dir).turn("heron")
    folder = Rollout(home_dir, archived=True).turn("ibis").path.parent
    folder.chmod(mode)
    said = run_unprivileged("search", "heron").stderr
    folder.chmod(0o700)
    assert "1 part of the home could not be read" in said and str(folder) in said
    library = indexed()
    assert (len(library.sessions), library.library.unreadable) == (2, [])


def test_a_sessions_folder_on_a_disk_that_is_not_mounted_is_said(home_dir, tmp_path):
    assert indexed().library.unreadable == []
    (home_dir / "sessions").symlink_to(tmp_path / "unmounted")
    assert indexed().library.unreadable == [f"{home_dir}/sessions: No such file or directory"]


def test_desktops_database_gives_names_and_pins_unless_there_are_later_ones(home_dir):
    only, renamed, both = (Rollout(home_dir).turn("heron") for _ in range(3))
    rows = [(each.id, "Desktop", PINNED_SECTION) for each in (only, renamed, both)]
    with (
        state_database(home_dir / "sqlite", *rows),
        state_database(home_dir, (both.id, "CLI", None)),
    ):
        renamed.rename("Renamed")
        sessions = indexed().sessions
    labels = [(sessions[each.id].title, sessions[each.id].pinned) for each in (only, renamed, both)]
    assert labels == [("Desktop", True), ("Renamed", True), ("CLI", False)]


def test_a_read_only_home_with_a_wal_but_no_shm_keeps_its_names(home_dir, tmp_path):
    home = tmp_path / "backup #1 100% ?"
    rollout = Rollout(home).turn("heron")
    with state_database(home_dir, (rollout.id, "Only in the log", None)):
        for name in ("state_5.sqlite", "state_5.sqlite-wal"):
            shutil.copy(home_dir / name, home)
    before = sorted(home.iterdir())
    assert indexed(home).sessions[rollout.id].title == "Only in the log"
    assert sorted(home.iterdir()) == before
    home.chmod(0o500)
    assert "Only in the log" in run_unprivileged("--home", home, "list").stdout


def test_a_database_that_cannot_be_read_is_said(home_dir):
    Rollout(home_dir).turn("heron")
    (home_dir / "state_5.sqlite").write_bytes(b"not a database" * 100)
    (gap,) = indexed().library.unreadable
    assert "state_5.sqlite" in gap and "names and pins are missing" in gap


def git(folder, command):
    subprocess.run(["git", "-C", folder, *command.split()], check=True, capture_output=True)


def test_subfolders_and_worktrees_are_one_repo(home_dir, tmp_path):
    (tmp_path / "shop/api").mkdir(parents=True)
    for command in ("init", "commit --allow-empty -m start", "worktree add ../feature"):
        git(tmp_path / "shop", command)
    git(tmp_path, "clone --bare shop bare/shop.git")
    git(tmp_path / "bare/shop.git", "worktree add ../trunk")
    for folder in ("shop", "shop/api", "shop/removed", "feature", "feature/api", "bare/trunk"):
        Rollout(home_dir, cwd=tmp_path / folder).turn("heron")
    Rollout(home_dir, cwd=tmp_path / "shop-turn-3-2/api", branch="rewind-0a1b2c3d-turn-3-2")
    assert [session.repo for session in indexed().sessions.values()] == ["shop"] * 7


def test_other_folders_keep_their_own_names(user_home, tmp_path):
    def repo_name(cwd, remote, branch):
        repository = identify(cwd, remote, branch, cwd and find_checkout(cwd))
        return repository and repository.name

    git(user_home, "init")
    git(tmp_path, "init outer/inner")
    git(tmp_path, "init outer")
    (tmp_path / "plain/.git").mkdir(parents=True)
    assert repo_name(f"{user_home}/notes", None, None) == "notes"
    assert repo_name(f"{tmp_path}/outer/inner/src", None, None) == "inner"
    assert repo_name(f"{tmp_path}/plain/src", None, None) == "src"
    assert repo_name(f"{tmp_path}/game-turn-2", None, "main") == "game-turn-2"
    assert repo_name("c:\\work\\shop\\", None, None) == "shop"
    assert repo_name(f"{tmp_path}/outer", "github.com/acme/billing", None) == "billing"
    assert repo_name(None, None, None) is None


def test_a_linked_folder_of_any_depth_is_listed_once(home_dir, tmp_path):
    rollout = Rollout(home_dir).turn("On the other disk")
    month = rollout.path.parent.parent
    month.rename(tmp_path / "disk")
    month.symlink_to(tmp_path / "disk")
    (month / "loop").symlink_to(home_dir / "sessions")
    assert list(indexed().sessions[rollout.id].files) == [str(rollout.path)]
