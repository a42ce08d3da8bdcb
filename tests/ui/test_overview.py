"""The overview, going to a turn, the whole screen for a pane, and the stats page."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

COMMIT = ("git commit -am Fix", "[main 1a2b3c4] Fix", 0)


def worked_on(home):
    rollout = Rollout(home, start=datetime.now(UTC) - timedelta(minutes=5))
    rollout.turn("Add a cart.", "## Done\n**Added** `cart.py`.", [COMMIT], {"cart.py": "a\nb\n"})
    failing = [("pytest -q", "1 failed", 1)]
    return rollout.turn("Now tax.", "A test fails.", failing, {"tax.py": "c\n"}, tokens=100_000)


async def test_the_list_previews_the_overview_and_a_hit_lands_in_the_conversation(home_dir):
    rollout = worked_on(home_dir)
    async with open_screen(home_dir) as ui:
        await ui.sees("→ Added cart.py.", "● 1a2b3c4  +2 −0", "✗ check             +1 −0", "~$0.50")
        await ui.sees("Net change  2 files", "✗ Failing: pytest -q", "Edits since its last commit")
        rollout.turn("Try again.", "Green now.", [("pytest -q", "ok", 0)])
        await ui.sees("→ Green now.", "turn 3/3")
        assert "Failing" not in ui.text
        await ui.search("tax")
        await ui.loses("Still open")
        await ui.sees("A test fails.", "turn 2/3")
        await ui.press("escape")
        await ui.sees("Still open")


async def test_a_session_keeps_its_figure_in_the_list_and_the_overview_says_why_it_differs(
    home_dir,
):
    worked_on(home_dir).turn("Shorter.", "Done.", patches={"cart.py": "a\n"})
    async with open_screen(home_dir) as ui:
        await ui.sees("Net change  2 files")
        assert re.search(r"shop · main +\+4 −0", ui.text)  # the net change adds 2
        await ui.sees("The list's +4 −0 is the sum of its patches.")


async def test_the_overview_and_the_diff_use_the_height_that_is_free(home_dir):
    files = {f"part{number}.py": "x\n" for number in range(9)}
    Rollout(home_dir).turn("Split it.", patches=files).turn("Thanks.")
    async with open_screen(home_dir, size=(120, 20)) as ui:
        await ui.sees("and 6 more")
        await ui.pilot.resize_terminal(120, 45)
        await ui.sees(*files)
        await ui.press("3")
        await ui.sees("Turn 1 ·", "turn 1/2")  # the last turn changed nothing
        lines = ui.text.splitlines()
        (last,) = [number for number, line in enumerate(lines) if "2 Thanks." in line]
        assert any("Turn 1 ·" in line for line in lines[last : last + 3])


async def test_going_to_a_turn_and_giving_a_pane_the_whole_screen(home_dir):
    worked_on(home_dir)
    async with open_screen(home_dir) as ui:
        await ui.loaded()
        await ui.press("0", "#")
        await ui.sees("from 1 to 2")
        await ui.press("1", "enter")
        await ui.sees("turn 1/2")
        await ui.press("3", "Z")
        await ui.loses("Sessions")
        await ui.until(lambda: ui.main.focused.size.height == 36 - 6)
        assert ui.turn == 1
        await ui.press("escape")
        await ui.sees("Sessions", "Turn 1")


async def test_the_stats_of_a_search_with_only_close_matches_count_those(home_dir):
    worked_on(home_dir)
    Rollout(home_dir).turn("Write a post.", patches={"post.md": "a\n"})
    async with open_screen(home_dir, query="cart tax walrus") as ui:
        await ui.sees("none has every word")
        await ui.press("enter", "$")
        await ui.sees("Stats · closest to “cart tax walrus”", "+3 −0")


async def test_a_figure_leads_to_its_sessions(home_dir):
    worked_on(home_dir)
    older = Rollout(home_dir, cwd="/home/dev/projects/blog").turn("Write a post.")
    async with open_screen(home_dir, size=(80, 24)) as ui:
        await ui.loaded()
        await ui.press("$")
        await ui.sees("All time", "■", "━", "+3 −0", "estimated at API prices")
        await ui.press("right", "right", "right", "G", "enter")
        await ui.sees("Sessions by turns", "Write a post.")
        assert "Add a cart." not in ui.text
        await ui.press("y")
        await ui.until(lambda: "## blog" in ui.app.clipboard)
        await ui.sees("the report on")
        await ui.press("enter")
        await ui.until(lambda: ui.opened == older.id)
