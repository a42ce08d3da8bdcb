"""The list of sessions."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text
from textual.content import Content

from codex_browser import display
from codex_browser.model import Session
from codex_browser.ui.draw.text import Block, Part, blank, gauge_style, joined, plain, row, spread
from codex_browser.ui.feed import Listing, Request
from codex_browser.ui.lanes import Cancelled, Lane
from codex_browser.ui.layout import Place
from codex_browser.ui.listing import Row
from codex_browser.ui.view import Rows

if TYPE_CHECKING:
    from codex_browser.index.excerpts import Hit

_BADGE_STYLES = {"live": "good", "failed": "bad", "pinned": "accent", "archived": "warning"}


class SessionList(Rows):
    def __init__(self) -> None:
        super().__init__()
        self.listing = Listing(Request())
        self.marked: set[str] = set()
        self._hits: dict[str, Hit | None] = {}
        self._earlier_hits: dict[str, Hit | None] = {}  # stand in for a moment, against flicker
        self._snippets = Lane(self, self._take_hits, lambda _: None)

    @property
    def row(self) -> Row | None:
        cursor, rows = self.port.cursor, self.listing.rows
        return rows[cursor.group] if cursor and rows else None

    def show(self, listing: Listing, wanted: str | None = None) -> None:
        """The cursor stays on its session, unless the query changed or another is `wanted`."""
        old, was = self.listing, self.row
        self.listing, self.matcher = listing, listing.search.matcher if listing.search else None
        same = old.request[:4] == listing.request[:4]
        if not same:
            self._earlier_hits = (self._hits or self._earlier_hits) if listing.search else {}
            self._hits = {}
        # While results come in, a cursor that was not moved stays on the best.
        if not old.complete and old.rows and listing.rows and was == old.rows[0] != listing.rows[0]:
            same = False
        kept = was and (same or (old.request.query and not listing.request.query))
        keys = [wanted, *([was.key, was.root] if was and kept else [])]
        group = next((n for key in keys if (n := self._position(key)) is not None), None)
        count, blocks = len(listing.rows), partial(self._blocks, listing)
        if was and same and not wanted:
            self.refill(count, blocks, group)
        else:
            place = Place(group or 0)
            self.fill(count, blocks, lambda: self.port.show(place, self.port.height // 2))
        self._label()
        self.stop_reading()
        self.call_after_refresh(self._fetch_hits)

    def _position(self, key: str | None) -> int | None:
        rows = self.listing.rows if key else ()
        return next((number for number, row in enumerate(rows) if row.key == key), None)

    def mark(self, ids: set[str]) -> None:
        self.marked = ids
        self._label()
        self.relayout()

    def _label(self) -> None:
        listing, request = self.listing, self.listing.request
        title = "Sessions" if request.scope == "all" else f"Sessions in this {request.scope}"
        for word, near in listing.search.corrections.items() if listing.search else ():
            title = f"“{word}” corrected to “{'”, “'.join(near)}”"
        by_match = listing.search and listing.search.query.terms and request.sort == "activity"
        facts = [f"{len(self.marked):,} marked"] * bool(self.marked)
        facts += [f"{count:,} {why}" for why, count in listing.hidden.items() if count]
        facts += ["best first" if by_match else f"by {request.sort}"]
        labels = display.one_line(title), " · ".join(facts)
        if labels != (self.border_title, self.border_subtitle):
            self.border_title, self.border_subtitle = map(Content, labels)

    # Snippets are read from the rollouts, so only those on screen are.

    def stop_reading(self) -> None:
        self._snippets.cancel()

    def moved(self) -> None:
        super().moved()
        self._fetch_hits()

    def on_resize(self) -> None:
        self.call_later(self._fetch_hits)

    def on_mouse_scroll_down(self) -> None:
        self.call_later(self._fetch_hits)

    on_mouse_scroll_up = on_mouse_scroll_down

    def _fetch_hits(self) -> None:
        search, rows = self.listing.search, self.listing.rows
        if not (search and rows) or any(term.hasty for term in search.query.terms):
            return
        shown = (rows[group].session for group in dict.fromkeys(p.group for p in self.port.rows))
        missing = [each for each in shown if each and each.id not in self._hits]

        def read(cancelled: Cancelled) -> "Iterator[dict[str, Hit | None]]":
            yield {s.id: next(iter(search.hits(s, 1)), None) for s in missing if not cancelled()}

        if missing:
            self._snippets.submit(read)

    def _take_hits(self, hits: "dict[str, Hit | None]") -> None:
        self._hits |= hits
        self.relayout()

    # Drawing

    def _blocks(self, listing: Listing, group: int) -> list[Block]:
        item = listing.rows[group]
        if item.session:
            return [Block(partial(self._draw_session, item, item.session), item.key, item.key)]
        if item.branch:
            label = joined((f"  {item.branch} ", "line"), (f"{item.label} ▸", "muted"))
            return [row(label, value=item.key)]
        return [blank()] * bool(group) + [row(plain(display.one_line(item.label), "heading"))]

    def _draw_session(self, item: Row, session: Session, _: Console, width: int) -> list[Text]:
        marked, age = session.id in self.marked, ((display.age(session.updated_at), "muted"),)
        sign = ("✓ ", "heading") if marked else ("● " if session.live else "  ", "good")
        title = display.one_line(session.title, width)
        states = [state for state in session.states if state != "subagent" or not item.branch]
        badges = [(f"{state} ", _BADGE_STYLES.get(state, "violet")) for state in states]
        if item.branch:
            source = self.listing.of.get(session.forked_from or "")
            if source and source.title == session.title:  # a fork inherits its source's name
                title = display.one_line(session.last_prompt or title, width)
            name = title, "muted" * session.subagent
            return [_line((sign, (f"{item.branch} ", "line"), *badges, name), age, width)]
        hit = self._hits.get(session.id, self._earlier_hits.get(session.id))
        facts = filter(None, (session.repo, hit.snippet if hit else session.branch))
        second = "  ", *badges, (display.one_line(" · ".join(facts), width), "muted")
        return [
            _line((sign, (title, "muted" * session.archived)), age, width),
            _line(second, () if hit else _figures(session), width),
        ]


def _figures(session: Session) -> tuple[Part, ...]:
    left, trouble = session.context_left, bool(session.problem or session.skipped_lines)
    gauge = "" if left is None else (f"{left}%", gauge_style(left) if left <= 35 else "muted")
    return ("! " * trouble, "bad"), gauge, (f" {display.size(session.bytes):>6}", "muted")


@lru_cache(500)
def _line(left: tuple[Part, ...], right: tuple[Part, ...], width: int) -> Text:
    """Most results are still there after the next keystroke."""
    return spread(joined(*left), joined(*right), width)
