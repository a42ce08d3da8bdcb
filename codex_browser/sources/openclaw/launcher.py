"""Opening sessions in OpenClaw's terminal client, which talks to its Gateway."""

from collections.abc import Sequence

from codex_browser.errors import BrowserError
from codex_browser.model import Session, Transcript, Turn
from codex_browser.sources.base import UnableError
from codex_browser.sources.launch import Launch
from codex_browser.sources.launching import Launcher
from codex_browser.sources.openclaw.gateway import Gateway
from codex_browser.sources.openclaw.listing import in_database
from codex_browser.sources.records import text
from codex_browser.storage import same_file

_FIXED_WORKSPACE = "An OpenClaw agent works in its own workspace, so it cannot go on in {}."


class OpenClawLauncher(Launcher):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def resume(self, session: Session, directory: str | None, arguments: Sequence[str]) -> Launch:
        _check_directory(session, directory)
        key = self._gateway.key(session)
        # The client does no work of its own, so it runs where it is sure to be able to.
        return self._gateway.launch(self._gateway.home.path, ["tui", "--session", key, *arguments])

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        session = transcript.session
        _check_directory(session, directory)
        key = self._gateway.key(session)
        if not any(map(in_database, session.files)):
            raise UnableError("OpenClaw forks sessions from version 2026.8 on.")
        if last and last.undone:
            raise BrowserError(f"Turn {last.number} was rewound, so OpenClaw cannot fork from it.")
        later = (
            [turn for turn in transcript.turns[last.number :] if not turn.undone] if last else []
        )
        if not later:
            agent = key.removeprefix("agent:").partition(":")[0]
            made = self._gateway.call(
                "sessions.create", agentId=agent, parentSessionKey=key, fork=True
            )
        elif later[0].passages[0].prompted:  # the fork ends just before the prompt that is named
            made = self._gateway.call("sessions.fork", sessionKey=key, entryId=later[0].id)
        else:
            raise BrowserError(
                f"OpenClaw forks only before a prompt, and turn {later[0].number} has none. "
                "Fork at that turn instead."
            )
        fork_key = text(made.get("sessionKey") or made.get("key"))
        if fork := self._gateway.sessions().get(fork_key):
            return fork.id
        raise BrowserError(f"OpenClaw made the fork {fork_key}, but not in {session.home}.")

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        raise UnableError(_FIXED_WORKSPACE.format(directory))


def _check_directory(session: Session, directory: str | None) -> None:
    if directory and not (session.cwd and same_file(directory, session.cwd)):
        raise UnableError(_FIXED_WORKSPACE.format(directory))
