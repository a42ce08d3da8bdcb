"""Reviewing the working tree: remarks on its lines, sending them, the editor and the base."""

import asyncio
import os
from collections.abc import Callable, Collection
from functools import partial

from msgspec.structs import replace

from codex_browser.base import editor
from codex_browser.base.display import one_line, plural, visible
from codex_browser.base.errors import BrowserError
from codex_browser.changes import remarks as remarking
from codex_browser.changes.remarks import PlacedRemark
from codex_browser.changes.working_tree import branch_point, usual_base
from codex_browser.service.paste_reply import Delivery
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import Controller
from codex_browser.ui.controllers.launch_controller import LaunchController
from codex_browser.ui.dialogs import ask
from codex_browser.ui.draw.review_blocks import ReviewDocument
from codex_browser.ui.panes.review_pane import ReviewPane

_SAVE = "Save"
_REMOVE = "Remove"
_REMOVE_ALL = "Remove all"
_LONGEST_TITLE = 40


class ReviewController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.REMARK: self._in_review(self.remark),
            keys.SEND_REMARKS: self._in_review(self.send),
            keys.EDIT: self._in_review(self.edit),
            keys.BASE: self._in_review(self.choose_base),
        }

    @property
    def _pane(self) -> ReviewPane:
        return self.screen.reader.pane_of(ReviewPane)

    def _in_review(self, run: Callable[[ReviewDocument], object]) -> Handler:
        def run_on_document() -> object:
            return run(self._pane.document) if self._pane.document else None

        return Handler(run_on_document, self._why_not_reviewing)

    def _why_not_reviewing(self) -> str | None:
        self.screen.preview()
        if self.screen.reader.pane is not self._pane:
            return f"Open the uncommitted work first, with {self.state.keymap.hint(keys.REVIEW)}."
        return None if self._pane.document else "The working tree has not been read."

    # Remarks

    async def remark(self, document: ReviewDocument) -> None:
        """Add a remark at the cursor, or change the one that is there."""
        pane = self._pane
        position = pane.position
        known = pane.remark
        if known:
            placed = next(shown for shown in document.remarks if shown.remark == known)
        elif position:
            placed = PlacedRemark(remarking.new_remark(document.review, position, ""), position)
        else:
            raise BrowserError("There is no line here to remark on.")
        buttons = [_SAVE, _REMOVE] if known else [_SAVE]
        if known and len(document.remarks) > 1:
            buttons.append(_REMOVE_ALL)
        title = f"Remark on {remarking.location(document.review, placed)}"
        code = remarking.quoted_code(document.review, placed, most_lines=4)
        fields = {"Remark": placed.remark.text}
        store = _store_of(document)
        answer = await ask(self.screen, title, [code] if code else [], buttons, fields)
        if answer is None:
            return
        text = answer.values["Remark"].strip()
        if answer.button == _REMOVE_ALL:
            store.remove([placed.remark for placed in document.remarks])
        elif answer.button == _SAVE and text:
            try:
                store.save(replace(placed.remark, text=text))
            except BrowserError:
                self.screen.copy(visible(text), "the remark, which is not saved")
                raise
        elif known:
            store.remove([known])
        pane.reload_remarks()

    async def send(self, document: ReviewDocument) -> None:
        """Send one session its remarks. They are kept unless they reach it."""
        if not document.remarks:
            key = self.state.keymap.hint(keys.REMARK)
            raise BrowserError(f"There are no remarks to send. {key} leaves one on a line.")
        sessions = self.browser.sessions
        fallback = self.target().session.id
        groups = remarking.by_session(document.review, document.remarks, sessions, fallback)
        session_id = await self._recipient(groups)
        if session_id is None:
            return
        store = _store_of(document)
        message = remarking.message(document.review, groups[session_id])
        delivery = await LaunchController(self.screen).say(sessions[session_id], message)
        if delivery in (Delivery.RESUMED, Delivery.PASTED):
            store.remove([placed.remark for placed in groups[session_id]])
            self._pane.reload()

    async def _recipient(self, groups: dict[str, list[PlacedRemark]]) -> str | None:
        """Return the only session with remarks, or else ask which one."""
        if len(groups) == 1:
            return next(iter(groups))
        choices = {str(number): session_id for number, session_id in enumerate(groups, 1)}
        lines = [
            f"{number}  {self._described(session_id, groups[session_id])}"
            for number, session_id in choices.items()
        ]
        title = "Several sessions wrote these lines. Whose remarks go first?"
        answer = await ask(self.screen, title, lines, list(choices))
        return choices[answer.button] if answer else None

    def _described(self, session_id: str, remarks: Collection[PlacedRemark]) -> str:
        session = self.browser.sessions[session_id]
        title = one_line(session.title, _LONGEST_TITLE)
        return " · ".join(
            [title, *self.state.homes.origin(session), plural(len(remarks), "remark")]
        )

    # The editor and the base

    def edit(self, document: ReviewDocument) -> None:
        position = self._pane.position
        if position is None:
            raise BrowserError("There is no line here to open.")
        file = document.review.files[position.file]
        path = os.path.join(document.review.repository.root, file.diff.path)
        if not os.path.isfile(path):
            raise BrowserError(f"{one_line(file.diff.path)} is not a file in the working tree.")
        try:
            self.in_terminal(partial(editor.edit, path, remarking.line_on_disk(file, position)))
        finally:
            self._pane.reload()

    async def choose_base(self, document: ReviewDocument) -> None:
        repository = document.review.repository
        offered = "" if self._pane.base else await asyncio.to_thread(usual_base, repository)
        lines = ["It adds the commits since that branch. Empty is for uncommitted work alone."]
        title = "Compare with a base branch"
        answer = await ask(self.screen, title, lines, ["Compare"], {"Base": offered})
        if answer is None:
            return
        base = answer.values["Base"].strip() or None
        if base:  # a mistyped name is refused here, so that the view stays
            await asyncio.to_thread(branch_point, repository, base)
        self._pane.compare_with(base)


def _store_of(document: ReviewDocument) -> remarking.Remarks:
    """Return its own remarks. The pane may lose the review, or show another, behind a dialog."""
    return remarking.Remarks(remarking.checkout_of(document.review.repository))
