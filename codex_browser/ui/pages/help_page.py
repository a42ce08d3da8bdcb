"""The Help page: the keys and the query language, in as many columns as there is room for."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import Page
from codex_browser.ui.draw.blocks import Block, joined, plain, spread, wrapped
from codex_browser.ui.keys import HelpContext

_COLUMN_WIDTH = 50
_COLUMN_GAP = 2
_WIDEST_LABEL = 20
_COMMON = keys.HELP.group


class Entry(Struct, frozen=True):
    label: str  # the keys to press, or the text to type
    meaning: str
    is_available: bool = True


class Section(Struct, frozen=True):
    title: str
    entries: Sequence[Entry]


_SEARCH = [
    Entry("pool leak", "Both words, then the closest"),
    Entry("why did it leak", "A question, typos and all"),
    Entry('"pool leak"', "This exact phrase"),
    Entry("pool OR queue", "Either"),
    Entry("-pytest -is:fork", "Not this word or filter"),
    Entry("db/pool.py:32", "The turn that wrote this line"),
    Entry("b484e07", "Those that name this commit"),
    Entry("repo: branch:", "Where it ran; also model: tag:"),
    Entry("file:pool.py", "Those that changed this file"),
    Entry("in:output", "Or prompt, answer, reasoning, command, patch"),
    Entry("after:7d before:", "Or monday, 2026-03-02"),
    Entry("on:yesterday", "With a turn on that day"),
    Entry("size:>10mb", "On disk"),
    Entry("is:archived", "Or waiting, live, pinned, fork, subagent, failed, failing"),
]
_SEVERAL_HOMES = Entry("agent: home:", "Whose it is, and where it is")
_COMMAND_LINE = Section(
    "On the command line",
    [
        Entry("codex-browser setup", "Optional hooks and MCP"),
        Entry("codex-browser --help", "Every command"),
    ],
)


class HelpPage(Page):
    OFFERS_HELP = False

    def __init__(self, state: AppState, asked_from: HelpContext) -> None:
        super().__init__(state)
        self._asked_from = asked_from
        self._items = {item.action: item for item in asked_from.items}

    def on_mount(self) -> None:
        self.rows.border_title = "Help"
        if any(item.obstacle for item in self._items.values()):
            self.rows.border_subtitle = "dim keys are not available now, and say why when pressed"
        self.rows.fill(1, lambda _: [Block(self._draw)])

    def _draw(self, console: Console, width: int) -> list[Text]:
        count = max(1, (width + _COLUMN_GAP) // (_COLUMN_WIDTH + _COLUMN_GAP))
        column_width = (width + _COLUMN_GAP) // count - _COLUMN_GAP
        # In three columns everything is in view, so nothing need be repeated at the top.
        sections = [
            _section_lines(section, console, column_width)
            for section in self._sections(with_hints=count < 3)
            if section.entries
        ]
        return _side_by_side(_columns(sections, count), column_width)

    def _sections(self, with_hints: bool) -> list[Section]:
        """Return the sections, beginning with what is of use where help was asked for."""
        sections = self._groups()
        if with_hints:
            sections.insert(0, self._here())
        if not self._asked_from.has_search:
            return sections
        has_several_homes = len(self.state.browser.scope.homes) > 1
        search = Section("Search", [*_SEARCH, _SEVERAL_HOMES] if has_several_homes else _SEARCH)
        if self._asked_from.is_searching:
            return [search, *sections, _COMMAND_LINE]
        return [*sections, search, _COMMAND_LINE]

    def _entry(self, action: keys.Action, meaning: str) -> Entry:
        item = self._items[action]
        return Entry(item.label, meaning, item.obstacle is None)

    def _here(self) -> Section:
        entries = []
        for action, word in self._asked_from.hints:
            if action in self._items:
                # What a common key does depends on the place, so its hint says it best.
                meaning = word.capitalize() if action.group == _COMMON else action.summary
                entries.append(self._entry(action, meaning))
        return Section("Here", entries)

    def _groups(self) -> list[Section]:
        """Return the groups of actions: those with the most hints first, the common keys last."""
        groups: dict[str, list[Entry]] = {}
        for action in self._items:
            groups.setdefault(action.group, []).append(self._entry(action, action.summary))
        hinted = Counter(action.group for action, _ in self._asked_from.hints)
        order = sorted(groups, key=lambda group: (group == _COMMON, -hinted[group]))
        return [Section(group, groups[group]) for group in order]


def _section_lines(section: Section, console: Console, width: int) -> list[Text]:
    label_width = min(_WIDEST_LABEL, max(len(entry.label) for entry in section.entries))
    wrap = partial(wrapped, console=console)
    lines = [plain(section.title, "bold")]
    for entry in section.entries:
        label = plain(entry.label, "accent" if entry.is_available else "muted")
        meaning = plain(entry.meaning, "" if entry.is_available else "muted")
        labels = wrap(label, width=label_width)
        meanings = wrap(meaning, width=width - label_width - 2)
        for left, right in zip_longest(labels, meanings, fillvalue=Text()):
            lines.append(joined(spread(left, "", label_width), "  ", right))
    return lines


def _columns(sections: Sequence[list[Text]], count: int) -> list[list[Text]]:
    """Share whole sections among columns of about one height, as far as may be in their order."""
    heights = [0] * count
    column_of = {}
    for number in sorted(range(len(sections)), key=lambda number: -len(sections[number])):
        shortest = heights.index(min(heights))
        column_of[number] = shortest
        heights[shortest] += len(sections[number]) + 1
    columns: dict[int, list[Text]] = {}
    for number, section in enumerate(sections):
        column = columns.setdefault(column_of[number], [])
        column += [Text(), *section] if column else section
    return list(columns.values())


def _side_by_side(columns: Sequence[Sequence[Text]], width: int) -> list[Text]:
    gap = Text(" " * _COLUMN_GAP)
    lines = []
    for cells in zip_longest(*columns, fillvalue=Text()):
        lines.append(gap.join(spread(cell, "", width) for cell in cells))
    return lines
