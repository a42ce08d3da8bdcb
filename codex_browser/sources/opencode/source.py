"""An OpenCode home as a source, and which of its sessions are probably open."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from msgspec.structs import replace

from codex_browser.base.files import current_directory
from codex_browser.base.processes import Running
from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.headless import Headless
from codex_browser.sources.launching import Launcher
from codex_browser.sources.managing import Manager
from codex_browser.sources.opencode.config import deciding_settings
from codex_browser.sources.opencode.integrations import OpenCodeHooks, OpenCodeMcpServers
from codex_browser.sources.opencode.layout import database_paths
from codex_browser.sources.opencode.stores import Stores
from codex_browser.sources.protocol import Diagnosis, LazySource, Listing, Reader
from codex_browser.sources.snapshots import Snapshots

_RECHECK_SECONDS = 2
# These commands serve other programs or do one job, so their directory says nothing.
_WITHOUT_SCREEN = {"serve", "web", "export", "import", "session", "mcp", "debug", "db", "stats"}


class OpenCodeSource(LazySource):
    self_contained = True

    def __init__(self, home: Home) -> None:
        self.home, self._stores, self._processes = home, Stores(home.path), Processes(home.path)

    def units(self) -> Listing:
        return self._stores.units()

    def current(self, unit: Unit) -> Unit | None:
        return self._stores.current(unit)

    def load_reader(self) -> Reader:
        from codex_browser.sources.opencode.reader import OpenCodeReader

        return OpenCodeReader(self.home, self._stores)

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        if not sessions:
            return {}
        return probably_live(self._processes.running(), sessions)

    def knows_what_is_open(self) -> bool:
        return False

    def hooks(self) -> OpenCodeHooks:
        return OpenCodeHooks()

    def mcp_servers(self) -> OpenCodeMcpServers:
        return OpenCodeMcpServers(self.home)

    def diagnose(self) -> Diagnosis:
        problems: list[str] = []
        settings = deciding_settings(current_directory(), problems)
        return replace(super().diagnose(), settings=settings, problems=problems)

    def launcher(self) -> Launcher:
        from codex_browser.sources.opencode.launcher import OpenCodeLauncher  # HTTP is slow to load

        return OpenCodeLauncher(self.home, self._stores)

    def headless(self) -> Headless:
        from codex_browser.sources.opencode.launcher import OpenCodeHeadless

        return OpenCodeHeadless(self.home, self._stores)

    @contextmanager
    def manager(self) -> Iterator[Manager]:
        from codex_browser.sources.opencode.manager import OpenCodeManager

        with ExitStack() as cleanup:
            yield OpenCodeManager(self.home, self._stores, cleanup)

    def snapshots(self) -> Snapshots:
        from codex_browser.sources.opencode.reader import OpenCodeSnapshots  # needs the parser

        return OpenCodeSnapshots(self.home.path, self._stores)

    def watch_paths(self) -> Sequence[str]:
        """Not the home itself, which has whole repositories in it."""
        logs = [f"{path}-wal" for path in database_paths(self.home.path)]
        return logs or [os.path.join(self._stores.files.root, k) for k in ("session", "message")]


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
