"""The work of a keystroke does not grow with the home. This counts work, and times nothing."""

from collections import Counter

from codex_browser.base.cancelling import until_cancelled
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.search import ranking, searcher, term_lookup
from codex_browser.search.shard import Shard, Vocabulary
from codex_browser.service.health import Monitor
from codex_browser.service.listing import Listing, ListRequest
from codex_browser.ui.list_feed import Feed, Results
from tests.support.library import indexed
from tests.support.rollouts import Rollout

QUERIES = ["h", "heron", "heron wad", "heron repo:shop", "heron OR stork", "why did the heron wade"]


def count_work(monkeypatch):
    """Count the passages and sessions that reach Python, and the calls that read files."""
    work = Counter()

    def count(owner, name, size):
        original = getattr(owner, name)

        def counted(*args):
            result = original(*args)
            work[name] += size(result)
            return result

        monkeypatch.setattr(owner, name, counted)

    count(Shard, "keys", len)
    count(Shard, "runs", len)
    count(Shard, "best", lambda result: len(result[0]))
    count(Vocabulary, "containing", lambda _: 1)
    for name in ("refresh", "read", "skim"):
        count(IndexedHome, name, lambda _: 1)
    return work


def test_a_key_costs_the_same_in_a_larger_home(home_dir, monkeypatch):
    monkeypatch.setattr(searcher, "SHORTLIST", 6)
    for module in (term_lookup, ranking):
        monkeypatch.setattr(module, "COMMON_PASSAGES", 6)
    work = count_work(monkeypatch)
    costs = []
    for size in (10, 40):
        for _ in range(size):
            Rollout(home_dir / str(size)).turn("Hello", "Why did the heron wade, and the stork?")
        browser = indexed(home_dir / str(size))
        feed = Feed(None, browser, Monitor(browser, None), Results(Listing(ListRequest())), print)
        work.clear()
        for query in QUERIES:
            first = next(feed._results(ListRequest(query), feed.folding, lambda: False))
            assert len(first.listing.matching) == len(first.rows) == 6
        costs.append(+work)
    assert costs[0] == costs[1]
    assert costs[0].keys().isdisjoint({"keys", "containing", "refresh"})


def test_a_cancelled_search_scans_no_further_and_can_be_asked_again(home_dir, monkeypatch):
    Rollout(home_dir).turn("Hello", "a heron")
    search = indexed(home_dir).searcher.search("hreon")
    work = count_work(monkeypatch)
    with until_cancelled(lambda: work["containing"] > 0):
        list(search.results())
    assert +work == {"containing": 1}
    assert len(list(search.results())) == 1


def test_a_search_is_stopped_between_any_two_scans(home_dir, monkeypatch):
    Rollout(home_dir).turn("Hello", "a heron")
    browser = indexed(home_dir)
    work = count_work(monkeypatch)
    list(browser.searcher.search("hreon").results())
    for most in range(1, work["containing"], 5):
        search = indexed(home_dir).searcher.search("hreon")
        work.clear()
        with until_cancelled(lambda most=most: work["containing"] >= most):
            list(search.results())
        assert work["containing"] == most


def test_a_cancelled_search_asks_no_shard(home_dir):
    Rollout(home_dir).turn("Hello", "a heron")
    corpus = indexed(home_dir).searcher._current().corpus
    asked = []
    with until_cancelled(lambda: True):
        corpus.keys(asked.append)
    assert corpus.shards and asked == []
