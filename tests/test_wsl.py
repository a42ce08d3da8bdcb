"""The Windows side of WSL, on a made-up C: drive."""

import json
import os
import shutil
import sqlite3
from contextlib import closing

import pytest

from codex_browser.base import wsl
from codex_browser.changes.repository_paths import in_scope
from codex_browser.sources.codex.databases import read_rows
from codex_browser.sources.sqlite import reading
from tests.support.cli import run_here
from tests.support.git import git
from tests.support.library import indexed
from tests.support.rollouts import Rollout

SHOP = r"C:\Users\Dev\shop"


@pytest.fixture
def profile(tmp_path, monkeypatch):
    (config := tmp_path / "wsl.conf").write_text(f'[automount]\nroot = "{tmp_path}/mnt/" # here\n')
    (folder := tmp_path / "mnt/c/Users/Dev").mkdir(parents=True)
    monkeypatch.setattr(wsl, "CONFIG", str(config))
    monkeypatch.setenv("WSL_DISTRO_NAME", "Ubuntu")
    monkeypatch.setenv("PATH", f"{os.environ['PATH']}:{folder}/AppData/Local/Microsoft/WindowsApps")
    wsl.drives_folder.cache_clear()
    yield folder
    wsl.drives_folder.cache_clear()


def session_in(home, cwd=SHOP):
    rollout = Rollout(home, cwd=cwd)
    rollout.turn("Fix the heron.")
    return rollout


@pytest.mark.parametrize(
    ("recorded", "here"),
    [
        (r"C:\Users\Dev", "/mnt/c/Users/Dev"),
        ("d:/work/a b", "/mnt/d/work/a b"),
        (r"\\?\C:\shop", "/mnt/c/shop"),
        (r"\\wsl$\Ubuntu\srv\shop", "/srv/shop"),
        (r"\\wsl.localhost\ubuntu", "/"),
        (r"\\wsl.localhost\Debian\srv", r"\\wsl.localhost\Debian\srv"),
        (r"\\server\share", r"\\server\share"),
        ("a:b.txt", "a:b.txt"),
        ("/srv/back\\slash", "/srv/back\\slash"),
    ],
)
def test_paths_are_translated(profile, monkeypatch, recorded, here):
    monkeypatch.setattr(wsl, "CONFIG", os.devnull)
    assert wsl.local_path(recorded) == here


def test_the_persons_own_homes_are_found_and_nobody_elses(profile):
    own = session_in(profile / ".codex")
    session_in(profile.with_name("Guest") / ".codex")
    (listed,) = run_here("list", "--json").json
    assert (listed["id"], listed["cwd"]) == (own.id, str(profile / "shop"))


def test_without_windows_on_the_path_the_profile_has_the_users_name(profile, monkeypatch):
    monkeypatch.setenv("PATH", "/usr/bin")
    monkeypatch.setenv("USER", "Dev")
    assert wsl.windows_profile() == str(profile)


def test_changes_are_placed_in_the_repository_on_the_drive(profile):
    (shop := profile / "shop").mkdir()
    git(shop, "init")
    git(shop, "commit", "--allow-empty", "-m", "Start")
    head = git(shop, "rev-parse", "HEAD").strip()
    rollout = Rollout(profile / ".codex", cwd=SHOP.replace("C:", "c:"), commit=head)
    rollout.turn("Add it.", patches={r"src\pool.py": "size = 3\n"})
    assert "+++ b/src/pool.py" in run_here("changes", rollout.id, "--patch").stdout


def test_a_directory_on_the_drive_is_the_same_in_any_case(profile):
    rollout = session_in(profile / ".codex", SHOP.upper())
    session = indexed(profile / ".codex").resolve(rollout.id)
    assert in_scope("directory", str(profile / "shop"))(session)
    assert not in_scope("repository", str(profile / "sho"))(session)


def test_a_session_that_windows_may_have_open_is_not_deleted(profile):
    rollout = session_in(profile / ".codex")
    (locks := profile / ".codex/thread-writer-locks").mkdir()
    (locks / ".coordination.lock").touch()
    (locks / f"{rollout.id}.lock").touch()
    refused = run_here("delete", rollout.id, "--yes", check=False)
    assert "probably has it open" in refused.stderr
    assert rollout.path.exists()


def test_a_process_on_windows_is_taken_to_be_running(profile):
    session = "0b7e7dee-87b4-4f0e-9c2e-3a5f1d2c4b6a"
    prompt = {"type": "user", "uuid": "u1", "sessionId": session, "cwd": SHOP}
    prompt |= {"timestamp": "2026-03-01T10:00:00Z", "message": {"role": "user", "content": "Hi"}}
    for name, content in {
        f"projects/C--Users-Dev-shop/{session}.jsonl": prompt,
        "sessions/99999999.json": {"pid": 99999999, "sessionId": session, "cwd": SHOP},
    }.items():
        (path := profile / ".claude" / name).parent.mkdir(parents=True)
        path.write_text(json.dumps(content) + "\n")
    (listed,) = run_here("list", "--agent", "all", "--json").json
    assert (listed["id"], listed["live"]) == (session, True)

    shutil.rmtree(profile / ".claude/sessions")  # as in a release that writes no such files
    refused = run_here("delete", session, "--yes", check=False)
    assert "Cannot tell whether Claude Code on Windows has it open" in refused.stderr


def test_a_database_that_windows_is_writing_is_read_and_left_as_it_is(profile, tmp_path):
    (folder := tmp_path / "open").mkdir()
    with closing(sqlite3.connect(folder / "state.db", isolation_level=None)) as writer:
        writer.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t AS SELECT 'heron' AS name")
        copy = shutil.copytree(folder, profile / "open")  # in use, and with no lock to be seen
    before = {path: path.read_bytes() for path in copy.iterdir()}
    with reading(str(copy / "state.db")) as connection:
        assert connection.execute("SELECT name FROM t").fetchone()[0] == "heron"
    assert read_rows(str(copy / "state.db"), "t", ["name"]) == [{"name": "heron"}]
    assert {path: path.read_bytes() for path in copy.iterdir()} == before


def test_hooks_go_only_into_a_home_that_this_side_uses(profile, monkeypatch):
    session_in(home := profile / ".codex")
    refused = run_here("hooks", "install", "--home", home, check=False)
    assert "install its hooks there" in refused.stderr
    monkeypatch.setenv("CODEX_HOME", str(home))
    run_here("hooks", "install")
    assert (home / "hooks.json").exists()
