"""What a query may choose to change."""

import fcntl
import re

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.manage import operations
from codex_browser.manage.selection import exact_among, matching
from tests.support.library import indexed
from tests.support.rollouts import Rollout

GATEWAY, SHOP = "rapid nightly job", "keep the cart"


def fork_of(source):
    base = {"thread_id": source.id, "end_ordinal_exclusive": source.ordinal}
    base["end_byte_offset"] = source.path.stat().st_size
    return Rollout(source.home, paginated=True, history_base=base, forked_from_id=source.id)


def chosen(browser, query):
    return [session.title for session in matching(browser, query).sessions]


def test_a_guess_is_refused_and_its_term_is_named(two):
    browser = indexed()
    partial = ["repo:api", "branch:login", "model:gpt", "file:view.ts", "file:*.ts", "-repo:sho"]
    partial += ["file:.py", "+++", '""']
    excluding_nothing = ["-repo:shpo", "-branch:mian", "-model:o9", "-file:no.py", "-keeep"]
    for term in [*partial, *excluding_nothing, "-rpeo:shop", "nightley", "apid", "repo:"]:
        with pytest.raises(BrowserError, match=re.escape(f"“{term}”")):
            matching(browser, f"after:2020 {term}")
    with pytest.raises(BrowserError, match="“-keep” leaves out no session"):
        matching(browser, "in:output -keep")


def test_an_exact_query_takes_what_it_names(two):
    browser = indexed()
    for query, titles in {
        "repo:API-gateway": [GATEWAY],
        "-repo:shop": [GATEWAY],
        "-keep -is:live -is:pinned": [GATEWAY],
        '-"the cart"': [GATEWAY],
        "file:src/*.tsx": [GATEWAY],
        "file:pool.py": [SHOP],
        "file:db": [SHOP],
        "cart": [SHOP],
        "repo:absent": [],
        "zzzqqq": [],
    }.items():
        assert chosen(browser, query) == titles, query


@pytest.mark.parametrize(
    ("query", "exact", "looser"),
    [
        (
            "api",
            ["Fix the API.", "see /api/v1", "用api的"],
            ["a therapist", "apiary", "api_key"],
        ),
        ('"api"', ["the api"], ["api_key"]),
        ("db", ["the db"], ["dbus"]),
        ("cart OR api", ["a cart", "an api"], ["carts", "rapid"]),
        ("fix api", ["fix the api"], ["fix it rapidly", "prefix the api"]),
        ("api -keep", ["an api"], ["rapid"]),
        ("in:prompt api", ["an api"], ["rapid"]),
        ("pool.js", ["open pool.js:4"], ["spool.js", "pool.json", "a pool in js"]),
        ("job -ui", ["job with -ui"], ["job for the ui"]),
        ("c++", ["in C++"], ["in C", "cats"]),
        ("кот", ["мой кот"], ["который", "скот"]),
        ("京都", ["旅行：京都。"], ["東京都の天気"]),
        ("api", ["the api"], [f"{'x' * n} apiary" for n in range(50, 210)]),
    ],
)
def test_only_whole_words_are_chosen_and_the_rest_is_counted(home_dir, query, exact, looser):
    wanted = {Rollout(home_dir).turn(prompt).id for prompt in exact}
    for prompt in looser:
        Rollout(home_dir).turn(prompt)
    Rollout(home_dir).turn("keep this")
    choice = matching(indexed(), query)
    assert {session.id for session in choice.sessions} == wanted
    assert choice.notes[0].startswith(f"Left alone: {len(looser)} looser match")


def test_text_without_spaces_is_taken_inside_longer_text_only_in_quotes(home_dir):
    Rollout(home_dir).turn("修复连接池的泄漏")
    browser = indexed()
    with pytest.raises(BrowserError, match='Put it in quotes, "连接池"'):
        matching(browser, "连接池")
    assert chosen(browser, '"连接池"') == ["修复连接池的泄漏"]


def test_a_piece_of_an_id_chooses_nothing(home_dir):
    rollout = Rollout(home_dir).turn("Hello")
    browser = indexed()
    with pytest.raises(BrowserError, match="only inside longer words"):
        matching(browser, rollout.id[:13])
    assert chosen(browser, rollout.id) == ["Hello"]


def test_a_delete_by_query_leaves_parts_of_words_and_says_so(two, home_dir, cli):
    whole = Rollout(home_dir).turn("A nightly cartel")
    part = Rollout(home_dir).turn("Two cartels")
    done = cli("delete", "--query", "cartel", "--forever", "--yes")
    assert "Left alone: 1 looser match. Only whole words count." in done.stderr
    assert (whole.path.exists(), part.path.exists()) == (False, True)


def test_the_command_line_deletes_nothing_on_a_guess(two, cli):
    done = cli("delete", "--query", "repo:api", "--forever", "--yes", check=False)
    assert (done.returncode, "Nothing was changed" in done.stderr) == (1, True)
    assert all(rollout.path.exists() for rollout in two)


@pytest.mark.parametrize("verb", ["archive", "delete"])
def test_a_query_skips_a_pinned_session_and_its_id_does_not(manage, finished, agreed, verb):
    pinned, _ = finished("Nightly one."), finished("Nightly two.")
    manage("pin", pinned)
    done = manage(verb, "--query", "nightly", "--yes")
    assert "Skipping 1 pinned session" in done.stderr
    assert agreed()[0] == {pinned}
    manage(verb, pinned, "--yes")
    assert agreed()[0] == set()


def test_a_fork_that_is_not_indexed_yet_keeps_its_source(home_dir):
    source = Rollout(home_dir, paginated=True).turn("Source.")
    browser = indexed()
    fork_of(source).turn("Fork.")
    plan = operations.plan(browser, "erase", [*browser.sessions.values()])
    assert (plan.families, "A fork still needs" in plan.refused[0][1]) == ([], True)


@pytest.mark.parametrize("action", ["archive", "delete", "erase"])
def test_a_session_opened_after_the_plan_was_made_is_left(home_dir, action):
    rollout = Rollout(home_dir).turn("Hello.")
    browser = indexed()
    plan = operations.plan(browser, action, [*browser.sessions.values()])
    locks = home_dir / "thread-writer-locks"
    locks.mkdir()
    (locks / ".coordination.lock").touch()
    with (locks / f"{rollout.id}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        outcome = operations.carry_out(browser, plan)
    assert [why for _, why in outcome.failed] == ["Codex has it open. Quit that Codex first."]
    assert rollout.path.exists()


def test_an_index_that_lags_chooses_nothing(two):
    browser = indexed()
    unread = [session._replace(turn_count=None) for session in browser.sessions.values()]
    with pytest.raises(BrowserError, match="not indexed yet"):
        exact_among(browser, "-keep", unread, "")
    browser.outdated.add(browser.home.path)
    with pytest.raises(BrowserError, match="needs a current index"):
        matching(browser, "cart")
