import time
from pathlib import Path

import pytest
from msgspec.structs import replace

from codex_browser.base.cancelling import stop_if_cancelled
from codex_browser.search.searcher import Search
from tests.support.library import indexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


@pytest.fixture
def birds(home_dir):
    Rollout(home_dir).turn("Heron colony survey")
    Rollout(home_dir).turn("Warm up").turn("A lone heron stood there").turn("Done").turn("Bye")
    Rollout(home_dir).turn("Invoices for the quarter")


async def test_the_closest_come_below_a_rule_and_are_never_marked_together(birds):
    async with open_screen() as ui:
        await ui.search("heron colony")
        await ui.sees("── closest", "without “colony”", "1 of 3 · 1 close")
        assert ui.titles == ["Heron colony survey", "Warm up"]
        await ui.press("*")
        assert ui.main.sessions.marked == {ui.main.session.id}
        await ui.press("j", "enter")
        await ui.sees("turn 2/4")
        assert ui.main.reading and ui.selected == "Warm up"


async def test_without_an_exact_result_the_status_names_what_all_lack(birds):
    async with open_screen() as ui:
        await ui.search("heron xylophonist")
        await ui.sees("closest 2 of 3 · without “xylophonist”")
        await ui.press("*")
        await ui.sees("only close to the query")
        assert not ui.main.sessions.marked


async def test_the_row_under_the_cursor_stays_put_when_the_answer_is_complete(home_dir):
    for number in range(30):
        Rollout(home_dir).turn(f"Pool {number}")
    async with open_screen() as ui:
        await ui.search("pool")
        sessions = ui.main.sessions
        complete = sessions.results
        first = replace(complete.listing, matching=complete.listing.matching[3:], complete=False)
        sessions.show(replace(complete, listing=first, rows=complete.rows[3:]))
        sessions.steer(lambda port: port.jump(-1))
        sessions.steer(lambda port: port.move(1))
        before = sessions.session, sessions.port.rows.index(sessions.port.cursor)
        sessions.show(complete)
        assert (sessions.session, sessions.port.rows.index(sessions.port.cursor)) == before


async def test_only_the_closest_session_says_what_it_lacks(birds):
    async with open_screen() as ui:
        await ui.search("heron colony invoices")
        assert len(ui.titles) == 3 and ui.text.count("without") == 1


async def test_scripted_runs_are_marked(home_dir):
    Rollout(home_dir, source="exec").turn("Nightly run")
    async with open_screen() as ui:
        await ui.sees("scripted shop")


async def test_damage_that_a_search_finds_is_repaired(birds):
    cache = Path(indexed().home.home.cache)
    async with open_screen() as ui:
        await ui.until(lambda: not ui.main.is_filling)
        for path in cache.rglob("*.term"):
            path.write_bytes(bytes(path.stat().st_size))
        await ui.search("invoices")
        await ui.until(lambda: ui.titles == ["Invoices for the quarter"])


async def test_a_damaged_catalogue_is_never_shown_as_no_sessions(birds):
    path = Path(indexed().home.home.cache, "catalogue.sqlite")
    path.write_bytes(b"x" * path.stat().st_size)
    async with open_screen(indexed=False) as ui:
        await ui.until(lambda: "No sessions" in ui.text or len(ui.titles) == 3)
        assert len(ui.titles) == 3


async def test_a_pane_key_before_the_list_is_filled_opens_that_pane(home_dir):
    Rollout(home_dir).turn("heron", commands=[("make nest", "", 0)], answer="An answer.")
    async with open_screen(indexed=False) as ui:
        await ui.main.take_key("2", "2")
        await ui.sees("make nest")
        assert ui.main.reading and "An answer." not in ui.text


async def test_a_key_stops_the_search_for_the_last_preview(birds, monkeypatch):
    searching, stopped = [], []
    hits = Search.hits

    def endless(search, session, limit):
        if [term.text for term in search.query.terms] != ["lon"]:
            return hits(search, session, limit)
        searching.append(session)
        try:
            while True:
                time.sleep(0.01)
                stop_if_cancelled()
        finally:
            stopped.append(session)

    monkeypatch.setattr(Search, "hits", endless)
    async with open_screen() as ui:
        await ui.press("/")
        await ui.type("lon")
        await ui.until(lambda: len(searching) == 2, "the snippet and the preview")
        ui.main.preview = lambda: None  # as while the typing goes on
        await ui.type("e")
        await ui.until(lambda: len(stopped) == 2, "both to stop")
        del ui.main.preview
        ui.main.preview()
        await ui.sees("turn 2/4")
