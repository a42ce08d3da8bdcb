"""What a query, or marking all of its results, may choose to change."""

import fcntl
import re
import sqlite3
from contextlib import closing

import pytest

from codex_browser.errors import BrowserError
from codex_browser.manage import actions
from codex_browser.manage.exactness import require_exact
from codex_browser.manage.plan import IN_USE, make_plan
from codex_browser.sources.codex.state import PINNED_SECTION
from tests.support.library import found, indexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

GATEWAY, SHOP = "rapid nightly job", "keep the cart"


@pytest.fixture
def two(home_dir):
    gateway = Rollout(home_dir, cwd="/nowhere/api-gateway", branch="feature/login")
    gateway.turn(GATEWAY, patches={"src/view.tsx": "a\n", "pool.pyi": "a\n"})
    shop = Rollout(home_dir, cwd="/nowhere/shop").turn(SHOP, patches={"db/pool.py": "a\n"})
    return gateway, shop


def pin(home_dir, rollout):
    with closing(sqlite3.connect(home_dir / "state_5.sqlite")) as state, state:
        state.execute("CREATE TABLE threads (id, thread_section_id)")
        state.execute("INSERT INTO threads VALUES (?, ?)", [rollout.id, PINNED_SECTION])


def fork_of(source):
    base = {"thread_id": source.id, "end_ordinal_exclusive": source.ordinal}
    base["end_byte_offset"] = source.path.stat().st_size
    return Rollout(source.home, paginated=True, history_base=base, forked_from_id=source.id)


def test_a_guess_is_refused_and_its_term_is_named(two):
    library = indexed()
    partial = ["repo:api", "branch:login", "model:gpt", "file:view.ts", "file:*.ts", "-repo:sho"]
    excluding_nothing = ["-repo:shpo", "-branch:mian", "-model:o9", "-file:no.py", "-keeep"]
    for term in [*partial, *excluding_nothing, "-rpeo:shop", "nightley", "apid", "repo:"]:
        with pytest.raises(BrowserError, match=re.escape(f"“{term}”")):
            require_exact(library, f"after:2020 {term}", "")
    with pytest.raises(BrowserError, match="“-keep” leaves out no session"):
        require_exact(library, "in:output -keep", "")


def test_an_exact_query_takes_what_it_names(two):
    library = indexed()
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
        require_exact(library, query, "")
        assert found(library, query) == titles, query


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


def test_a_pinned_fork_is_not_taken_along_and_keeps_its_source(home_dir):
    source = Rollout(home_dir, paginated=True).turn("Source.")
    fork = fork_of(source).turn("Fork.")
    pin(home_dir, fork)
    library = indexed()
    plan = make_plan(library, "erase", [library.resolve(source.id)], with_forks=True, bulk=True)
    assert plan.families == []
    assert [session.id for session in plan.pinned] == [fork.id]


def test_a_fork_that_is_not_indexed_yet_keeps_its_source(home_dir):
    source = Rollout(home_dir, paginated=True).turn("Source.")
    library = indexed()
    fork_of(source).turn("Fork.")
    plan = make_plan(library, "erase", library.sessions.values())
    assert (plan.families, "A fork still needs" in plan.refused[0][1]) == ([], True)


@pytest.mark.parametrize("action", ["archive", "delete", "erase"])
def test_a_session_opened_after_the_plan_was_made_is_left(home_dir, action):
    rollout = Rollout(home_dir).turn("Hello.")
    library = indexed()
    plan = make_plan(library, action, library.sessions.values())
    locks = home_dir / "thread-writer-locks"
    locks.mkdir()
    (locks / ".coordination.lock").touch()
    with (locks / f"{rollout.id}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        outcome = actions.carry_out(library.home, plan)
    assert [why for _, why in outcome.failed] == [IN_USE]
    assert rollout.path.exists()


async def test_mark_all_refuses_a_guess_and_marked_rows_skip_a_pin(two, home_dir):
    pin(home_dir, two[1])
    async with open_screen() as ui:
        await ui.search("repo:api")
        await ui.press("*")
        await ui.sees("“repo:api” matches only part")
        assert ui.main.sessions.marked == set()
        await ui.search("after:2020")
        await ui.press("*", "d")
        await ui.sees("Move 1 session", "Skipping 1 pinned session")


async def test_mark_all_waits_for_the_search(two):
    async with open_screen() as ui:
        main = ui.main
        await ui.search("nightly")
        finished = main.sessions.listing
        still_arriving = finished._replace(complete=False)
        of_the_last_query = finished._replace(request=finished.request._replace(query="job"))
        for listing in (still_arriving, of_the_last_query):
            main.sessions.listing = listing
            with pytest.raises(BrowserError, match="not finished"):
                main.do_mark_all()
            assert main.sessions.marked == set()
        main.sessions.listing = finished
        main.do_mark_all()
        assert main.sessions.marked == {two[0].id}
