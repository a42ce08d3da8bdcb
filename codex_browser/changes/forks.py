"""Forking a session, whole or from one of its turns."""

from collections.abc import Sequence

from codex_browser.errors import BrowserError
from codex_browser.model import Transcript
from codex_browser.sources.codex.continuation import continuation
from codex_browser.sources.codex.forking import make_fork
from codex_browser.sources.codex.launch import check_resumable


def check_fork(transcript: Transcript, number: int | None) -> None:
    check_resumable(transcript.session)
    if number is not None and transcript.turn(number).undone:
        raise BrowserError(f"Turn {number} was undone, so Codex has no history to fork there.")


def forks_on_launch(
    transcript: Transcript, number: int | None, arguments: Sequence[str] = ()
) -> bool:
    """Whether Codex can make this fork as it opens. Otherwise `fork_session` has to, before."""
    if number is not None or transcript.session.archived:
        return False
    return not continuation(transcript.home, transcript.session, arguments).needs_more_than_options


def fork_session(
    transcript: Transcript,
    number: int | None = None,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> str:
    """Returns the fork's id. Its history ends with turn `number`, or with the last."""
    check_fork(transcript, number)
    last = None if number is None else transcript.turn(number)
    home, session = transcript.home, transcript.session
    return make_fork(home, session, transcript.turns, last, directory, arguments)
