"""Making a fork through the app-server, with the settings of its source."""

from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session, Turn
from codex_browser.sources.codex.config import table
from codex_browser.sources.codex.continuation import Continuation, continuation
from codex_browser.sources.codex.program import too_old
from codex_browser.sources.codex.server import Server, app_server
from codex_browser.sources.codex.session_settings import memory_is_off


def make_fork(
    home: Home,
    session: Session,
    turns: Sequence[Turn],
    last: Turn | None,
    directory: str | None,
    arguments: Sequence[str],
) -> str:
    """Returns the fork's id. Its history ends with `last`, or where the session's does."""
    going_on = continuation(home, session, arguments)
    request = _settings(going_on) | {"threadId": session.id, "excludeTurns": True}
    if directory:
        request["cwd"] = directory
    with app_server(home) as server:
        if last:
            request |= _cut(server, session, [turn for turn in turns if not turn.undone], last)
        if session.archived:
            server.call("thread/unarchive", threadId=session.id)
        try:
            made = str(server.call("thread/fork", **request)["thread"]["id"])
        finally:
            if session.archived:
                server.call("thread/archive", threadId=session.id)
        if memory_is_off(going_on.recorded):
            server.call("thread/memoryMode/set", threadId=made, mode="disabled")
    return made


def _settings(going_on: Continuation) -> dict[str, object]:
    model, config = going_on.model, {}
    provider = model.get("model_provider")
    if "model_reasoning_effort" in model:
        config["model_reasoning_effort"] = model["model_reasoning_effort"]
    # The server takes no profile, so it is given the definition that one may hold.
    if definition := table(going_on.configured, "model_providers").get(provider or ""):
        config["model_providers"] = {provider: definition}
    return {"model": model.get("model"), "modelProvider": provider, "config": config}


def _cut(server: Server, session: Session, turns: list[Turn], last: Turn) -> dict[str, str]:
    parameter, turn = "lastTurnId", last
    if last.id and last.status == "unfinished":
        # Codex refuses to end a fork with a turn that it was killed in, but not to keep one.
        later = [each for each in turns if each.number > last.number and each.id != last.id]
        if not later:
            return {}
        parameter, turn = "beforeTurnId", later[0]
    if not server.knows("thread/fork", parameter):
        raise too_old("fork from a turn")
    return {parameter: turn.id or _made_up_id(server, session, turns, turn)}


def _made_up_id(server: Server, session: Session, turns: list[Turn], turn: Turn) -> str:
    """Before turns had ids, Codex makes some up as it reads. Prompts line the two lists up."""
    read = server.call("thread/read", threadId=session.id, includeTurns=True)
    theirs = [
        t for t in read["thread"]["turns"] if any(i["type"] == "userMessage" for i in t["items"])
    ]
    ours = [t.number for t in turns if t.passages[0].prompted]
    with suppress(ValueError, KeyError):
        return str(dict(zip(ours, theirs, strict=True))[turn.number]["id"])
    raise BrowserError(f"Codex has no id for turn {turn.number} of this old session.")
