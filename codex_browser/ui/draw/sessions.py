"""A session's lines in the list."""

from collections.abc import Sequence
from functools import lru_cache

from msgspec import Struct
from rich.text import Text

from codex_browser.base import display
from codex_browser.model import Session
from codex_browser.ui.draw import states
from codex_browser.ui.draw.text import Part, gauge_style, joined, spread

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
    """A fork or a subagent, under its origin."""
    session = item.session
    badges = [badge for badge in _badges(session) if badge[0] != "subagent "]
    title = display.one_line(item.title, width), "muted" if session.subagent else ""
    first = _line((_sign(item), (f"{branch} ", "line"), *badges, title), _when(session), width)
    indent = f"  {branch.replace('├', '│').replace('└', ' ')} "
    return [first, *_doing(item, indent, width)]


def session_lines(item: Item, width: int) -> list[Text]:
    session = item.session
    title = display.one_line(item.title, width), "muted" if session.archived else ""
    detail = item.snippet or item.copies or session.branch
    facts = " · ".join(filter(None, (session.repo_label, *item.origin, detail)))
    second = "  ", *_badges(session), (display.one_line(facts, width), "muted")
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
    return (f"{states.sign(session)} ", states.style(session)) if session.live else "  "


def _when(session: Session) -> tuple[Part, ...]:
    if not session.live:
        return ((display.age(session.updated_at), "muted"),)
    elapsed = states.elapsed(session), "muted"
    if not session.waiting:
        return (elapsed,)
    doubt = "?" if session.state_is_guess else ""
    return (f"{states.word(session)}{doubt} ", states.style(session)), elapsed


def _doing(item: Item, indent: str, width: int) -> list[Text]:
    """What it is running or asking, and whether that is a guess."""
    session = item.session
    verb, what = states.word(session), ""
    if session.pending and session.state in ("working", "approval"):
        verb, what = "asks" if session.state == "approval" else "runs", session.pending
    elif session.state == "working" and session.last_prompt not in (None, item.title):
        verb, what = "working on", session.last_prompt or ""
    if not what and not session.state_is_guess:
        return []
    lead = f"probably {verb} " if session.state_is_guess else f"{verb} "
    return [_line(((indent, "line"), (lead, "thought"), (what, "muted")), (), width)]


def _badges(session: Session) -> list[tuple[str, str]]:
    badges = session.badges
    if session.live:  # its sign says these
        del badges["live"], badges["state"]
    if session.waiting:
        badges.pop("failed", None)
    if session.handed_from and not session.forked_from:
        badges["fresh"] = "fresh"
    if session.source == "exec":
        badges["exec"] = "exec"
    return [(f"{words} ", _BADGE_STYLES.get(state, "violet")) for state, words in badges.items()]


def _figures(item: Item) -> tuple[Part, ...]:
    """What the list is sorted by, if that is a figure, or else the lines that it changed."""
    session, left = item.session, item.session.context_left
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
    """Most results are still there after the next keystroke."""
    return spread(joined(*left), joined(*right), width)
