"""The context that a session had used, as a column for each turn or run of turns."""

from rich.text import Text

from codex_browser.base.display import tokens
from codex_browser.model import Transcript
from codex_browser.ui.draw.text import gauge_style, joined, plain

HEIGHT = 6
AXIS = 7
_WIDEST_COLUMN = 4
_EIGHTHS = " ▁▂▃▄▅▆▇█"


class Chart:
    def __init__(self, transcript: Transcript, width: int) -> None:
        turns, self._agent = transcript.turns, transcript.agent
        room = max(1, width - AXIS)
        count = min(len(turns), room)
        self._width = min(_WIDEST_COLUMN, room // count)
        self._columns = [
            turns[n * len(turns) // count : (n + 1) * len(turns) // count] for n in range(count)
        ]
        self._window = max(
            (t.reading.window or t.reading.tokens or 1 for t in turns if t.reading), default=1
        )

    def turn_at(self, x: int) -> int:
        column = min(max(0, x - AXIS) // self._width, len(self._columns) - 1)
        return self._columns[column][-1].number

    def lines(self, current: int) -> list[Text]:
        labels = {0: tokens(self._window), HEIGHT - 1: "0"}
        rows = [joined((f"{labels.get(n, ''):>5} ", "muted"), ("│", "line")) for n in range(HEIGHT)]
        marks, filled = plain(" " * AXIS), max(1, self._width - 1)
        for turns in self._columns:
            used = max((turn.reading.tokens or 0 for turn in turns if turn.reading), default=0)
            eighths = max(1, round(min(1, used / self._window) * HEIGHT * 8)) if used else 0
            is_current = turns[0].number <= current <= turns[-1].number
            left = self._agent.context_left(used, self._window) or 0
            style = "accent" if is_current else gauge_style(left)
            for number, row in enumerate(rows):
                glyph = _EIGHTHS[min(8, max(0, eighths - 8 * (HEIGHT - 1 - number)))]
                row.append(
                    (glyph * filled).ljust(self._width), "line" if turns[-1].undone else style
                )
            mark = "▲" if is_current else "◆" if any(turn.compactions for turn in turns) else ""
            marks.append(
                mark.center(filled).ljust(self._width), "accent" if is_current else "violet"
            )
        return [*rows, marks]
