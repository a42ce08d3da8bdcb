"""Turns that ran on the Codex harness. OpenClaw mirrors them, but without their exit codes."""

import os
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct, field
from msgspec.structs import replace

from codex_browser.errors import BrowserError
from codex_browser.model import Entry, Home, Passage, ToolCall, Unit
from codex_browser.sources.base import Driver, Outline, Source
from codex_browser.storage import full_path

_THREADS_KEPT = 4


class _Thread(Struct):
    source: Source
    unit: Unit
    outline: Outline | None = None
    # By passage: each command, with its exit code.
    commands: dict[int, list[tuple[str, int | None]]] = field(default_factory=dict)

    def read_on(self) -> None:
        def found(passage: Passage, entries: Sequence[Entry]) -> None:
            calls = (entry for entry in entries if isinstance(entry, ToolCall))
            ran = [(call.title, call.exit_code) for call in calls if call.kind == "command"]
            self.commands[passage.number] = ran

        unit = self.source.current(self.unit)
        if unit and (self.outline is None or unit != self.outline.unit):
            self.outline = self.source.scan(unit, self.outline, found)

    def exit_codes(self, turn_id: str) -> dict[str, list[int | None]]:
        """For each command of a turn, the codes of its runs in order."""
        passages = self.outline.passages if self.outline else ()
        turns = {passage.turn for passage in passages if passage.turn_id == turn_id}
        codes = defaultdict(list)
        for passage in passages:
            if passage.turn in turns:
                for command, code in self.commands[passage.number]:
                    codes[command].append(code)
        return codes


class Harness:
    """It reads through the harness's own source, and keeps the last few threads to read on in."""

    def __init__(self, driver: Driver, home: Home) -> None:
        self._driver, self._home = driver, home
        self._threads: dict[str, _Thread | None] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type["Harness"], tuple[Driver, Home]]:
        """A source is pickled for the indexing processes, and a lock cannot be."""
        return Harness, (self._driver, self._home)

    def exit_codes(self, folder: str, thread_id: str, turn_id: str) -> dict[str, list[int | None]]:
        """`folder` is that of the OpenClaw agent. Nothing, if the rollout cannot be read."""
        with self._lock, suppress(OSError, BrowserError):
            if thread_id not in self._threads:
                if len(self._threads) == _THREADS_KEPT:
                    del self._threads[next(iter(self._threads))]
                self._threads[thread_id] = self._find(folder, thread_id)
            if thread := self._threads[thread_id]:
                thread.read_on()
                return thread.exit_codes(turn_id)
        return {}

    def _find(self, folder: str, thread_id: str) -> _Thread | None:
        agent = self._driver.agent
        for path in (os.path.join(folder, "agent", "codex-home"), *self._driver.usual_homes()):
            path = full_path(path)
            home = replace(self._home, agent=agent, path=path, program=agent.program)
            source = self._driver.open(home)
            if unit := next((each for each in source.units().units if each.key == thread_id), None):
                return _Thread(source, unit)
        return None


def matched(
    calls: Mapping[str, ToolCall], codes: Mapping[str, Sequence[int | None]]
) -> dict[str, int]:
    """Exit codes by call. The two sides share no ids, so runs of one command are told apart by
    whether they failed, and then by their order. A call that stays in doubt gets none."""
    alike = defaultdict(list)
    for call_id, call in calls.items():
        alike[call.title, call.status == "failed"].append(call_id)
    found: dict[str, int] = {}
    for (command, failed), ids in alike.items():
        fitting = [c for c in codes.get(command, ()) if c is not None and bool(c) == failed]
        if len(set(fitting)) == 1:
            found |= dict.fromkeys(ids, fitting[0])
        elif len(fitting) == len(ids):
            found |= zip(ids, fitting, strict=True)
    return found
