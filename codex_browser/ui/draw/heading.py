"""The two lines above a session: what it is with its gauge, and the panes' tabs."""

from collections.abc import Sequence

from rich.text import Text

from codex_browser.base.display import one_line, plural
from codex_browser.model import Agent, Session
from codex_browser.model.wording import price
from codex_browser.ui.draw import states
from codex_browser.ui.draw.text import gauge_style, joined, meter, plain


def facts(session: Session, agent: Agent, origin: Sequence[str]) -> Text:
    known = [session.repo_label, *origin, session.branch, session.model]
    if session.provider not in (None, *agent.usual_providers):
        known.append(f"via {session.provider}")
    state = f"{states.sign(session)} {states.phrase(session)}  " if session.live else ""
    line = plain(state, states.style(session))
    if session.skipped_lines:
        line.append(f"{plural(session.skipped_lines, 'damaged line')} · ", "bad")
    if session.problem:
        line.append("history incomplete · ", "bad")
    return line.append(one_line(" · ".join(filter(None, known))), "muted")


def cost(session: Session) -> Text:
    spent = session.family_cost
    if spent.dollars is None:
        return plain("")
    note = "" if spent.dollars == session.cost.dollars else " with subagents"
    return plain(f"{price(spent)}{note}  ", "muted")


def gauge(session: Session) -> Text:
    if (left := session.context_left) is None:
        return plain("context unknown", "muted")
    style, note = gauge_style(left), " (estimate)" if session.window_estimated else ""
    return joined(meter(left / 100, 10, style), (f" {left}% left", style), (note, "muted"))


def tab(key: str, title: str, is_open: bool) -> Text:
    if is_open:
        return joined((f"{key} ", "accent"), (title, "bold underline"), "  ")
    return plain(f"{key} {title}  ", "muted")
