"""The answers about one session: its turns, and its handoff."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from codex_browser.base.display import one_line
from codex_browser.base.errors import UsageError
from codex_browser.export.document import parse_turns
from codex_browser.masking.secrets import mask
from codex_browser.mcp.quoting import (
    fill_page,
    quote,
    session_heading,
    speaker,
    staleness,
    turn_heading,
)
from codex_browser.model import Entry, Message, Notice, ToolCall, Transcript, Turn, wording
from codex_browser.model.echoes import is_echo
from codex_browser.service import handoffs
from codex_browser.service.history import History

Detail = Literal["outline", "chat", "full"]


def turns(history: History, reference: str, span: str, detail: Detail, skip: int) -> Iterator[str]:
    transcript = history.open(reference)
    yield from session_heading(history, transcript)
    if not transcript.turns:
        return
    wanted = _span(transcript, span)
    shown: list[tuple[Turn, int]] = []  # for each line: its turn, and its position there

    def lines() -> Iterator[str]:
        for turn in wanted:
            first = skip if turn is wanted[0] else 0
            for position, line in islice(enumerate(_turn(transcript, turn, detail)), first, None):
                shown.append((turn, position))
                yield line

    page, has_more = fill_page(lines())
    if not page:
        raise UsageError(f"Turn {wanted[0].number} has no more than {skip} lines.")
    if has_more and 0 < shown[-1][1] < len(page) // 3:  # a turn that has hardly begun
        page = page[: -shown[-1][1]]
    if skip:
        yield turn_heading(transcript, wanted[0], "continued")
    yield from page
    yield ""
    yield from staleness(
        transcript, transcript.span(wanted[0].number, shown[len(page) - 1][0].number)
    )
    if has_more:
        turn, position = shown[len(page)]
        rest = f'turns="{turn.number}-{wanted[-1].number}", detail="{detail}", skip={position}'
        yield f'Next page: read_session(id="{transcript.session.id}", {rest})'
    elif detail == "chat":
        yield 'That is all of these turns. detail="full" adds output and patches.'


def _span(transcript: Transcript, span: str) -> Sequence[Turn]:
    if span.strip() == "last":
        return transcript.turns[-1:]
    first, last = parse_turns(span.replace(" ", "") or "1-")
    return transcript.span(first, last and min(last, len(transcript.turns)))


def _turn(transcript: Transcript, turn: Turn, detail: Detail) -> Iterator[str]:
    yield turn_heading(transcript, turn)
    if detail == "outline":
        yield from quote(turn.caption, limit=120)
        return
    for _, passage, entries in transcript.read_passages([turn]):
        for entry in entries:
            yield from _entry(transcript, entry, passage.cwd, detail == "full")


def _entry(transcript: Transcript, entry: Entry, cwd: str | None, is_full: bool) -> Iterator[str]:
    if isinstance(entry, Message):
        if entry.role != "context" and (is_full or entry.role != "reasoning"):
            yield from quote(entry.text, speaker(entry.role, transcript))
    elif isinstance(entry, Notice):
        text = entry.text if is_full or entry.kind != "compaction" else ""
        yield from quote(f"[{wording.notice_title(entry)}] {text}".rstrip())
    else:
        yield from _call(entry, cwd, is_full)


def _call(call: ToolCall, cwd: str | None, is_full: bool) -> Iterator[str]:
    title = wording.call_title(call._replace(title=mask(call.title)), cwd)
    outcome = wording.call_outcome(call._replace(duration=None))
    label = f"[{call.kind}, {outcome}]" if outcome else f"[{call.kind}]"
    if not is_full:
        yield from quote(f"{label} {one_line(title, 120)}")
        return
    yield from quote(f"{label} {call.title if call.kind == 'command' else title}")
    yield from quote(call.input)
    for step in call.steps:
        yield from quote(step.text, step.status)
    for change in call.changes:
        yield from quote(f"--- {wording.change_title(change, cwd)}\n{change.hunks}")
    if is_echo(call):  # it may quote a session that is kept out
        yield "(Its output, which quotes other sessions, is left out.)"
    else:
        yield from quote(wording.plain_output(call.output))


def handoff(history: History, reference: str, skip: int) -> Iterator[str]:
    transcript = history.open(reference)
    text = handoffs.current(history.browser, transcript).text
    page, has_more = fill_page(islice(quote(text), skip, None))
    if not page:
        raise UsageError(f"The handoff has no more than {skip} lines.")
    yield from session_heading(history, transcript)
    yield "Its handoff:"
    yield from page
    yield ""
    yield from staleness(transcript, transcript.turns)
    if has_more:
        yield f'Next page: handoff(id="{transcript.session.id}", skip={skip + len(page)})'
