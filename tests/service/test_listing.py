"""Ever better answers to a keystroke."""

import pytest

from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.service import results
from codex_browser.service.listing import Request
from codex_browser.service.results import listings
from tests.support.library import indexed
from tests.support.rollouts import Rollout


def titles(sessions):
    return [session.title for session in sessions]


def test_the_closest_sessions_come_with_the_first_answer(home_dir):
    Rollout(home_dir).turn("Speed up the Docker build")
    first, last = listings(indexed(), Request("slow docker build"), lambda: False, quick_first=True)
    assert titles(first.closest) == titles(last.closest) == ["Speed up the Docker build"]
    assert list(first.lacks.values()) == [["slow"]]
    assert (first.complete, last.complete) == (False, True)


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
    first, last = listings(indexed(), Request('"grey heron"'), lambda: False)
    assert titles(first.matching) == titles(last.matching) == ["Short"]
    assert not first.complete and len(skimmed) == 41


def test_a_phrase_is_cancelled_in_the_middle_of_a_session(skimmed):
    list(listings(indexed(), Request('"grey heron"'), lambda: len(skimmed) > 5))
    assert 5 < len(skimmed) < 20
