"""Asking OpenClaw's Gateway, its daemon, through the `openclaw` program."""

import re
from collections.abc import Sequence

import orjson

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path
from codex_browser.model import Home, Session
from codex_browser.sources.jsonl import parse_object
from codex_browser.sources.launch import Launch, run_captured
from codex_browser.sources.openclaw.homes import chosen_home
from codex_browser.sources.openclaw.listing import Lister, in_database
from codex_browser.sources.openclaw.stored import Facts
from codex_browser.sources.records import Json, mapping, text

_ANSWER_SECONDS = 60
_UNREACHABLE = re.compile(r"ECONNREFUSED|gateway closed \(1006|not reachable", re.IGNORECASE)


class Gateway:
    def __init__(self, home: Home, lister: Lister) -> None:
        self.home, self._lister = home, lister

    def sessions(self) -> dict[str, Facts]:
        """Those that commands can reach, by key."""
        return self._lister.current_sessions()

    def entry(self, session: Session) -> Facts | None:
        """As it is now: a key that has moved on since the list was drawn names another session."""
        return next((each for each in self.sessions().values() if each.id == session.id), None)

    def windows(self) -> dict[str, Facts]:
        """The transcripts that databases hold, by id."""
        listed = self._lister.transcripts([])
        return {each.facts.id: each.facts for each in listed if in_database(each.path)}

    def key(self, session: Session) -> str:
        if (entry := self.entry(session)) is None:
            raise BrowserError(
                "OpenClaw's commands no longer reach this session, since it was deleted, reset or "
                "rewound. It can still be read, exported and handed off."
            )
        if entry.key.startswith("-") or not entry.key.isprintable():
            raise BrowserError(f"{entry.key!r:.120} is not a session key.")
        return entry.key

    def launch(self, directory: str, arguments: Sequence[str]) -> Launch:
        # This one would send the action to its Gateway, whichever home holds the session.
        variables: dict[str, str | None] = {"OPENCLAW_GATEWAY_URL": None}
        if self.home.path != full_path(chosen_home()):
            # Left set, the others would lead to the Gateway of another state folder.
            others = ("OPENCLAW_CONFIG_PATH", "OPENCLAW_PROFILE", "OPENCLAW_GATEWAY_PORT")
            variables |= {**dict.fromkeys(others), "OPENCLAW_STATE_DIR": self.home.path}
        return Launch(self.home, directory, arguments, variables)

    def call(self, method: str, **parameters: object) -> Json:
        arguments = ["gateway", "call", method, "--params", orjson.dumps(parameters).decode()]
        timeout = ["--timeout", str(_ANSWER_SECONDS * 1000)]
        launch = self.launch(self.home.path, [*arguments, *timeout, "--json"])
        done = run_captured(launch, seconds=2 * _ANSWER_SECONDS)
        answer = printed_object(done.stdout)
        if done.returncode == 0 and answer is not None and answer.get("ok") is not False:
            return answer
        why = (
            text(mapping((answer or {}).get("error")).get("message")) or done.stderr or done.stdout
        )
        if _UNREACHABLE.search(why):
            raise BrowserError(
                "OpenClaw's Gateway is not running, and only it can change or open a session. "
                "Start it with `openclaw gateway start` or `openclaw gateway run`."
            )
        raise BrowserError(f"OpenClaw refused: {one_line(why, 300) or 'it gave no reason.'}")


def printed_object(output: str) -> Json | None:
    """Plugins may print lines of their own first."""
    found = re.search(r"(?ms)^\{.*\}", output)
    return parse_object(found[0]) if found else None
