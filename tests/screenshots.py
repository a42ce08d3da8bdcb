"""Take the pictures in screenshots/ from the demo, and join them into a recording."""

import asyncio
import html
import os
import re
import tempfile
from pathlib import Path

from rich.cells import cell_len

from codex_browser.demo.sample_history import running_demo
from codex_browser.service.scope import Scope
from tests.support.screen import open_screen

FOLDER = Path(__file__).parents[1] / "screenshots"
CELL_WIDTH = 12.2
SECONDS_A_FRAME = 3.5
QUESTION = "why did connections run out"
REMARK = "Escape the title: it can hold an ampersand."
# The steps of docs/guide.md. Each has a name, a caption, the keys that lead to it from the last,
# and a text that shows it is ready. One without a name only leads to the next.
PICTURES = [
    ("overview", "See who needs you, and what each turn did", ["j", "j", "j"], "Net change  6"),
    ("", "", ["k", "k", "W"], "feed.py"),
    (
        "review",
        "Review uncommitted work, and answer its author",
        [*"j" * 12, "M", *REMARK, "enter"],
        "1 remark",
    ),
    ("", "", ["1"], "Add an RSS feed of the latest posts"),
    ("search", "Find a session from a vague memory", ["/", *QUESTION, "enter"], "closest"),
    ("", "", ["escape"], "Needs you"),
    (
        "why",
        "Go from a line of code to the turn that wrote it",
        ["/", *"db/pool.py:32", "enter", "enter"],
        "Turn 3 · reconstructed",
    ),
    ("", "", ["0", "escape", "escape"], "Needs you"),
    ("compare", "Compare two attempts", ["space", "space", "="], "From the left result"),
    ("handoff", "Hand the work to any agent", ["escape", "escape", "k", "k", "h"], "Next action"),
    ("stats", "Add up the week", ["escape", "$", "p", "p"], "Last 7 days"),
]


def true_length(found):
    """Rich counts a wide character as one cell here."""
    return f'textLength="{cell_len(html.unescape(found[2])) * CELL_WIDTH:.1f}"{found[1]}{found[2]}'


def self_contained(svg, name):
    """Without the web font that Rich links to, and with ids that stay the same between runs."""
    svg = re.sub(r"(?s)@font-face \{.*?\}\s*", "", svg)
    svg = re.sub(r"\s*<!-- Generated with Rich.*?-->", "", svg)
    svg = re.sub(r'textLength="[\d.]+"([^>]*>)([^<]*)', true_length, svg)
    svg = svg.replace("<svg ", '<svg xml:space="preserve" ', 1)
    fonts = '"Fira Code", Menlo, "DejaVu Sans Mono", Consolas, monospace'
    return re.sub(r"terminal-\d+", name, svg).replace("Fira Code, monospace", fonts)


def recording(frames):
    """One SVG that shows each in turn. Where nothing may move, it is the first."""
    box = re.search(r'viewBox="[^"]+"', frames[0])[0]
    style = (
        f".frame {{ animation: show {len(frames) * SECONDS_A_FRAME}s step-end infinite }}"
        ".frame + .frame { opacity: 0 }"
        f"@keyframes show {{ 0% {{ opacity: 1 }} {100 / len(frames):.2f}%, 100% {{ opacity: 0 }} }}"
        "@media (prefers-reduced-motion) { .frame { animation: none } }"
    )
    groups = "".join(
        f'<g class="frame" style="animation-delay: {number * SECONDS_A_FRAME}s">{frame}</g>\n'
        for number, frame in enumerate(frames)
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" {box}><style>{style}</style>\n{groups}</svg>\n'


async def take_pictures(homes):
    frames = []
    async with open_screen(size=(132, 36), scope=Scope(homes)) as ui:
        await ui.loaded()
        for name, caption, keys, ready in PICTURES:
            for key in keys:
                await ui.press(key)
                await ui.pilot.pause(1 if key.isdigit() or key == "escape" else 0.05)
            await ui.sees(ready)
            if not name:
                continue
            await ui.pilot.pause(2)
            frames.append(
                self_contained(ui.app.export_screenshot(title=caption, simplify=True), name)
            )
            (FOLDER / f"{name}.svg").write_text(frames[-1], encoding="utf-8")
    (FOLDER / "tour.svg").write_text(recording(frames), encoding="utf-8")


def main(scratch):
    with running_demo(scratch / "demo") as homes:
        asyncio.run(take_pictures(homes))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for variable in [name for name in os.environ if name.startswith(("XDG_", "NO_COLOR"))]:
            del os.environ[variable]
        os.environ["HOME"] = folder
        main(Path(folder))
