import time
from datetime import date, datetime, timedelta

import pytest

from codex_browser.base.errors import UsageError
from codex_browser.search.filters import Filter
from codex_browser.search.periods import WEEKDAYS
from tests.support.cli import run_here
from tests.support.memory_source import MemorySource, chat
from tests.support.rollouts import Rollout
from tests.support.searching import found, patched, searcher_of


def at(day, hour=12):
    moment = datetime.fromisoformat(f"{day}T{hour:02}:00").timestamp()
    return {"created_at": moment, "updated_at": moment}


def test_filters(source):
    pool, spool = patched("/p/db/pool.py"), patched("/p/db/spool.py")
    source.put("big", chat("a"), repo="shop-api", branch="fix/x", **at("2026-03-02"))
    source.put("edits", chat("b", "ok", pool), repo="my shop", model="o3", **at("2026-03-03"))
    source.put("old", chat("c", "ok", spool), repo="shop", archived=True, **at("2026-03-04"))
    source.put("run", chat("d"), repo="shop", source="exec", updated_at=time.time() - 60)
    searcher = searcher_of(source)
    for query, ids in {
        "repo:shop": ["run", "old"],
        "repo:api": ["big"],
        'repo:"my shop" repo:api': ["edits", "big"],
        "-repo:shop": ["edits", "big"],
        "repo:shop branch:fix": [],
        "branch:fix": ["big"],
        "model:O3": ["edits"],
        "file:pool.py": ["edits"],
        "file:db/*.py": ["old", "edits"],
        "file:spo": ["old"],
        "size:<1.0MB before:2026-03-04": ["edits", "big"],
        "size:>1mb": [],
        "after:7d": ["run"],
        "after:yesterday": ["run"],
        "after:2026-03-03 before:90d": ["old", "edits"],
        "on:2026-03-03": ["edits"],
        "on:2026-03-02..2026-03-03": ["edits", "big"],
        "on:2026-03 -on:2026-03-03": ["old", "big"],
        "is:archived": ["old"],
        "is:exec": ["run"],
        "-is:exec": ["old", "edits", "big"],
        "is:exec OR is:archived": ["run", "old"],
        "is:live": [],
    }.items():
        assert found(searcher, query) == ids, query


def test_a_weekday_is_the_latest_such_day(source):
    days = [date.today() - timedelta(days=ago) for ago in range(9)]
    for ago, day in enumerate(days):
        source.put(str(ago), chat("hello"), **at(day))
    searcher = searcher_of(source)
    names = [WEEKDAYS[day.weekday()] for day in days]
    assert found(searcher, f"after:{names[2]}") == ["0", "1", "2"]
    assert found(searcher, f"on:{names[0]}") == found(searcher, "on:today") == ["0"]
    assert found(searcher, f"on:{names[6].title()}..{names[5]}") == ["5", "6"]
    assert found(searcher, "on:yesterday") == ["1"]


def test_homes_are_searched_together_and_can_be_chosen(source, tmp_path):
    other = MemorySource.at(tmp_path / "second")
    source.put("a", chat("a heron"))
    other.put("b", chat("hello"), chat("hm", "a heron"))
    searcher = searcher_of(source, other)
    search = searcher.search("heron")
    assert [(s.id, search.hits(s)[0].turn) for s in search.results()] == [("a", 1), ("b", 2)]
    assert found(searcher, f"heron home:{other.home.path}/") == ["b"]
    assert found(searcher, "home:second") == ["b"]
    assert found(searcher, "heron agent:parrot") == ["a", "b"]
    assert found(searcher, "agent:codex") == []


def test_a_name_is_said_to_match_exactly_partly_or_not_at_all(source):
    source.put("a", chat("a", "ok", patched("/p/db/pool.py")), repo="api-gateway")
    searcher = searcher_of(source)
    for name, value, match in [
        ("repo", "API-gateway", "exact"), ("repo", "api", "partial"), ("repo", "shop", "none"),
        ("file", "pool.py", "exact"), ("file", "db/", "exact"), ("file", "pool", "partial"),
        ("is", "live", "exact"),
    ]:  # fmt: skip
        assert searcher.best_match(Filter(name, value)) == match, value


@pytest.mark.parametrize(
    ("query", "accepted"),
    [
        ("is:big", "archived, live"), ("in:x", "prompt"), ("after:soon", "7d"),
        ("size:big", ">10mb"), ("on:2026-03-05..2026-03-01", "in order"), ("on:2026-02-30", "date"),
    ],
)  # fmt: skip
def test_a_bad_value_says_what_is_accepted(source, query, accepted):
    with pytest.raises(UsageError, match=accepted):
        searcher_of(source).search(query)


def test_filters_complete(source):
    source.put("a", chat("a", "ok", patched("/p/db/pool.py")), repo="my shop")
    searcher = searcher_of(source)
    assert searcher.completions("leak re") == ["repo:"]
    assert searcher.completions("leak -repo:m") == ['-repo:"my shop"']
    assert searcher.completions("file:po") == ["file:pool.py"]
    assert searcher.completions("is:f") == ["is:fork", "is:failed", "is:failing"]
    assert searcher.completions("agent:") == ["agent:parrot"]


def test_a_file_filter_points_at_the_change(source):
    source.put("a", chat("hello"), chat("Fix it", "ok", patched("db/pool.py")))
    search = searcher_of(source).search("file:pool.py")
    (hit,) = search.hits(next(search.results()))
    assert (hit.turn, hit.kind, hit.snippet) == (2, "patch", "db/pool.py · Fix it")
    assert (hit.passage, hit.entry) == (1, 1)


@pytest.mark.parametrize("command", ["search", "stats"])
def test_a_command_says_where_it_guessed(home_dir, command):
    Rollout(home_dir, cwd="/nowhere/api-gateway").turn("The nightly job")
    for query, said in {
        "repo:api": "“repo:api” is for longer names",
        "nightley": "this is for “nightly”",
        "repo:": "“repo:” is not a whole filter",
        "repo:api-gateway +++": "“+++” has no word to look for",
    }.items():
        assert said in run_here(command, query).stderr
    assert run_here(command, "repo:api-gateway nightly = job").stderr == ""
