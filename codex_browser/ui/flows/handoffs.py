"""Reading and editing a handoff, and choosing who goes on from it."""

import asyncio
import textwrap
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.notes.editor import edited
from codex_browser.notes.record import Record, parse, problems_of, texts_of
from codex_browser.service import handoffs
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows.jobs import ask_and_start
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import in_terminal, open_agent, transcript_of
from codex_browser.ui.target import Target

_CONTINUE, _VERIFY, _EDIT, _ASK, _SAVE = "Continue", "Verify", "Edit", "Ask its agent", "Save"
_JOB = "Job"
_BOOKKEEPING = ("format", "task", "updated_at", "source", "more")
_WIDEST_TEXT, _DIALOG_MARGINS = 70, 8


async def write(screen: MainScreen, target: Target) -> None:
    """The handoff is only a text until the person says what is to become of it."""
    browser, transcript = screen.state.browser, await transcript_of(screen, target.session)
    drafted = await working(
        screen,
        "Drafting the handoff",
        lambda _: handoffs.current(browser, transcript, target.repository),
    )
    first = text = drafted.text

    def save() -> Path:
        return handoffs.keep(browser, target.session, handoffs.Handoff(text, drafted.origin))

    buttons = [_CONTINUE, _VERIFY, _JOB, _EDIT, _ASK, _SAVE]
    while True:
        width = min(_WIDEST_TEXT, screen.size.width - _DIALOG_MARGINS)
        answer = await ask(
            screen, "Hand off this work? (PgDn scrolls)", _lines(text, width), buttons
        )
        try:
            if answer is None:
                if text == first or await ask(screen, "Discard the changes?", (), ["Discard"]):
                    return
            elif answer.button == _EDIT:
                text = _edit(screen, text)
            elif answer.button == _ASK:
                text = await _ask_agent(screen, target, handoffs.Handoff(text, drafted.origin))
            elif answer.button == _SAVE:
                screen.tell(f"Saved as {save()}")
                return
            elif answer.button == _JOB:
                path = save()
                if await ask_and_start(screen, target.session, path):
                    return
            elif agent := await _choose_agent(screen, target, answer.button):
                path = save()
                await _start(screen, target, path, answer.button, agent)
                return
        except BrowserError as error:  # the text is not lost over it
            await ask(screen, "That did not work", [str(error)], danger=True)


async def fresh(screen: MainScreen, target: Target) -> None:
    await _start_from_latest(screen, target, _CONTINUE)


async def verify(screen: MainScreen, target: Target) -> None:
    await _start_from_latest(screen, target, _VERIFY)


async def _start_from_latest(screen: MainScreen, target: Target, purpose: str) -> None:
    """Start from the latest handoff, as of now. Without one, the person sees the new one first."""
    browser = screen.state.browser
    saved = handoffs.vault_of(browser, target.session).handoffs(target.session.id)
    if not saved:
        await write(screen, target)
    elif agent := await _choose_agent(screen, target, purpose):
        path = await working(
            screen,
            "Bringing the handoff up to date",
            lambda _: handoffs.to_start_from(browser, target.session, saved[-1], target.repository),
        )
        await _start(screen, target, path, purpose, agent)


async def _choose_agent(screen: MainScreen, target: Target, purpose: str) -> str | None:
    """Nobody is asked who has only the session's own."""
    agents = await asyncio.to_thread(handoffs.successors, screen.state.browser, target.session)
    names = {agent.title: agent.name for agent in agents}
    if set(names.values()) <= {target.session.agent}:
        return target.session.agent
    question = "Who verifies it, read-only?" if purpose == _VERIFY else "Who continues?"
    lines = ["The handoff goes to that agent's model."]
    answer = await ask(screen, question, lines, [purpose], {"Agent": list(names)})
    return names[answer.values["Agent"]] if answer else None


async def _start(screen: MainScreen, target: Target, path: Path, purpose: str, agent: str) -> None:
    browser, verifying = screen.state.browser, purpose == _VERIFY
    withheld = handoffs.withheld_notes(browser, target.session)
    if withheld and not await ask(screen, "Start without these notes?", withheld, [purpose]):
        return
    make = partial(handoffs.fresh_session, browser, target.session, path, verifying, agent=agent)
    await open_agent(screen, make)


def _edit(screen: MainScreen, text: str) -> str:
    result = in_terminal(screen, lambda: edited(text, ".yaml"))
    return text if result is None else result


async def _ask_agent(screen: MainScreen, target: Target, shown: handoffs.Handoff) -> str:
    """Return the handoff with what the session's agent adds. The person's edits stay."""
    browser = screen.state.browser
    transcript = await transcript_of(screen, target.session)
    parse(shown.text, "The handoff")  # before a model is paid for
    lines = [handoffs.cost_of_asking(browser, target.session)]
    agent = transcript.agent.title
    if not await ask(screen, f"Have {agent} fill in decisions and next action?", lines, ["Ask"]):
        return shown.text

    def filled_in(_: object) -> str:
        record = handoffs.ask(browser, transcript, shown.text, target.repository)
        return handoffs.with_edits(browser, transcript, shown, record)

    return await working(screen, f"Asking {agent}", filled_in)


def _lines(text: str, width: int) -> list[str]:
    try:
        record = parse(text, "The handoff")
    except BrowserError as error:
        return [str(error), "", text]
    gaps = [f"To fill in, {problem}" for problem in problems_of(record)]
    return [*gaps, *([""] if gaps else []), *_fields(record, width)]


def _fields(record: Record, width: int) -> Iterator[str]:
    for field, value in record.items():
        if field in _BOOKKEEPING or not (texts := texts_of(record, field)):
            continue
        label = f"{field.replace('_', ' ').capitalize()}:"
        if isinstance(value, list):
            yield label
            for text in texts:
                yield textwrap.fill(text, width, initial_indent="  • ", subsequent_indent="    ")
        elif "\n" in texts[0]:
            yield from (label, textwrap.indent(texts[0], "  "))
        else:
            yield textwrap.fill(f"{label} {texts[0]}", width, subsequent_indent="  ")
