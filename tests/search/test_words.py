"""Which sessions have a query's words, and in which order they come."""

import base64
import random

import pytest

from codex_browser.base.errors import UsageError
from codex_browser.model import Message, Spot
from codex_browser.search.query import MAX_QUERY_CHARACTERS, parse_query
from codex_browser.search.searcher import next_hit
from tests.support.memory_source import chat
from tests.support.searching import found, patched, ran, searcher_of

BLOB = base64.b64encode(random.Random(1).randbytes(900)).decode()
TEXTS_AND_QUERIES = [
    ("I renamed parseWombatHeader", "WombatHead"),
    ("I renamed parseWombatHeader", "ombathea"),
    ("narwhal_retry_budget = 3", "whal_retry_bud"),
    ("narwhal_retry_budget = 3", "budget narwhal"),
    ("narwhal_retry_budget = 3", '"retry"'),
    ("narwhal_retry_budget = 3", '"narwhal"'),
    ("narwhal_retry_budget = 3", '"budget = 3"'),
    ("open my_db now", "db"),
    ("See the Zürichsee résumé", "zurichsee RESUME"),
    ("See the Zurichsee", "ZÜRICHSEE"),
    ("Die Straße in Łódź", "STRASSE lodz"),
    ("decomposed cafe\u0301 here", "café"),
    ("Запусти Оркестрацию", "ОРКЕСТРАЦИЮ"),
    ("ο ΟΔΥΣΣΕΑΣ", "οδυσσέας"),
    ("为什么数据库连接池会泄漏", "漏"),
    ("为什么数据库连接池会泄漏", "连接池"),
    ("为什么数据库连接池会泄漏" * 40, "为什么数据库连接池会泄漏" * 35),
    ("请修复login页面的错误", "login 页面"),
    ("テストを直して", "ﾃｽﾄ"),
    ("데이터베이스를 고쳐", "베이스"),
    ("shipped 🚀today", "🚀"),
    ("deploy --target=zanzibar-7", "--target=zanzibar-7"),
    ("rm -rf build", "rm -rf"),
    ("error: EPLATYPUS at pool.js:88", '"EPLATYPUS at pool.js"'),
    ("error: EPLATYPUS at pool.js:88", 'error: "EPLATYPUS at'),
    ("in /srv/app/db/pool.py, line 8", "app/db/pool.py"),
    ("No such file: 'settings.ini'", "No such file: 'settings.ini'"),
    ("see file:///tmp/report.html", "file:///tmp/report.html"),
    ("a AND b OR (c NEAR d) *", "AND OR (c NEAR *"),
    ('it said "no way"\n   and left', '"way" "and left"'),
    ("commit " + "ab12" * 16, "ab12" * 16),
]


@pytest.mark.parametrize(("text", "query"), TEXTS_AND_QUERIES, ids=range(len(TEXTS_AND_QUERIES)))
def test_text_is_found_in_an_answer_and_in_output(source, text, query):
    source.put("decoy", chat("one", "Nothing to see."))
    source.put("answer", chat("two", text))
    source.put("output", chat("three", "Fine.", ran("make", text)))
    searcher = searcher_of(source)
    search = searcher.search(query)
    results = list(search.results())
    assert {session.id for session in results} == {"answer", "output"}
    assert not search.corrections
    hits = {s.id: [(hit.turn, hit.kind, hit.entry) for hit in search.hits(s)] for s in results}
    assert hits == {"answer": [(1, "answer", 1)], "output": [(1, "output", 1)]}
    assert all(
        session in results for session in searcher.quick_search(parse_query(query)).results()
    )


def test_every_kind_of_text_is_covered_and_can_be_chosen(source):
    source.put("name", chat("hello"), name="The okapi")
    source.put("prompt", chat("hello"), chat("okapi"))
    source.put("answer", chat("hello"), chat("Done.", "okapi"))
    source.put("command", chat("hello", "Done.", ran("echo okapi")))
    source.put("patch", chat("hello", "Done.", patched("a.py", "okapi = 1\n")))
    source.put("reasoning", chat("hello", "Done.", Message("reasoning", "okapi")))
    source.put("output", chat("hello", "Done.", ran("make", "okapi")))
    searcher = searcher_of(source)
    kinds = ["prompt", "answer", "command", "patch", "reasoning", "output"]
    assert found(searcher, "okapi") == ["name", *kinds]
    for kind in kinds:
        assert found(searcher, f"okapi in:{kind}") == [kind]
    assert found(searcher, "okapi in:answer|patch") == ["answer", "patch"]
    assert found(searcher, "okapi -in:output") == kinds[:-1]


def test_injected_text_colour_codes_and_base64_are_left_out(source):
    output = f"start {BLOB} end \x1b[31mFAILED\x1b[0m test_pool"
    source.put("a", chat("hello", "Done.", Message("context", "axolotlify"), ran("cat", output)))
    searcher = searcher_of(source)
    assert found(searcher, 'start end "FAILED test_pool"') == ["a"]
    piece = max(BLOB.replace("+", "/").split("/"), key=len)[:20]
    assert found(searcher, "axolotlify") == found(searcher, piece) == []


def test_a_word_beats_a_start_beats_a_middle_and_recency_breaks_ties(source):
    for name, answer in [("old", "pool"), ("new", "pool"), ("start", "poolside"), ("mid", "spool")]:
        source.put(name, chat("hello", answer))
    searcher = searcher_of(source)
    assert found(searcher, "pool") == ["new", "old", "start", "mid"]
    assert [s.id for s in searcher.quick_search(parse_query("pool")).results()] == [
        "new",
        "old",
        "start",
    ]
    assert [s.id for s in searcher.quick_search(parse_query("ools")).results()] == ["start"]


def test_words_match_across_turns_but_rank_higher_together(source):
    source.put("verbatim", chat("hello", "the heron stalks"))
    source.put("one turn", chat("hello", "stalks of a heron"))
    source.put("apart", chat("hello", "a heron"), chat("so?"), chat("next", "it stalks"))
    source.put("one word", chat("hello", "a heron"))
    assert found(searcher_of(source), "heron stalks") == ["verbatim", "one turn", "apart"]


@pytest.mark.parametrize(
    "typo", ["quokkamiddlewrae", "wuokkamiddleware", "qokkamiddleware", "qoukkamidleware"]
)
def test_a_typo_is_corrected_and_said_to_be(source, typo):
    source.put("a", chat("hello", "Rewrite the quokkamiddleware chain"))
    search = searcher_of(source).search(f"chain {typo}")
    (session,) = search.results()
    assert search.corrections == {typo: ["quokkamiddleware"]}
    assert "quokkamiddleware" in search.hits(session)[0].snippet


def test_every_single_typo_of_a_word_is_corrected(source):
    source.put("a", chat("hello", "Done.", ran("x", "platypus kiwi my_heron_nest")))
    searcher = searcher_of(source)
    for word in ("platypus", "kiwi", "heron"):
        for n in range(len(word)):
            swapped = word[:n] + word[n + 1 : n + 2] + word[n] + word[n + 2 :]
            for typo in (swapped, f"{word[:n]}z{word[n + 1 :]}", f"{word[:n]}z{word[n:]}"):
                assert found(searcher, typo) == ["a"], typo


def test_a_word_that_exists_a_number_and_a_phrase_are_not_corrected(source):
    source.put("right", chat("hello", "receive build1234"))
    source.put("wrong", chat("hello", "recieve"))
    searcher = searcher_of(source)
    assert found(searcher, "recieve") == ["wrong"]
    assert found(searcher, "build1235") == found(searcher, '"recieev"') == []


def test_a_typo_is_not_corrected_to_a_word_of_a_session_that_is_gone(source):
    source.put("gone", chat("hello", "walrus"))
    source.put("kept", chat("hello", "walnut walrun"))
    searcher_of(source)
    source.remove("gone")
    assert searcher_of(source).search("walrux").corrections == {"walrux": ["walrun"]}


def test_phrases_are_exact_and_a_minus_excludes(source):
    source.put("one", chat("hello", "the connection pool leaks"))
    source.put("two", chat("hello", "pool the connection, in unit_tests"))
    source.put("three", chat("hello", "connection pools, testsuite, leaks"))
    searcher = searcher_of(source)
    assert found(searcher, '"connection pool"') == ["one"]
    assert set(found(searcher, "connection -tests")) == {"one", "three"}
    assert set(found(searcher, 'connection -"pool leaks"')) == {"two", "three"}
    assert found(searcher, "-connection") == []


def test_or_joins_its_neighbours(source):
    source.put("heron", chat("a heron wades"), repo="lake")
    source.put("stork", chat("a white stork wades"), repo="roof")
    source.put("swift", chat("a swift flies or sleeps"), repo="sky")
    searcher = searcher_of(source)
    for query, ids in {
        "heron OR swift": {"heron", "swift"},
        "wades heron OR swift": {"heron"},
        "heron OR xylophone OR stork": {"heron", "stork"},
        '"white stork" OR "stork white" OR heron': {"heron", "stork"},
        "heron OR repo:sky": {"heron", "swift"},
        "heron OR -wades": {"heron", "swift"},
        "heron or swift": set(),
        "swift OR": {"swift"},
    }.items():
        assert set(found(searcher, query)) == ids, query


def test_an_id_finds_its_session(source):
    wanted = "019cadc7-7a80-7123-8456-0123456789ab"
    source.put(wanted, chat("hello"))
    source.put("mention", chat("hello", f"See {wanted}"))
    source.put("other", chat("hello"))
    searcher = searcher_of(source)
    assert found(searcher, wanted) == found(searcher, wanted[-8:]) == [wanted, "mention"]


def test_a_commit_is_found_by_its_hash_at_any_length(source):
    commit = "b484e07c91d2f3a4b5c6d7e8f90123456789abcd"
    source.put("made", chat("hello", "Done.", ran("git commit", "[main b484e07] Fix the pool")))
    source.put("other", chat("hello", "Done.", ran("git commit", "[main b484e08] Fix the tap")))
    searcher = searcher_of(source)
    for length in (7, 8, 12, 40):
        search = searcher.search(commit[:length])
        (session,) = search.results()
        assert (session.id, search.hits(session)[0].snippet) == (
            "made",
            "[main b484e07] Fix the pool",
        )
        assert searcher.recall(f"who made {commit[:length]}")[0].session == session


def test_the_word_that_made_a_search_fail_is_named(source):
    source.put("a", chat("the pool leaks"), repo="shop")
    source.put("b", chat("slow docker"), repo="infra")
    searcher = searcher_of(source)
    for query, culprit in {
        "pool xylophone leaks": "xylophone",
        "pool docker": "docker",
        "pool repo:infra": "repo:infra",
        '"the pool" "leaks pool"': '"leaks pool"',
        "pool -leaks": "-leaks",
        "pool": None,
    }.items():
        assert searcher.search(query).failed_at == culprit


def test_hits_are_walked_in_both_directions_and_round(source):
    source.put(
        "a", chat("heron"), chat("no"), chat("hm", "herons", ran("x", "a heron")), chat("no")
    )
    searcher = searcher_of(source)
    library = searcher.library
    transcript = library.homes[0].transcript(library.sessions["a"])
    for query in ("heron", "which heron flew"):
        search, spot, spots = searcher.search(query), Spot(0, -1), []
        for _ in range(4):
            spots.append(spot := next_hit(transcript, search, spot, 1, bool))
        assert spots == [(0, 0), (2, 1), (2, 2), (0, 0)]
        assert next_hit(transcript, search, Spot(0, 0), -1, bool) == (2, 2)


@pytest.mark.slow
def test_no_query_is_a_crash(source):
    turn = chat("héllo 连接池 pool_size", "ok", ran("ls -la", "a\\b [x] (y"), patched("a.py"))
    source.put("a", turn)
    searcher, rng = searcher_of(source), random.Random(7)
    pieces = [
        *"\"'“”-*()[]\\/:|,._ \t\n\0\x1b\u0301\u200b\ud800İß﷽½",
        " ", " ", "pool", "héllo", "连", "a", " OR ", "in may ", "31 ", "june ", "9 days ago",
        "repo:", "file:", "in:", "in:output ", "is:", "size:", ">1", "after:", "9999", "0000", "7d",
        "on:", "..", "home:", "monday", "-in:prompt|answer|reasoning|command|patch|output ",
    ]  # fmt: skip
    answered = 0
    for _ in range(1500):
        query = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        searcher.completions(query)
        try:
            search = rng.choice([searcher.run, searcher.quick_search])(parse_query(query))
        except UsageError as error:
            assert " takes " in str(error)
            continue
        for session in [*search.results(), *search.by_closeness()]:
            answered += bool(search.hits(session))
            assert all(
                0 <= a < b <= len(query) for a, b in search.matcher_for(session).spans(query)
            )
    assert answered > 100


def test_an_endless_query_is_refused(source):
    with pytest.raises(UsageError, match="4,000 characters"):
        searcher_of(source).search("a " * MAX_QUERY_CHARACTERS)
