"""What gets copied, and what is said about it."""

import sys

import pytest

from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


async def test_a_hunk_keeps_its_signs_and_an_unconfirmed_copy_is_not_called_one(
    home_dir, tmp_path, monkeypatch
):
    long_line = "x" * 3000
    Rollout(home_dir).turn("Set the rate.", patches={"rate.py": f"RATE = 21\n{long_line}\n"})
    async with open_screen(home_dir) as ui:
        await ui.loaded()
        await ui.press("3")
        await ui.sees("RATE = 21")
        monkeypatch.setenv("PATH", str(tmp_path))  # with no clipboard program
        await ui.press("enter", "c")
        await ui.sees("Sent to the terminal")
        assert "Copied" not in ui.text
        assert ui.app.clipboard.endswith(f"@@ -0,0 +1,2 @@\n+RATE = 21\n+{long_line}")


async def test_just_a_code_block_or_a_command_is_copied(home_dir, tmp_path, monkeypatch):
    answer = "Run:\n\n```sh\nmake one\n```\n\nand then:\n\n```sh\nmake two\n```"
    Rollout(home_dir).turn("How?", answer, commands=[("cat Makefile", "one: two", 0)])
    async with open_screen(home_dir) as ui:
        await ui.loaded()
        monkeypatch.setenv("PATH", str(tmp_path))  # with no clipboard program
        await ui.press("1", "G")
        for code in ("make one", "make two"):
            await ui.press("C")
            await ui.until(lambda code=code: ui.app.clipboard == code)
        await ui.press("2", "C")
        await ui.until(lambda: ui.app.clipboard == "cat Makefile")


def test_a_copy_reaches_the_buffer_of_a_tmux_with_default_settings(home_dir, terminal):
    session = Rollout(home_dir).turn("Mend the basket.")
    screen = terminal([sys.executable, "-m", "codex_browser"], sees_tmux=True)
    screen.wait_for("Mend the basket.")
    screen.press("y")
    screen.wait_for("Copied")
    assert session.id in screen.paste_buffer()
