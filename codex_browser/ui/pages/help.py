"""Every key, and the query language."""

from itertools import groupby

from codex_browser.ui.draw.text import Block, blank, joined, plain, row
from codex_browser.ui.keyed import KeyedScreen
from codex_browser.ui.keys import Action
from codex_browser.ui.pages.page import Page

_SEARCH = [
    ("pool leak", "Both words, anywhere in a session; typos are corrected"),
    ('"pool leak"', "This exact phrase"),
    ("-pytest", "Not this word"),
    ("repo: branch: model:", "Where and with what it ran"),
    ("file:pool.py", "Sessions that changed this file"),
    ("in:output", "Or prompt, answer, reasoning, command, patch"),
    ("after:7d before:", "Or yesterday, 2026-03-02"),
    ("size:>10mb", "On disk"),
    ("is:archived", "Or live, fork, subagent, failed, pinned, imported"),
]


class HelpPage(Page):
    HINTS = (("down", "scroll"), ("open", "do it"))

    def __init__(self, actions: dict[str, Action], origin: KeyedScreen) -> None:
        super().__init__(actions)
        self._all, self._origin = actions, origin

    def on_mount(self) -> None:
        blocks: list[Block] = []
        here = sorted(
            self._all.values(), key=lambda action: action.name not in self._origin.actions
        )
        for group, actions in groupby(here, lambda action: action.group):
            blocks += [row(plain(group, "bold")), *map(self._row, actions), blank()]
        blocks.append(row(plain("Search", "bold")))
        blocks += [
            row(joined((f"  {text:21}", "accent"), meaning), "", text) for text, meaning in _SEARCH
        ]
        self.rows.border_title = "Help"
        self.rows.fill(len(blocks), lambda number: [blocks[number]])

    def _row(self, action: Action) -> Block:
        reason = self._origin.unavailable(action) if action.name in self._origin.actions else None
        summary = (action.summary, "muted" if reason else "")
        return row(
            joined((f"  {action.label:17}", "accent"), summary, (f"  {reason or ''}", "thought")),
            "",
            action,
        )

    def do_open(self) -> None:
        if isinstance(action := self.rows.value, Action) and action.name in self._origin.actions:
            self.dismiss()
            self._origin.call_after_refresh(self._origin.action_run, action.name)
