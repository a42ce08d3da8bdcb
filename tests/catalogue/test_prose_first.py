"""A first run makes prompts and answers searchable before it scans everything."""

import pytest

from codex_browser.catalogue import indexing
from codex_browser.catalogue.cache_folder import open_catalogue, start_afresh, write_lock
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.search.tokenizer import searchable, split
from codex_browser.sources import jsonl
from tests.support import claude_recordings
from tests.support.library import found, indexed, unindexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen


def test_prose_is_found_first_and_the_end_is_the_same(home_dir, monkeypatch):
    rollout = Rollout(home_dir).turn("Feed the birds", commands=[("ls", "an egret")])
    for _ in range(3):
        rollout.turn("More", commands=[("cat log", "filler " * 40_000)])
    rollout.turn("Which one came?", "It was a grey heron.")
    monkeypatch.setattr(indexing, "SMALL_BACKLOG_BYTES", 1000)
    browser, stages = unindexed(), []

    def look():
        browser.library.refresh()
        search = browser.searcher.search('"grey heron"')
        hits = [hit.snippet for session in search.results() for hit in search.hits(session)]
        counts = browser.library.unsearched, browser.library.unread
        stages.append((*counts, hits, bool(found(browser, "egret"))))

    sync = browser.sync(browser.home.source, look)
    sync.prose_first = True
    sync.check()
    sync.update()
    heron = ["It was a grey heron."]
    assert stages[:3] == [(1, 1, [], False), (0, 1, heron, False), (0, 0, heron, True)]

    def documents(browser):
        corpus = browser.searcher._current().corpus
        return [(shard.size, shard.searcher.num_docs) for shard in corpus.shards]

    assert documents(browser) == documents(indexed(rebuild=True))


@pytest.mark.slow
async def test_the_screen_finds_prose_and_says_that_tool_output_follows(home_dir):
    Rollout(home_dir).turn("Feed the birds", "A grey heron came.", commands=[("ls", "an egret")])
    source = unindexed().home.source
    with write_lock(source.home):  # so that the screen's indexer gets no further
        start_afresh(source.home)
        job = indexing.update_listing(source, TantivyIndex(), lambda: None)
        unit_ids = indexing.read_prose(source, TantivyIndex(), job)
        with open_catalogue(source.home, writing=True) as tables:
            tables.put_prose_only(unit_ids)
        async with open_screen(home_dir, size=(160, 40), indexed=False) as ui:
            await ui.search("heron")
            await ui.sees("1 found · tool output 0 of 1", "A grey heron came.")
            await ui.search("egret")
            await ui.sees("Tool output follows.")


def test_each_line_is_in_one_stretch_wherever_reading_starts(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "_STRETCH_BYTES", 10)
    path = tmp_path / "log.jsonl"
    path.write_bytes(b"".join(b"x" * length + b"\n" for length in (9, 3, 35, 0, 8, 1, 12)))
    whole = [lines.read() for lines in jsonl.stretches(str(path), 0, bool)]
    assert b"".join(whole) == path.read_bytes()
    for first in range(len(whole)):
        assert next(jsonl.stretches(str(path), first, bool)).read() == whole[first]


def prose_words(entries):
    texts = (pair for entry in entries if hasattr(entry, "role") for pair in searchable(entry))
    return {word for kind, text in texts if kind in ("prompt", "answer") for word in split(text)}


def words_missed_and_added(source):
    scanned, quick = set(), set()
    for unit in source.units().units:
        source.scan(unit, None, lambda _, entries: scanned.update(prose_words(entries)))
        quick.update(*map(prose_words, source.prose(unit)))
    assert scanned
    return scanned - quick, quick - scanned


@pytest.mark.parametrize("version", ["0.42.0", "0.147.0", "0.177.3"])
def test_it_has_the_words_that_a_scan_finds_in_recorded_prose(recording, version):
    source = unindexed(recording(version).home).home.source
    missed, added = words_missed_and_added(source)
    assert not missed and added <= set(split("Compact task completed"))


def test_it_has_them_for_claude_code_too(tmp_path):
    homes = sorted(claude_recordings.extract(tmp_path).glob("*/home"))
    for home in homes:
        missed, _ = words_missed_and_added(unindexed(home).home.source)
        assert not missed
