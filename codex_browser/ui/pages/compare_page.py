"""Two sessions side by side, above the diff between their results."""

from functools import partial

from rich.console import Console
from rich.text import Text
from textual.app import ComposeResult

from codex_browser.service.comparing import Attempt, Comparison
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import BaseScreen
from codex_browser.ui.draw.blocks import (
    Block,
    blank,
    joined,
    paragraphs,
    plain,
    rule,
    spread,
    titled,
)
from codex_browser.ui.draw.diff_blocks import diff_blocks, file_counts, file_label
from codex_browser.ui.line_view import View

_NAME_COLUMNS = 9
_WIDE_COLUMNS = 120  # from which the diff is side by side
_CHECK_STYLES = {"passed": "good", "failed": "bad"}


class ComparePage(BaseScreen):
    def __init__(self, state: AppState, comparison: Comparison) -> None:
        super().__init__(state)
        self._comparison = comparison
        self._text = View().add_class("framed")
        self._side_by_side: bool | None = None

    def compose(self) -> ComposeResult:
        yield self._text
        yield self.key_bar

    def on_mount(self) -> None:
        self.app.clear_notifications()
        self._text.border_title = "Compare"
        self._text.focus()
        self.show_hints([(keys.BACK, "back"), (keys.DOWN, "down"), (keys.UP, "up")])

    def on_resize(self) -> None:
        is_wide = self.size.width >= _WIDE_COLUMNS
        if is_wide != self._side_by_side:
            self._side_by_side = is_wide
            self._show(is_wide)

    def _show(self, side_by_side: bool) -> None:
        comparison = self._comparison
        left = _column(comparison.first)
        right = _column(comparison.second)
        blocks = [Block(partial(_draw_row, name, left[name], right[name])) for name in left]
        blocks += titled(comparison.heading, is_first=False)
        for note in comparison.notes:
            blocks += paragraphs(note, "muted")
        for file in comparison.net:
            blocks += [blank(), rule(joined(file_label(file, "bold"), "  ", file_counts(file)))]
            blocks += diff_blocks(file.hunks, file.path, None, side_by_side)
        self._text.fill(1, lambda _: blocks)


def _column(attempt: Attempt) -> dict[str, Text]:
    cells = {name: plain(text) for name, text in attempt.facts().items()}
    cells["Session"].stylize("bold")
    check = attempt.last_check
    cells["Check"].stylize(_CHECK_STYLES.get(check[0], "warning") if check else "muted")
    return cells


def _draw_row(name: str, left: Text, right: Text, _: Console, width: int) -> list[Text]:
    """Draw a row of the table. Its right column starts where that of the diff does."""
    middle = (width + 1) // 2
    if width < _WIDE_COLUMNS:
        middle = (width + _NAME_COLUMNS) // 2
    label = plain(name.ljust(_NAME_COLUMNS), "muted")
    first = spread(joined(label, left), "", middle - 2)
    return [joined(first, "  ", spread(right, "", width - middle))]
