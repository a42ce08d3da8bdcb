"""What the main screen says around the list: its status, its empty states and its key hints."""

from typing import TYPE_CHECKING

from rich.text import Text

from codex_browser.display import plural
from codex_browser.ui.draw.text import joined, plain
from codex_browser.ui.feed import Listing
from codex_browser.ui.keyed import Hint

if TYPE_CHECKING:
    from codex_browser.ui.main_screen import MainScreen


def status(listing: Listing, problem: str | None) -> Text:
    count = plural(listing.total, "session")
    if listing.search:
        more = "" if listing.complete else "+"
        count = f"{len(listing.matching):,}{more} of {listing.total:,}"
    if problem:
        return joined((count, "muted"), (" · index out of date", "bad"))
    if listing.unreadable:
        return joined(
            (count, "muted"), (f" · {listing.unreadable:,} unreadable: see doctor", "bad")
        )
    if listing.unread:
        read = f"indexed {listing.total - listing.unread:,} of {listing.total:,}"
        found = f"{len(listing.matching):,} found · " * bool(listing.search)
        return joined((found, "muted"), (read, "warning"))
    return plain(count + f" · {listing.seconds * 1000:.0f} ms" * bool(listing.search), "muted")


def nothing_listed(screen: "MainScreen", listing: Listing, problem: str | None) -> list[str]:
    """A heading, and some paragraphs."""
    if listing.error:
        return ["That is not a filter yet", listing.error]
    if problem:
        return ["The index cannot be kept up to date", problem]
    if not listing.total:
        where = screen.library.home.path
        if problem is None:
            return ["Looking for sessions…", where]
        return [
            "No sessions yet",
            f"There are none in {where}. The first that Codex writes will appear here.",
            "For another home, use --home or CODEX_HOME. To look round a sample history, run "
            "codex-browser demo.",
        ]
    said = [f"Searched {listing.extent}, with archived ones and subagents."] * bool(listing.search)
    said += ["The rest are still being indexed."] * bool(listing.search and listing.unread)
    if count := listing.hidden.get("elsewhere"):
        key = screen.key_for("scope")
        said.append(f"{count:,} outside this {listing.request.scope}: {key} widens the scope.")
    if count := listing.hidden.get("archived"):
        said.append(f"{count:,} archived: {screen.key_for('show_archived')} shows them.")
    return ["No match" if listing.search else "Nothing to show", *said]


def hints(screen: "MainScreen") -> list[Hint]:
    """The most useful first, since those that do not fit are left out."""
    searching = screen.sessions.listing.search and screen.sessions.listing.search.query.terms
    finding = screen.reader and screen.reader.finding
    hits: list[Hint] = [("next_hit", "next hit")] if searching or finding else []
    if screen.search_box.has_focus:
        return [("open", "to the list"), ("back", "clear"), ("switch", "complete a filter")]
    if screen.reading and screen.reader:
        rest = [("previous_turn", "prev"), ("next_turn", "next turn"), ("resume", "resume")]
        return [("back", "back"), *hits, *screen.reader.pane.HINTS, *rest]
    if screen.sessions.marked:
        acts = [("archive", "archive"), ("delete", "delete"), ("pin", "pin")]
        return [("mark", "mark"), ("mark_all", "all"), *acts, ("back", "unmark")]
    if screen.session is None:
        return [("search", "search"), ("back", "clear"), ("trash", "trash"), ("quit", "quit")]
    words = ("resume", "fork", "rewind", "handoff", "archive", "delete", "export", "sort", "quit")
    return [("search", "search"), ("open", "read"), *hits, *((word, word) for word in words)]
