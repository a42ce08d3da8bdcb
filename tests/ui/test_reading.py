import pytest

from codex_browser.ui.themes import output_colours
from tests.support.recordings import VERSIONS
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

NASTY = "[/red] [@click=app.quit]x \x1b]52;c;aGk=\x07\x1b[2J\x9b\x1bc &#13;&#x202e;"


async def test_the_panes_share_the_current_turn(demo):
    async with open_screen(demo) as ui:
        await ui.loaded()
        await ui.sees("52% left", "turn 6/6", "Still open")
        await ui.press("enter", "[", "[", "[", "[")
        await ui.sees("turn 2/6", "Good find.")
        await ui.press("3")
        await ui.sees("Turn 2 · reconstructed", "except BaseException")
        await ui.press("]", "4")
        await ui.sees("▲ Turn 3", "131,000 of 258,400", "12,000", "5-hour limit")
        await ui.press("left", "2")
        await ui.sees("turn 2/6", "── Turn 2")
        await ui.press("5")
        await ui.sees("Instructions", "mid-turn", "turn 2/6")
        await ui.press("enter")
        await ui.sees("turn 1/6", "── Turn 1")


async def test_changes_has_three_views_two_layouts_and_leads_to_the_cause(demo):
    async with open_screen(demo, size=(160, 45)) as ui:
        await ui.loaded()
        await ui.press("3")
        await ui.sees("between turns, not by the session", "by Subagent")
        await ui.press("g", "]", "j", "v")
        await ui.sees("db/pool.py through the session", "db/pool.py  Turn 2")
        await ui.press("v", "|")
        await ui.sees("Net change ·")
        assert any(line.count("│") > 4 for line in ui.text.split("\n"))
        await ui.press("J")
        await ui.sees("▎  ± db/pool.py", "except BaseException", "turn 2/6")


async def test_without_the_repository_changes_says_why_and_can_be_told_where(recording, tmp_path):
    recorded = recording("0.177.3")
    async with open_screen(recorded.home, query=recorded.id("coding")) as ui:
        await ui.loaded()
        await ui.press("3")
        await ui.sees("Only recorded patches", "There is no directory")
        await ui.press("L")
        await ui.sees("Where is the repository now?")
        ui.app.focused.value = str(recorded.clone_repo(tmp_path / "moved"))
        await ui.press("enter")
        await ui.sees("Fix the total and tidy up")


async def test_calls_open_with_their_colours_and_failures_can_be_picked_out(home_dir):
    commands = [("make ok", "\x1b[31mcrimson\x1b[0m\n10%\r100%\n", 0), ("make bad", "boom", 2)]
    Rollout(home_dir).turn("go", commands=commands, reasoning="A private thought")
    async with open_screen() as ui:
        await ui.loaded()
        await ui.press("enter")
        await ui.sees("make ok", "exit 2 · 1.0 s")
        assert "crimson" not in ui.text and "private thought" not in ui.text
        await ui.press("z")
        await ui.sees("A private thought")
        await ui.press("2", "g", "enter")
        await ui.sees("crimson", "100%")
        assert "10%" not in ui.text and "Chunk ID" not in ui.text
        colour = next(
            part.style.color.get_truecolor()
            for strip in ui.strips
            for part in strip
            if part.text == "crimson"
        )
        assert colour == output_colours("dark").ansi_colors[1]
        await ui.press("c")
        assert ui.app.clipboard == "make ok\ncrimson\n100%"
        await ui.press("x")
        await ui.loses("make ok")
        await ui.sees("make bad")


async def test_injected_context_is_one_key_away(home_dir):
    Rollout(home_dir).turn(
        "# Context from my IDE setup:\nopen.py\n## My request for Codex:\nfix it"
    )
    async with open_screen() as ui:
        await ui.loaded()
        assert ui.titles == ["fix it"] and "open.py" not in ui.text
        await ui.press("i")
        await ui.sees("Injected context", "open.py")


async def test_the_preview_sits_at_the_hit_and_n_walks_them_opening_output(home_dir):
    log = [f"line {n}" for n in range(3000)]
    log[1000], log[2500] = "first okapi in the log", "second okapi in the log"
    rollout = Rollout(home_dir).turn("start").turn("an okapi in a prompt")
    for number in range(30):
        rollout.turn(f"filler {number}")
    rollout.turn("build", commands=[("make", "\n".join(log), 0)]).turn(
        "end", reasoning="okapi mused"
    )
    async with open_screen(query="okapi") as ui:
        await ui.sees("turn 2/34", "  an okapi in a prompt")
        for key, text in [
            ("n", "first okapi"), ("n", "second okapi"), ("n", "okapi mused"), ("n", "turn 2/34"),
            ("N", "okapi mused"),
        ]:  # fmt: skip
            await ui.press(key)
            await ui.sees(text)


async def test_find_looks_within_the_session(demo):
    async with open_screen(demo) as ui:
        await ui.loaded()
        await ui.press("F")
        await ui.sees("Find in this session")
        await ui.type("dashboards")
        await ui.press("enter")
        await ui.sees("turn 1/6", "our dashboards")
        assert len(ui.titles) > 5


async def test_a_session_that_is_being_written_is_followed_unless_scrolled_back(home_dir):
    rollout = Rollout(home_dir).turn("first", "line\n\n" * 60, tokens=60_000)
    async with open_screen() as ui:
        await ui.sees("81% left")
        rollout.turn("second", "Fresh answer.", tokens=199_000)
        await ui.sees("Fresh answer.", "24% left", "turn 2/2")
        await ui.press("enter", "g")
        rollout.turn("third", "Unseen answer.")
        await ui.sees("turn 1/3")
        assert "Unseen answer." not in ui.text


async def test_a_long_session_is_read_only_where_it_is_looked_at(home_dir):
    rollout = Rollout(home_dir)
    for number in range(400):
        rollout.turn(f"prompt {number}")
    async with open_screen() as ui:
        await ui.sees("prompt 399")
        await ui.press("enter", "g")
        await ui.sees("turn 1/400")
        assert ui.main.reader.transcript.entries.cache_info().misses < 30


async def test_text_can_be_selected_with_the_mouse_and_copied(home_dir):
    Rollout(home_dir).turn("go", "alpha beta gamma")
    async with open_screen() as ui:
        await ui.sees("alpha beta gamma")
        y, line = next((y, line) for y, line in enumerate(ui.text.split("\n")) if "alpha" in line)
        start, end = (line.index("beta"), y), (line.index("gamma") + 4, y)
        await ui.pilot.mouse_down(offset=start)
        await ui.pilot.hover(offset=end)
        await ui.pilot.mouse_up(offset=end)
        await ui.press("c")
        assert ui.app.clipboard == "beta gamma"


async def test_clicks_choose_a_session_a_pane_and_a_turn(demo):
    async def click(text, right=0):
        y, line = next((y, line) for y, line in enumerate(ui.text.split("\n")) if text in line)
        await ui.pilot.click(offset=(line.index(text) + right, y))

    async with open_screen(demo) as ui:
        await click("Move money")
        await ui.sees("11% left")
        await click("4 Context")
        await ui.sees("from a retelling", "Compactions")
        await click("258k │", right=6)
        await ui.sees("▲ Turn 1 ")


async def test_markup_and_control_codes_show_as_text_everywhere(home_dir):
    rollout = Rollout(home_dir, cwd=f"/p/{NASTY}", branch=NASTY, model=NASTY).rename(
        f"heron {NASTY}"
    )
    commands = [(f"pytest {NASTY}", NASTY, 1)]
    rollout.turn(NASTY, f"{NASTY} <b>List<T></b>", commands, {NASTY: NASTY}, NASTY, tokens=20_000)
    async with open_screen(size=(160, 45)) as ui:
        await ui.sees("<b>List<T></b>")
        steps = [["o", "z"], ["2", "o"], ["3"], ["4"], ["5"], ["y"], ["d"], ["escape", "R"]]
        steps += [["escape", "h"], ["escape", "U"], ["escape", "m"], ["escape", "/", *"heron"]]
        for keys in steps:
            await ui.press(*keys)
            await ui.pilot.pause(0.3)
            await ui.sees("[/red]")
            assert not set(ui.text) & set("\x1b\x07\x9b\r\u202e"), keys


@pytest.mark.parametrize("version", VERSIONS)
async def test_every_recorded_session_can_be_drawn_whole(recording, version):
    recorded = recording(version)
    async with open_screen(recorded.home, query="size:>0") as ui:
        await ui.loaded()
        await ui.press("o", "z", "i")
        assert len(ui.titles) == len(recorded.sessions)
        for row in ui.main.sessions.rows:
            ui.main.select(row.key)
            await ui.until(lambda key=row.key: ui.opened == key)
            layout = ui.main.reader.pane.view.port.layout
            lines = [layout.line(place) for place in layout.walk(layout.last(), -1)]
            assert max(line.cell_len for line in lines) <= layout.width
            drawn = "".join(line.plain for line in lines)
            assert drawn.count("── Turn ") == len(ui.main.reader.transcript.turns)
