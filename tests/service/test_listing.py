"""Ever better answers to a keystroke."""

import time
from itertools import filterfalse

import pytest

from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.search import searcher
from codex_browser.search.searcher import QuickSearch
from codex_browser.search.tokenizer import fold
from codex_browser.service import results
from codex_browser.service.listing import ListRequest
from codex_browser.service.results import listings
from codex_browser.sources.codex.reader import may_hide_ascii
from tests.support.library import indexed
from tests.support.rollouts import Rollout


def titles(sessions):
    return [session.title for session in sessions]


def test_the_closest_sessions_come_with_the_first_answer(home_dir):
    Rollout(home_dir).turn("Speed up the Docker build")
    first, last = listings(
        indexed(), ListRequest("slow docker build"), lambda: False, quick_first=True
    )
    assert titles(first.closest) == titles(last.closest) == ["Speed up the Docker build"]
    assert list(first.lacks.values()) == [["slow"]]
    assert (first.complete, last.complete) == (False, True)


def test_the_complete_answer_keeps_the_first_row(home_dir, monkeypatch):
    monkeypatch.setattr(QuickSearch, "_read_ahead", 0)  # so that it misses the verbatim one
    Rollout(home_dir).turn("Stalks of a heron", "Herons, herons and stalks.")
    Rollout(home_dir).turn("Hello", "Both the heron stalks.")
    browser = indexed()
    first, last = listings(browser, ListRequest("heron stalks"), lambda: False, quick_first=True)
    (alone,) = listings(browser, ListRequest("heron stalks"), lambda: False)
    assert first.matching[0] == last.matching[0] == alone.matching[1]


@pytest.mark.parametrize(
    "query",
    ["heron repo:blog", "heron -grey", "egret OR xylophone", '"lone egret"'],
)
def test_the_first_answer_reaches_past_the_best_sessions(home_dir, monkeypatch, query):
    monkeypatch.setattr(searcher, "SHORTLIST", 2)
    Rollout(home_dir, cwd="/blog").turn("Wanted", "A lone egret, which is no heron.")
    for _ in range(4):
        Rollout(home_dir).turn("A grey heron", "Heron, heron.")
    first, _ = listings(indexed(), ListRequest(query), lambda: False, quick_first=True)
    assert titles(first.matching) == ["Wanted"]


def test_a_time_alone_lists_all_its_sessions(home_dir, monkeypatch):
    monkeypatch.setattr(results, "MOST_CLOSEST", 1)
    for _ in range(3):
        Rollout(home_dir).turn("Hello")
    browser = indexed()
    month = time.localtime(next(iter(browser.sessions.values())).updated_at)
    (listing,) = listings(browser, ListRequest(time.strftime("in %B %Y", month)), lambda: False)
    assert (len(listing.matching), len(listing.closest)) == (0, 3)


@pytest.fixture
def skimmed(home_dir, monkeypatch):
    """The passages that get looked at, in a home where only one has "grey heron" in a row."""
    Rollout(home_dir).turn("Short", "a grey heron, a grey heron")
    long = Rollout(home_dir)
    for _ in range(40):
        long.turn("Long", "the heron is grey")
    numbers, skim = [], IndexedHome.skim

    def counting(self, unit_id, wanted, words):
        numbers.extend(wanted)
        return skim(self, unit_id, wanted, words)

    monkeypatch.setattr(IndexedHome, "skim", counting)
    return numbers


def test_a_phrase_shows_what_is_confirmed_before_the_end(skimmed, monkeypatch):
    monkeypatch.setattr(results, "_FIRST_BATCH_SECONDS", 0)
    first, last = listings(indexed(), ListRequest('"grey heron"'), lambda: False)
    assert titles(first.matching) == titles(last.matching) == ["Short"]
    assert not first.complete and len(skimmed) == 41


@pytest.mark.parametrize(
    "text", ["✓ grey heron 完成", "gréy heron", "ｇrey\u00a0heron", "ⓖrey heron"]
)
def test_a_phrase_is_found_among_letters_that_are_not_ascii(home_dir, text):
    Rollout(home_dir).turn("Wanted", text)
    *_, last = listings(indexed(), ListRequest('"grey heron"'), lambda: False)
    assert titles(last.matching) == ["Wanted"]


def test_a_phrase_is_found_across_colour_codes(home_dir):
    Rollout(home_dir).turn("Wanted", commands=[("make", "\x1b[1mgrey\x1b[0m heron", 0)])
    *_, last = listings(indexed(), ListRequest('"grey heron"'), lambda: False)
    assert titles(last.matching) == ["Wanted"]


def test_skimming_overlooks_no_character_that_folds_to_ascii_or_to_nothing():
    for character in filterfalse(may_hide_ascii, map(chr, range(0x20000))):
        folded = fold(character)
        assert folded.strip() and not any(map(str.isascii, folded)), hex(ord(character))


def test_a_phrase_is_cancelled_in_the_middle_of_a_session(skimmed):
    list(listings(indexed(), ListRequest('"grey heron"'), lambda: len(skimmed) > 5))
    assert 5 < len(skimmed) < 20
