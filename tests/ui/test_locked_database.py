import sqlite3
from contextlib import closing

import pytest

from codex_browser.sources import sqlite
from tests.support.screen import open_screen


@pytest.mark.slow
async def test_each_pane_names_the_lock_and_reads_on_once_it_is_gone(demo, monkeypatch):
    monkeypatch.setattr(sqlite, "BUSY_SECONDS", 0.01)
    home = demo.parent / ".local/share/opencode"
    async with open_screen(home) as ui:
        await ui.loaded()
        with closing(sqlite3.connect(home / "opencode.db")) as writer:
            writer.execute("BEGIN EXCLUSIVE")
            writer.execute("UPDATE session SET time_updated = time_updated + 1")
            await ui.press("1")
            await ui.sees("has locked")
            for keys in (["escape", "j"], ["2"]):
                await ui.press(*keys)
                await ui.sees("cannot be read", "has locked")
        await ui.press("0")
        await ui.loaded()
        assert "has locked" not in ui.text
