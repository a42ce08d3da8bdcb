"""The working tree as it is now: its files, and under them the diff with a line cursor."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec import Struct
from textual.app import ComposeResult
from textual.content import Content

from codex_browser.base.cancelling import Cancelled
from codex_browser.base.display import one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes import remarks as remarking
from codex_browser.changes.authors import Author
from codex_browser.changes.remarks import PlacedRemark, Position, Remark, Remarks
from codex_browser.changes.review import CUT_SHORT, Review, review_for
from codex_browser.model import Transcript
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw.blocks import joined, plain
from codex_browser.ui.draw.review_blocks import ReviewDocument
from codex_browser.ui.line_view import Rows
from codex_browser.ui.panes.base_pane import Pane
from codex_browser.ui.viewport import Place
from codex_browser.ui.widgets import Bar
from codex_browser.ui.worker import Worker


class _Loaded(Struct, frozen=True):
    review: Review
    store: Remarks
    remarks: Sequence[PlacedRemark]
    problem: str = ""  # why the remarks cannot be read


class ReviewPane(Pane):
    """A view of Changes, and shown under its tab."""

    ACTION = keys.REVIEW
    TAB = keys.CHANGES
    HINTS = (
        (keys.REMARK, "remark"),
        (keys.SEND_REMARKS, "send"),
        (keys.OPEN, "why"),
        (keys.EDIT, "edit"),
        (keys.BASE, "base"),
    )

    def __init__(self, state: AppState) -> None:
        super().__init__(state)
        self._heading = Bar(id="review-heading")
        self._files = Rows(id="review-files")
        self.view = Rows(id="review-diff")
        self._show_files(False)
        self.document: ReviewDocument | None = None
        self.base: str | None = None
        self._loaded: _Loaded | None = None
        self._is_placed = False  # the cursor, for this session
        self._worker = Worker(self, self._take, self._fail)

    def compose(self) -> ComposeResult:
        yield self._heading
        yield self._files
        yield self.view

    def on_mount(self) -> None:
        self.watch(self.app, "app_focus", self._reload_on_return, init=False)

    def _reload_on_return(self, has_focus: bool) -> None:
        """Reload when the window regains focus: the person may have edited or committed."""
        if has_focus and self.display:
            self.reload()

    # What the cursor is on

    @property
    def position(self) -> Position | None:
        if self.focused_view is self._files and isinstance(self._files.value, int):
            return Position(self._files.value)
        return self.view.value if isinstance(self.view.value, Position) else None

    @property
    def remark(self) -> Remark | None:
        return self.document.remark_at(self.position or self.view.value) if self.document else None

    @property
    def author(self) -> Author | None:
        if self.document and (position := self.position):
            return remarking.author_at(self.document.review, position)
        return None

    @property
    def turn(self) -> int | None:
        author = self.author
        return author.turn if author and self._is_ours(author) else None

    def _is_ours(self, author: Author | None) -> bool:
        return bool(author and self.transcript and author.session.id == self.transcript.session.id)

    # Loading

    def open(self, transcript: Transcript, turn: int) -> None:
        earlier = self.transcript.session if self.transcript else None
        session = transcript.session
        if earlier is None or earlier.cwd != session.cwd:
            self.clear("Reading the working tree…")
            self.base = None
        self.transcript = transcript
        if earlier is None or earlier.id != session.id:
            self._show_for_another_session()
        self.reload()

    def _show_for_another_session(self) -> None:
        """Move the labels and the cursor at once, or a quick remark would go to the last one."""
        self._is_placed = False
        if self._loaded:
            self._take(self._loaded)
            self._is_placed = False  # its newest work may come with the reload

    def update(self, transcript: Transcript, following: bool) -> None:
        self.transcript = transcript
        self.reload(supersede=False)

    def reload(self, supersede: bool = True) -> None:
        if self.transcript:
            session = self.transcript.session
            directory = self.state.repositories.get(session.id)
            read = partial(review_for, self.state.browser.library, session, directory, self.base)

            def load(_: Cancelled) -> Iterator[_Loaded]:
                review = read()
                yield _with_remarks(review, Remarks(remarking.checkout_of(review.repository)))

            self._worker.submit(load, supersede)

    def compare_with(self, base: str | None) -> None:
        self.base = base
        self._is_placed = False
        self.reload()

    def clear(self, *message: str) -> None:
        super().clear(*message)
        self._worker.cancel()
        self._show_nothing()

    def _fail(self, reason: str) -> None:
        remedy = f"If the repository has moved, press {self.state.keymap.hint(keys.REPOSITORY)}."
        self.view.say("The working tree cannot be shown", reason, remedy)
        self._show_nothing()

    def _show_nothing(self) -> None:
        self.document = None
        self._loaded = None
        if self._files.has_focus:
            self.screen.set_focus(self.view)
        self._show_files(False)

    def _show_files(self, is_shown: bool) -> None:
        """Show the heading and the list of files, or leave the whole pane to a message."""
        self.views = [self._files, self.view] if is_shown else [self.view]
        self.set_class(not is_shown, "no-review")

    # Remarks

    def reload_remarks(self) -> None:
        if loaded := self._loaded:
            self._take(_with_remarks(loaded.review, loaded.store))

    # Showing

    def _take(self, loaded: _Loaded) -> None:
        if not self.transcript:
            return
        review = loaded.review
        position = self._position_in(review)
        row = self._cursor_row if self._is_placed else self.view.port.height // 3
        is_empty = not (review.files or loaded.remarks)
        if is_empty:
            key = self.state.keymap.hint(keys.BASE)
            self.view.say(review.nothing, f"{key} compares with a base branch.")
            self._show_nothing()
        self._loaded = loaded
        self.document = ReviewDocument(review, loaded.remarks, self.transcript.session.id)
        if is_empty:
            return
        self._is_placed = True
        self._show_files(True)
        self._show_heading(loaded)
        self._files.styles.height = len(review.files)
        self._files.fill(len(review.files), self.document.file_blocks)
        self.view.fill(self.document.group_count, self.document.diff_blocks)
        if position:
            self.view.go(partial(self._show_line, position, row))
        self._follow_diff()

    @property
    def _cursor_row(self) -> int:
        port = self.view.port
        return next((row for row, place in enumerate(port.rows) if port.is_current(place)), 0)

    def _position_in(self, review: Review) -> Position | None:
        """Return where the cursor belongs in a new review: on its line, or this session's first."""
        position = self.view.value
        if self.document and isinstance(position, Position):
            earlier = self.document.review
            if self._is_placed or self._is_ours(remarking.author_at(earlier, position)):
                return remarking.follow(position, earlier, review)
        return _first_change(review, self.transcript.session.id if self.transcript else "")

    def _show_heading(self, loaded: _Loaded) -> None:
        review = loaded.review
        count = plural(len(review.files), "file")
        note = f" · {CUT_SHORT}" if review.is_cut_short else ""
        left = joined((one_line(review.subject), "bold"), (f" · {count}{note}", "muted"))
        if loaded.problem:
            self._heading.set(joined(left, (f" · {one_line(loaded.problem)}", "bad")))
        else:
            remarks = plural(len(loaded.remarks), "remark") if loaded.remarks else ""
            self._heading.set(left, plain(remarks, "accent"))

    def _show_line(self, position: Position, row: int) -> None:
        if self.document:
            port = self.view.port
            group = bisect_right(self.document.starts, position) - 1
            block = next(iter(port.layout.blocks_of(group, position)), 0)
            port.show(Place(group, block), row)
            port.scroll_into_view()

    def go_to_turn(self, turn: int) -> None:
        if self.document and self.transcript:
            position = _first_change(self.document.review, self.transcript.session.id, turn)
            if position:
                self.view.go(partial(self._show_line, position, self.view.port.height // 3))
                self._follow_diff()

    def on_view_moved(self) -> None:
        if self.focused_view is self._files and (position := self.position):
            self.view.go(partial(self._show_line, position, 0))
            self._show_title()
        else:
            self._follow_diff()

    def _follow_diff(self) -> None:
        """Keep the list of files and the title with the line cursor."""
        position = self.view.value
        if isinstance(position, Position):
            self._files.go(partial(self._show_file, position.file))
        self._show_title()

    def _show_file(self, number: int) -> None:
        port = self._files.port
        if Place(number) in port.rows:
            port.put_cursor(Place(number))
        else:
            port.show(Place(number), port.height // 2)

    def _show_title(self) -> None:
        """Say who wrote the line, and what they had been asked."""
        author = self.author
        title = "Not known who wrote this" if self.position else ""
        if author and self.document:
            who = self.document.credit(author)
            if len(self.state.homes.agents) > 1:
                who += f" · {self.state.browser.agent_of(author.session).title}"
            title = f"{who[0].upper()}{who[1:]}: {author.command or author.prompt}"
        self.view.border_title = Content(f" {one_line(title)} ") if title else None

    def activate(self) -> bool:
        if self.focused_view is self.view:
            return True
        self.screen.set_focus(self.view)
        return False


def _with_remarks(review: Review, store: Remarks) -> _Loaded:
    try:
        return _Loaded(review, store, remarking.place_remarks(review, store.read()))
    except BrowserError as error:
        return _Loaded(review, store, (), str(error))


def _first_change(review: Review, session_id: str, turn: int | None = None) -> Position | None:
    """Return the first change of a session or one of its turns. Without a turn, any will do."""
    first = None
    for position, author in _changes(review):
        first = first or position
        if author and author.session.id == session_id and turn in (None, author.turn):
            return position
    return None if turn else first


def _changes(review: Review) -> Iterator[tuple[Position, Author | None]]:
    for file_number, file in enumerate(review.files):
        if not file.hunks:
            yield Position(file_number), next(iter(file.by), None)
        for hunk_number, hunk in enumerate(file.hunks):
            for number, row in enumerate(hunk.rows):
                if row.is_change:
                    yield Position(file_number, hunk_number, number), hunk.authors[number]
