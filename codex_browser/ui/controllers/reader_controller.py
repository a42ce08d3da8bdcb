"""Reading the open session: its panes, its turns, and finding text in it."""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.search.searcher import Search
from codex_browser.service import moving
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import NO_SESSION, Controller, Target
from codex_browser.ui.dialogs import ask
from codex_browser.ui.panes.changes_pane import Changes
from codex_browser.ui.panes.conversation_pane import Conversation, Option, Tools
from codex_browser.ui.panes.review_pane import ReviewPane


class ReaderController(Controller):
    _last_copied: tuple[list[str], int] = ([], 0)  # some pieces of code, and which of them

    def handlers(self) -> Handlers:
        reader = self.screen.reader
        handlers = {
            keys.PREVIOUS_TURN: self._in_reader(partial(reader.step_turn, -1)),
            keys.NEXT_TURN: self._in_reader(partial(reader.step_turn, 1)),
            keys.PREVIOUS_HIT: self._in_reader(partial(reader.seek, -1)),
            keys.NEXT_HIT: self._in_reader(partial(reader.seek, 1)),
            keys.OPEN_ALL: self._in_reader(self.toggle_all_calls),
            keys.REASONING: self._in_reader(partial(self.toggle, Conversation, "reasoning")),
            keys.INJECTED: self._in_reader(partial(self.toggle, Conversation, "context")),
            keys.FAILURES: self._in_reader(partial(self.toggle, Tools, "failures")),
            keys.DIFF_VIEW: self._in_reader(self.next_diff_view),
            keys.SIDE_BY_SIDE: self._in_reader(self.toggle_side_by_side),
            keys.ZOOM: self._in_reader(self.screen.toggle_zoom, takes_focus=True),
            keys.CAUSE: self._in_reader(self.go_to_cause),
            keys.COPY_CODE: Handler(self.copy_code, self._why_nothing_to_read),
            keys.FIND: self.on_session(self.find),
            keys.GO_TO_TURN: self.on_session(self.go_to_turn),
            keys.REPOSITORY: self.on_session(self.locate_repository),
        }
        for pane in reader.panes:
            open_pane = partial(reader.choose, type(pane))
            handlers[pane.ACTION] = self._in_reader(open_pane, takes_focus=True)
        return handlers

    def _in_reader(self, step: Callable[[], object], takes_focus: bool = False) -> Handler:
        return Handler(partial(self._run_in_reader, step, takes_focus), self._why_nothing_to_read)

    def _run_in_reader(self, step: Callable[[], object], takes_focus: bool) -> None:
        screen = self.screen
        screen.preview()
        step()
        if takes_focus or screen.reading or screen.has_class("narrow"):
            screen.go_to(screen.reader.pane.focused_view)

    def _why_nothing_to_read(self) -> str | None:
        # While the list is filling, the first session opens in the pane that was asked for.
        if self.screen.session or self.screen.is_filling:
            return None
        return NO_SESSION

    def toggle(self, pane: type[Conversation], option: Option) -> None:
        self.screen.reader.choose(pane).toggle(option)

    def toggle_all_calls(self) -> None:
        self.screen.reader.switch_to_calls().toggle("open_all")

    def next_diff_view(self) -> None:
        """Go to the next view of the diff. After the session's own comes the working tree."""
        reader = self.screen.reader
        if isinstance(reader.pane, ReviewPane):
            reader.choose(Changes)
        elif not reader.choose(Changes).next_view():
            reader.choose(ReviewPane)

    def go_to_cause(self) -> None:
        if session_id := self.screen.reader.go_to_cause():
            self.screen.select(session_id)

    def toggle_side_by_side(self) -> None:
        self.screen.reader.choose(Changes).toggle_sides()

    def copy_code(self) -> None:
        """Copy the command or the code block at the cursor. Pressed again, it takes the next."""
        pieces = self._code_at_cursor()
        if not pieces:
            raise BrowserError("There is no command or code here. Move to one in the conversation.")
        earlier, position = self._last_copied
        position = (position + 1) % len(pieces) if pieces == earlier else 0
        self._last_copied = (pieces, position)
        what = f"“{one_line(pieces[position], 50)}”"
        if len(pieces) > 1:
            key = self.state.keymap.hint(keys.COPY_CODE)
            what += f", {position + 1} of {len(pieces)}. {key} takes the next."
        self.screen.copy(pieces[position], what)

    def _code_at_cursor(self) -> list[str]:
        self.screen.preview()
        pane = self.screen.reader.pane
        return pane.code_at_cursor() if isinstance(pane, Conversation) else []

    async def find(self, target: Target) -> None:
        answer = await ask(self.screen, "Find in this session", (), ["Find"], {"Text": ""})
        if answer is None:
            return
        search = await asyncio.to_thread(self._search_for, answer.values["Text"])
        if self.is_still_selected(target):
            self.screen.reader.find(search)
            self.screen.read()

    def _search_for(self, text: str) -> Search | None:
        search = self.browser.searcher.search(text)
        # Asking for the matcher here keeps the index's work out of the screen's thread.
        return search if search.query.terms and search.matcher else None

    async def go_to_turn(self, target: Target) -> None:
        transcript = await self.transcript_of(target.session)
        if not transcript.turns:
            raise BrowserError("This session has no turns yet.")
        title = f"Go to a turn, from 1 to {len(transcript.turns):,}"
        answer = await ask(self.screen, title, (), ["Go"], {"Turn": ""})
        if answer is None:
            return
        typed = answer.values["Turn"].strip()
        if not re.fullmatch(r"[0-9]{1,9}", typed):
            raise BrowserError(f"A turn is a number, not “{typed}”.")
        if self.is_still_selected(target):
            self.screen.reader.go_to_turn(transcript.turn(int(typed)).number)
            self.screen.go_to(self.screen.reader.pane.focused_view)

    async def locate_repository(self, target: Target) -> None:
        """Ask where the repository is. That is remembered if the session's own folder is gone."""
        session = target.session
        transcript = await self.transcript_of(session)
        likely = await asyncio.to_thread(moving.likely_move, transcript)
        has_moved = moving.is_lost(session) or bool(session.moved_from)
        lines = [moving.evidence(likely)] if likely else []
        if has_moved:
            lines.append("It is remembered for every session that ran there.")
        suggested = likely.new if likely else target.repository or session.cwd or ""
        title = "Where is the repository now?"
        answer = await ask(self.screen, title, lines, ["Use it"], {"Directory": suggested})
        if answer is None:
            return
        if has_moved:
            await self.remember_move(transcript, answer.values["Directory"])
        self.state.repositories[session.id] = answer.values["Directory"]
        pane = self.screen.reader.pane
        (pane if isinstance(pane, ReviewPane) else self.screen.reader.switch(Changes)).reload()
        self.screen.read()
