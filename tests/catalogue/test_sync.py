import os
import random
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from codex_browser.catalogue import indexing
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.version import code_version
from tests.bench.make_home import make_home
from tests.support.cli import PROGRAM
from tests.support.dying import index_writes, is_killed
from tests.support.library import found, indexed, is_current, unindexed
from tests.support.rollouts import Rollout, zstd

QUERIES = ["cart", "the", "fix tot", "ytho", '"multiplies by"', "file:cart.py", "EUR in:command"]


def everything(browser):
    """All that an index says."""
    with open_catalogue(browser.home.home) as tables:
        passages = {stored.unit.key: tables.outline(stored).passages for stored in tables.units()}
    searches = map(browser.searcher.search, QUERIES)
    results = [{s.id: bool(search.hits(s)) for s in search.results()} for search in searches]
    return browser.sessions, passages, results


@pytest.mark.parametrize(("version", "seed"), [("0.42.0", 1), ("0.147.0", 2), ("0.177.3", 3)])
@pytest.mark.slow
def test_growing_by_random_appends_equals_a_rebuild(recording, home_dir, version, seed):
    rng, source = random.Random(seed), recording(version).home
    files = {home_dir / p.relative_to(source): p.read_bytes() for p in source.rglob("*.jsonl")}
    cuts = {path: sorted(rng.choices(range(len(data)), k=9)) for path, data in files.items()}
    for step in range(10):
        for path, data in files.items():
            if step == 9 or rng.random() < 0.6:
                path.parent.mkdir(parents=True, exist_ok=True)
                with path.open("ab") as file:
                    file.write(data[file.tell() : [*cuts[path], None][step]])
        library = indexed()
    grown = everything(library)
    assert all(grown[2][:3])
    assert grown == everything(indexed(rebuild=True))


@pytest.mark.slow
def test_several_shards_written_by_workers_equal_one_pass(tmp_path, monkeypatch):
    make_home(tmp_path / "home", sessions=10, giant_mb=2)
    whole = everything(indexed(tmp_path / "home"))
    monkeypatch.setattr(indexing, "SMALL_BACKLOG_BYTES", 200_000)
    monkeypatch.setattr(indexing, "BYTES_PER_SHARD", 2**21)
    browser = indexed(tmp_path / "home", rebuild=True)
    assert len(list(Path(browser.home.home.cache).glob("text-*"))) > 1
    assert everything(browser) == whole


def test_it_notices_what_happens_to_a_file(home_dir):
    rollout = Rollout(home_dir).turn("first heron")
    assert found(indexed(), "heron") == ["first heron"]
    rollout.turn("then an ibis")
    assert found(indexed(), "ibis") == ["first heron"]

    rollout.path.write_bytes(rollout.path.read_bytes().replace(b"heron", b"stork"))
    assert (found(indexed(), "heron"), found(indexed(), "stork")) == ([], ["first stork"])
    rollout.path.write_bytes(rollout.path.read_bytes().replace(b"ibis", b"avocet"))
    assert (found(indexed(), "ibis"), found(indexed(), "avocet")) == ([], ["first stork"])

    (home_dir / "archived_sessions").mkdir()
    moved = rollout.path.rename(home_dir / "archived_sessions" / rollout.path.name)
    assert found(indexed(), '"an avocet" is:archived') == ["first stork"]

    packed = moved.with_suffix(".jsonl.zst")
    packed.write_bytes(zstd.compress(moved.read_bytes()))
    assert [session.files for session in indexed().sessions.values()] == [[str(moved)]]
    assert is_current(indexed())
    moved.unlink()
    assert found(indexed(), '"an avocet"') == ["first stork"]

    packed.unlink()
    assert indexed().sessions == {}


@pytest.mark.parametrize("rewritten", ["heron", "stork"])
def test_a_file_rewritten_in_place_and_longer_is_not_taken_as_appended(home_dir, rewritten):
    rollout = Rollout(home_dir).turn("heron")
    for _ in range(20):
        rollout.turn("filler", answer="x" * 10_000)
    rollout.turn("stork").turn("last")
    assert found(indexed(), rewritten)
    rollout.path.write_bytes(rollout.path.read_bytes().replace(rewritten.encode(), b"crane"))
    rollout.turn("appended")
    library = indexed()
    assert not found(library, rewritten)
    assert found(library, "crane") and found(library, "appended")


@pytest.mark.parametrize("written", [0, 50])
def test_a_header_that_is_finished_between_listing_and_reading_is_taken(home_dir, written):
    path = Rollout(home_dir).turn("heron").path
    whole = path.read_bytes()
    path.write_bytes(whole[:written])
    browser = unindexed()
    browser.sync(browser.home.source, lambda: path.write_bytes(whole)).update()
    assert [session.branch for session in indexed().sessions.values()] == ["main"]


def test_a_fork_follows_its_base_going_and_coming_back(recording, tmp_path):
    recorded = recording("0.177.3")
    (base,), fork = recorded.files("fork-parent"), recorded.id("fork-whole")
    before = indexed(recorded.home).sessions[fork]
    base.rename(tmp_path / "away")
    assert "is gone" in indexed(recorded.home).sessions[fork].problem
    (tmp_path / "away").rename(base)
    assert indexed(recorded.home).sessions[fork] == before


@pytest.mark.slow
def test_being_killed_at_any_step_costs_nothing(recording, monkeypatch):
    home = recording("0.63.0").home
    monkeypatch.setenv("CODEX_HOME", str(home))
    library = indexed()
    expected = everything(library)
    for step in range(100):
        shutil.rmtree(library.home.home.cache)
        killed = is_killed(index_writes, step, "index")
        assert everything(indexed()) == expected
        if not killed:
            break
    assert 3 < step < 99


def test_the_index_is_rebuilt_when_the_code_that_fills_it_changes(home_dir):
    Rollout(home_dir).turn("heron")
    path = Path(indexed().home.home.cache, "catalogue.sqlite")
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript(f"DROP TABLE sessions; PRAGMA user_version = {code_version() ^ 1}")
    assert found(indexed(), "heron") == ["heron"]


def test_each_turn_has_its_time_tokens_files_and_commits(recording):
    recorded = recording("0.177.3")
    browser = indexed(recorded.home)
    session = browser.sessions[recorded.id("coding")]
    with open_catalogue(browser.home.home) as tables:
        turns = [turn for _, turn in tables.turns(session=session.id)]
    assert turns == browser.transcript(session).turns
    assert all(turn.started_at <= turn.ended_at for turn in turns)
    assert {usage.model for turn in turns for usage in turn.usage} == {session.model}
    assert any(path.endswith("cart.py") for turn in turns for path in turn.changed)
    assert any(turn.commits for turn in turns)


@pytest.mark.slow
def test_several_instances_at_once_agree(recording):
    argv = [*PROGRAM, "--home", recording("0.177.3").home, "search", "--json", "cart"]
    running = [subprocess.Popen(argv, stdout=subprocess.PIPE) for _ in range(4)]
    outputs = {process.communicate()[0] for process in running}
    assert [process.returncode for process in running] == [0] * 4
    assert len(outputs) == 1 and b'"hits"' in outputs.pop()


def test_our_files_are_private_and_the_home_is_untouched(recording):
    home = recording("0.177.3").home

    def state():
        return {path: path.stat().st_mtime_ns for path in (home, *home.rglob("*"))}

    before, library = state(), indexed(home)
    assert found(library, "cart")
    assert state() == before
    ours = [Path(library.home.home.cache), *Path(library.home.home.cache).iterdir()]
    assert not any(path.stat().st_mode & 0o077 for path in ours)


def test_a_linked_sessions_folder_with_a_loop_and_strays_is_read(home_dir, tmp_path):
    rollout = Rollout(tmp_path / "elsewhere").turn("heron")
    (home_dir / "sessions").symlink_to(tmp_path / "elsewhere/sessions")
    (rollout.path.parent / "loop").symlink_to(home_dir / "sessions")
    (rollout.path.parent / "dangling.jsonl").symlink_to("nowhere")
    os.mkfifo(rollout.path.parent / "pipe.jsonl")
    assert [session.title for session in indexed().sessions.values()] == ["heron"]


def test_a_read_only_home_with_an_unreadable_file(home_dir):
    Rollout(home_dir).turn("heron")
    locked = Rollout(home_dir).turn("ibis").path
    locked.chmod(0)
    home_dir.chmod(0o555)
    # Root reads anything, unless it gives that right up.
    mortal = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] * (os.geteuid() == 0)
    done = subprocess.run([*mortal, *PROGRAM, "list", "--json"], capture_output=True, text=True)
    assert done.returncode == 0
    assert "heron" in done.stdout and "Permission denied" in done.stdout
    assert "1 session could not be read" in done.stderr
    locked.chmod(0o600)
    assert found(indexed(), "ibis") == ["ibis"]
