"""The lines of a session or a job in the list, and the signs and words for what it is doing."""

import time
from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from rich.console import Console
from rich.text import Text

from codex_browser.base import display
from codex_browser.jobs.listing import JobSummary
from codex_browser.model import Session
from codex_browser.model.tags import tag_words
from codex_browser.ui.draw.blocks import Part, gauge_style, joined, spread

# By state. Any other is violet.
_BADGE_STYLES = {"failed": "bad", "pinned": "accent", "archived": "warning", "kept": "muted"}
_LOW_PERCENT = 35  # of the context


class Item(Struct, frozen=True):
    """A session, and all that the list says about it."""

    session: Session
    title: str
    marked: bool
    origin: Sequence[str]  # its agent and home
    copies: str
    snippet: str | None
    lacks: Sequence[str] | None  # None unless it is only close to the query
    sort: str


def branch_lines(item: Item, branch: str, width: int) -> list[Text]:
    """Draw a fork or a subagent, under its origin."""
    session = item.session
    # Its place under a session or a job says these.
    badges = [badge for badge in _badges(session) if badge[0] not in ("subagent ", "scripted ")]
    title = display.one_line(item.title, width), "muted" if session.subagent else ""
    first = _line(
        (_sign(item), (f"{branch} ", "line"), *badges, *_tags(session, width), title),
        _when(session),
        width,
    )
    indent = f"  {branch.replace('├', '│').replace('└', ' ')} "
    return [first, *_doing(item, indent, width)]


def session_lines(item: Item, width: int) -> list[Text]:
    session = item.session
    title = display.one_line(item.title, width), "muted" if session.archived else ""
    detail = item.snippet or item.copies or session.branch
    facts = " · ".join(filter(None, (session.repo_label, *item.origin, detail)))
    second = (
        "  ",
        *_badges(session),
        *_tags(session, width),
        (display.one_line(facts, width), "muted"),
    )
    lines = [
        _line((_sign(item), title), _when(session), width),
        _line(second, () if item.snippet or item.copies else _figures(item), width),
        *_doing(item, "  ", width),
    ]
    if item.lacks:
        words = ", ".join(f"“{word}”" for word in item.lacks)
        lines.append(_line(((f"  without {display.one_line(words)}", "thought"),), (), width))
    return lines


def _sign(item: Item) -> Part:
    if item.marked:
        return "✓ ", "heading"
    session = item.session
    return (f"{state_sign(session)} ", state_style(session)) if session.live else "  "


def _when(session: Session) -> tuple[Part, ...]:
    if not session.live:
        return ((display.age(session.updated_at), "muted"),)
    clock = elapsed(session), "muted"
    if session.attention in (None, "finished"):  # its section says the rest
        return (clock,)
    doubt = "?" if session.state_is_guess else ""
    return (f"{state_word(session)}{doubt} ", state_style(session)), clock


def _doing(item: Item, indent: str, width: int) -> list[Text]:
    """Return a line on what it is running or asking, which says if that is a guess."""
    session = item.session
    verb = state_word(session)
    what = ""
    if session.state == "approval":
        verb = "waiting:" if session.state_is_guess else ""
        what = session.pending
    elif session.state == "working" and session.pending:
        verb = "runs"
        what = session.pending
    elif session.state == "working" and session.last_prompt not in (None, item.title):
        verb = "working on"
        what = session.last_prompt or ""
    if session.state_is_guess:
        verb = f"probably {verb}"
    elif not what:
        return []
    lead = (f"{verb} ".lstrip(), "thought")
    request = (display.one_line(what, width), "" if session.state == "approval" else "muted")
    return [_line(((indent, "line"), lead, request), (), width)]


def _badges(session: Session) -> list[tuple[str, str]]:
    badges = session.badges
    if session.live:  # its sign says these
        del badges["live"], badges["state"]
    if session.attention == "failure":
        badges.pop("failed", None)
    if session.handed_from and not session.forked_from:
        badges["continued"] = "continued"
    if session.source == "exec":
        badges["scripted"] = "scripted"
    return [(f"{words} ", _BADGE_STYLES.get(state, "violet")) for state, words in badges.items()]


def _tags(session: Session, width: int) -> list[Part]:
    """Return its tags and pull request, as many as leave room for the repository."""
    words = tag_words(session)
    shown = words[:1]
    for word in words[1:]:
        if len(" ".join([*shown, word])) > width // 2:
            shown.append(f"+{len(words) - len(shown)}")
            break
        shown.append(word)
    return [(f"{display.one_line(word, width // 2)} ", "accent") for word in shown]


def _figures(item: Item) -> tuple[Part, ...]:
    """Return what the list is sorted by, if that is a figure, or else the lines that it changed."""
    session = item.session
    left = item.session.context_left
    damage = (("! ", "bad"),) if session.problem or session.skipped_lines else ()
    if item.sort == "size":
        return *damage, (display.size(session.bytes), "muted")
    if item.sort == "turns":
        return *damage, (display.plural(session.turn_count or 0, "turn"), "muted")
    is_low = left is not None and left <= _LOW_PERCENT
    if left is not None and (item.sort == "context left" or (session.live and is_low)):
        about = "~" if session.window_estimated else ""
        style = gauge_style(left) if is_low else "muted"
        return *damage, (f"{about}{left}% left", style)
    if session.added or session.removed:
        return *damage, (f"+{session.added:,} −{session.removed:,}", "muted")
    return damage


@lru_cache(500)
def _line(left: tuple[Part, ...], right: tuple[Part, ...], width: int) -> Text:
    """Draw a line. It is cached, as most results are still there after the next keystroke."""
    return spread(joined(*left), joined(*right), width)


# A live session's sign, its word and their style, by why it calls for the person or else by state.
_SESSION_LOOKS = {
    "approval": ("◆", "approve", "warning"),
    "question": ("?", "asks", "warning"),
    "failure": ("✗", "failed", "bad"),
    "finished": ("◇", "finished", "accent"),
    "working": ("●", "working", "good"),
    "idle": ("◇", "open", "muted"),
    "closed": (" ", "closed", "muted"),
}


def state_sign(session: Session) -> str:
    return _SESSION_LOOKS[session.attention or session.state][0]


def state_word(session: Session) -> str:
    return _SESSION_LOOKS[session.attention or session.state][1]


def state_style(session: Session) -> str:
    return _SESSION_LOOKS[session.attention or session.state][2]


def state_phrase(session: Session) -> str:
    longer = {"approve": "needs approval", "asks": "has a question"}
    words = longer.get(state_word(session), state_word(session))
    return f"probably {words}" if session.state_is_guess else words


def elapsed(session: Session) -> str:
    """Return how long it has been so. Only work counts seconds, so that waiting is still."""
    since = session.state_since or session.updated_at
    seconds = time.time() - since
    if session.state == "working" and seconds < 60:
        return f"{max(0, int(seconds))}s"
    return _waited(since)


def _waited(since: float) -> str:
    """Return a duration. After a word such as "approve", "now" would read as an order."""
    return display.age(since).replace("now", "<1m")


# A sign, a word and their style, by state.
_JOB_LOOKS = {
    "running": ("●", "", "good"),
    "waiting": ("◆", "approve", "warning"),
    "stopped": ("✗", "stopped", "bad"),
    "failed": ("✗", "failed", "bad"),
    "cancelled": (" ", "cancelled", "muted"),
    "done": ("◇", "done", "accent"),
}


def job_lines(job: JobSummary, _: Console, width: int) -> list[Text]:
    sign, word, style = _JOB_LOOKS[job.state]
    if job.section is None:
        sign = " "
    when = joined((f"{word} ", style), (_waited(job.updated_at), "muted"))
    facts = job.repo
    if not job.has_ended:
        facts += f" · {job.phase}"
    elif job.has_work_to_merge and not job.seen:
        facts += " · ready to merge"
    return [
        spread(joined((f"{sign} ", style), job.title), when, width),
        spread(joined(("  job ", "violet"), (display.one_line(facts), "muted")), "", width),
    ]
