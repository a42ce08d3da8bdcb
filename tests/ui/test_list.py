import re
from datetime import timedelta

import pytest

from codex_browser.model import Session
from codex_browser.service.listing import Listing, ListRequest
from codex_browser.ui.list_feed import Results
from codex_browser.ui.list_rows import Folding, Row, tree_rows
from codex_browser.ui.session_list import SessionList
from tests.support.git import git, make_repo
from tests.support.rollouts import START, Rollout
from tests.support.screen import open_screen

POOL = "Fix the connection pool"


@pytest.mark.slow
async def test_an_empty_home_says_where_it_looked_and_picks_up_the_first_session(home_dir):
    async with open_screen(indexed=False, size=(90, 24)) as ui:
        await ui.sees("No sessions yet", "codex-browser demo")
        assert ".codex" in re.sub(r"[\s│]", "", ui.text)  # a long path wraps anywhere
        await ui.press("r")
        await ui.sees("No session is selected.")
        Rollout(home_dir).turn("The very first", "And its answer.")
        await ui.sees("The very first")
        await ui.press("enter")
        await ui.sees("And its answer.")


@pytest.mark.slow
async def test_forks_and_subagents_fold_under_their_origin(demo):
    async with open_screen(demo) as ui:
        await ui.sees("├ fork Try a semaphore", "└ 2 subagents", "1 archived", "52% ")
        await ui.press("j", "j", "enter")
        await ui.sees("Subagent audit_pool")
        await ui.press("j", "j", "j", "P")
        await ui.until(lambda: ui.selected == POOL)
        await ui.press("left")
        await ui.sees("└ 2 subagents")


@pytest.mark.slow
async def test_a_fork_with_its_sources_name_shows_its_own_first_prompt(home_dir):
    source = Rollout(home_dir).turn("Start.").rename("Shared name")
    fork = Rollout(home_dir, start=source.now, forked_from_id=source.id).rename("Shared name")
    fork.turn("Try one way.").turn("Try another.")
    async with open_screen() as ui:
        await ui.sees("└ fork Try one way.")


@pytest.mark.slow
async def test_sorting_grouping_and_archived_sessions_and_what_is_remembered(demo):
    async with open_screen(demo) as ui:
        await ui.press("s")
        await ui.until(lambda: ui.titles[0] == "Move money from float to Decimal")
        await ui.press("A", "b", "T")
        await ui.sees("Is GraphQL worth it?", "by size", "│ billing")
    async with open_screen(demo) as ui:
        await ui.sees("by size", "│ billing", "1 archived")
        assert ui.app.theme == "light"


@pytest.mark.slow
async def test_the_scope_is_a_repository_with_its_worktrees_and_clones(
    home_dir, tmp_path, monkeypatch
):
    repo = make_repo(tmp_path / "shop", {"api/a.py": ""})
    git(repo, "remote", "add", "origin", "git@example.com:dev/shop.git")
    git(repo, "worktree", "add", tmp_path / "tree")
    Rollout(home_dir, cwd=repo).turn("here")
    Rollout(home_dir, cwd=repo / "api").turn("below")
    Rollout(home_dir, cwd=tmp_path / "tree").turn("worktree")
    Rollout(home_dir, cwd="/gone", repo_url="https://example.com/dev/shop").turn("clone")
    Rollout(home_dir, cwd=tmp_path / "shop-two").turn("other")
    monkeypatch.chdir(repo)
    async with open_screen() as ui:
        await ui.press("S")
        await ui.sees("in this repository", "1 elsewhere")
        assert set(ui.titles) == {"here", "below", "worktree", "clone"}
        await ui.press("S")
        await ui.until(lambda: ui.titles == ["here"])


@pytest.mark.slow
async def test_typing_searches_and_shows_snippets_corrections_and_misses(demo, cli):
    async with open_screen(demo) as ui:
        await ui.type("/psycopj")
        await ui.sees("“psycopj” corrected to “psycopg”", " of 13")
        assert ui.titles[0] == "Upgrade psycopg"
        await ui.press("escape")
        await ui.search("pool")
        assert ui.titles == [r["title"] for r in cli("search", "pool", "--json", home=demo).json]
        await ui.sees("shop · If the pool does run dry")
        await ui.search("xylophonist")
        await ui.sees("No match", "Searched 13 sessions")
        await ui.search("is:nonsense")
        await ui.sees("is: takes archived")


@pytest.mark.slow
async def test_tab_completes_a_filter(demo):
    async with open_screen(demo) as ui:
        await ui.type("/rep")
        await ui.press("tab", "b", "i")
        await ui.sees("tab repo:billing")
        await ui.press("tab")
        await ui.until(lambda: len(ui.titles) == 2)
        assert ui.main.search_box.value == "repo:billing "


@pytest.mark.slow
async def test_the_selection_stays_on_its_session_while_others_arrive(home_dir):
    Rollout(home_dir).turn("mine")
    async with open_screen() as ui:
        Rollout(home_dir, start=START + timedelta(days=1)).turn("newer")
        await ui.until(lambda: ui.titles == ["newer", "mine"])
        assert ui.selected == "mine"


@pytest.mark.slow
async def test_only_visible_rows_are_drawn():
    sessions = [Session(f"id{n}", f"Session {n}", 0, 0) for n in range(100_000)]
    async with open_screen() as ui:
        await ui.sees("No sessions yet")
        ui.main.reader.show = lambda *_: None  # these sessions are in no home
        ui.main.sessions.show(
            Results(Listing(ListRequest()), rows=[Row(s.id, s) for s in sessions])
        )
        ui.main.sessions.show = lambda *_: None  # or the indexer's next report would empty the list
        await ui.press("G")
        await ui.sees("Session 99999")
        assert ui.main.sessions.port.layout.blocks.cache_info().misses < 60


@pytest.mark.parametrize("origins", [("a",), ("b", "a"), ("b", "c", "b"), ("gone", "a")])
def test_every_session_has_one_row_whatever_its_lineage(origins):
    sessions = [Session("abc"[n], "", 0, 0, forked_from=of) for n, of in enumerate(origins)]
    rows = tree_rows(sessions, Folding(unfolded=frozenset("abc")))
    assert sorted(row.key for row in rows) == [session.id for session in sessions]


@pytest.mark.slow
async def test_a_long_list_paints_its_top_first_and_acts_on_all(home_dir, monkeypatch):
    monkeypatch.setattr("codex_browser.catalogue.library.MANY_SESSIONS", 5)
    monkeypatch.setattr("codex_browser.catalogue.library.TOP_TREES", 3)
    for day in range(8):
        Rollout(home_dir, start=START + timedelta(days=day)).turn(f"Day {day}")
    shown = []
    show = SessionList.show
    monkeypatch.setattr(
        SessionList, "show", lambda self, results: shown.append(results) or show(self, results)
    )
    async with open_screen() as ui:
        await ui.press("*")
        assert len(ui.main.sessions.marked) == 8
        await ui.sees("8 sessions")
        assert ui.main.session.title == "Day 7"
    top, whole, *_ = [results.rows for results in shown if results.rows]
    assert (top, len(whole)) == (whole[:3], 8)
