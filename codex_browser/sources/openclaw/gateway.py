"""Opening and changing sessions through OpenClaw's Gateway, its daemon, and its own program."""

import json
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

import orjson
from msgspec.structs import asdict

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path, read_text, same_file
from codex_browser.model import Home, Session, Transcript, Turn
from codex_browser.sources.abilities import (
    SERVER_NAME,
    ChatPlugin,
    Family,
    Kept,
    Launcher,
    Manager,
    McpServers,
    Server,
    Step,
)
from codex_browser.sources.agent_command import Launch, output_of, run_captured
from codex_browser.sources.config_edits import Edit, read_exactly
from codex_browser.sources.json_values import Json, mapping, parse_object, text
from codex_browser.sources.openclaw import chosen_home
from codex_browser.sources.openclaw.storage import Metadata, Storage, in_database
from codex_browser.sources.protocol import UnableError

NO_UNDO = "OpenClaw has no way to take a deleted session back, so it can only be deleted for ever."
_FIXED_WORKSPACE = "An OpenClaw agent works in its own workspace, so it cannot go on in {}."
_ANSWER_SECONDS = 60
_UNREACHABLE = re.compile(r"ECONNREFUSED|gateway closed \(1006|not reachable", re.IGNORECASE)
_PLUGIN_ID = "codex-browser"
_PLUGIN_FOLDER = Path(__file__).with_name("plugin")


class Gateway:
    def __init__(self, home: Home, storage: Storage) -> None:
        self.home = home
        self.storage = storage

    def entry(self, session: Session) -> Metadata | None:
        """Return a session's entry as it is now, or None if its key has moved on to another."""
        entries = self.storage.current_sessions().values()
        return next((entry for entry in entries if entry.id == session.id), None)

    def key(self, session: Session) -> str:
        """Return the key by which commands reach a session. Raise if none does."""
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
        """Call a method of the Gateway and return its answer. Raise if it refuses."""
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
    """Return the JSON object in the program's output. Plugins may print lines before it."""
    match = re.search(r"(?ms)^\{.*\}", output)
    return parse_object(match[0]) if match else None


class OpenClawLauncher(Launcher):
    """Opens sessions in OpenClaw's terminal client."""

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
        if not _is_in_database(session):
            raise UnableError("OpenClaw forks sessions from version 2026.8 on.")
        if last and last.undone:
            raise BrowserError(f"Turn {last.number} was rewound, so OpenClaw cannot fork from it.")
        later = transcript.turns[last.number :] if last else []
        first_dropped = next((turn for turn in later if not turn.undone), None)
        if first_dropped is None:
            agent = key.removeprefix("agent:").partition(":")[0]
            made = self._gateway.call(
                "sessions.create", agentId=agent, parentSessionKey=key, fork=True
            )
        elif first_dropped.passages[0].prompted or first_dropped.trigger_label:
            # The fork ends just before the message that is named.
            made = self._gateway.call("sessions.fork", sessionKey=key, entryId=first_dropped.id)
        else:
            raise BrowserError(
                f"OpenClaw forks only before a prompt, and turn {first_dropped.number} has none. "
                "Fork at that turn instead."
            )
        fork_key = text(made.get("sessionKey") or made.get("key"))
        if fork := self._gateway.storage.current_sessions().get(fork_key):
            return fork.id
        raise BrowserError(f"OpenClaw made the fork {fork_key}, but not in {session.home}.")

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        raise UnableError(_FIXED_WORKSPACE.format(directory))


def _check_directory(session: Session, directory: str | None) -> None:
    if directory and not (session.cwd and same_file(directory, session.cwd)):
        raise UnableError(_FIXED_WORKSPACE.format(directory))


class OpenClawManager(Manager):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def rename(self, session: Session, name: str) -> None:
        self._patch(session, label=name or None)

    def pin(self, session: Session, pinned: bool) -> bool:
        """Leave a new pin to our marks, which need no Gateway. Take off one set in OpenClaw."""
        entry = self._gateway.entry(session)
        if entry and entry.pinned and not pinned:
            self._patch(session, pinned=False)
        return False

    def set_archived(self, family: Family, archived: bool) -> Family:
        done = []
        for session in reversed(family):  # the parent last, so that it can be asked for again
            entry = self._gateway.entry(session)
            if entry and _is_in_database(session):  # older versions have no archive
                if entry.archived != archived:
                    self._patch(session, archived=archived)
                done.append(session)
            elif session is family[0] and session.archived and not archived:
                raise BrowserError(
                    "OpenClaw deleted or rewound this session, so it stays archived."
                )
        return done

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        raise UnableError(NO_UNDO)

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        raise UnableError(NO_UNDO)

    def remove(self, family: Family) -> None:
        in_databases = self._gateway.storage.database_sessions()
        for session in family:
            if session.id in in_databases and self._gateway.entry(session) is None:
                raise BrowserError(
                    "OpenClaw deletes an earlier part of a conversation only with the session that "
                    "the conversation went on in."
                )
        for session in family:  # if OpenClaw refuses the first, its subagents stay too
            if self._gateway.entry(session):
                self._gateway.call("sessions.delete", **self._target(session))
            _remove_files(session, self._gateway.storage.agent_folders([]))

    def leftovers(self) -> str:
        return (
            "OpenClaw may keep a copy in its database's archive until that expires, in its memory "
            "notes, and in the rollouts of its Codex harness."
        )

    def _patch(self, session: Session, **changes: object) -> None:
        self._gateway.call("sessions.patch", **self._target(session), **changes)

    def _target(self, session: Session) -> dict[str, str]:
        """Name a session by its key. Newer versions also check that the key has not moved on."""
        guard = {"expectedSessionId": session.id} if _is_in_database(session) else {}
        return {"key": self._gateway.key(session), **guard}


def _is_in_database(session: Session) -> bool:
    return any(map(in_database, session.files))


def _remove_files(session: Session, agent_folders: Sequence[str]) -> None:
    """Remove a session's files. OpenClaw only renames the transcript that it deletes."""
    paths = {path for path in session.files if not in_database(path)}
    for folder in agent_folders:
        paths.update(glob(f"{escape(os.path.join(folder, 'sessions', session.id))}.*"))
    for path in session.files:
        paths.update(glob(f"{escape(path)}.deleted.*"))
    for path in paths:
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
        except OSError as error:
            raise BrowserError(f"Cannot remove {path}: {error.strerror}.") from error


class OpenClawMcpServers(McpServers):
    """Runs `openclaw mcp`. The settings hold credentials, so only that program reads them."""

    home_variables = ("OPENCLAW_HOME", "OPENCLAW_PROFILE", "OPENCLAW_STATE_DIR")
    listed_by = "openclaw mcp list"

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    def registered(self) -> Server | None:
        if not os.path.isdir(self._gateway.home.path):
            return None
        servers = printed_object(output_of(self._command("list", "--json")))
        return Server.from_entry((servers or {}).get(SERVER_NAME))

    def plan_add(self, server: Server) -> list[Launch]:
        return [self._command("set", SERVER_NAME, orjson.dumps(server.as_entry()).decode())]

    def plan_remove(self) -> list[Launch]:
        return [self._command("unset", SERVER_NAME)]

    def _command(self, *words: str) -> Launch:
        return self._gateway.launch(self._gateway.home.path, ["mcp", *words])


class OpenClawChatPlugin(ChatPlugin):
    """Gives `openclaw plugins` a copy of the folder `plugin`, with the relay's command added."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._copy = Path(gateway.home.data, "plugin")

    def plan_add(self, relay: Server) -> list[Step]:
        files = {path.name: read_text(path) for path in sorted(_PLUGIN_FOLDER.iterdir())}
        files["relay.json"] = json.dumps(asdict(relay), indent=2) + "\n"
        return [
            *(self._edit(name, text) for name, text in files.items()),
            # These options answer OpenClaw's two questions about a plugin from a local folder.
            self._command("install", str(self._copy), "--force", "--accept-capabilities"),
            self._command("enable", _PLUGIN_ID),  # removing it leaves it disabled for the next time
        ]

    def plan_remove(self) -> list[Step]:
        steps: list[Step] = []
        if Path(self._gateway.home.path, "extensions", _PLUGIN_ID).exists():
            steps.append(self._command("uninstall", _PLUGIN_ID, "--force"))
        return [*steps, *(self._edit(path.name, None) for path in sorted(self._copy.glob("*")))]

    def _edit(self, name: str, text: str | None) -> Edit:
        path = self._copy / name
        return Edit(str(path), read_exactly(str(path)), text)

    def _command(self, *words: str) -> Launch:
        return self._gateway.launch(self._gateway.home.path, ["plugins", *words])
