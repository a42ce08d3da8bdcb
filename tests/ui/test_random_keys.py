import os
import random
import shutil
from contextlib import suppress

import pytest

from codex_browser.ui.keys import ACTIONS
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("RANDOM_KEY_RUNS", "1")))
KEYS = [key for action in ACTIONS.values() for key in action.keys if key != "q"]
KEYS += ["escape", "escape", "escape", "enter", "j", "y"] * 4


def disturb(home, rng):
    paths = sorted(home.glob("*sessions/**/*.jsonl"))
    path, other = rng.choice(paths), rng.choice(paths)
    what = rng.choice(["append", "append", "append", "move", "cut", "remove"])
    if what == "append":
        with path.open("ab") as file:
            file.write(other.read_bytes().partition(b"\n")[2][: rng.randrange(30_000)])
    elif what == "move":
        shutil.move(path, home / "archived_sessions" / path.name)
    elif what == "cut":
        os.truncate(path, rng.randrange(path.stat().st_size + 1))
    elif len(paths) > 5:
        path.unlink()


@pytest.mark.parametrize("seed", SEEDS)
async def test_random_keys_while_files_change_underneath(demo, tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    rng = random.Random(seed)
    async with open_screen(demo, size=(80, 24) if seed % 2 else (140, 40)) as ui:
        for step in range(220):
            await ui.press(rng.choice(KEYS))
            if step % 12 == 0:
                # The app may be moving the same file.
                with suppress(OSError, IndexError):
                    disturb(demo, rng)
            if step % 50 == 49:
                await ui.pilot.resize_terminal(rng.randint(20, 170), rng.randint(6, 50))
        while ui.app.screen is not ui.main:
            await ui.press("escape")
        ui.browser.sync(ui.browser.home.source).update()
        on_disk = {str(path) for path in demo.glob("*sessions/**/*.jsonl")}
        sessions = lambda: ui.browser.library.sessions.values()  # noqa: E731
        await ui.until(lambda: {path for s in sessions() for path in s.files} == on_disk)
