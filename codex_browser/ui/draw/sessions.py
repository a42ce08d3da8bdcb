"""A session's lines in the list."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from rich.text import Text

from codex_browser import display
from codex_browser.model import Session
from codex_browser.ui.draw.text import Part, gauge_style, joined, spread

# By state. Any other is violet.
_BADGE_STYLES = {"live": "good", "failed": "bad", "pinned": "accent", "archived": "warning"}


@dataclass(frozen=True)
class Item:
    """A session, and all that the list says about it."""

    session: Session
    title: str
    marked: bool
    origin: Sequence[str]  # its agent and home
    copies: str
    snippet: str | None
    lacks: Sequence[str] | None  # None unless it is only close to the query


def branch_lines(item: Item, branch: str, width: int) -> list[Text]:
    """A fork or a subagent, under its origin."""
    session = item.session
    badges = [badge for badge in _badges(session) if badge[0] != "subagent "]
    title = display.one_line(item.title, width), "muted" if session.subagent else ""
    return [_line((_sign(item), (f"{branch} ", "line"), *badges, title), _age(session), width)]


def session_lines(item: Item, width: int) -> list[Text]:
    session = item.session
    title = display.one_line(item.title, width), "muted" if session.archived else ""
    detail = item.snippet or item.copies or session.branch
    facts = " · ".join(filter(None, (session.repo, *item.origin, detail)))
    second = "  ", *_badges(session), (display.one_line(facts, width), "muted")
    lines = [
        _line((_sign(item), title), _age(session), width),
        _line(second, () if item.snippet or item.copies else _figures(session), width),
    ]
    if item.lacks:
        words = ", ".join(f"“{word}”" for word in item.lacks)
        lines.append(_line(((f"  without {display.one_line(words)}", "thought"),), (), width))
    return lines


def _sign(item: Item) -> Part:
    if item.marked:
        return "✓ ", "heading"
    return "● " if item.session.live else "  ", "good"


def _age(session: Session) -> tuple[Part, ...]:
    return ((display.age(session.updated_at), "muted"),)


def _badges(session: Session) -> list[tuple[str, str]]:
    badges = session.badges
    if session.source == "exec":
        badges["exec"] = "exec"
    return [(f"{words} ", _BADGE_STYLES.get(state, "violet")) for state, words in badges.items()]


def _figures(session: Session) -> tuple[Part, ...]:
    parts: list[Part] = []
    if session.problem or session.skipped_lines:
        parts.append(("! ", "bad"))
    if (left := session.context_left) is not None:
        about = "~" if session.window_estimated else ""
        parts.append((f"{about}{left}%", gauge_style(left) if left <= 35 else "muted"))
    return *parts, (f" {display.size(session.bytes):>6}", "muted")


@lru_cache(500)
def _line(left: tuple[Part, ...], right: tuple[Part, ...], width: int) -> Text:
    """Most results are still there after the next keystroke."""
    return spread(joined(*left), joined(*right), width)
