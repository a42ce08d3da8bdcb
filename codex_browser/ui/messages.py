"""What the main screen says around the list: its status, its labels and its empty states."""

from rich.text import Text

from codex_browser.base.display import one_line, plural
from codex_browser.service.listing import Listing
from codex_browser.ui import keys
from codex_browser.ui.draw.text import joined, plain
from codex_browser.ui.feed import Results
from codex_browser.ui.state import AppState

WELCOME = "Optional: `codex-browser setup` gives exact diffs, and lets agents search."


def quoted(words: list[str]) -> str:
    return ", ".join(f"“{word}”" for word in words)


def status(results: Results, state: AppState, width: int) -> Text:
    listing, health = results.listing, results.health
    count, total = _count(listing), len(listing.known)
    if health.problems:
        return joined((count, "muted"), (" · index out of date", "bad"))
    if health.left_out:
        left_out = f" · {plural(len(health.left_out), 'home')} left out"
        return joined((count, "muted"), (left_out, "bad"))
    if health.unreadable:
        return joined((count, "muted"), (f" · {health.unreadable:,} unreadable: see doctor", "bad"))
    if health.unread:
        found = f"{len(listing.matching):,} found · " if listing.search else ""
        indexed = f"indexed {total - health.unread:,} of {total:,}"
        return joined((found, "muted"), (indexed, "warning"))
    if health.expiring and not listing.search:
        notice = f"{health.expiring:,} expiring"
        advice = f": {state.keymap.hint(keys.RETENTION)} to keep"
        lead = f"{count} · " if len(f"{count} · {notice}{advice}") <= width else ""
        return joined((lead, "muted"), (notice, "warning"), (advice, "muted"))
    return plain(one_line(count + _remark_on_closest(listing), width), "muted")


def _count(listing: Listing) -> str:
    total = len(listing.known)
    if not (listing.search or listing.explanation):
        return plural(total, "session")
    if listing.closest and not listing.matching:
        return f"closest {len(listing.closest):,} of {total:,}"
    return f"{len(listing.matching):,}{'' if listing.complete else '+'} of {total:,}"


def _remark_on_closest(listing: Listing) -> str:
    if not (listing.closest and listing.search):
        return ""
    if listing.matching:
        return f" · {len(listing.closest):,} close"
    first, *others = listing.lacks.values()
    absent = [word for word in first if all(word in lacked for lacked in others)]
    return f" · without {quoted(absent)}" if absent else ""


def list_title(listing: Listing, state: AppState) -> str:
    request = listing.request
    if found := listing.explanation:
        return f"Why {found.subject}" if found.causes else found.verdict.removesuffix(".")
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
    return " · ".join([*facts, "best first" if listing.is_ranked else f"by {listing.request.sort}"])


def nothing_listed(results: Results, state: AppState) -> list[str]:
    """A heading, and some paragraphs."""
    listing, health = results.listing, results.health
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
    found = listing.explanation
    said = [found.verdict, *found.doubts] if found else []
    if listing.search:
        said.append(f"Searched {health.extent}, with archived ones and subagents.")
        if health.unread:
            said.append("The rest are still being indexed.")
    hint = state.keymap.hint
    if count := listing.hidden.get("elsewhere"):
        scope = listing.request.scope
        said.append(f"{count:,} outside this {scope}: {hint(keys.SCOPE)} widens the scope.")
    if count := listing.hidden.get("of other agents"):
        said.append(f"{count:,} of other agents: {hint(keys.AGENT)} goes on to those.")
    if count := listing.hidden.get("archived"):
        said.append(f"{count:,} archived: {hint(keys.SHOW_ARCHIVED)} shows them.")
    heading = "No match" if listing.search else "Nothing to show"
    return [heading, *said, *health.problems, *health.left_out]


def _no_sessions(state: AppState) -> list[str]:
    scope = state.browser.scope
    where = " or ".join(home.path for home in scope.homes)
    writers = " or ".join(agent.title for agent in state.homes.agents)
    return [
        "No sessions yet",
        f"There are none in {where}. The first that {writers} writes will appear here.",
        *scope.problems,
        "For another home, use --home.",
        "To look round a sample history, run codex-browser demo.",
    ]
