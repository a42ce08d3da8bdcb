"""The ability to have an agent run our hooks, and the JSON that passes between the two.

Some agents speak this JSON themselves. For any other, a plugin of ours has to.
"""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

from msgspec import Struct

from codex_browser import system
from codex_browser.errors import BrowserError
from codex_browser.ids import require_id
from codex_browser.storage import read_text, replace_file

HOOKS = ("checkpoint", "journal", "lease", "state")
_MARK = " -m codex_browser hook "


def hook_command(name: str, arguments: Sequence[str]) -> str:
    return system.command_for_agent(
        system.python_command("codex_browser", "hook", name, *arguments)
    )


def hook_name(command: str) -> str | None:
    """None for a command that is not ours."""
    return command.partition(_MARK)[2].partition(" ")[0] or None


class HookStatus(Struct, frozen=True):
    command: str | None = None  # None unless it is installed
    enabled: bool | None = None
    trusted: bool | None = None
    summary: str = "not installed"


class Edit(Struct, frozen=True):
    """A change to one of the agent's files, to show before it is made."""

    path: str
    before: str
    after: str
    remark: str = ""  # what the agent will do about it

    def write(self) -> None:
        try:
            target = os.path.realpath(self.path)  # it may be a link into their dotfiles
            exists = os.path.exists(target)
            if (read_text(target) if exists else "") != self.before:
                raise BrowserError(f"{self.path} has changed meanwhile, so it is left alone.")
            if exists and not self.after:
                os.unlink(self.path)
                return
            os.makedirs(os.path.dirname(target), exist_ok=True)
            mode = os.stat(target).st_mode if exists else 0o600
            replace_file(target, self.after.encode())
            os.chmod(target, mode)
        except OSError as error:
            raise BrowserError(f"Cannot write {self.path}: {error.strerror}.") from error


class Hooks(Protocol):
    names: Sequence[str] = HOOKS  # those that this agent can run
    caveats: Mapping[str, str] = {}  # by name: what one costs here, to say where it is offered

    def status(self) -> Mapping[str, HookStatus]:
        """Of those that are installed, by name."""

    def plan_install(self, commands: Mapping[str, str]) -> Edit:
        """`commands` has the shell command of each hook, by name."""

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
        turn, subagent = given.get("turn_id"), given.get("agent_id")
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
        """A request that fails may be its turn's last."""
        return self.name == "PostModelRequest" and self.status != "failed"

    def reply(self, context: str) -> str:
        """What a hook prints to put some text before the model."""
        output = {"hookEventName": self.name, "additionalContext": context}
        return json.dumps({"hookSpecificOutput": output})
