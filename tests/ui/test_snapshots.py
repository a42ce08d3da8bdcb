"""Whole screens of a recorded home, as text."""

import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from codex_browser.base import display
from tests.support.screen import open_screen
from tests.support.stored import assert_stored

FOLDER = Path(__file__).parent / "snapshots"
NOW = 1_798_300_000
# The size, the session, the keys, and a text that shows it is ready.
SNAPSHOTS = {
    "list-narrow": ((80, 24), "coding", [], "sessions"),
    "conversation": ((120, 36), "coding", ["enter", "g"], "turn 1/4"),
    "changes": ((160, 45), "coding", ["1", "g", "]", "3", "|"], "Turn 2 · recorded"),
    "context-narrow": ((80, 24), "compaction", ["4"], "In context"),
    "delete-narrow": ((80, 24), "fork-parent", ["d"], "Include the forks"),
}


@pytest.mark.parametrize("name", SNAPSHOTS)
async def test_the_screen_is_as_it_was(recording, monkeypatch, name):
    size, label, keys, ready = SNAPSHOTS[name]
    monkeypatch.setattr(display, "time", SimpleNamespace(**vars(time) | {"time": lambda: NOW}))
    recorded = recording("0.177.3")
    async with open_screen(recorded.home, size=size) as ui:
        ui.main.select(recorded.id(label))
        await ui.until(lambda: ui.opened == recorded.id(label))
        for key in keys:
            await ui.press(key)
            await ui.until(lambda: "Reading" not in ui.text)
        await ui.sees(ready)
        await ui.pilot.pause()
        assert_stored(
            FOLDER / f"{name}.txt", "".join(f"{line.rstrip()}\n" for line in ui.text.split("\n"))
        )
