"""What Codex remembers, and for each session whether it does and why not."""

import time
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.widgets import Input

from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.index.matching import Matcher
from codex_browser.index.query import Term
from codex_browser.index.words import fold, split
from codex_browser.model import Session
from codex_browser.notes.memories import (
    MemoryFile,
    add_note,
    memory_files,
)
from codex_browser.notes.remembering import Remembering, set_memory_mode
from codex_browser.sources.codex.memory_settings import Settings, memory_settings
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.draw import memories as draw
from codex_browser.ui.draw.text import Block, blank, plain, row
from codex_browser.ui.keys import Action
from codex_browser.ui.layout import Place
from codex_browser.ui.pages.page import Page
from codex_browser.ui.panes.hit_lines import best_line
from codex_browser.ui.view import View

Item = Settings | MemoryFile | Session | str  # a string is a heading


class MemoriesPage(Page):
    KIND = "memories"
    HINTS = (
        ("open", "follow"),
        ("search", "search"),
        ("note", "add a note"),
        ("memory_mode", "on/off"),
    )

    def __init__(self, actions: dict[str, Action], session_id: str | None) -> None:
        super().__init__(actions)
        self._first, self._detail = session_id, View(id="detail").add_class("framed")
        self._box = Input(placeholder="Search the memories", compact=True)

    def compose(self) -> ComposeResult:
        yield self._box
        yield Container(self.rows, self._detail, id="memories")
        yield self.keys

    def on_mount(self) -> None:
        self.set_class(self.browser.main.has_class("narrow"), "narrow")
        self.rows.border_title = "Memories"
        try:
            self._load(self._first)
        except BrowserError as error:
            self._items: list[Item] = []
            self._box.disabled = True
            self.rows.say("The memories cannot be read", str(error))

    def _load(self, wanted: str | None) -> None:
        home, self._sessions = self.browser.home, self.browser.main.library.sessions
        self._settings = memory_settings(home)
        self._files = memory_files(home, self._settings)
        self._remembering = Remembering(home, self._settings, time.time())
        self._verdicts = self._remembering.verdicts(self._sessions.values())
        self._list(wanted)

    def _list(self, wanted: str | None = None) -> None:
        query = self._box.value
        files = [file for file in self._files if not query.strip() or any(file.lines_with(query))]
        words, known = fold(query).split(), map(self._sessions.__getitem__, self._verdicts)
        sessions = [each for each in known if all(word in fold(each.title) for word in words)]
        items: list[Item] = [] if query.strip() else [self._settings]
        items += ["Files", *files] if files else []
        items += ["Sessions", *sessions] if sessions else []
        self._items = items
        terms = [Term(word, tuple(split(word))) for word in query.split() if split(word)]
        self.rows.matcher = self._detail.matcher = Matcher(terms, {}) if terms else None
        names = (getattr(item, "id", None) or getattr(item, "path", "") for item in items)
        group = next((number for number, name in enumerate(names) if name == wanted), 0)
        if items:
            self.rows.fill(len(items), partial(self._blocks, items))
            self.rows.go(lambda: self.rows.port.show(Place(group), self.rows.port.height))
        else:
            self.rows.say("No match")
        self._show_detail()

    def _blocks(self, items: list[Item], number: int) -> list[Block]:
        item = items[number]
        if isinstance(item, str):
            return [blank()] * bool(number) + [row(plain(item, "bold"))]
        if isinstance(item, Settings):
            return [row(plain("Settings", "bold"), "on" if item.feature else "off", number)]
        if isinstance(item, MemoryFile):
            return [draw.file_row(item, number)]
        return [draw.session_row(item, self._verdicts[item.id], number)]

    @property
    def _item(self) -> Item | None:
        return self._items[value] if isinstance(value := self.rows.value, int) else None

    def _show_detail(self) -> None:
        item, view, title, blocks = self._item, self._detail, "", []
        if isinstance(item, Settings):
            title = "Settings"
            blocks = list(draw.settings_details(item, self._remembering.has_database))
        elif isinstance(item, MemoryFile):
            title, blocks = item.name, list(draw.file_details(item, self._sessions))
        elif isinstance(item, Session):
            title = item.title
            blocks = list(draw.session_details(self._verdicts[item.id], self._files))

        def go_to_hit() -> None:
            view.port.show(best_line(view.port.layout, 0, None, view.matcher) or Place(0), 3)

        view.border_title = Content(one_line(title))
        view.fill(1, lambda _: blocks, go_to_hit)

    def on_view_moved(self) -> None:
        if not self._detail.has_focus:
            self._show_detail()

    def on_input_changed(self) -> None:
        self._list()

    def do_search(self) -> None:
        self.set_focus(self._box)

    def do_back(self) -> None:
        if self.rows.has_focus and not self._box.value:
            self.dismiss()
        elif self._detail.has_focus:
            self.rows.focus()
        else:
            self._box.value = ""
            self.rows.focus()

    def do_open(self) -> None:
        chosen = self._detail.value if self._detail.has_focus else self._item
        if self.focused is self._box:
            self.rows.focus()
        elif isinstance(chosen, Session):
            self.dismiss(chosen.id)
        elif self._detail.has_focus and isinstance(chosen, MemoryFile):
            self._list(chosen.path)
        elif isinstance(chosen, MemoryFile) and chosen.session in self._sessions:
            self.dismiss(chosen.session)
        else:
            self._detail.focus()

    def unavailable(self, action: Action) -> str | None:
        if action.name == "memory_mode" and not isinstance(self._item, Session):
            return "Choose a session first."
        return None

    async def do_note(self) -> None:
        lines = ["Codex merges it into its memories at the next consolidation."]
        if answer := await ask(self, "Add a note", lines, ["Add"], {"Note": ""}):
            self._load(add_note(self.browser.home, answer.values["Note"]))

    async def do_memory_mode(self) -> None:
        if isinstance(session := self._item, Session):
            enabled = not self._remembering.is_enabled(session)
            home, title = self.browser.home, one_line(session.title, 40)
            await working(self, "Asking Codex", lambda _: set_memory_mode(home, session, enabled))
            self._load(session.id)
            self.tell(f"Memory is {'on' if enabled else 'off'} for “{title}”.")
