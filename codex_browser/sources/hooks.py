"""Having an agent run our hooks: the ability, the events, and the file that lists them.

Several agents share the events' JSON and the file's layout. For any other, a plugin of ours
speaks that JSON.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.ids import require_id
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.json_values import Json

HOOKS = ("checkpoint", "journal", "lease", "state")
# Set in a read-only run whose hooks have to stay on. Ours then do nothing, and leave no ref.
READ_ONLY_VARIABLE = "CODEX_BROWSER_READ_ONLY"
_MARK = " -m codex_browser hook "


def hook_command(name: str, arguments: Sequence[str]) -> str:
    return system.command_for_agent(
        system.python_command("codex_browser", "hook", name, *arguments)
    )


def hook_name(command: str) -> str | None:
    """Return the name of the hook that a command runs, or None if it is not ours."""
    return command.partition(_MARK)[2].partition(" ")[0] or None


class HookStatus(Struct, frozen=True):
    command: str | None = None  # None unless it is installed
    enabled: bool | None = None
    trusted: bool | None = None
    summary: str = "not installed"


class Hooks(Protocol):
    names: Sequence[str] = HOOKS  # those that this agent can run
    caveats: Mapping[str, str] = {}  # by name: what one costs here, to say where it is offered

    def status(self) -> Mapping[str, HookStatus]:
        """Return the status of each installed hook, by name."""

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        """Plan the edit that installs hooks. `commands` has each one's shell command, by name."""

    def plan_uninstall(self, names: Collection[str]) -> Edit: ...


class Event(Struct, frozen=True):
    name: str
    session: str
    turn: str | None
    cwd: str | None
    transcript: str | None  # the file that the session is, or will be, kept in
    subagent: str | None  # hooks run in those too, under the session id of the parent
    status: str | None = None  # of a request to the model
    asks_permission: bool = False  # of a notification

    @classmethod
    def parse(cls, source: bytes) -> "Event":
        given = json.loads(source)
        turn = given.get("turn_id")
        subagent = given.get("agent_id")
        notice = given.get("notification_type") or given.get("message") or ""
        return cls(
            name=given["hook_event_name"],
            session=require_id(given["session_id"]),
            turn=None if turn is None else require_id(turn),
            cwd=given.get("cwd"),
            transcript=given.get("transcript_path"),
            status=given.get("status"),
            subagent=require_id(subagent) if subagent else None,
            asks_permission=given["hook_event_name"] == "Notification" and "permission" in notice,
        )

    @property
    def starts_turn(self) -> bool:
        return self.name == "UserPromptSubmit"

    @property
    def is_in_mid_turn(self) -> bool:
        """Whether the turn goes on after this event. A request that fails may be its last."""
        return self.name == "PostModelRequest" and self.status != "failed"

    def reply(self, context: str) -> str:
        """Return what a hook prints to put some text before the model."""
        output = {"hookEventName": self.name, "additionalContext": context}
        return json.dumps({"hookSpecificOutput": output})


class Trigger(Struct, frozen=True):
    event: str
    matcher: str | None = None
    seconds: int = 15


PROMPT = Trigger("UserPromptSubmit")
_COMPACTED = Trigger("SessionStart", "compact")
REMINDER_TRIGGERS = {"journal": [_COMPACTED], "lease": [PROMPT, _COMPACTED]}


class _Handler(Struct, frozen=True):
    """One command in a file of hooks."""

    event: str
    group: int
    position: int  # in its group
    command: str

    @property
    def name(self) -> str | None:
        return hook_name(self.command)

    @property
    def keys(self) -> tuple[str | int, ...]:
        return ("hooks", self.event, self.group, "hooks", self.position)


class HookFile:
    """Our entries in a JSON file of hooks. One object plans one edit."""

    def __init__(self, path: str, agent: str) -> None:
        self._file = JsonFile(path, agent)
        try:
            self._found = list(_handlers(self._file.value))
        except (AttributeError, TypeError, KeyError):
            raise self._file.unexpected() from None

    def commands(self) -> dict[str, str]:
        """Return the command of each of our hooks, by name."""
        return {handler.name: handler.command for handler in self._found if handler.name}

    def adding(
        self, commands: Mapping[str, str], triggers: Mapping[str, Sequence[Trigger]]
    ) -> Edit:
        """Plan to add or update hooks. New ones go last, so that no other moves."""
        for name, command in commands.items():
            for trigger in triggers[name]:
                self._add(name, command, trigger)
        return self._file.edit()

    def removing(self, names: Collection[str]) -> Edit:
        for handler in reversed(self._found):
            if handler.name in names:
                group = self._file.value["hooks"][handler.event][handler.group]
                is_alone = len(group["hooks"]) == 1
                self._file.remove(handler.keys[:3] if is_alone else handler.keys)
        return self._file.edit()

    def moved(self) -> int:
        """Return how many of the user's own hooks the planned edit puts at another position."""
        before = [handler.keys for handler in self._found if not handler.name]
        after = [handler.keys for handler in _handlers(self._file.value) if not handler.name]
        return sum(old != new for old, new in zip(before, after, strict=True))

    def _add(self, name: str, command: str, trigger: Trigger) -> None:
        wanted = {"type": "command", "command": command, "timeout": trigger.seconds}
        for handler in self._found:
            if handler.event == trigger.event and handler.name == name:
                for key, value in wanted.items():
                    self._file.set([*handler.keys, key], value)
                return
        group: Json = {"hooks": [wanted]}
        if trigger.matcher:
            group = {"matcher": trigger.matcher, **group}
        self._file.append(["hooks", trigger.event], group)


def _handlers(config: Json) -> Iterator[_Handler]:
    for event, groups in config.get("hooks", {}).items():
        for number, group in enumerate(groups):
            for position, fields in enumerate(group["hooks"]):
                command = str(fields.get("command"))
                yield _Handler(event, number, position, command)
