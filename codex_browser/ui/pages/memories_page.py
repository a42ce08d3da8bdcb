"""The Memories page: what an agent remembers, and for each session whether it does and why not."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from codex_browser.base.display import local_time, one_line
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.integrations import agent_memories
from codex_browser.model import Session
from codex_browser.search.matching import Matcher
from codex_browser.search.query import Term
from codex_browser.search.tokenizer import fold, split
from codex_browser.sources.abilities import MemoryFile, Survey, Verdict
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.base_screen import Handler, Handlers, Page
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.draw.blocks import Block, blank, joined, paragraphs, plain, row, titled
from codex_browser.ui.draw.markdown_blocks import markdown_blocks
from codex_browser.ui.line_view import View
from codex_browser.ui.panes.conversation_pane import best_line
from codex_browser.ui.viewport import Place
from codex_browser.ui.widgets import TextBox

Item = Survey | MemoryFile | Session | str  # for its settings; a string is a heading


class MemoriesPage(Page):
    GROUPS = ("Anywhere", "Memories")
    HINTS = (
        (keys.OPEN, "follow"),
        (keys.SEARCH, "search"),
        (keys.NOTE, "add a note"),
        (keys.MEMORY_MODE, "on/off"),
    )

    def __init__(self, state: AppState, index: IndexedHome, session_id: str | None) -> None:
        super().__init__(state)
        self._home = index
        self._first = session_id
        self._detail = View(id="detail").add_class("framed")
        self._box = TextBox(placeholder="Search the memories", compact=True)

    def handlers(self) -> Handlers:
        def no_session() -> str | None:
            return None if isinstance(self._item, Session) else "Choose a session first."

        return super().handlers() | {
            keys.SEARCH: Handler(lambda: self.set_focus(self._box)),
            keys.NOTE: Handler(self._add_note),
            keys.MEMORY_MODE: Handler(self._switch_memory, no_session),
        }

    def compose(self) -> ComposeResult:
        yield self._box
        yield Container(self.rows, self._detail, id="memories")
        yield self.key_bar

    def on_mount(self) -> None:
        self.rows.border_title = "Memories"
        try:
            self._load(self._first)
        except BrowserError as error:
            self._items: list[Item] = []
            self._box.disabled = True
            self.rows.say("The memories cannot be read", str(error))

    def _load(self, wanted: str | None) -> None:
        self._sessions = self._home.sessions
        self._survey = agent_memories.survey(self._home)
        self._list(wanted)

    def _list(self, wanted: str | None = None) -> None:
        query = self._box.value
        files = [
            file
            for file in self._survey.files
            if not query.strip() or agent_memories.lines_with(file, query)
        ]
        words = fold(query).split()
        known = map(self._sessions.__getitem__, self._survey.verdicts)
        sessions = [
            session for session in known if all(word in fold(session.title) for word in words)
        ]
        items: list[Item] = [] if query.strip() else [self._survey]
        if files:
            items += ["Files", *files]
        if sessions:
            items += ["Sessions", *sessions]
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
            return titled(item, is_first=not number)
        if isinstance(item, Survey):
            return [row(plain("Settings", "bold"), "on" if item.enabled else "off", number)]
        if isinstance(item, MemoryFile):
            return [file_row(item, number)]
        return [session_row(item, self._survey.verdicts[item.id], number)]

    @property
    def _item(self) -> Item | None:
        return self._items[value] if isinstance(value := self.rows.value, int) else None

    def _show_detail(self) -> None:
        item = self._item
        view = self._detail
        title = ""
        blocks = []
        if isinstance(item, Survey):
            title = "Settings"
            blocks = list(settings_details(item))
        elif isinstance(item, MemoryFile):
            title = item.name
            blocks = list(file_details(item, self._sessions))
        elif isinstance(item, Session):
            title = item.title
            blocks = list(session_details(self._survey.verdicts[item.id], self._survey.files))

        def go_to_hit() -> None:
            view.port.show(best_line(view.port.layout, 0, None, view.matcher) or Place(0), 3)

        view.border_title = Content(one_line(title))
        view.fill(1, lambda _: blocks, go_to_hit)

    def on_view_moved(self) -> None:
        if not self._detail.has_focus:
            self._show_detail()

    def on_input_changed(self) -> None:
        self._list()

    def back(self) -> None:
        if self.rows.has_focus and not self._box.value:
            self.dismiss()
        elif self._detail.has_focus:
            self.rows.focus()
        else:
            self._box.value = ""
            self.rows.focus()

    def open(self) -> None:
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

    async def _add_note(self) -> None:
        remark = self._home.source.memories().note_remark
        lines = [remark] if remark else []
        if answer := await ask(self, "Add a note", lines, ["Add"], {"Note": ""}):
            self._load(agent_memories.add_note(self._home, answer.values["Note"]))

    async def _switch_memory(self) -> None:
        if isinstance(session := self._item, Session):
            home = self._home
            allowed = not self._survey.verdicts[session.id].allowed
            label = f"Asking {home.agent.title}"
            await working(self, label, lambda _: agent_memories.allow(home, session, allowed))
            self._load(session.id)
            self.tell(
                f"Memory is {'on' if allowed else 'off'} for “{one_line(session.title, 40)}”."
            )


_STATE_STYLES = {"remembered": "good", "failed": "bad", "due": "accent", "queued": "accent"}


def file_row(file: MemoryFile, value: object) -> Block:
    name = file.short_name or file.name
    return row(plain(f"  {one_line(name)}"), file.kind.rpartition(" ")[2], value)


def session_row(session: Session, verdict: Verdict, value: object) -> Block:
    state = plain(verdict.label, _STATE_STYLES.get(verdict.state, "muted"))
    return row(plain(f"  {session.title}"), state, value)


def settings_details(survey: Survey) -> Iterator[Block]:
    for setting in survey.settings:
        value = str(setting.value).lower()
        default = str(setting.default).lower()
        shown = plain(value, "accent" if setting.value != setting.default else "")
        yield row(plain(setting.name), joined(shown, (f"  default {default:5}", "muted")))
    if survey.caveat:
        yield blank()
        yield from paragraphs(survey.caveat, "warning")


def file_details(file: MemoryFile, sessions: Mapping[str, Session]) -> Iterator[Block]:
    if linked := [sessions[key] for key in file.sessions if key in sessions]:
        for session in linked:
            yield row(plain(f"» {session.title}", "accent"), "session", session)
        yield blank()
    yield from _markdown(file)


def session_details(verdict: Verdict, files: Sequence[MemoryFile]) -> Iterator[Block]:
    yield row(plain(verdict.label.capitalize(), "bold"))
    yield from paragraphs(verdict.reason)
    if verdict.eligible_at and verdict.state == "failed":
        yield from paragraphs(f"The next attempt is after {local_time(verdict.eligible_at)}.")
    for file in files:
        if file.name == verdict.summary_file:
            link = row(plain(f"» {one_line(file.name)}", "accent"), "", file)
            yield from (blank(), link, blank(), *_markdown(file))


def _markdown(file: MemoryFile) -> list[Block]:
    text = file.text.removeprefix(file.header).lstrip("\n")  # its session is linked above it
    # Other `name: value` lines would run together as one paragraph.
    return markdown_blocks(re.sub(r"(?m)^(\w+: .*)$", r"\1  ", text or file.text), None, 0)
