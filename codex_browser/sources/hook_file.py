"""Our entries in a JSON file of hooks, in the layout that several agents share."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from copy import deepcopy

from msgspec import Struct

from codex_browser.sources.hooks import Edit, hook_name
from codex_browser.sources.json_file import JsonFile
from codex_browser.sources.records import Json

Position = tuple[str, int, int]  # the event, the group, and the place in that


class Trigger(Struct, frozen=True):
    event: str
    matcher: str | None = None
    seconds: int = 15


PROMPT, _COMPACTED = Trigger("UserPromptSubmit"), Trigger("SessionStart", "compact")
REMINDER_TRIGGERS = {"journal": [_COMPACTED], "lease": [PROMPT, _COMPACTED]}


class HookFile:
    """The rest of the file is left as it is."""

    def __init__(self, path: str, agent: str) -> None:
        self._file = JsonFile(path, agent)
        self._config: Json = self._file.value
        try:
            list(_handlers(self._config))
        except (AttributeError, TypeError, KeyError):
            raise self._file.unexpected() from None

    def commands(self) -> dict[str, str]:
        """Those of our hooks, by name."""
        return {name: handler["command"] for _, handler, name in _handlers(self._config) if name}

    def adding(
        self, commands: Mapping[str, str], triggers: Mapping[str, Sequence[Trigger]]
    ) -> Edit:
        """New ones go last, so that no other moves."""
        changed = deepcopy(self._config)
        for name, command in commands.items():
            for trigger in triggers[name]:
                _add(changed, name, command, trigger)
        return self._file.edit(changed)

    def removing(self, names: Collection[str]) -> Edit:
        changed = deepcopy(self._config)
        for (event, number, place), _, name in reversed(list(_handlers(changed))):
            if name in names:
                groups = changed["hooks"][event]
                del groups[number]["hooks"][place]
                if not groups[number]["hooks"]:
                    del groups[number]
                if not groups:
                    del changed["hooks"][event]
        return self._file.edit(changed)

    def moved_by(self, edit: Edit) -> int:
        """How many of the person's own hooks it puts at another position."""
        before, after = (
            [position for position, _, name in _handlers(config) if not name]
            for config in (self._config, json.loads(edit.after or "{}"))
        )
        return sum(old != new for old, new in zip(before, after, strict=True))


def _handlers(config: Json) -> Iterator[tuple[Position, Json, str | None]]:
    """Each with its name, if it is ours."""
    for event, groups in config.get("hooks", {}).items():
        for number, group in enumerate(groups):
            for place, handler in enumerate(group["hooks"]):
                yield (event, number, place), handler, hook_name(str(handler.get("command")))


def _add(config: Json, name: str, command: str, trigger: Trigger) -> None:
    wanted = {"type": "command", "command": command, "timeout": trigger.seconds}
    for (event, _, _), handler, owner in _handlers(config):
        if (event, owner) == (trigger.event, name):
            handler.update(wanted)
            return
    matcher = {"matcher": trigger.matcher} if trigger.matcher else {}
    groups = config.setdefault("hooks", {}).setdefault(trigger.event, [])
    groups.append({**matcher, "hooks": [wanted]})
