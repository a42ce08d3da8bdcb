"""Several homes, and several agents, in one list."""

import shutil
import threading

import pytest

from tests.support.memory_source import MemorySource, chat
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


def parrot(tmp_path):
    source = MemorySource.at(tmp_path / "parrot")
    source.put("p1", chat("Polly wants a cracker", "Here is one."))
    return source


async def test_one_home_shows_no_trace_of_others(home_dir):
    Rollout(home_dir).turn("heron")
    async with open_screen(size=(120, 120)) as ui:
        await ui.loaded()
        assert "codex" not in ui.text and "agent" not in ui.text
        await ui.press("?")
        await ui.sees("is:archived")
        assert "All agents" not in ui.text and "home:" not in ui.text


async def test_two_recorded_homes_are_one_list(recording):
    old, new = recording("0.98.0"), recording("0.177.3")
    async with open_screen(old.home, added=[new.home], query="size:>0") as ui:
        await ui.until(lambda: len(ui.titles) == len(old.sessions) + len(new.sessions))
        for recorded in (old, new):
            await ui.search(recorded.id("coding"))
            await ui.until(lambda r=recorded: ui.opened == r.id("coding"))
            await ui.sees(recorded.home.parent.name)


async def test_a_copy_says_where_else_it_is_and_an_action_goes_to_its_home(home_dir, tmp_path):
    rollout = Rollout(home_dir).turn("heron")
    laptop = shutil.copytree(home_dir, tmp_path / "laptop")
    rollout.turn("and more")
    async with open_screen(added=[laptop]) as ui:
        await ui.sees("also in laptop", "1 session")
        await ui.press("d")
        await ui.sees("to the trash?")
        await ui.press("y")
        await ui.loses("also in")
        assert ui.main.session.home == str(laptop) and not rollout.path.exists()


async def test_a_missing_home_is_named_and_holds_up_no_other(home_dir):
    Rollout(home_dir).turn("heron")
    async with open_screen(added=["/no/such/home"]) as ui:
        await ui.sees("heron", "/no/such/home does not exist", "1 home left out")


async def test_a_slow_home_is_a_quiet_mark_and_holds_up_no_other(home_dir, tmp_path):
    source, answer = parrot(tmp_path), threading.Event()
    async with open_screen(sources=[source]) as ui:
        await ui.sees("Polly")
        source.live = lambda _: answer.wait() and {}
        Rollout(home_dir).turn("heron")
        await ui.sees("heron", "Polly", "1 slow home")
        assert not ui.app._notifications
        answer.set()


async def test_rows_name_their_agent_and_a_key_narrows_to_one(home_dir, tmp_path):
    Rollout(home_dir).turn("heron")
    async with open_screen(sources=[parrot(tmp_path)], size=(120, 80)) as ui:
        await ui.sees("shop · codex", "parrot")
        await ui.press("@")
        await ui.sees("Codex sessions", "1 of other agents")
        assert ui.titles == ["heron"]
        await ui.until(lambda: ui.text.count("shop · codex · main") == 2)  # the heading as the row
        await ui.press("@")
        await ui.sees("Parrot sessions", "Here is one.")
        await ui.press("d")
        await ui.sees("cannot change sessions for Parrot")
        await ui.press(":", *"resume")
        await ui.sees("tmux pane  r", "cannot open sessions for Parrot")
