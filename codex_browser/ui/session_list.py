"""The list of sessions, with its cursor and its marks."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text
from textual.content import Content

from codex_browser.base.cancelling import Cancelled
from codex_browser.base.display import one_line, plural
from codex_browser.model import Session
from codex_browser.service.listing import Listing, ListRequest
from codex_browser.service.rate_limits import RateLimit, limits_line, newest_limits, unexpired
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState
from codex_browser.ui.draw import list_items
from codex_browser.ui.draw.blocks import Block, joined, plain, row, rule, titled
from codex_browser.ui.draw.list_items import job_lines
from codex_browser.ui.line_view import Rows
from codex_browser.ui.list_feed import Results
from codex_browser.ui.list_rows import Row
from codex_browser.ui.viewport import Place
from codex_browser.ui.worker import Worker

if TYPE_CHECKING:
    from codex_browser.search.matching import Matcher

Snippets = dict[str, str | None]  # by session
_TALLEST_ROW = 3
_NEARLY_USED_PERCENT = 90  # of a rate limit


class SessionList(Rows):
    def __init__(self, state: AppState) -> None:
        super().__init__()
        self.results = Results(Listing(ListRequest(), complete=False))
        self.marked: set[str] = set()
        self.awaited: Callable[[Session], bool] | None = None  # one whose id is not known yet
        self.live: Sequence[Session] = ()  # listed or not
        self.limits: Sequence[RateLimit] = ()
        self._state = state
        self._clocks: list[str] = []
        self._wanted_id: str | None = None
        self._snippets: Snippets = {}
        self._earlier_snippets: Snippets = {}  # they stand in for a moment, against flicker
        # A row does without its snippet. The reader says what is wrong with the session.
        self._worker = Worker(self, self._take_snippets, lambda _: None)

    @property
    def listing(self) -> Listing:
        return self.results.listing

    @property
    def rows(self) -> Sequence[Row]:
        return self.results.rows

    @property
    def row(self) -> Row | None:
        cursor = self.port.cursor
        return self.rows[cursor.group] if cursor and self.rows else None

    @property
    def session(self) -> Session | None:
        """The session under the cursor. On a fold, the one that the fold is under."""
        row = self.row
        return (row.session or self.listing.known.get(row.root)) if row else None

    @property
    def is_on_job(self) -> bool:
        return bool(self.has_focus and self.row and self.row.job)

    def expect(self, session_id: str) -> bool:
        """Go to a session as soon as it is listed. Return whether it already was."""
        self._wanted_id = session_id
        self.show(self.results)
        return self._wanted_id is None

    def show(self, results: Results) -> None:
        """Show new results. The cursor stays unless the query changed or a session is expected."""
        old = self.results
        was = self.row
        self.results = results
        if old.listing.request.query != self.listing.request.query:
            earlier = self._snippets or self._earlier_snippets
            self._earlier_snippets = earlier if self.listing.search else {}
            self._snippets = {}
        if old.listing.known is not self.listing.known:
            self.live = [session for session in self.listing.known.values() if session.live]
            self.limits = newest_limits(self.listing.known.values())
        self._label()
        if not self.rows:
            self.say(*nothing_listed(results, self._state))
        elif (wanted := self._position(self._wanted_id)) is not None:
            self._wanted_id = None
            self._fill_at(wanted)
        elif was and _is_continued(old, results, was):
            self._refill_at(self._follow(was), keep_top=not _is_first_answer(old.listing))
        elif was and old.listing.request.query and not self.listing.request.query:
            self._fill_at(self._follow(was) or 0)
        elif (query := self.listing.request.query) in self.listing.known:
            self._fill_at(self._position(query) or 0)  # and not a session that only mentions its id
        else:
            self._fill_at(0)
        self.stop_reading()
        self.call_after_refresh(self._fetch_snippets)

    def tick(self) -> None:
        """Draw again if the time that some session has worked or waited reads differently."""
        clocks = [list_items.elapsed(session) for session in self.live]
        if clocks != self._clocks:
            self._clocks = clocks
            self.relayout()

    def _refill_at(self, group: int | None, keep_top: bool) -> None:
        """Keep the cursor on its line, or else `keep_top` in view, where new sessions arrive."""
        was_at_top = self.port.rows[:1] == [Place(0)]
        self.refill(len(self.rows), partial(self._blocks, self.rows), group)
        is_at_top = self.port.rows[:1] == [Place(0)]
        if keep_top and was_at_top and not is_at_top and self.port.cursor:
            self.port.show(self.port.cursor, max(0, self.port.height - _TALLEST_ROW))

    def _fill_at(self, group: int) -> None:
        def place() -> None:
            self.port.show(Place(group), self.port.height // 2)

        self.fill(len(self.rows), partial(self._blocks, self.rows), place)

    def _position(self, key: str | None) -> int | None:
        return next((n for n, row in enumerate(self.rows) if row.key == key), None) if key else None

    def _follow(self, row: Row) -> int | None:
        position = self._position(row.key)
        return self._position(row.root) if position is None else position

    def mark(self, ids: set[str]) -> None:
        self.marked = ids
        self._label()
        self.relayout()

    def _label(self) -> None:
        title = one_line(list_title(self.listing, self._state))
        labels = title, list_facts(self.listing, len(self.marked))
        if labels != (self.border_title, self.border_subtitle):
            self.border_title, self.border_subtitle = map(Content, labels)

    def moved(self) -> None:
        super().moved()
        self._wanted_id = self.awaited = None
        self._fetch_snippets()

    # Snippets are read from the sessions, so only those on screen are.

    def stop_reading(self) -> None:
        self._worker.cancel()

    def on_resize(self) -> None:
        self.call_later(self._fetch_snippets)

    on_mouse_scroll_up = on_mouse_scroll_down = on_resize

    def _fetch_snippets(self) -> None:
        search = self.listing.search
        if not (search and self.rows) or search.quick:
            return
        shown = (self.rows[n].session for n in dict.fromkeys(p.group for p in self.port.rows))
        missing = [session for session in shown if session and session.id not in self._snippets]

        def read(cancelled: Cancelled) -> Iterator[Snippets]:
            snippets: Snippets = {}
            for session in missing:
                if not cancelled():
                    hits = search.hits(session, 1)
                    snippets[session.id] = hits[0].snippet if hits else None
            yield snippets

        if missing:
            self._worker.submit(read)

    def _take_snippets(self, snippets: Snippets) -> None:
        self._snippets |= snippets
        self.relayout()

    # Drawing

    def matcher_at(self, place: Place) -> "Matcher | None":
        search = self.listing.search
        if not (search and self.rows) or not (session := self.rows[place.group].session):
            return None
        if session.id not in self.listing.lacks:
            return search.matcher
        return search.loose_matcher if place.line < 2 else None  # not the words that it lacks

    def _blocks(self, rows: Sequence[Row], number: int) -> list[Block]:
        item = rows[number]
        if item.session:
            return [Block(partial(self._draw_session, item, item.session), item.key, item.key)]
        if item.job:
            return [Block(partial(job_lines, item.job), item.key, item.key)]
        if item.kind == "fold":
            label = joined((f"  {item.branch} ", "line"), (f"{item.label} ▸", "muted"))
            return [row(label, value=item.key)]
        if item.kind == "rule":
            return [rule(plain(item.label, "muted"))]
        return titled(one_line(item.label), is_first=not number, style="heading")

    def _draw_session(self, row: Row, session: Session, _: Console, width: int) -> list[Text]:
        source = self.listing.known.get(session.forked_from or "")
        title = session.title
        if source and source.title == title:  # a fork inherits its source's name
            title = session.first_prompt or title
        item = list_items.Item(
            session,
            title,
            marked=session.id in self.marked,
            origin=self._state.homes.origin(session),
            copies=self._state.homes.copies(session),
            snippet=self._snippets.get(session.id, self._earlier_snippets.get(session.id)),
            lacks=_lacks_to_show(self.listing, session),
            sort=self.listing.request.sort,
        )
        if row.branch:
            return list_items.branch_lines(item, row.branch, width)
        return list_items.session_lines(item, width)


def _lacks_to_show(listing: Listing, session: Session) -> Sequence[str] | None:
    """Return the words that a session lacks, if it is the closest. For others the rule will do."""
    is_closest = listing.closest and listing.closest[0].id == session.id
    return listing.lacks.get(session.id) if is_closest else None


def _is_continued(old: Results, new: Results, cursor: Row) -> bool:
    """Return whether two results answer one question, so the cursor should stay where it is."""
    before = old.listing.request
    now = new.listing.request
    if (before.query, before.sort, before.scope) != (now.query, now.sort, now.scope):
        return False
    # While results come in, a cursor that was not moved stays on the best.
    is_overtaken = cursor == old.rows[0] != new.rows[0] and _is_filling(old.listing, new.listing)
    return old.folding.grouped == new.folding.grouped and not is_overtaken


def _is_first_answer(listing: Listing) -> bool:
    return bool(listing.search) and not listing.complete


def _is_filling(old: Listing, new: Listing) -> bool:
    """Return whether results are still coming in. On a first run, the homes arrive one by one."""
    before = {session.home for session in old.known.values()}
    now = {session.home for session in new.known.values()}
    return not old.complete or not now <= before


WELCOME = "Optional: `codex-browser setup` gives exact diffs, and lets agents search."


def quoted(words: list[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)


def status_text(results: Results, limits: Sequence[RateLimit], state: AppState, width: int) -> Text:
    """Return the header's right side: the rate limits, as far as they fit, and the list's state."""
    status = _list_status(results, state, width)
    limits = unexpired(limits)
    if not limits or results.listing.search:
        return status
    fullest = max(limits, key=lambda limit: limit.used_percent)
    style = "warning" if fullest.used_percent >= _NEARLY_USED_PERCENT else "muted"
    for shown in (limits, [fullest]):
        line = joined((limits_line(shown), style), (" · ", "muted"), status)
        if line.cell_len <= width:
            return line
    return status


def _list_status(results: Results, state: AppState, width: int) -> Text:
    listing = results.listing
    health = results.health
    count = _count(listing)
    total = len(listing.known)
    if health.problems:
        return joined((count, "muted"), (" · index out of date", "bad"))
    if health.left_out:
        left_out = f" · {plural(len(health.left_out), 'home')} left out"
        return joined((count, "muted"), (left_out, "bad"))
    if health.unknown_formats:
        return _format_change(health.changed_agents, "bad", width)
    if health.unreadable:
        return joined((count, "muted"), (f" · {health.unreadable:,} unreadable: see doctor", "bad"))
    if health.unread:
        matches = f"{len(listing.matching):,} found · " if listing.search else ""
        stage = "indexed" if health.unsearched else "tool output"
        indexed = f"{stage} {total - health.unread:,} of {total:,}"
        return joined((matches, "muted"), (indexed, "warning"))
    if health.slow:
        return plain(f"{count} · {plural(len(health.slow), 'slow home')}", "muted")
    if health.expiring and not listing.search:
        notice = f"{health.expiring:,} expiring"
        advice = f": {state.keymap.hint(keys.RETENTION)} to keep"
        lead = f"{count} · " if len(f"{count} · {notice}{advice}") <= width else ""
        return joined((lead, "muted"), (notice, "warning"), (advice, "muted"))
    if health.changed_agents and not (listing.search or listing.explanation):
        return _format_change(health.changed_agents, "warning", width)
    return plain(one_line(count + _remark_on_closest(listing), width), "muted")


def _format_change(agents: Sequence[str], style: str, width: int) -> Text:
    """Name the agents whose format changed, or count them where the names would not fit."""
    advice = ": see doctor"
    words = f"new {', '.join(agents)} format{'s' if len(agents) > 1 else ''}"
    if len(agents) > 1 and len(words + advice) > width:
        words = f"{len(agents)} new formats"
    return joined((words, style), (advice, "muted"))


def _count(listing: Listing) -> str:
    total = len(listing.known)
    if not (listing.search or listing.explanation):
        return plural(total, "session") if listing.complete else ""
    more = "" if listing.complete else "+"
    if listing.wants_latest:
        return f"{len(listing.matching) + len(listing.closest):,}{more} of {total:,}"
    if listing.closest and not listing.matching:
        return f"closest {len(listing.closest):,} of {total:,}"
    return f"{len(listing.matching):,}{more} of {total:,}"


def _remark_on_closest(listing: Listing) -> str:
    if not (listing.closest and listing.search) or listing.wants_latest:
        return ""
    if listing.matching:
        return f" · {len(listing.closest):,} close"
    first, *others = listing.lacks.values()
    absent = [word for word in first if all(word in lacked for lacked in others)]
    return f" · without {quoted(absent)}" if absent else ""


def list_title(listing: Listing, state: AppState) -> str:
    request = listing.request
    if explanation := listing.explanation:
        return (
            f"Why {explanation.subject}"
            if explanation.causes
            else explanation.verdict.removesuffix(".")
        )
    if listing.search and listing.search.corrections:
        word, near = next(iter(listing.search.corrections.items()))
        return f"“{word}” corrected to {quoted(near)}"
    agents = [agent.title for agent in state.homes.agents if agent.name == request.agent]
    title = f"{agents[0]} sessions" if agents else "Sessions"
    return title if request.scope == "all" else f"{title} in this {request.scope}"


def list_facts(listing: Listing, marked: int) -> str:
    counts = {"marked": marked, **listing.hidden}
    facts = [f"{count:,} {what}" for what, count in counts.items() if count]
    if listing.explanation and not listing.search:
        return " · ".join([*facts, "most direct first"])
    if listing.wants_latest and not listing.matching:
        return " · ".join([*facts, "latest first"])
    return " · ".join([*facts, "best first" if listing.is_ranked else f"by {listing.request.sort}"])


def nothing_listed(results: Results, state: AppState) -> list[str]:
    """Return a heading and some paragraphs that say why the list is empty."""
    listing = results.listing
    health = results.health
    if results.mistake:
        return ["That is not a filter yet", results.mistake]
    if health.problems and not (listing.known and listing.complete):
        return ["The index cannot be kept up to date", *health.problems]
    if not listing.complete:
        return ["Searching…" if listing.request.query else "Looking for sessions…"]
    if not listing.known and health.waiting:
        return ["Looking for sessions…", *health.waiting]
    if not listing.known:
        return _no_sessions(state)
    explanation = listing.explanation
    paragraphs = [explanation.verdict, *explanation.doubts] if explanation else []
    if listing.search:
        paragraphs.append(f"Searched {health.extent}, with archived ones and subagents.")
        if health.unsearched:
            paragraphs.append("The rest are still being indexed.")
        elif health.unread:
            paragraphs.append(
                "Of the rest, prompts and answers were searched. Tool output follows."
            )
    paragraphs += [f"{path} is slow to answer, so it may be out of date." for path in health.slow]
    hint = state.keymap.hint
    if count := listing.hidden.get("elsewhere"):
        scope = listing.request.scope
        paragraphs.append(f"{count:,} outside this {scope}: {hint(keys.SCOPE)} widens the scope.")
    if count := listing.hidden.get("of other agents"):
        paragraphs.append(f"{count:,} of other agents: {hint(keys.AGENT)} goes on to those.")
    if count := listing.hidden.get("archived"):
        paragraphs.append(f"{count:,} archived: {hint(keys.SHOW_ARCHIVED)} shows them.")
    heading = "No match" if listing.search else "Nothing to show"
    return [heading, *paragraphs, *health.problems, *health.left_out, *health.unknown_formats]


def _no_sessions(state: AppState) -> list[str]:
    scope = state.browser.scope
    where = " or ".join(home.path for home in scope.homes)
    writers = " or ".join(agent.title for agent in state.homes.agents)
    return [
        "No sessions yet",
        f"There are none in {where}. The first that {writers} writes will appear here.",
        *scope.problems,
        f"To start one, press {state.keymap.hint(keys.NEW)}.",
        "For another home, use --home.",
        "To look round a sample history, run codex-browser demo.",
    ]
