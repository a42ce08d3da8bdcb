"""Our entries in Codex's hooks.json. Whether they are trusted is for Codex to ask."""

import json
import os
import shlex
import sys
from collections.abc import Collection, Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.storage import replace_file

Json = dict[str, Any]

ERROR_FILE = "last-hook-error.txt"  # in our data folder
_MARK = " -m codex_browser hook "
# For each hook: the events that run it, with their matchers.
HOOKS: dict[str, list[tuple[str, str | None]]] = {
    "checkpoint": [("UserPromptSubmit", None), ("Stop", None), ("Interrupt", None)],
    "journal": [("SessionStart", "compact")],
    "lease": [("UserPromptSubmit", None), ("SessionStart", "compact")],
}


class Edit(NamedTuple):
    path: str
    before: str
    after: str
    shifted: int  # the person's hooks that move up, and that Codex will ask about again

    def write(self) -> None:
        try:
            target = os.path.realpath(self.path)  # it may be a link into their dotfiles
            mode = os.stat(target).st_mode if os.path.exists(target) else 0o600
            replace_file(target, self.after.encode())
            os.chmod(target, mode)
        except OSError as error:
            raise BrowserError(f"Cannot write {self.path}: {error.strerror}.") from error


def _read(home: Home) -> tuple[str, Json]:
    path = home / "hooks.json"
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read()
        config = json.loads(text or "{}")
        list(_handlers(config))
    except FileNotFoundError:
        return "", {}
    except (OSError, ValueError) as error:
        raise BrowserError(f"Cannot read {path}, so it is left alone: {error}") from error
    except (AttributeError, TypeError, KeyError):
        raise BrowserError(
            f"{path} is not laid out as Codex expects, so it is left alone."
        ) from None
    return text, config


def _handlers(config: Json) -> Iterator[tuple[tuple[str, int, int], Json, str | None]]:
    """Each with its position, by which Codex keeps its trust, and its name if it is ours."""
    for event, groups in config.get("hooks", {}).items():
        for number, group in enumerate(groups):
            for place, handler in enumerate(group["hooks"]):
                yield (event, number, place), handler, hook_name(str(handler.get("command")))


def hook_name(command: str) -> str | None:
    return command.partition(_MARK)[2].partition(" ")[0] or None


def in_subagent(event: Json) -> bool:
    """Codex runs hooks there too, under the session id of the parent."""
    return bool(event.get("agent_id"))


def installed(home: Home) -> dict[str, str]:
    """The command of each of our hooks."""
    return {name: handler["command"] for _, handler, name in _handlers(_read(home)[1]) if name}


def plan_install(home: Home, wanted: dict[str, list[str]]) -> Edit:
    """`wanted` gives each hook's arguments. New ones go last, so that others stay trusted."""
    text, config = _read(home)
    changed = deepcopy(config)
    for name, arguments in wanted.items():
        # -P: a package in the project's directory must not stand in for one of ours.
        command = f"{shlex.quote(sys.executable)} -P{_MARK}{shlex.join([name, *arguments])}"
        command += " || true"  # not even a missing Python may fail a turn
        for event, matcher in HOOKS[name]:
            seconds = 3 if event == "Interrupt" else 15  # Codex allows that one no more
            handler: Json = {"type": "command", "command": command, "timeout": seconds}
            ours = [h for at, h, owner in _handlers(changed) if owner == name and at[0] == event]
            if ours:
                ours[0].update(handler)
            else:
                group = ({"matcher": matcher} if matcher else {}) | {"hooks": [handler]}
                changed.setdefault("hooks", {}).setdefault(event, []).append(group)
    return _edit(home, text, config, changed)


def plan_uninstall(home: Home, names: Collection[str]) -> Edit:
    text, config = _read(home)
    changed = deepcopy(config)
    for (event, number, place), _, name in reversed(list(_handlers(changed))):
        if name in names:
            groups = changed["hooks"][event]
            del groups[number]["hooks"][place]
            if not groups[number]["hooks"]:
                del groups[number]
            if not groups:
                del changed["hooks"][event]
    return _edit(home, text, config, changed)


def _edit(home: Home, text: str, config: Json, changed: Json) -> Edit:
    theirs = [[at for at, _, name in _handlers(each) if not name] for each in (config, changed)]
    shifted = sum(old != new for old, new in zip(*theirs, strict=True))
    after = text if changed == config else json.dumps(changed, indent=2, ensure_ascii=False) + "\n"
    return Edit(home / "hooks.json", text, after, shifted)
