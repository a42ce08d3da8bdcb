"""The smallest pieces of drawing. Session text enters a `Text` only through `display.visible`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import accumulate

from msgspec import Struct
from rich.cells import chop_cells
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import visible

Draw = Callable[[Console, int], Sequence[Text]]  # given the width
Part = str | tuple[str, str]  # a text, with its style

# A block this small is drawn in a few milliseconds, however long the text that it is part of.
CHUNK_CHARACTERS = 4000


class Block(Struct, frozen=True):
    """A few lines of a document, which are drawn only when they come into view."""

    draw: Draw
    value: object = None  # what the cursor is on here; neighbours with an equal value are one item
    text: str = ""  # for finding a hit without drawing


def plain(text: str, style: str = "") -> Text:
    result = Text(visible(text).expandtabs(4))
    result.stylize(style)
    return result


def joined(*parts: Text | Part) -> Text:
    result = Text()
    for part in parts:
        if isinstance(part, Text):
            result.append_text(part)
        else:
            text, style = (part, "") if isinstance(part, str) else part
            result.append(visible(text).expandtabs(4), style)
    return result


def spread(left: Text, right: Text | str, width: int) -> Text:
    """Make one line with `right` at its end. `left` is cut if they do not both fit."""
    if isinstance(right, str):
        right = plain(right, "muted")
    line = left.copy()
    room = max(1, width - right.cell_len - 1 if right else width)
    if room < len(line) == line.cell_len:  # Rich would first look for clusters of characters
        line.plain = f"{line.plain[: room - 1]}…"
    line.truncate(room, overflow="ellipsis", pad=True)
    return line.append(" ").append_text(right) if right else line


def wrapped(text: Text, console: Console, width: int, indent: int = 0) -> list[Text]:
    lines = text.wrap(console, max(4, width - indent), overflow="fold")
    return [Text(" " * indent) + line for line in lines]


def folded(line: Text, width: int) -> list[Text]:
    """Break a line at the edge, as a terminal does, and not between words."""
    if line.cell_len <= width:
        return [line]
    lengths = map(len, chop_cells(line.plain, max(2, width)))
    return list(line.divide(list(accumulate(lengths))[:-1]))


def row(left: Text, right: Text | str = "", value: object = None) -> Block:
    return Block(lambda _, width: [spread(left, right, width)], value, left.plain)


def blank() -> Block:
    return Block(lambda *_: [Text()])


def titled(title: str, is_first: bool, style: str = "bold") -> list[Block]:
    """Make a heading, set off from whatever is above it."""
    heading = row(plain(title, style))
    return [heading] if is_first else [blank(), heading]


def rule(label: Text, value: object = None) -> Block:
    def draw(_: Console, width: int) -> list[Text]:
        line = joined(("── ", "line"), label, (" " + "─" * width, "line"))
        line.truncate(width)
        return [line]

    return Block(draw, value)


def paragraphs(text: str, style: str = "", indent: int = 0, value: object = None) -> list[Block]:
    def draw(chunk: str, console: Console, width: int) -> list[Text]:
        return wrapped(plain(chunk, style), console, width, indent)

    return [Block(partial(draw, chunk), value, chunk) for chunk in chunks(text)]


def chunks(text: str) -> Iterator[str]:
    """Split a text into chunks of whole lines where it can, without their final newlines."""
    start = 0
    end = len(text.rstrip("\n"))
    while start < end:
        stop = min(end, start + CHUNK_CHARACTERS)
        cut = text.rfind("\n", start + 1, stop) if stop < end else -1
        if cut > 0:
            yield text[start:cut]
            start = cut + 1
        else:
            yield text[start:stop]
            start = stop


def counts(added: int, removed: int) -> Text:
    return joined((f"+{added:,}", "good"), " ", (f"−{removed:,}", "bad"))


def gauge_style(left: int) -> str:
    if left <= 15:
        return "bad"
    return "warning" if left <= 35 else "good"


def meter(fraction: float, width: int, style: str) -> Text:
    filled = round(min(max(fraction, 0), 1) * width)
    return joined(("━" * filled, style), ("─" * (width - filled), "line"))
