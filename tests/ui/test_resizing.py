"""The terminal changes size while the screen is busy."""

import asyncio

import pytest
from textual.events import Resize
from textual.geometry import Size

from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("keys", [[], ["?"], ["e"], ["ctrl+p"]])
async def test_two_sizes_in_the_queue_end_at_the_latest(home_dir, keys):
    Rollout(home_dir).turn("heron")
    async with open_screen(size=(120, 36)) as ui:
        await ui.loaded()
        await ui.press(*keys)
        await ui.until(lambda: len(ui.app.screen_stack) == 1 + len(keys))
        screen, sizes = ui.app.screen, []

        def note_size(_):
            sizes.append(screen.outer_size)
            if len(sizes) > 50:
                screen.disable_messages(Resize)  # or a failure would be a hang

        screen.screen_layout_refresh_signal.subscribe(ui.app, note_size, immediate=True)
        for size in (Size(90, 30), Size(120, 36)):
            screen.post_message(Resize(size, size))
            screen.call_later(asyncio.sleep, 0)  # Textual merges only sizes that follow each other
        await ui.pilot.pause()
        assert set(sizes) == {Size(120, 36)}
        assert not ui.main.has_class("narrow")
