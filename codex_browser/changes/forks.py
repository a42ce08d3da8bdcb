"""Forking a session from one of its turns, through Codex."""

import os
from contextlib import suppress

from codex_browser.codex.launch import reopen
from codex_browser.codex.program import too_old
from codex_browser.codex.server import CodexError, Server, app_server
from codex_browser.errors import BrowserError
from codex_browser.index.transcript import Transcript
from codex_browser.model import Turn

_NO_SESSION = "00000000-0000-7000-8000-000000000000"


def check_fork(transcript: Transcript, number: int | None) -> None:
    reopen(transcript.home, "fork", transcript.session)
    if number is not None and transcript.turn(number).undone:
        raise BrowserError(f"Turn {number} was undone, so Codex has no history to fork there.")


def fork_session(
    transcript: Transcript, number: int | None = None, directory: str | None = None
) -> str:
    """Returns the fork's id. Its history ends with turn `number`, or with the last."""
    check_fork(transcript, number)
    session = transcript.session
    request: dict[str, object] = {"threadId": session.id, "excludeTurns": True}
    request |= {"cwd": os.path.abspath(os.path.expanduser(directory))} if directory else {}
    with app_server(transcript.home) as server:
        if number is not None:
            _require_cutting(server)
            request["lastTurnId"] = _turn_id(server, transcript, transcript.turn(number))
        if session.archived:
            server.call("thread/unarchive", threadId=session.id)
        try:
            return str(server.call("thread/fork", **request)["thread"]["id"])
        finally:
            if session.archived:
                server.call("thread/archive", threadId=session.id)


def _require_cutting(server: Server) -> None:
    """Codex ignores a parameter that it does not know, but objects to a known one's wrong type."""
    try:
        server.call("thread/fork", threadId=_NO_SESSION, lastTurnId=0)
    except CodexError as error:
        if "invalid type" in str(error):
            return
    raise too_old("fork from a turn")


def _turn_id(server: Server, transcript: Transcript, turn: Turn) -> str:
    if turn.id:
        return turn.id
    # Before turns had ids, Codex makes some up as it reads. Prompts line the two lists up.
    read = server.call("thread/read", threadId=transcript.session.id, includeTurns=True)
    theirs = [
        t for t in read["thread"]["turns"] if any(i["type"] == "userMessage" for i in t["items"])
    ]
    ours = [t for t in transcript.turns if t.passages[0].prompted and not t.undone]
    with suppress(ValueError, KeyError):
        return str(dict(zip((t.number for t in ours), theirs, strict=True))[turn.number]["id"])
    raise BrowserError(f"Codex has no id for turn {turn.number} of this old session.")
