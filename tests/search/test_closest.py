"""Ranking by closeness."""

import time
from datetime import datetime, timedelta

import pytest
from msgspec.structs import replace

from codex_browser.search import ranking
from codex_browser.search.periods import DAY, time_hints
from codex_browser.sources.claude import AGENT as CLAUDE
from tests.support.memory_source import MemorySource, chat
from tests.support.searching import found, patched, ran, recalled, searcher_of


def test_the_closest_sessions_follow_those_with_every_word_and_say_what_they_lack(source):
    source.put("all", chat("why is the docker build slow"))
    source.put("close", chat("hello"), chat("Speed up the Docker builds"))
    source.put("far", chat("a slow query"))
    source.put("none", chat("why is the sky blue"))
    search = searcher_of(source).search("why is the docker build slow")
    assert [session.id for session in search.results()] == ["all"]
    _, close, *others = search.by_closeness()
    assert (close.id, search.lacks(close)) == ("close", ["slow"])
    assert [(hit.turn, hit.kind) for hit in search.hits(close)] == [(2, "prompt")]
    assert "none" not in [session.id for session in others]


@pytest.mark.parametrize(
    ("text", "question"),
    [
        ("we retried the deliveries", "retry delivery"),
        ("исправил новый кэш соединений", "новая соединение"),
        ("виправ помилку в кошику", "помилки кошика"),
        ("die Verbindung bricht ab", "Verbindungen"),
        ("call getConnection first", "getting connections"),
        ("raise pool_size", "sizes of pools"),
        ("the pool size is small", "poolSize"),
        ("为什么数据库连接池会泄漏", "连接池的泄漏问题"),
    ],
)
def test_other_forms_of_a_word_are_close(source, text, question):
    source.put("wanted", chat("hello"), chat("go on", text))
    source.put("decoy", chat("hello"), chat("go on", "Nothing to see."))
    (only,) = searcher_of(source).recall(question)
    assert (only.session.id, only.hits[0].turn) == ("wanted", 2)
    assert text[-3:] in only.hits[0].snippet


@pytest.mark.parametrize("call", [patched("a.py", "getConnection()"), ran("x", "getConnection()")])
def test_an_identifier_is_split_outside_prose_too(source, call):
    source.put("wanted", chat("hello", "ok", call))
    source.put("other", chat("a connection"))
    assert set(recalled(searcher_of(source), "the broken connection")) == {"wanted", "other"}


def test_an_error_from_another_checkout_is_recalled(source):
    error = 'File "/{}/shop/db/pool.py", line {}, in acquire\nPoolExhausted: no connection is free'
    source.put("wanted", chat("hello"), chat("run", "ok", ran("pytest", error.format("srv", 41))))
    source.put("other", chat("add a line to the file in the shop"))
    searcher, pasted = searcher_of(source), error.format("home/ana", 57)
    assert found(searcher, pasted) == []
    best = searcher.recall(pasted)[0]
    assert (best.session.id, best.hits[0].turn, best.hits[0].kind) == ("wanted", 2, "output")


def test_a_word_too_common_to_rank_everywhere_is_not_said_to_be_lacking(source, monkeypatch):
    monkeypatch.setattr(ranking, "COMMON_PASSAGES", 1)
    source.put("wanted", chat("a heron", "ok", ran("make", "error")))
    source.put("other", chat("error"))
    lacks = {each.session.id: each.lacks for each in searcher_of(source).recall("heron error")}
    assert lacks == {"wanted": [], "other": ["heron"]}


def test_nonsense_and_filler_find_nothing_close(source):
    source.put("a", chat("what is the pool for"))
    searcher = searcher_of(source)
    for question in ("xqzvw plughh", "what is the xqzvw for", "", "?!"):
        assert searcher.recall(question) == []


def test_filters_and_exclusions_bind_the_closest_too(source):
    source.put("shop", chat("the pool leaks"), repo="shop")
    source.put("flaky", chat("the pool leaks, in a flaky test"), repo="shop")
    source.put("blog", chat("the pool leaks"), repo="blog")
    searcher = searcher_of(source)
    assert recalled(searcher, "leaking swimming pool repo:shop -flaky") == ["shop"]
    assert recalled(searcher, "repo:blog") == ["blog"]


def test_a_time_in_the_question_is_a_hint(source):
    now = time.time()
    march = datetime(datetime.now().year - 1, 3, 14).timestamp()
    for name, moment in {"march": march, "week": now - 8 * DAY, "now": now}.items():
        source.put(name, chat("the pool leaks"), created_at=moment, updated_at=moment)
    source.put("other", chat("dark theme"), created_at=now - 21 * DAY, updated_at=now - 21 * DAY)
    searcher = searcher_of(source)
    assert recalled(searcher, "pool leak") == ["now", "week", "march"]
    assert recalled(searcher, f"pool leak in March {datetime.now().year - 1}")[0] == "march"
    assert recalled(searcher, "pool leak a week ago") == ["week", "now", "march"]
    assert searcher.recall("pool leak a week ago")[0].lacks == []
    assert recalled(searcher, "what did we do 3 weeks ago") == ["other"]


def test_a_time_alone_is_that_part_of_the_calendar(source):
    this_month = datetime.now().replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    last_month = (this_month - timedelta(days=1)).replace(day=1)
    for name, day in {
        "before": last_month - timedelta(hours=1),
        "early": last_month + timedelta(hours=1),
        "late": this_month - timedelta(hours=1),
        "after": this_month + timedelta(seconds=1),
    }.items():
        moment = day.timestamp()
        source.put(name, chat("last month's bill"), created_at=moment, updated_at=moment)
    searcher = searcher_of(source)
    assert recalled(searcher, "last month") == ["late", "early"]
    assert recalled(searcher, "what happened this month?") == ["after"]


def test_keywords_that_could_ask_for_the_latest_stay_words(source):
    source.put("old", chat("the recent list"))
    source.put("new", chat("dark theme"))
    searcher = searcher_of(source)
    assert recalled(searcher, "recent list") == ["old"]
    assert (
        recalled(searcher, "last session") == recalled(searcher, "where were we") == ["new", "old"]
    )


def marked(search, text, matcher):
    return {text[start:end] for start, end in getattr(search, matcher).spans(text)}


def test_a_sentence_matches_no_pieces_of_words(source):
    pieces = "Anything about the random account that we support?"
    words = "That thing: we ran out of ports, so poolCount failed"
    source.put("pieces", chat(pieces))
    source.put("words", chat(words))
    searcher = searcher_of(source)
    question = "that thing we ran out port count"
    assert found(searcher, question) == recalled(searcher, question) == ["words"]
    search = searcher.search(question)
    assert marked(search, pieces, "matcher") == {"that", "we"}
    assert marked(search, pieces, "loose_matcher") == set()
    assert marked(search, words, "loose_matcher") == {"ran", "out", "ports", "Count"}
    assert set(found(searcher, "ran port count")) == {"pieces", "words"}  # keywords, no sentence


def test_a_sentence_may_have_an_abbreviation_or_a_half_typed_end(source):
    source.put("a", chat("Why is the authentication random?"))
    searcher = searcher_of(source)
    assert found(searcher, "why is auth random") == found(searcher, "why is the ra") == ["a"]
    assert recalled(searcher, "what ran in there") == []


def test_a_repository_in_a_question_favours_its_sessions(source):
    source.put("billing", chat("the pool leaks"), repo="ml-billing", updated_at=3)
    source.put("idle", chat("dark theme"), repo="ml-billing", updated_at=2)
    source.put("shop", chat("the pool leaks, unlike in ml-billing"), repo="shop", updated_at=4)
    searcher = searcher_of(source)
    assert recalled(searcher, "pool leak in ml-billing")[:2] == ["billing", "shop"]
    assert recalled(searcher, "what did we do in ml-billing") == ["billing", "idle"]


def test_an_agent_in_a_question_favours_its_sessions(source, tmp_path):
    other = MemorySource(replace(MemorySource.at(tmp_path / "second").home, agent=CLAUDE))
    other.put("its own", chat("the pool leaks"))
    source.put("another's", chat("the pool leaks, and the pool is full"))
    source.put("mention", chat("ask claude"))
    best, *_ = searcher_of(source, other).recall("when did claude mend the pool")
    assert (best.session.id, best.lacks) == ("its own", ["mend"])


@pytest.mark.parametrize("text", ["it may fail", "logs/2026-03-02.txt", "today.py", "on 31 June"])
def test_what_only_looks_like_a_time_stays_text(text):
    assert time_hints(text) == ([], text)


def test_a_word_weighs_the_same_in_every_home(source, tmp_path):
    """Alone, the first home would take “heron” for common and “stork” for rare."""
    other = MemorySource.at(tmp_path / "second")
    for number in range(3):
        source.put(f"heron{number}", chat("hello", "heron"))
    source.put("stork", chat("hello", "stork"))
    for number in range(30):
        other.put(f"more{number}", chat("hello", "stork"))
    assert recalled(searcher_of(source), "heron stork")[0] == "stork"
    assert recalled(searcher_of(source, other), "heron stork")[0] == "heron2"
