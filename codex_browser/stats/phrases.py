"""Figures in words and in columns, for the screen, the command line and the report alike."""

from datetime import date, timedelta

from codex_browser.base import display
from codex_browser.model.wording import price
from codex_browser.stats.figures import Figures

COLUMNS = ("sessions", "turns", "commits", "lines", "tokens", "cached", "cost")


def cells(figures: Figures) -> dict[str, str]:
    """Return a row's cells by column. A missing figure is empty, so that the rest stand out."""
    share = figures.cache_share
    return {
        "sessions": f"{figures.sessions:,}",
        "turns": f"{figures.turns:,}",
        "commits": f"{len(figures.commits):,}" if figures.commits else "",
        "lines": lines(figures),
        "tokens": display.tokens(figures.tokens) if figures.tokens else "",
        "cached": "" if share is None else f"{share:.0%}",
        "cost": price(figures.cost),
    }


def lines(figures: Figures) -> str:
    if not (figures.added or figures.removed):
        return ""
    return f"+{display.tokens(figures.added)} −{display.tokens(figures.removed)}"


def done(figures: Figures) -> list[str]:
    return [
        display.plural(figures.sessions, "session"),
        display.plural(figures.turns, "turn"),
        *([display.plural(len(figures.commits), "commit")] if figures.commits else []),
        *([f"{changed} lines"] if (changed := lines(figures)) else []),
    ]


def caveats(figures: Figures) -> list[str]:
    """Explain the marks beside a cost."""
    said = ["~ estimated at API prices"] if figures.cost.estimated else []
    if unpriced := figures.cost.unpriced_tokens:
        mark = "" if figures.cost.dollars is None else "+ "
        said.append(f"{mark}{display.tokens(unpriced)} tokens have no price")
    return said


def title(label: str, by: str) -> str:
    if by == "month":
        return f"{date.fromisoformat(f'{label}-01'):%B %Y}"
    if by == "week":
        last = date.fromisoformat(label) + timedelta(days=6)
        return f"{label} to {last:%m-%d}"
    return f"{label} {date.fromisoformat(label):%a}" if by == "day" else display.one_line(label)
