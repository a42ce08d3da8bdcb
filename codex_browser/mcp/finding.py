"""The answers that point at turns: recall, search and why."""

from collections.abc import Iterator

from msgspec.structs import replace

from codex_browser.base.display import one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes.causes import Cause
from codex_browser.mcp.quoting import quote, session_heading, speaker, staleness, turn_heading
from codex_browser.model import Session, Transcript, Turn, answer_of, prompt_of
from codex_browser.service.history import History, Match
from codex_browser.service.why import CUT_SHORT

_PER_PAGE = 4
_PROMPT, _ANSWER, _FIRST_ANSWER = 160, 320, 800  # characters
_READ_ON = 'read_session(id, turns="N") gives a turn whole.'


def matches(history: History, text: str, every_word: bool, page: int) -> Iterator[str]:
    found = history.find(text, every_word, (page - 1) * _PER_PAGE, _PER_PAGE)
    if not found.page:
        yield _nothing(every_word, page, found.failed_at)
        return
    kind = "Sessions with every word" if every_word else "The closest sessions, which may not fit"
    yield f"{kind}; this repository's first. Page {page}."
    for word in found.misspelt:
        yield f"No session has “{one_line(word, 60)}”, so close spellings were searched for."
    for position, match in enumerate(found.page):
        yield ""
        yield from _match(history, match, is_first=not position)
    yield from _footer(page, found.has_more)


def _nothing(every_word: bool, page: int, failed_at: str | None) -> str:
    if page > 1:
        return f"There is no page {page}."
    if failed_at:
        advice = " recall needs no exact words." if every_word else ""
        return f"No session matches: none is left at “{one_line(failed_at, 80)}”.{advice}"
    return "No session matches. Try other words, such as a file's name or part of an error."


def _footer(page: int, has_more: bool) -> list[str]:
    return ["", f"{_READ_ON} For more, call again with page={page + 1}." if has_more else _READ_ON]


def _match(history: History, match: Match, is_first: bool) -> Iterator[str]:
    """Only the first result has each of its turns quoted."""
    transcript = match.transcript
    yield from session_heading(history, transcript)
    if match.lacks:
        yield f"Lacks the words: {one_line(', '.join(match.lacks), 120)}"
    matching = [transcript.turn(n) for n in match.turns if n <= len(transcript.turns)]
    shown = (matching if is_first else matching[:1]) or transcript.turns[-1:]
    for turn in shown:
        yield turn_heading(transcript, turn)
        is_best = turn is shown[0]
        said = list(_exchange(transcript, turn, is_first and is_best))
        yield from said
        words = " ".join(word for line in said for word in line.removeprefix(">").split())
        if is_best and match.snippet.strip("… ")[:80] not in words:
            yield from quote(match.snippet, f"Match in {match.kind}")
    if others := matching[len(shown) :]:
        yield f"Also matches in turn {' and '.join(str(turn.number) for turn in others)}."
    yield from staleness(transcript, sorted(shown, key=lambda turn: turn.number))


def _exchange(transcript: Transcript, turn: Turn, is_first: bool) -> Iterator[str]:
    """Only the two ends of a turn are read, since it may be very long."""
    first = transcript.spot(turn.number).passage
    if prompt := prompt_of(transcript.entries(first)):
        yield from quote(prompt, speaker("prompt", transcript), _PROMPT)
    if answer := answer_of(transcript.entries(first + len(turn.passages) - 1)):
        yield from quote(
            answer, speaker("answer", transcript), _FIRST_ANSWER if is_first else _ANSWER
        )


def causes(history: History, target: str, directory: str | None, page: int) -> Iterator[str]:
    found, start = history.explain(target, directory), (page - 1) * _PER_PAGE
    subject = one_line(found.subject)
    if found.is_nobodys:
        yield f"No session that you can read wrote {subject}."
    elif not found.causes:
        yield one_line(found.verdict)
        leads = [lead for lead in found.leads if _is_readable(history, lead.session)]
        yield from quote("\n".join(replace(found, leads=leads).doubts))
    elif not (shown := found.causes[start : start + _PER_PAGE]):
        yield f"There is no page {page}."
    else:
        yield f"The turns behind {subject}, most direct first. Page {page}."
        for position, cause in enumerate(shown):
            yield ""
            yield from session_heading(history, cause.transcript)
            yield turn_heading(cause.transcript, cause.turn, *_account(cause))
            yield from _exchange(cause.transcript, cause.turn, is_first=not position)
            yield from staleness(cause.transcript, [cause.turn])
        yield from _footer(page, len(found.causes) > start + _PER_PAGE)
    if found.is_cut_short:
        yield CUT_SHORT


def _is_readable(history: History, session: Session) -> bool:
    try:
        history.open(session.id)
    except BrowserError:
        return False
    return True


def _account(cause: Cause) -> Iterator[str]:
    yield f"wrote {plural(cause.lines, 'line')}" if cause.role == "wrote" else "committed it"
    yield f"commit {cause.commit:.8}" if cause.commit else "not committed"
    if not cause.exact:
        yield "matched by content, so not certain"
