"""What Codex remembers, and for each session whether it does and why not."""

import re
import time
from collections.abc import Iterator
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content
from textual.widgets import Input

from codex_browser.display import local_time, one_line
from codex_browser.errors import BrowserError
from codex_browser.index.matching import Matcher
from codex_browser.index.query import Term
from codex_browser.index.words import fold, split
from codex_browser.model import Session
from codex_browser.notes.memories import (
    MemoryFile,
    Settings,
    add_note,
    memory_files,
    memory_settings,
)
from codex_browser.notes.remembering import Remembering, set_memory_mode
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.draw.markdown import markdown_blocks
from codex_browser.ui.draw.text import Block, blank, joined, paragraphs, plain, row
from codex_browser.ui.keys import Action
from codex_browser.ui.layout import Place
from codex_browser.ui.pages.page import Page
from codex_browser.ui.panes.hit_lines import best_line
from codex_browser.ui.view import View

Item = Settings | MemoryFile | Session | str  # a string is a heading

_STATE_STYLES = {"remembered": "good", "failed": "bad", "due": "accent", "queued": "accent"}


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
        sessions = [self._sessions[each] for each in self._verdicts]
        sessions = [
            s for s in sessions if all(word in fold(s.title) for word in fold(query).split())
        ]
        items: list[Item] = [] if query.strip() else [self._settings]
        self._items = items = [
            *items,
            *["Files"] * bool(files),
            *files,
            *["Sessions"] * bool(sessions),
            *sessions,
        ]
        terms = [Term(word, tuple(split(word))) for word in query.split() if split(word)]
        self.rows.matcher = self._detail.matcher = Matcher(terms, {}) if terms else None
        names = (getattr(item, "id", None) or getattr(item, "path", "") for item in items)
        group = next((number for number, name in enumerate(names) if name == wanted), 0)
        if items:
            self.rows.fill(
                len(items),
                partial(self._blocks, items),
                lambda: self.rows.port.show(Place(group), 99),
            )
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
            name = re.sub(
                r"^.*/(\d{4}-\d\d-\d\d)T[\d-]{8}|^skills/", lambda found: found[1] or "", item.name
            )
            return [row(plain(f"  {one_line(name)}"), item.kind.removeprefix("rollout "), number)]
        verdict = self._verdicts[item.id]
        state = plain(verdict.label, _STATE_STYLES.get(verdict.state, "muted"))
        return [row(plain(f"  {item.title}"), state, number)]

    @property
    def _item(self) -> Item | None:
        return self._items[value] if isinstance(value := self.rows.value, int) else None

    def _show_detail(self) -> None:
        item, view = self._item, self._detail
        title = (
            getattr(item, "title", "") if isinstance(item, Session) else getattr(item, "name", "")
        )
        view.border_title = Content(one_line(title or "Settings" * isinstance(item, Settings)))
        blocks = list(self._describe(item))
        view.fill(
            1,
            lambda _: blocks,
            lambda: view.port.show(
                best_line(view.port.layout, 0, None, view.matcher) or Place(0), 3
            ),
        )

    def _describe(self, item: Item | None) -> Iterator[Block]:
        if isinstance(item, Settings):
            for name, value, default in item.beside_defaults():
                shown = plain(str(value).lower(), "accent" if value != default else "")
                yield row(
                    plain(name), joined(shown, (f"  default {str(default).lower():5}", "muted"))
                )
            if item.feature and not self._remembering.has_database:
                yield from [
                    blank(),
                    *paragraphs(
                        "Codex's database cannot be read, so this is what the files say.", "warning"
                    ),
                ]
        elif isinstance(item, MemoryFile):
            linked = [self._sessions[each] for each in item.sessions if each in self._sessions]
            yield from (
                row(plain(f"» {session.title}", "accent"), "session", session) for session in linked
            )
            yield from [blank()] * bool(linked) + _markdown(item)
        elif isinstance(item, Session):
            verdict = self._verdicts[item.id]
            yield row(plain(verdict.label.capitalize(), "bold"))
            yield from paragraphs(verdict.reason)
            if verdict.eligible_at and verdict.state == "failed":
                yield from paragraphs(
                    f"The next attempt is after {local_time(verdict.eligible_at)}."
                )
            for file in (file for file in self._files if file.name == verdict.summary_file):
                yield from [
                    blank(),
                    row(plain(f"» {one_line(file.name)}", "accent"), "", file),
                    blank(),
                    *_markdown(file),
                ]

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
            await working(
                self, "Asking Codex", lambda _: set_memory_mode(self.browser.home, session, enabled)
            )
            self._load(session.id)
            self.tell(
                f"Memory is {'on' if enabled else 'off'} for “{one_line(session.title, 40)}”."
            )


def _markdown(file: MemoryFile) -> list[Block]:
    # A summary's header only names its session, which is linked above it.
    text = file.text.partition("\n\n")[2] if file.session else file.text
    # Other `name: value` lines would run together as one paragraph.
    return markdown_blocks(re.sub(r"(?m)^(\w+: .*)$", r"\1  ", text or file.text), None, 0)
