"""What marking all the results of a query may choose to change."""

import sqlite3
from contextlib import closing

import pytest
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.sources.codex.state import PINNED_SECTION
from codex_browser.ui.controllers.list_controller import ListController
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


def pin(home_dir, rollout):
    with closing(sqlite3.connect(home_dir / "state_5.sqlite")) as state, state:
        state.execute("CREATE TABLE threads (id, thread_section_id)")
        state.execute("INSERT INTO threads VALUES (?, ?)", [rollout.id, PINNED_SECTION])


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
        results = main.sessions.results
        finished = results.listing
        still_arriving = replace(finished, complete=False)
        of_the_last_query = replace(finished, request=replace(finished.request, query="job"))
        for listing in (still_arriving, of_the_last_query):
            main.sessions.results = replace(results, listing=listing)
            with pytest.raises(BrowserError, match="not finished"):
                await ListController(main).mark_all()
            assert main.sessions.marked == set()
        main.sessions.results = results
        await ListController(main).mark_all()
        assert main.sessions.marked == {two[0].id}


async def test_mark_all_takes_whole_words_and_counts_the_rest(home_dir):
    whole = Rollout(home_dir).turn("Fix the api test")
    Rollout(home_dir).turn("Book a therapist")
    async with open_screen() as ui:
        await ui.search("api")
        await ui.press("*")
        await ui.sees("Book a therapist", "Left alone: 1 looser match.")
        assert ui.main.sessions.marked == {whole.id}
