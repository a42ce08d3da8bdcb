"""The Context pane."""

import re

import pytest

from tests.support.rollouts import Rollout
from tests.support.screen import open_screen


@pytest.mark.slow
async def test_the_largest_outputs_are_the_largest_also_within_one_turn(home_dir):
    session = Rollout(home_dir)
    logs = [(f"cat {size}.log", "a line\n" * size) for size in (700, 900, 10, 800)]
    session.turn("Read the logs.", commands=logs, tokens=30_000)
    for size in (20, 750, 30):
        session.turn("One more.", commands=[(f"cat {size}.log", "a line\n" * size)], tokens=31_000)
    async with open_screen(home_dir, size=(160, 50)) as ui:
        await ui.loaded()
        await ui.press("4")
        await ui.sees("Largest tool outputs")
        assert re.findall(r"cat (\d+)\.log", ui.text) == ["900", "800", "750", "700", "30"]
