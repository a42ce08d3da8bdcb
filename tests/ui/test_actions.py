import os
import re
from contextlib import nullcontext
from datetime import timedelta
from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.base.settings import read_settings
from codex_browser.ui import keys
from codex_browser.ui.app_state import read_preferences
from codex_browser.ui.keys import Keymap
from tests.support.git import git
from tests.support.rollouts import START, Rollout
from tests.support.screen import open_screen


@pytest.fixture
def three(home_dir):
    names = ("heron one", "heron two", "ibis")
    return [Rollout(home_dir, start=START - timedelta(days=n)).turn(t) for n, t in enumerate(names)]


@pytest.fixture
def config(user_home):
    path = Path(read_settings().path)
    path.parent.mkdir(parents=True)
    return path


@pytest.mark.slow
async def test_delete_defaults_to_cancel_and_can_be_undone(three):
    before = three[0].path.read_bytes()
    async with open_screen() as ui:
        await ui.press("d")
        await ui.sees("Move 1 session (", "to the trash?", "heron one")
        await ui.press("enter")
        await ui.loses("to the trash?")
        assert three[0].path.exists()
        await ui.press("d")
        await ui.sees("to the trash?")
        await ui.press("y")
        await ui.sees("u undoes it")
        await ui.until(lambda: ui.titles == ["heron two", "ibis"])
        await ui.press("u")
        await ui.until(lambda: ui.selected == "heron one")
    assert three[0].path.read_bytes() == before


@pytest.mark.slow
async def test_the_target_is_fixed_when_the_key_is_pressed(three, home_dir):
    async with open_screen(query="heron") as ui:
        await ui.until(lambda: len(ui.titles) == 2)
        await ui.press("j", "d")
        await ui.sees("to the trash?", "heron two")
        newer = Rollout(home_dir, start=START + timedelta(days=1)).turn("heron three")
        await ui.until(lambda: len(ui.titles) == 3)
        await ui.press("y")
        await ui.until(lambda: ui.titles == ["heron three", "heron one"])
    assert [r.path.exists() for r in (newer, *three)] == [True, True, False, True]


@pytest.mark.slow
async def test_all_results_are_marked_deleted_and_found_in_the_trash(three):
    async with open_screen() as ui:
        await ui.search("heron")
        await ui.press("*")
        await ui.sees("2 marked")
        await ui.press("d")
        await ui.sees("Move 2 sessions")
        await ui.press("y")
        await ui.sees("Trashed 2 sessions")
        await ui.press("t")
        await ui.sees("Trash · 2 sessions", "r restore")
        await ui.press("r")
        await ui.sees("Trash · 1 session", "Restored")
        await ui.press("D")
        await ui.sees("for ever?")
        await ui.press("y")
        await ui.sees("Codex itself may still keep")
        await ui.press("escape")
        await ui.sees("The trash is empty")
        assert "r restore" not in ui.text
    assert sum(rollout.path.exists() for rollout in three) == 2


@pytest.mark.slow
async def test_rename_and_archive_are_undone_too(three):
    async with open_screen() as ui:
        await ui.press("R")
        await ui.sees("Rename this session")
        await ui.type("Egret")
        await ui.press("enter")
        await ui.until(lambda: ui.selected == "Egret")
        await ui.press("a")
        await ui.sees("Archive 1 session")
        await ui.press("y")
        await ui.sees("1 archived")
        await ui.press("u")
        await ui.until(lambda: ui.selected == "Egret")


@pytest.mark.slow
async def test_a_needed_base_is_refused_with_an_offer_of_its_forks(demo):
    async with open_screen(demo) as ui:
        await ui.press("d")
        await ui.sees("A fork still needs", "Include the forks")
        await ui.press("y")
        await ui.sees("Move 2 sessions and 2 subagents")


@pytest.mark.slow
async def test_disk_use_leads_to_the_largest_sessions(demo):
    async with open_screen(demo) as ui:
        await ui.press("U")
        await ui.sees("By repo", "By month")
        await ui.press(*"j" * 8, "enter")
        await ui.sees("repo:billing", "by size")
        assert ui.titles == ["Move money from float to Decimal", "Upgrade psycopg"]
        await ui.press("escape")
        await ui.sees("by activity", "Fix the connection pool")


@pytest.mark.slow
async def test_export_saves_a_masked_file_and_asks_before_overwriting(demo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    async with open_screen(demo, query="401 staging") as ui:
        await ui.loaded()
        for outcome in ("Saved", "Overwrite the file?"):
            await ui.press("e")
            await ui.sees("Export this session")
            await ui.press("right", "enter")
            await ui.sees(outcome)
    (page,) = tmp_path.glob("*.html")
    assert "[masked]" in page.read_text()


@pytest.mark.slow
async def test_rewind_shows_what_is_left_behind_and_makes_a_worktree(demo):
    shop = demo.parent / "projects/shop"
    async with open_screen(demo) as ui:
        await ui.loaded()
        await ui.press("w")
        await ui.sees("Rewind to which turn?")
        await ui.press("2", "enter")
        await ui.sees("Rewind to after turn 2?", "turn 3: api/orders.py")
        await ui.press("tab", "right", "enter")
        await ui.sees("The code is in")
    subject = git(shop.with_name("shop-turn-2"), "log", "-1", "--format=%s")
    assert subject == "Return connections to the pool on cancellation"


@pytest.mark.slow
async def test_a_handoff_is_read_and_edited_before_anything_is_saved(demo, monkeypatch):
    monkeypatch.setenv("EDITOR", "perl -pi -e 's/^phase:.*/phase: nearly there/'")
    async with open_screen(demo, size=(80, 24)) as ui:
        monkeypatch.setattr(ui.app, "suspend", nullcontext)
        vault = Path(ui.browser.home.home.data, "vault")
        await ui.press("h")
        await ui.sees("Hand off this work?", "Next action", "Ask its agent")
        await ui.press("e")
        await ui.sees("nearly there")
        await ui.press("escape")
        await ui.sees("Discard the changes?")
        await ui.press("n")
        await ui.sees("nearly there")
        assert not vault.exists()
        await ui.press("left", "left", "enter")
        await ui.sees("Saved as")
        await ui.press("h")
        await ui.sees("nearly there")
        await ui.press("left", "left", "enter")
        await ui.loses("Hand off this work?")
        assert len(list(vault.rglob("*.yaml"))) == 1


@pytest.mark.slow
async def test_memories_link_to_sessions_and_back(recording):
    home = recording("memories-home").home
    async with open_screen(home, query="Checkout rounding", size=(140, 40)) as ui:
        await ui.loaded()
        await ui.press("m")
        await ui.sees("Remembered", "cited 1 time", "ROUND_HALF_UP", "polluted")
        await ui.type("/idempotent")
        await ui.loses("polluted")
        await ui.press("escape", "a")
        await ui.sees("Add a note")
        await ui.type("Prefer tabs")
        await ui.press("enter")
        await ui.sees("prefer-tabs.md")
        await ui.type("/kWKG")
        await ui.press("enter", "G", "enter")
        await ui.until(lambda: ui.selected.startswith("Add retries"))


@pytest.mark.slow
async def test_what_cannot_be_resumed_says_why_and_offers_a_way(recording, fake_codex):
    recorded = recording("0.177.3")
    async with open_screen(recorded.home, query=recorded.id("chat")) as ui:
        await ui.loaded()
        await ui.press("r")
        await ui.sees("Codex was not found")
        await ui.press("y")
        assert ui.app.clipboard.endswith(f"codex resume {recorded.id('chat')}")
    async with open_screen(recorded.home, query="is:archived", codex=fake_codex) as ui:
        await ui.loaded()
        await ui.press("r")
        await ui.sees("Unarchive and resume")
        await ui.press("escape")
        await ui.search(recorded.id("chat"))
        await ui.press("r")
        await ui.sees("/home/dev/projects/shop is gone")
    async with open_screen(recording("0.29.0").home, codex=fake_codex) as ui:
        await ui.press("r")
        await ui.sees("no longer opens", "Write a handoff")


async def test_a_session_that_codex_has_open_has_a_badge_and_is_not_deleted(codex):
    async with open_screen(codex=codex.binary) as ui:
        thread = codex.start()
        thread.turn("Work in progress")
        await ui.sees("◇ Work in progress", "◇ finished")
        await ui.press("r")
        await ui.sees("Codex has this session open")
        await ui.press("escape", "d")
        await ui.sees("Codex has it open.")
        await ui.press("escape")
        thread.close()
        await ui.loses("◇ finished")
        await ui.press("p")
        await ui.sees("pinned")


@pytest.mark.slow
async def test_help_and_the_palette_have_every_action_and_say_what_is_unavailable(three):
    async with open_screen(size=(160, 45)) as ui:
        await ui.press("?")
        await ui.sees(*(action.summary for action in ui.main.actions), "not available now")
        assert not ui.app.screen.rows.port.thumb()  # it all fits
        await ui.press("escape", "u")
        await ui.sees("nothing to undo")
        await ui.press(":")
        await ui.sees("Type to find an action", "Mark two sessions first")
        assert "A page down" not in ui.text  # the common keys come last
        await ui.type("disk use")
        await ui.loses("Mark all")
        await ui.sees("Disk use  U")
        await ui.press("enter")
        await ui.sees("By month")


@pytest.mark.slow
async def test_the_key_bar_has_at_most_seven_hints(three):
    async with open_screen(size=(200, 24)) as ui:
        await ui.loaded()
        for key in ("j", "enter", "2", "3", "$"):
            await ui.press(key)
            *_, bar = ui.text.splitlines()
            assert 3 <= len(re.split(" {2,}", bar)) <= 7, bar


@pytest.mark.slow
@pytest.mark.parametrize("page", ["", "t", "U", "m", "?"])
async def test_every_action_of_a_screen_has_a_handler(page):
    async with open_screen() as ui:
        await ui.type(page)
        assert (ui.app.screen is ui.main) == (not page)
        assert ui.app.screen.handlers().keys() >= set(ui.app.screen.actions)


def test_a_key_from_the_settings_beats_any_default_on_its_screen(config):
    config.write_text('[keys]\nresume = "d"\nrestore = "f"\ncopy = "D"')
    keymap = Keymap(read_settings())
    assert keymap.keys(keys.RESUME) == ["d"]
    for action in (keys.DELETE, keys.ERASE, keys.EMPTY):
        assert keymap.keys(action) == []
    assert keymap.keys(keys.PURGE) == ["d"]  # these two are on other screens
    assert keymap.keys(keys.FORK) == ["f"]


@pytest.mark.slow
async def test_the_search_box_keeps_its_editing_keys(three):
    async with open_screen() as ui:
        await ui.press("/", "a", "b", "left", "c", "home", "d", "ctrl+d")
        assert ui.main.search_box.value == "dcb"
        await ui.press("ctrl+p")
        await ui.sees("Type to find an action")


@pytest.mark.slow
@pytest.mark.parametrize("width", [30, 50, 69, 80])
async def test_every_button_of_a_dialog_fits(three, width):
    async with open_screen(size=(width, 24)) as ui:
        await ui.press("h")
        await ui.sees("y Go", "e Edit", "n Cancel")


@pytest.mark.slow
async def test_keys_can_be_remapped(three, config):
    lines = ["\ufeffformat = 1", "[keys]", 'down = ["ж", ","]', 'delete = "f8"', 'handoff = "f9"']
    config.write_bytes("\r\n".join([*lines, ""]).encode())
    async with open_screen() as ui:
        await ui.press("j", "d", "ж", ",")
        await ui.sees("f9 handoff")
        assert ui.selected == "ibis"


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('[keys]\nresum = "x"', "no action “resum”. Did you mean resume?"),
        ('[keys]\nresume = "ctl-r"', "“ctl-r” for resume is not a key"),
        ('[keys]\nresume = "X"\ndelete = "X"', "bound to both resume and delete"),
        ("[keys]\nresume = 3", "keys.resume is a key in quotes"),
        ("[keys\n", "line 1"),
        ('valt = "x"', "“valt” is not a setting"),
        ("format = 2", "format = 1"),
    ],
)
def test_a_mistake_in_the_config_is_named(config, text, said):
    config.write_text(text)
    with pytest.raises(BrowserError) as raised:
        Keymap(read_settings())
    assert said in str(raised.value) and str(config) in str(raised.value)


@pytest.mark.parametrize(
    ("stored", "sort"),
    [('{"format":1,"theme":"light","sort":"size","scope":"all"}', "size"), ("[", "activity")],
)
def test_remembered_choices_open_or_fall_back(stored, sort):
    path = Path(os.environ["XDG_STATE_HOME"], "codex-browser/habits.json")
    path.parent.mkdir(parents=True)
    path.write_text(stored)
    assert read_preferences().sort == sort
