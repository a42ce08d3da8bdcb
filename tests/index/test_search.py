import base64
import json
import random
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from codex_browser.index import bits, words
from codex_browser.index.inversion import Inverter
from codex_browser.index.query import MAX_QUERY_CHARACTERS
from codex_browser.index.segment import COMPOUND, Segment

from codex_browser.errors import UsageError
from tests.bench.make_home import make_home
from tests.support.library import found, indexed
from tests.support.rollouts import START, Rollout

BLOB = base64.b64encode(random.Random(1).randbytes(900)).decode()


@pytest.fixture
def add(home_dir):
    """Each session is newer than the one before."""
    days = iter(range(1000))

    def add(prompt, header=None, **turn):
        start = START + timedelta(days=next(days))
        return Rollout(home_dir, **{"start": start} | (header or {})).turn(prompt, **turn)

    return add


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("I renamed parseWombatHeader", "WombatHead"),
        ("I renamed parseWombatHeader", "ombathea"),
        ("narwhal_retry_budget = 3", "whal_retry_bud"),
        ("narwhal_retry_budget = 3", "budget narwhal"),
        ("open my_db now", "db"),
        ("See the Zürichsee résumé", "zurichsee RESUME"),
        ("See the Zurichsee", "ZÜRICHSEE"),
        ("Die Straße in Łódź", "STRASSE lodz"),
        ("decomposed cafe\u0301 here", "café"),
        ("Запусти Оркестрацию", "ОРКЕСТРАЦИЮ"),
        ("ο ΟΔΥΣΣΕΑΣ", "οδυσσέας"),
        ("为什么数据库连接池会泄漏", "漏"),
        ("为什么数据库连接池会泄漏", "连接池"),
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
        ("\x1b[31mFAILED\x1b[0m test_pool", '"FAILED test_pool"'),
        ('it said "no way"\n   and left', '"way" "and left"'),
        ("commit " + "ab12" * 16, "ab12" * 16),
    ],
)
def test_text_is_found_in_an_answer_and_in_output(add, text, query):
    add("decoy", answer="Nothing to see.")
    add("in output", commands=[("make", text, 0)])
    if "\x1b" not in text:
        add("in answer", answer=text)
    library = indexed()
    search = library.search(query)
    results = list(search.results())
    assert [s.title for s in results] == ["in answer", "in output"]["\x1b" in text :]
    assert not search.corrections
    assert [(hit.turn, hit.kind) for hit in search.hits(results[-1])] == [(1, "output")]


def test_every_kind_of_text_is_covered_and_can_be_chosen(add):
    add("in prompt okapi")
    add("in answer", answer="okapi")
    add("in command", commands=[("echo okapi", "", 0)])
    add("in patch", patches={"a.py": "okapi = 1\n"})
    add("in reasoning", reasoning="okapi")
    add("in output", commands=[("make", "okapi", 0)])
    add("named").rename("The okapi")
    library = indexed()
    kinds = ["in answer", "in command", "in patch", "in reasoning", "in output"]
    assert found(library, "okapi") == ["The okapi", "in prompt okapi", *kinds]
    for title in kinds:
        assert found(library, f"okapi in:{title[3:]}") == [title]
    assert found(library, "okapi in:answer|patch") == ["in answer", "in patch"]
    assert "in output" not in found(library, "okapi -in:output")


def test_injected_text_ciphertext_and_base64_are_left_out(add):
    rollout = add("hello", commands=[("cat key", f"start {BLOB} end", 0)])
    injected = "# AGENTS.md instructions\n\nAlways axolotlify."
    rollout.response("message", role="user", content=[{"type": "input_text", "text": injected}])
    rollout.response("reasoning", summary=[], encrypted_content="sealedcipher")
    library = indexed()
    piece = max(BLOB.replace("+", "/").split("/"), key=len)[:20]
    assert found(library, "start end") == ["hello"]
    assert [found(library, word) for word in ("axolotlify", "sealedcipher", piece)] == [[], [], []]


def test_exact_beats_a_start_beats_a_middle_and_recency_breaks_ties(add):
    for title, answer in [("old", "pool"), ("new", "pool"), ("start", "pooling"), ("mid", "spool")]:
        add(title, answer=answer)
    assert found(indexed(), "pool") == ["new", "old", "start", "mid"]


def test_words_match_across_turns_but_rank_higher_together(add):
    add("word for word", answer="the heron stalks")
    add("same text", answer="stalks of a heron")
    add("same turn", answer="a heron", commands=[("x", "stalks", 0)])
    add("apart", answer="a heron").turn("next", answer="it stalks")
    add("one word", answer="a heron")
    assert found(indexed(), "heron stalks") == ["word for word", "same text", "same turn", "apart"]


@pytest.mark.parametrize(
    "typo", ["quokkamiddlewrae", "wuokkamiddleware", "qokkamiddleware", "qoukkamidleware"]
)
def test_a_typo_is_corrected_and_said_to_be(add, typo):
    add("first", answer="Rewrite the quokkamiddleware chain")
    search = indexed().search(f"chain {typo}")
    (session,) = search.results()
    assert search.corrections == {typo: ["quokkamiddleware"]}
    assert "quokkamiddleware" in search.hits(session)[0].snippet


def test_every_single_typo_of_a_word_is_corrected(add):
    add("first", commands=[("x", "platypus kiwi", 0)])
    library = indexed()
    for word in ("platypus", "kiwi"):
        for n in range(len(word)):
            swapped = word[:n] + word[n + 1 : n + 2] + word[n] + word[n + 2 :]
            for typo in (swapped, f"{word[:n]}z{word[n + 1 :]}", f"{word[:n]}z{word[n:]}"):
                assert found(library, typo) == ["first"], typo


def test_a_word_that_exists_a_number_and_a_phrase_are_not_corrected(add):
    add("right", answer="receive build1234")
    add("wrong", answer="recieve")
    library = indexed()
    assert found(library, "recieve") == ["wrong"]
    assert found(library, "build1235") == found(library, '"recieev"') == []


def test_phrases_are_exact_and_a_minus_excludes(add):
    add("one", answer="the connection pool leaks")
    add("two", answer="pool the connection, in tests")
    add("three", answer="connection pools, testsuite")
    library = indexed()
    assert found(library, '"connection pool"') == ["one"]
    assert found(library, "connection -tests") == ["three", "one"]
    assert found(library, 'connection -"pool leaks"') == ["three", "two"]
    assert found(library, "-connection") == []


def test_filters(add, home_dir):
    add("big", {"cwd": "/p/shop-api", "branch": "fix/x"}, commands=[("x", "y " * 600_000, 0)])
    add("edits", {"cwd": "/p/my shop", "model": "o3"}, patches={"db/pool.py": "x\n"})
    add("shelved", {"archived": True}, patches={"db/spool.py": "x\n"})
    add("recent", {"start": datetime.now(UTC) - timedelta(hours=1)})
    library = indexed()
    for query, titles in {
        "repo:shop": ["recent", "shelved"],
        "repo:api": ["big"],
        'repo:"my shop" repo:api': ["edits", "big"],
        "-repo:shop": ["edits", "big"],
        "branch:fix": ["big"],
        "model:O3": ["edits"],
        "file:pool.py": ["edits"],
        "file:db/*.py": ["shelved", "edits"],
        "size:>1mb": ["big"],
        "size:<1.0MB before:2026-03-04": ["edits"],
        "after:7d": ["recent"],
        "after:yesterday": ["recent"],
        "after:2026-03-03 before:90d": ["shelved", "edits"],
        "is:archived": ["shelved"],
        "is:live": [],
    }.items():
        assert found(library, query) == titles, query
    search = library.search("file:pool.py")
    assert [hit[:3] for hit in search.hits(next(search.results()))] == [
        (1, "patch", "db/pool.py · edits")
    ]


@pytest.mark.parametrize(
    ("query", "accepted"),
    [("is:big", "archived, live"), ("in:x", "prompt"), ("after:soon", "7d"), ("size:big", ">10mb")],
)
def test_a_bad_filter_value_says_what_is_accepted(cli, query, accepted):
    result = cli("search", query, check=False)
    assert result.returncode == 2
    assert accepted in result.stderr


def test_filters_complete(add):
    add("x", {"cwd": "/p/my shop"}, patches={"db/pool.py": "x\n"})
    library = indexed()
    assert library.completions("leak re") == ["repo:"]
    assert library.completions("leak -repo:m") == ['-repo:"my shop"']
    assert library.completions("file:po") == ["file:pool.py"]
    assert library.completions("is:f") == ["is:fork", "is:failed"]


def test_a_file_filter_points_at_the_change_under_the_name_asked_for(recording, cli):
    home = recording("0.177.3").home
    for name in ("util.py", "money.py"):
        (hit,) = cli("search", f"file:{name} branch:coding", "--json", home=home).json[0]["hits"]
        assert (hit["turn"], hit["snippet"]) == (2, f"{name} · Tidy up, switch to EUR and commit.")


def test_an_id_finds_its_session(add):
    wanted = add("wanted", {"id": "019cadc7-7a80-7123-8456-0123456789ab"})
    add("other")
    library = indexed()
    assert found(library, wanted.id) == found(library, wanted.id[-8:]) == ["wanted"]


@pytest.mark.parametrize("version", ["0.98.0", "0.147.0", "0.177.3"])
def test_what_a_fork_inherited_is_found_in_its_source_only(recording, version):
    recorded = recording(version)
    prompt = recorded.truth("fork-parent")["turns"][0]["prompt"]
    ids = {session.id for session in indexed(recorded.home).search(f'"{prompt}"').results()}
    assert recorded.id("fork-parent") in ids
    assert not ids & {recorded.id(f"fork-{kind}") for kind in ("whole", "nested", "untouched")}


def test_a_copy_is_found_once_its_source_is_gone(recording):
    recorded = recording("0.98.0")
    prompt = recorded.truth("fork-parent")["turns"][0]["prompt"]
    recorded.files("fork-parent")[0].unlink()
    results = indexed(recorded.home).search(f'"{prompt}"').results()
    assert recorded.id("fork-whole") in {session.id for session in results}


def test_archived_compressed_undone_and_subagent_turns_are_found_where_they_are(recording, cli):
    recorded = recording("0.177.3")
    for label, turns in [
        ("archived", "turns"), ("compressed", "turns"),
        ("undo", "removed_turns"), ("undo", "turns"),
        ("fork-of-compressed", "turns"), ("subagents-legacy-fix", "turns"),
    ]:  # fmt: skip
        turn = recorded.truth(label)[turns][-1]
        said = turn["prompt"] or turn["final"]
        results = cli("search", "--json", f'"{said}"', home=recorded.home).json
        (result,) = (each for each in results if each["id"] == recorded.id(label))
        shown = cli("show", result["id"], "--json", home=recorded.home).json["turns"]
        hit = shown[result["hits"][0]["turn"] - 1]
        assert said in (hit["prompt"], hit["answer"])


@pytest.mark.parametrize("seed", [2, 3])
def test_every_needle_of_a_generated_home_ranks_first(tmp_path, seed):
    make_home(tmp_path / "home", sessions=12, seed=seed)
    needles = json.loads((tmp_path / "home/needles.json").read_bytes())
    library = indexed(tmp_path / "home")
    best = {query: next(library.search(query).results()).id for query in needles["queries"]}
    assert best == needles["queries"]
    assert [found(library, word) for word in needles["absent"]] == [[]]


def test_no_query_is_a_crash(add):
    add("héllo 连接池 pool_size", commands=[("ls -la", "a\\b [x] (y", 1)], patches={"a.py": "x\n"})
    library, rng = indexed(), random.Random(7)
    pieces = [
        *"\"'“”-*()[]\\/:|,._ \t\n\0\x1b\u0301\u200b\ud800İß﷽½",
        " ", " ", "pool", "héllo", "连", "a",
        "repo:", "file:", "in:", "in:output ", "is:", "size:", ">1", "after:", "9999", "0000", "7d",
    ]  # fmt: skip
    answered = 0
    for _ in range(3000):
        query = "".join(rng.choices(pieces, k=rng.randint(1, 8)))
        library.completions(query)
        try:
            search = library.search(query)
        except UsageError as error:
            assert " takes " in str(error)
            continue
        for session in search.results():
            answered += bool(search.hits(session))
            assert all(0 <= a < b <= len(query) for a, b in search.matcher.spans(query))
    assert answered > 100


def test_an_endless_query_is_refused():
    with pytest.raises(UsageError, match="4,000 characters"):
        indexed().search("a " * MAX_QUERY_CHARACTERS)


def test_the_index_has_the_words_that_a_query_is_split_into(tmp_path):
    rng = random.Random(3)
    texts = [
        "".join(rng.choices("aB_9 .-`[\0é\u0301Ж连テ。│🚀\u00a0ﬁİ\n", k=30)) for _ in range(300)
    ]
    with closing(Inverter()) as inverter:
        for text in texts:
            inverter.add({"output": text})
        file = inverter.write(str(tmp_path))
    section = Segment(str(tmp_path / file.name), file.slots).sections["output"]
    stored = {(w.lstrip(COMPOUND).decode(), slot) for w, slots in section.items() for slot in slots}
    whole = {(word, slot) for slot, text in enumerate(texts) for word in words.split(text)}
    assert stored == whole | {(part, slot) for w, slot in whole for part in w.split("_") if part}


def test_runs_report_the_last_slot_of_each_that_is_touched():
    rng = random.Random(5)
    for _ in range(300):
        values = rng.choices("ab", k=rng.randrange(70))
        slots = [n for n in range(len(values)) if rng.random() < 0.2]
        ends = [n for n in range(len(values)) if values[n] != (values[n + 1 :] or [None])[0]]
        expected = sorted({min(end for end in ends if end >= slot) for slot in slots})
        touched = bits.Runs(values).touched(bits.from_slots(slots, len(values)))
        assert bits.to_slots(touched) == expected
