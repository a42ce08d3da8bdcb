"""Take the pictures in screenshots/ from the demo."""

import asyncio
import html
import os
import re
import tempfile
from pathlib import Path

from rich.cells import cell_len

from codex_browser.demo.history import build_demo
from tests.support.screen import open_screen

FOLDER = Path(__file__).parents[1] / "screenshots"
CELL_WIDTH = 12.2
# Each with the keys that lead to it from the one before, and a text that shows it is ready.
PICTURES = [
    ("conversation", ["enter", "g", "]"], "turn 2/6"),
    ("tools", ["2", "g", "j", "j", "j", "j", "enter"], "FAILURES"),
    ("changes", ["3", "]", "j"], "Turn 2 · reconstructed"),
    ("journal", ["5"], "Instructions"),
    ("search", ["1", "/", *"pool timout", "enter"], "corrected to"),
    ("context", ["escape", *"/float decimal", "enter", "4", "T"], "11% left"),
    ("memories", ["T", "m"], "Remembered"),
]


def true_length(found):
    """Rich counts a wide character as one cell here."""
    return f'textLength="{cell_len(html.unescape(found[2])) * CELL_WIDTH:.1f}"{found[1]}{found[2]}'


def self_contained(svg):
    """Without the web font that Rich links to, and with ids that stay the same between runs."""
    svg = re.sub(r"(?s)@font-face \{.*?\}\s*", "", svg)
    svg = re.sub(r"\s*<!-- Generated with Rich.*?-->", "", svg)
    svg = re.sub(r'textLength="[\d.]+"([^>]*>)([^<]*)', true_length, svg)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    fonts = '"Fira Code", Menlo, "DejaVu Sans Mono", Consolas, monospace'
    return re.sub(r"terminal-\d+", "terminal", svg).replace("Fira Code, monospace", fonts)


async def main(scratch):
    FOLDER.mkdir(exist_ok=True)
    async with open_screen(build_demo(scratch / "demo"), size=(132, 36)) as ui:
        await ui.loaded()
        for name, keys, ready in PICTURES:
            for key in keys:
                await ui.press(key)
                await ui.pilot.pause(0.5 if key.isdigit() else 0.05)
            await ui.sees(ready)
            await ui.pilot.pause(0.5)
            svg = ui.app.export_screenshot(title="codex-browser", simplify=True)
            (FOLDER / f"{name}.svg").write_text(self_contained(svg), encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for variable in [name for name in os.environ if name.startswith(("XDG_", "NO_COLOR"))]:
            del os.environ[variable]
        os.environ["HOME"] = folder
        asyncio.run(main(Path(folder)))
