"""The work of a command and of an append does not grow with the home or the session.

These tests count work, at two sizes, and time nothing.
"""

import gc
import json
import os
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from unittest.mock import Mock

import pytest
from msgspec.structs import replace

from codex_browser.catalogue import indexed_home, library, row_encoding, summaries, sync, tables
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.model import Message, Passage, Turn
from codex_browser.search import shard, term_lookup
from codex_browser.search.schema import Address
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.sources import outlines
from codex_browser.sources.codex import reader
from codex_browser.sources.codex.source import CodexSource
from codex_browser.stats.report import work_matching
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.library import found, indexed, unindexed
from tests.support.rollouts import START, Rollout, new_id


@pytest.fixture
def work(monkeypatch):
    """Counts calls of the functions that cost, and the rows that are written."""
    counts = Counter()

    def count(owner, name):
        original = getattr(owner, name)

        def counted(*args, **options):
            counts[name] += 1
            return original(*args, **options)

        monkeypatch.setattr(owner, name, counted)

    class Connection(sqlite3.Connection):
        def close(self):
            counts.update(["rows written"] * self.total_changes)
            super().close()

    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *a, **k: connect(*a, **k, factory=Connection))
    count(tables, "decode_passage")
    count(row_encoding, "decode_passage")
    count(tables.Tables, "check")
    count(summaries, "stats_of")
    count(shard, "_compare_checksum")
    count(reader, "open_jsonl")
    return counts


def add_turns(rollout, count):
    for number in range(count):
        rollout.turn(f"Step {number}", patches={f"file{number % 7}.py": "x\n"}, tokens=1000)
    return rollout


# Commands


@pytest.mark.parametrize("sessions", [3, 30])
def test_a_command_checks_nothing_again_and_reads_only_what_it_prints(home_dir, work, sessions):
    for _ in range(sessions):
        add_turns(Rollout(home_dir), 2)
    Rollout(home_dir).turn("Feed the birds", "a heron")
    indexed()
    work.clear()
    run_here("list")
    run_here("stats")
    assert work == {}
    assert "a heron" in run_here("search", "heron").stdout
    assert work == {"decode_passage": 1, "open_jsonl": 1}


def test_finding_that_nothing_changed_reads_no_session(home_dir, monkeypatch):
    add_turns(Rollout(home_dir), 2)
    source = indexed().home.source
    read = set()
    connect = sqlite3.connect

    def note(action, table, *_):
        read.add(table)
        return sqlite3.SQLITE_OK

    def watched(*args, **options):
        connection = connect(*args, **options)
        connection.set_authorizer(note)
        return connection

    monkeypatch.setattr(sqlite3, "connect", watched)
    monkeypatch.setattr(tables, "decode_session", None)
    assert sync.is_ready(source.home, source.units())
    assert "units" in read and read.isdisjoint({"passages", "outlines", "turn_stats", "git_files"})


def calls_of(monkeypatch, owner, name):
    calls = []
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or original(*args))
    return calls


def test_a_command_after_an_append_lists_the_home_once(home_dir, monkeypatch):
    rollout = Rollout(home_dir).turn("Feed the birds", "a heron")
    indexed()
    rollout.turn("And the stork")
    listings = calls_of(monkeypatch, CodexSource, "units")
    assert "And the stork" in run_here("search", "stork").stdout
    assert len(listings) == 1


@pytest.mark.parametrize("is_new", [False, True])
def test_an_old_listing_does_not_undo_what_was_indexed_since(home_dir, is_new):
    rollout = Rollout(home_dir).turn("Feed the birds", "a heron")
    browser = indexed()
    old = browser.home.source.units()
    (Rollout(home_dir) if is_new else rollout).turn("And the stork")
    indexed()
    browser.sync(browser.home.source).update(old)
    assert sync.is_ready(browser.home.home, browser.home.source.units())


def test_a_search_of_one_kind_of_text_gathers_no_labels(home_dir, monkeypatch):
    Rollout(home_dir).turn("Feed the birds", "a heron")
    browser = indexed()
    columns = calls_of(monkeypatch, term_lookup, "Column")
    assert found(browser, "in:answer heron") and not columns
    assert found(browser, "heron") and columns


def test_only_the_vocabularies_that_are_scanned_are_unpacked_and_once(home_dir, monkeypatch):
    Rollout(home_dir).turn("Feed the birds", "a heron")
    browser = indexed()
    unpacked = calls_of(monkeypatch, shard.zstd, "decompress")
    assert found(browser, "in:answer eron") and len(unpacked) == 1
    assert found(browser, "eron") and found(browser, "irds")
    assert len(unpacked) == len(term_lookup.KINDS)


def test_our_own_writes_call_for_no_new_check(home_dir, work):
    rollout = Rollout(home_dir).turn("Feed the birds", "a heron")
    indexed()
    rollout.turn("And the stork")
    work.clear()
    indexed()
    assert work["check"] == 0
    work.clear()
    assert found(indexed(), "stork")
    assert work == {}


def test_every_file_is_checked_again_once_a_day(home_dir, work, monkeypatch):
    Rollout(home_dir).turn("Feed the birds", "a heron")
    segment_files = len(list(Path(indexed().home.home.cache).glob("text-0/" + "?" * 32 + ".*")))
    tomorrow = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    work.clear()
    assert found(indexed(), "heron") and found(indexed(), "heron")
    assert work == {"check": 1, "_compare_checksum": segment_files}


@pytest.mark.parametrize(
    "damage", ["UPDATE turn_stats SET output = output + 1", "UPDATE units SET path = path || 'x'"]
)
def test_a_changed_value_in_a_plain_column_is_found(home_dir, damage):
    add_turns(Rollout(home_dir), 2)
    expected = run_here("--json", "stats").json, run_here("--json", "search", "step").json
    connection = sqlite3.connect(Path(indexed().home.home.cache, "catalogue.sqlite"))
    connection.executescript(damage)
    connection.close()
    assert (run_here("--json", "stats").json, run_here("--json", "search", "step").json) == expected


@pytest.mark.parametrize("turns", [3, 30])
def test_stats_gets_one_row_for_a_day_of_a_session(home_dir, turns):
    add_turns(Rollout(home_dir), turns)
    (day,) = work_matching(indexed(), "")
    assert (day.stats.turns, day.stats.added) == (turns, turns)


def modules_loaded(*words, event=None):
    script = "import sys; from codex_browser.cli.main import main; main(); print(*sys.modules)"
    argv = [sys.executable, "-c", script, *map(str, words)]
    output = subprocess.check_output(argv, input=json.dumps(event), text=True, env=os.environ)
    return set(output.splitlines()[-1].split())


def test_a_command_loads_no_library_that_it_does_not_use(home_dir):
    Rollout(home_dir).turn("Feed the birds", "a heron")
    indexed()
    unused = {"logging", "git", "rapidfuzz", "multiprocessing", "genai_prices", "textual"}
    unused |= {"codex_browser.search.shard_writer", "codex_browser.changes.checkpoints"}
    assert modules_loaded("search", "heron") & unused == set()


def test_the_checkpoint_hook_loads_next_to_nothing(home_dir, tmp_path):
    repo = make_repo(tmp_path / "shop", {"cart.py": "x\n"})
    event = {"hook_event_name": "Stop", "cwd": str(repo), "session_id": "s", "turn_id": "1"}
    loaded = modules_loaded("hook", "checkpoint", home_dir, event=event)
    assert "s/1/end" in git(repo, "for-each-ref", "refs/codex-browser")
    assert loaded & {"git", "logging", "argparse", "sqlite3", "codex_browser.model"} == set()


# The screen


@pytest.mark.parametrize("sessions", [8, 30])
def test_the_top_of_the_list_decodes_only_its_own_trees(home_dir, monkeypatch, sessions):
    def begun(day, **header):
        return Rollout(home_dir, start=START + timedelta(days=day), **header).turn("Hello")

    source, pinned, asked, *_, latest = [begun(day) for day in range(sessions)]
    forks = [begun(day, forked_from_id=source.id) for day in (1, 99)]
    run_here("pin", pinned.id)
    whole = indexed().sessions
    assert unindexed().library.top_of_list([]) == {}

    decoded = []
    decode = tables.decode_session
    monkeypatch.setattr(tables, "decode_session", lambda row: decoded.append(row) or decode(row))
    monkeypatch.setattr(library, "MANY_SESSIONS", 5)
    monkeypatch.setattr(library, "TOP_TREES", 1)
    top = unindexed().library.top_of_list([asked.id])
    assert top == {each.id: whole[each.id] for each in (source, pinned, asked, latest, *forks)}
    assert len(decoded) == 6


def test_a_long_session_is_decoded_once_and_not_summed_up_again(home_dir, work, monkeypatch):
    rollout = add_turns(Rollout(home_dir), tables.LONG_UNIT)
    browser = indexed()
    listed = browser.sessions[rollout.id]
    tables._passage_cache.clear()
    work.clear()
    with monkeypatch.context() as patch:
        patch.setattr(indexed_home, "summarise", None)
        assert browser.transcript(listed).session == browser.transcript(listed).session == listed
    assert work == {"decode_passage": tables.LONG_UNIT}
    add_turns(rollout, 1)  # which the catalogue has not seen
    assert browser.transcript(listed).session.turn_count == tables.LONG_UNIT + 1


def test_reading_leaves_nothing_for_the_garbage_collector(home_dir):
    rollout = add_turns(Rollout(home_dir), 3)
    browser = indexed()
    transcript = browser.transcript(browser.sessions[rollout.id])
    gc.collect()
    assert len(list(transcript.read())) == 3
    assert not any(isinstance(each, reader.RolloutTranslator) for each in gc.get_objects())


# Appends


def stored(browser):
    with open_catalogue(browser.home.home) as catalogue:
        (session,) = catalogue.sessions()
        sums = catalogue.turn_stats.daily_sums()[session.id]
        return (
            session._replace(cost=round(session.cost.dollars, 9)),
            [row._replace(dollars=round(row.dollars, 9)) for row in sums],
            [(turn.number, turn.undone) for _, turn in catalogue.turns()],
            catalogue.changed_files(),
        )


def test_an_append_costs_the_same_in_a_longer_session(home_dir, work):
    costs = []
    for turns in (tables.LONG_UNIT, 2 * tables.LONG_UNIT):
        rollout = add_turns(Rollout(home_dir / str(turns)), turns)
        browser = indexed(rollout.home, rebuild=True)
        writer = browser.sync(browser.home.source)
        for _ in range(2):  # the first follows the revision that wrote all passages
            add_turns(rollout, 1)
            work.clear()
            writer.update_paths([str(rollout.path)])
        costs.append(dict(work))
    assert costs[0] == costs[1]
    assert costs[0]["stats_of"] < 10 and costs[0]["rows written"] < 50


@pytest.mark.parametrize("turns", [tables.LONG_UNIT, 2 * tables.LONG_UNIT])
def test_a_new_process_prepares_for_the_first_append(home_dir, work, monkeypatch, turns):
    monkeypatch.setattr(summaries, "SLOW_UNIT", tables.LONG_UNIT)
    rollout = add_turns(Rollout(home_dir), turns)
    browser = indexed()
    tables._passage_cache.clear()
    summaries._settled_totals.clear()
    writer = browser.sync(browser.home.source)
    work.clear()
    writer.prepare_for_appends()
    assert work["rows written"] == 0
    add_turns(rollout, 1)
    work.clear()
    writer.update_paths([str(rollout.path)])
    assert work["stats_of"] < 10 and work["decode_passage"] < 10 and work["rows written"] < 50
    assert stored(indexed()) == stored(indexed(rebuild=True))


def test_search_keeps_its_labels_until_one_changes(home_dir):
    rollout = Rollout(home_dir).turn("Feed the birds")
    browser = indexed()
    labels = browser.searcher._current().labels
    rollout.turn("And the stork")
    browser.update()
    assert found(browser, "stork") and browser.searcher._current().labels is labels
    rollout.event("thread_name_updated", thread_id=rollout.id, thread_name="Aviary")
    browser.update()
    assert found(browser, "aviary")


def test_appends_and_rollbacks_in_a_long_session_equal_a_rebuild(home_dir):
    rollout = add_turns(Rollout(home_dir), tables.LONG_UNIT)
    indexed()
    for rolled_back in (0, 1, 8, 0):
        rollout.turn("More", patches={f"new{rolled_back}.py": "y\n"}, tokens=5000)
        if rolled_back:
            rollout.event("thread_rolled_back", num_turns=rolled_back)
        grown = stored(indexed())
    assert sum(undone for _, undone in grown[2]) == 9
    assert grown == stored(indexed(rebuild=True))


def test_an_append_arranges_and_sums_up_only_the_last_turns(home_dir, monkeypatch):
    rollout = add_turns(Rollout(home_dir), tables.LONG_UNIT)
    browser = indexed()
    add_turns(rollout, 1)
    made = calls_of(monkeypatch, reader, "Turn")
    summed = calls_of(monkeypatch, outlines, "_passages_of")
    browser.update()
    transcript = browser.transcript(browser.sessions[rollout.id])
    assert len(transcript.turns) == tables.LONG_UNIT + 1
    assert 0 < len(made) < 10 and 0 < max(len(turns) for (turns,) in summed) < 10
    assert len(list(transcript.read())) == tables.LONG_UNIT + 1


def test_a_long_session_that_was_rewritten_is_arranged_anew(home_dir):
    rollout = add_turns(Rollout(home_dir), tables.LONG_UNIT + 10)
    indexed()
    edited = rollout.path.read_text().replace("Step 0", "Leap 0")
    for content in (edited, edited[: edited.index(f"Step {tables.LONG_UNIT + 2}")]):
        rollout.path.write_text(content)
        browser = indexed()
        turns = browser.transcript(browser.sessions[rollout.id]).turns
        reader._heads.clear()
        assert turns[0].headline == "Leap 0"
        assert turns == browser.transcript(browser.sessions[rollout.id]).turns


def test_sums_in_two_steps_equal_those_in_one(home_dir):
    rollout = Rollout(home_dir).turn("Hello").turn("Hi")
    add_turns(rollout, 3).event("thread_rolled_back", num_turns=1)
    add_turns(rollout, 1)
    browser = indexed()
    turns = browser.transcript(browser.sessions[rollout.id]).turns
    agent = browser.home.agent
    whole = outlines.NO_SUMS.up_to(turns, agent)
    assert (whole.first_prompt, whole.live_turns, whole.added) == ("Step 0", 5, 3)
    for count in range(len(turns) + 1):
        assert outlines.NO_SUMS.up_to(turns[:count], agent).up_to(turns, agent) == whole


def test_sums_carry_over_what_the_later_turns_lack(home_dir):
    early = Passage(0, None, 1, headline="Fix it", compactions=2, check="failed", removed=3)
    turns = [Turn(1, None, [early]), Turn(2, None, [Passage(1, None, 2)])]
    agent = unindexed().home.home.agent
    first = outlines.NO_SUMS.up_to(turns[:1], agent)
    assert (first.compactions, first.last_check, first.removed) == (2, "failed", 3)
    assert first.up_to(turns, agent) == replace(first, turns=2, live_turns=2)
    assert replace(first, last_prompt="Test it").up_to(turns, agent).last_prompt == "Test it"


@pytest.fixture
def every_file_is_long(monkeypatch):
    monkeypatch.setattr(reader, "LONG_UNIT", 1)


def test_a_long_fork_has_the_turns_of_its_base(home_dir, every_file_is_long):
    base = Rollout(home_dir, paginated=True).turn("Before")
    link = {"thread_id": base.id, "end_byte_offset": base.path.stat().st_size}
    fork = Rollout(home_dir, paginated=True, start=base.now, history_base=link).turn("After")
    browser = indexed()
    turns = browser.transcript(browser.sessions[fork.id]).turns
    assert [turn.headline for turn in turns] == ["Before", "After"]


def test_a_long_file_leaves_out_no_other_file_of_its_session(home_dir, monkeypatch):
    first = Rollout(home_dir, paginated=True).turn("Before")
    second = Rollout(home_dir, first.id, paginated=True, start=first.now).turn("After")
    second.path.rename(second.path.with_stem(f"{second.path.stem}_{new_id(second.now)}"))
    browser = indexed()
    turns = browser.transcript(browser.sessions[first.id]).turns
    assert len(turns) == 2
    monkeypatch.setattr(reader, "LONG_UNIT", 1)
    browser = indexed(rebuild=True)
    assert browser.transcript(browser.sessions[first.id]).turns == turns


def test_a_head_whose_last_turn_has_gone_on_is_not_used(home_dir, monkeypatch, every_file_is_long):
    add_turns(Rollout(home_dir), 6)
    calls = calls_of(monkeypatch, reader, "_turns_of_long_file")
    indexed()
    (file,) = calls[-1]
    passages = list(file.passages)
    end = len(reader._heads[file.unit.path].passages)
    passages[end] = passages[end]._replace(turn=passages[end - 1].turn, continues=True)
    assert len(reader._turns_of_long_file(replace(file, passages=passages))) == 5


def test_only_a_few_heads_stay_in_memory(home_dir, every_file_is_long):
    for _ in range(reader.CACHED_UNITS + 1):
        Rollout(home_dir).turn("Hello")
    indexed()
    assert len(reader._heads) == reader.CACHED_UNITS


def test_a_long_session_that_moves_to_another_folder_equals_a_rebuild(home_dir, monkeypatch):
    monkeypatch.setattr(summaries, "LONG_UNIT", 1)
    rollout = add_turns(Rollout(home_dir, cwd="/home/dev/projects/blog"), 2)
    rollout.cwd = "/home/dev/projects/shop"
    add_turns(rollout, 6)
    indexed()
    rollout.cwd = "/home/dev/projects/blog"
    rollout.turn("Elsewhere")
    visits = calls_of(monkeypatch, summaries._SummaryWriter, "_write_visits")
    indexed()
    indexed(rebuild=True)
    grown = visits[0][-1]
    rebuilt = visits[-1][-1]
    assert grown == rebuilt == {"/home/dev/projects/shop"}


# Memory


def test_sessions_and_passages_share_what_they_repeat(home_dir):
    for _ in range(2):
        Rollout(home_dir).turn("Hello", tokens=1000).turn("Again", tokens=2000)
    browser = indexed()
    one, other = browser.sessions.values()
    assert one.cwd is other.cwd and one.home is other.home and one.tags is other.tags
    first, second = browser.transcript(one).turns
    assert first.usage[0].model and first.usage[0].model is second.usage[0].model


def test_an_append_unpacks_only_the_new_words(home_dir, monkeypatch):
    rollout = Rollout(home_dir).turn("Feed the birds", "a heron")
    browser = indexed()
    assert found(browser, "eron")
    unpacked = calls_of(monkeypatch, shard.zstd, "decompress")
    for word in ("stork", "egret"):
        rollout.turn("Feed the birds", f"a {word}")
        browser.update()
        assert found(browser, word[1:]) and found(browser, "eron")
    words = [shard.zstd.decompress(packed).split() for (packed,) in list(unpacked)]
    assert words == [[b"stork"], [b"stork", b"egret"]]
    assert found(browser, "stprk")  # by its start, which is that of a part


def test_a_vocabulary_shares_a_part_only_while_its_file_begins_with_it(tmp_path):
    shard.Vocabulary.create(tmp_path, "answer", [["heron"]])
    first = shard.Vocabulary(tmp_path, "answer")
    assert list(first.containing("ero")) == ["heron"]
    first.add({b"stork"})
    grown = shard.Vocabulary(tmp_path, "answer", first)
    assert list(grown.containing("\nst")) == ["stork"]
    shard.Vocabulary.create(tmp_path, "answer", [["egret"]])
    assert list(shard.Vocabulary(tmp_path, "answer", grown).containing("e")) == ["egret"]


def test_an_empty_vocabulary_file_is_damage(tmp_path):
    shard._path(tmp_path, "answer").touch()
    with pytest.raises(shard.UnusableIndexError, match="is empty"):
        shard.Vocabulary(tmp_path, "answer")


@pytest.mark.parametrize("copied", [False, True])
def test_only_passages_that_exist_are_deleted_from_the_text_index(tmp_path, copied):
    deleted = []
    for numbers in ([0, 1, 2, 1], [2, 3]):
        with TantivyIndex().writing(str(tmp_path)) as writer:
            writer._writer = Mock(wraps=writer._writer)
            for number in numbers:
                writer.put(1, Passage(number, None, 0, copied=copied), [Message("prompt", "heron")])
            writer.commit()
        calls = writer._writer.delete_documents_by_term.call_args_list
        assert {Address.of(call.args[1]).copied for call in calls} == {copied}
        deleted.append([Address.of(call.args[1]).number for call in calls])
    assert deleted == [[1], [2]]
