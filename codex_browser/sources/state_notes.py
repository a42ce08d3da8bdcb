"""What the `state` hook leaves: a small file for each session, with none of its text."""

import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from codex_browser.base import processes
from codex_browser.base.files import private_folder, replace_file
from codex_browser.model import Home
from codex_browser.sources.hooks import Event

FORMAT = 1
_KEPT_SECONDS = 86_400  # after its process has ended

# No event follows the answer to "asked", whereas one does end "waiting".
Kind = Literal["open", "asked", "waiting", "closed"]
_KINDS: dict[str, Kind] = {
    "SessionStart": "open",
    "UserPromptSubmit": "open",
    "PermissionRequest": "asked",
    "SessionEnd": "closed",
    # From our plugins
    "PermissionAsked": "waiting",
    "PermissionReplied": "open",
}


class Note(Struct, frozen=True):
    kind: Kind
    time: float
    pid: int  # the agent's
    agent_started_at: float
    hook_started_at: float  # by the clock of processes, to compare with the starts of others

    @property
    def is_open(self) -> bool:
        started = None if self.kind == "closed" else processes.started_at(self.pid)
        return abs((started or 0) - self.agent_started_at) < processes.CLOCK_SLACK_SECONDS


def notes_folder(home: Home) -> str:
    return os.path.join(home.data, "states")


def record(home: Home, event: Event) -> None:
    kind = "asked" if event.asks_permission else _KINDS.get(event.name)
    pid, now = processes.caller(), time.time()
    if kind is None or (started := processes.started_at(pid)) is None:
        return
    note = Note(kind, now, pid, started, processes.started_at(os.getpid()) or now)
    folder = Path(private_folder(notes_folder(home)))
    content = json.dumps({"format": FORMAT, **asdict(note)})
    replace_file(str(folder / f"{event.subagent or event.session}.json"), content.encode())
    for session, old in read_notes(home).items():
        if now - old.time > _KEPT_SECONDS and not old.is_open:
            (folder / f"{session}.json").unlink(missing_ok=True)


def read_notes(home: Home) -> dict[str, Note]:
    """By session. One that is damaged, or of another format, is as good as none."""
    notes = {}
    with suppress(OSError), os.scandir(notes_folder(home)) as files:
        for file in files:
            if file.name.endswith(".json"):
                with suppress(OSError, ValueError, TypeError, KeyError):
                    notes[file.name.removesuffix(".json")] = _parse(Path(file).read_bytes())
    return notes


def _parse(source: bytes) -> Note:
    given = json.loads(source)
    if given["format"] != FORMAT:
        raise ValueError("another format")
    starts = float(given["agent_started_at"]), float(given["hook_started_at"])
    return Note(given["kind"], float(given["time"]), int(given["pid"]), *starts)
