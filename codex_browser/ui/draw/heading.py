"""The two lines above a session: what it is with its gauge, and the panes' tabs."""

from collections.abc import Sequence

from rich.text import Text

from codex_browser.display import one_line, plural
from codex_browser.model import Session
from codex_browser.ui.draw.text import gauge_style, joined, meter, plain

# In fewer columns, the panes that are not open go by short names.
_WHOLE_NAMES_FROM = 70
_SHORT_NAMES = {"conversation": "Chat", "changes": "Diff", "context": "Ctx", "journal": "Jrnl"}


def facts(session: Session) -> Text:
    known = [session.repo, session.branch, session.model]
    if session.provider not in (None, "openai"):
        known.append(f"via {session.provider}")
    line = plain("● live  " if session.live else "", "good")
    if session.skipped_lines:
        line.append(f"{plural(session.skipped_lines, 'damaged line')} · ", "bad")
    if session.problem:
        line.append("history incomplete · ", "bad")
    return line.append(one_line(" · ".join(filter(None, known))), "muted")


def gauge(left: int | None) -> Text:
    if left is None:
        return plain("context unknown", "muted")
    style = gauge_style(left)
    return joined(meter(left / 100, 10, style), (f" {left}% left", style))


def tabs(names: Sequence[str], current: str, width: int) -> list[tuple[Text, str]]:
    def tab(number: int, name: str) -> Text:
        if name == current:
            return joined((f"{number} ", "accent"), (name.title(), "bold underline"), "  ")
        label = name.title() if width >= _WHOLE_NAMES_FROM else _SHORT_NAMES.get(name, name.title())
        return plain(f"{number} {label}  ", "muted")

    return [(tab(number, name), name) for number, name in enumerate(names, 1)]
