"""The keys and the query language, beginning with what is of use where it was asked for."""

from collections import Counter
from collections.abc import Sequence

from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import Page
from codex_browser.ui.draw.blocks import Block, blank, joined, paragraphs, plain, row
from codex_browser.ui.keys import HelpContext, Hint

_SEARCH = [
    ("pool leak", "Sessions with both words, then the closest ones"),
    ("why did it leak", "A question works too, and typos are corrected"),
    ('"pool leak"', "This exact phrase"),
    ("pool OR queue", "Either"),
    ("-pytest -is:exec", "Not this word, or not this filter"),
    ("db/pool.py:32", "The turn that wrote this line"),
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
_ELSEWHERE = [
    ("codex-browser setup", "Optional hooks, and the history for your agents"),
    ("codex-browser --help", "Every command"),
]
_COMMON = keys.HELP.group
_KEYS_WIDTH = 17
_TEXT_WIDTH = 22

Section = tuple[str, Sequence[Block]]


class HelpPage(Page):
    HINTS = ((keys.OPEN, "do it"),)
    OFFERS_HELP = False

    def __init__(self, state: AppState, context: HelpContext) -> None:
        super().__init__(state)
        self._asked_from = context
        self._items = {item.action: item for item in context.items}

    def on_mount(self) -> None:
        blocks: list[Block] = []
        for title, rows in self._sections():
            if rows:
                blocks += [row(plain(title, "bold")), *rows, blank()]
        self.rows.border_title = "Help"
        self.rows.fill(len(blocks), lambda number: [blocks[number]])

    def _sections(self) -> list[Section]:
        # What a common key does depends on the place, so its hint says it best.
        first = [
            (action, word.capitalize() if action.group == _COMMON else action.summary)
            for action, word in self._asked_from.hints
            if action in self._items
        ]
        here = "Here", [block for line in first for block in self._describe(line)]
        groups = self._groups(first)
        if not self._asked_from.has_search:
            return [here, *groups]
        has_several = len(self.state.browser.scope.homes) > 1
        search = "Search", _texts(_SEARCH + _WITH_SEVERAL_HOMES if has_several else _SEARCH)
        elsewhere = "On the command line", _texts(_ELSEWHERE)
        if self._asked_from.is_searching:
            return [search, here, *groups, elsewhere]
        return [here, *groups, search, elsewhere]

    def _groups(self, first: Sequence[Hint]) -> list[Section]:
        """The rest. The groups with most of the first lines lead, and the common keys end it."""
        groups: dict[str, list[Block]] = {}
        for action in self._items:
            if (line := (action, action.summary)) not in first:
                groups.setdefault(action.group, []).extend(self._describe(line))
        counts = Counter(action.group for action, _ in first)
        order = sorted(groups, key=lambda group: (group == _COMMON, -counts[group]))
        return [(group, groups[group]) for group in order]

    def _describe(self, line: Hint) -> list[Block]:
        action, summary = line
        item = self._items[action]
        label = f"  {item.label:{_KEYS_WIDTH}}", "accent"
        reason = paragraphs(item.obstacle or "", "thought", _KEYS_WIDTH + 4)
        meaning = summary, "muted" if item.obstacle else ""
        return [row(joined(label, meaning), value=line), *reason]

    def open(self) -> None:
        if isinstance(line := self.rows.value, tuple):
            action, _ = line
            self.dismiss()
            self.app.call_after_refresh(self._items[action].run)


def _texts(pairs: Sequence[tuple[str, str]]) -> list[Block]:
    return [
        row(joined((f"  {text:{_TEXT_WIDTH}}", "accent"), meaning), value=text)
        for text, meaning in pairs
    ]
