"""Which sessions are probably open. OpenCode leaves no sign of it, so this goes by processes."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from codex_browser.base.processes import Running
from codex_browser.model import Presence, Session

_RECHECK_SECONDS = 2
# These commands serve other programs or do one job, so their directory says nothing.
_WITHOUT_SCREEN = {"serve", "web", "export", "import", "session", "mcp", "debug", "db", "stats"}


class Processes:
    """The OpenCodes that have a file of one home open: its database, or their log."""

    def __init__(self, home: str) -> None:
        self._prefix = os.path.join(os.path.realpath(home), "")
        self._found: list[Running] = []
        self._checked_at = float("-inf")

    def running(self) -> list[Running]:
        import psutil  # slow to load

        stale = time.monotonic() - self._checked_at > _RECHECK_SECONDS
        if stale or not all(psutil.pid_exists(each.pid) for each in self._found):
            found = []
            for process in psutil.process_iter():
                with suppress(psutil.Error, OSError):
                    if "opencode" in process.name().lower() and any(
                        file.path.startswith(self._prefix) for file in process.open_files()
                    ):
                        facts = process.create_time(), process.cwd(), process.cmdline()[1:]
                        found.append(Running(process.pid, *facts))
            self._found, self._checked_at = found, time.monotonic()
        return self._found


def probably_live(running: list[Running], sessions: Mapping[str, Session]) -> dict[str, Presence]:
    return {
        session.id: Presence(certain=False, pid=process.pid, opened_at=process.started_at)
        for process in running
        for session in _open_in(process, sessions)
    }


def _open_in(process: Running, sessions: Mapping[str, Session]) -> Iterator[Session]:
    """Those that it may be working on, and the one that its screen is likely to show."""
    since = [each for each in sessions.values() if each.updated_at >= process.started_at]
    yield from (each for each in since if each.unfinished)
    words = {word.removeprefix("--session=") for word in process.arguments}
    if _WITHOUT_SCREEN.intersection(process.arguments[:1]):
        return
    if "--fork" not in words:
        yield from (sessions[each] for each in words & sessions.keys())
    candidates = sessions.values() if words & {"-c", "--continue"} else since
    here = [each for each in candidates if each.cwd == process.directory and not each.parent]
    if here:
        yield max(here, key=lambda session: session.updated_at)
