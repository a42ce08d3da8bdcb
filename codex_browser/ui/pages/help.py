"""Every key, and the query language."""

from collections.abc import Sequence
from itertools import groupby

from codex_browser.ui import keys
from codex_browser.ui.draw.text import Block, blank, joined, paragraphs, plain, row
from codex_browser.ui.keymap import Offer
from codex_browser.ui.keys import Action
from codex_browser.ui.pages.page import Page
from codex_browser.ui.state import AppState

_SEARCH = [
    ("pool leak", "Sessions with both words, then the closest ones"),
    ("why did it leak", "A question works too, and typos are corrected"),
    ('"pool leak"', "This exact phrase"),
    ("pool OR queue", "Either"),
    ("-pytest -is:exec", "Not this word, or not this filter"),
    ("b484e07", "Sessions that name this commit"),
    ("repo: branch: model:", "Where and with what it ran"),
    ("file:pool.py", "Sessions that changed this file"),
    ("in:output", "Or prompt, answer, reasoning, command, patch"),
    ("after:7d before:", "Or yesterday, monday, 2026-03-02"),
    ("on:yesterday", "With a turn then; or on:2026-03-02..2026-03-06"),
    ("size:>10mb", "On disk"),
    ("is:archived", "Or live, fork, subagent, exec, pinned, imported"),
    ("is:failed is:failing", "Its last turn failed, or its last check"),
]
_WITH_SEVERAL_HOMES = [("agent: home:", "Whose it is, and where it is kept")]
_KEYS_WIDTH = 17


class HelpPage(Page):
    HINTS = ((keys.DOWN, "scroll"), (keys.OPEN, "do it"))

    def __init__(self, state: AppState, offers: Sequence[Offer]) -> None:
        """`offers` are those of the screen that it was opened from."""
        super().__init__(state)
        self._offers = {offer.action: offer for offer in offers}

    def on_mount(self) -> None:
        blocks: list[Block] = []
        ordered = sorted(self.state.actions, key=lambda action: action not in self._offers)
        for group, actions in groupby(ordered, lambda action: action.group):
            described = [block for action in actions for block in self._describe(action)]
            blocks += [row(plain(group, "bold")), *described, blank()]
        blocks.append(row(plain("Search", "bold")))
        has_several = len(self.state.browser.scope.homes) > 1
        for text, meaning in _SEARCH + _WITH_SEVERAL_HOMES if has_several else _SEARCH:
            blocks.append(row(joined((f"  {text:21}", "accent"), meaning), value=text))
        self.rows.border_title = "Help"
        self.rows.fill(len(blocks), lambda number: [blocks[number]])

    def _describe(self, action: Action) -> list[Block]:
        obstacle = self._offers[action].obstacle if action in self._offers else None
        label = f"  {self.state.keymap.label(action):{_KEYS_WIDTH}}"
        summary = action.summary, "muted" if obstacle else ""
        reason = paragraphs(obstacle or "", "thought", _KEYS_WIDTH + 4)
        return [row(joined((label, "accent"), summary), value=action), *reason]

    def open(self) -> None:
        if isinstance(action := self.rows.value, Action) and action in self._offers:
            self.dismiss()
            self.app.call_after_refresh(self._offers[action].run)
