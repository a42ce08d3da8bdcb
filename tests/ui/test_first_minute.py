"""What someone new meets: typing, help and the hint about setup."""

import string
import subprocess
import sys

import pytest

from tests.support.cli import PROGRAM
from tests.support.library import indexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

FIRST_PAINT = """
import os, sys
from codex_browser.cli.screen import Browser, background_indexer
from codex_browser.service.scope import ScopeRequest, find_scope
from codex_browser.ui.app import BrowserApp, MainScreen

def report(screen):
    os.write(1, " ".join([screen.session.title, *sys.modules]).encode())
    os._exit(0)

MainScreen._finish_starting = report
scope = find_scope(ScopeRequest())
with background_indexer(scope.homes) as indexer:
    BrowserApp(Browser(scope), indexer).run(headless=True)
"""


async def test_every_sign_can_be_typed_into_a_search(home_dir):
    Rollout(home_dir).turn("heron")
    typed = f"a{string.punctuation}"
    async with open_screen() as ui:
        await ui.type(f"/{typed}")
        assert ui.main.search_box.value == typed
        assert "? help" not in ui.text  # it would be typed


async def test_help_begins_with_the_task_at_hand(home_dir):
    Rollout(home_dir).turn("heron", patches={"a.py": "x\n"})
    async with open_screen(size=(80, 24)) as ui:
        await ui.loaded()
        for there, back, expected, unexpected in [
            ([], [], "Write a handoff", "A page down"),
            (["/"], ["escape"], "The turn that wrote this line", "Disk use"),
            (["3"], ["escape"], "unified or side by side", "Disk use"),
            (["t"], ["escape"], "Empty the trash", "Resume"),
        ]:
            await ui.press(*there, "?")
            await ui.sees("Help", expected)
            assert unexpected not in ui.text
            await ui.press("escape", *back)


def test_setup_is_mentioned_on_the_first_run_only(home_dir, terminal):
    Rollout(home_dir).turn("heron")
    first = terminal(PROGRAM)
    first.wait_for("codex-browser setup")
    first.wait_for("heron")
    first.press("Enter")
    first.wait_for("codex-browser setup", gone=True)
    second = terminal(PROGRAM)
    second.wait_for("heron")
    assert "codex-browser setup" not in second.screen()


def test_the_list_is_painted_before_the_heavy_parts_load(home_dir, user_home):
    Rollout(home_dir).turn("heron")
    for folder in (
        ".claude/projects/-shop",
        ".local/share/opencode/storage/session",
        ".openclaw/agents/main/sessions",
    ):
        (user_home / folder).mkdir(parents=True)
    indexed()
    done = subprocess.run([sys.executable, "-c", FIRST_PAINT], capture_output=True, text=True)
    title, *loaded = done.stdout.split()
    assert title == "heron", done.stderr
    assert {"tantivy", "git", "codex_browser.ui.session_reader"}.isdisjoint(loaded)
    for agent in ("codex", "claude", "opencode", "openclaw"):
        assert f"codex_browser.sources.{agent}.source" in loaded
        assert f"codex_browser.sources.{agent}.reader" not in loaded
