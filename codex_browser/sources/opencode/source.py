"""An OpenCode home as a source, and which of its sessions are probably open."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.base.processes import Running, started_at, using_folder
from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.abilities import Launcher, Manager, McpServers, Snapshots
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks
from codex_browser.sources.opencode.storage_layout import database_paths, is_json
from codex_browser.sources.opencode.stores import Stores
from codex_browser.sources.protocol import Diagnosis, LazySource, Listing, Reader

_RECHECK_SECONDS = 2
# These commands serve other programs or do one job, so their directory says nothing.
_WITHOUT_SCREEN = {
    "serve", "web", "export", "import", "session", "mcp", "debug", "db", "stats", "api", "service",
    "auth", "models", "plugin",
}  # fmt: skip


class OpenCodeSource(LazySource):
    self_contained = True

    def __init__(self, home: Home) -> None:
        self.home = home
        self._stores = Stores(home.path)
        self._processes = Processes(home.path)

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

    def diagnose(self) -> Diagnosis:
        from codex_browser.sources.opencode.config import deciding_settings
        from codex_browser.sources.opencode.program import Program, version_in_use

        problems: list[str] = []
        version = None
        try:
            version = version_in_use(self.home, self._stores)
            Program(self.home, self._stores)  # raises if no action would be allowed
        except BrowserError as error:
            problems.append(str(error))
        settings = deciding_settings(current_directory(), problems, version.major if version else 1)
        diagnosis = super().diagnose()
        sizes = {path: _size_on_disk(path) or size for path, size in diagnosis.files.items()}
        name = version.name if version else None
        return replace(diagnosis, files=sizes, version=name, settings=settings, problems=problems)

    def hooks(self) -> Hooks:
        from codex_browser.sources.opencode.integrations import OpenCodeHooks

        return OpenCodeHooks(self.home, self._stores)

    def mcp_servers(self) -> McpServers:
        from codex_browser.sources.opencode.integrations import OpenCodeMcpServers

        return OpenCodeMcpServers(self.home, self._stores)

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
        """Return the databases' logs, and not the home, which has whole repositories in it."""
        logs = [f"{path}-wal" for path in database_paths(self.home.path)]
        return logs or [os.path.join(self._stores.files.root, k) for k in ("session", "message")]


def _size_on_disk(path: str) -> int:
    """Return the size of a database with its log. A JSON file is only the start of its session."""
    if is_json(path):
        return 0
    return sum(os.path.getsize(file) for file in (path, f"{path}-wal") if os.path.exists(file))


class Processes:
    """The OpenCodes that have a file of one home open: its database, or their log."""

    def __init__(self, home: str) -> None:
        self._home = os.path.realpath(home)
        self._processes: list[Running] = []
        self._checked_at = float("-inf")

    def running(self) -> list[Running]:
        stale = time.monotonic() - self._checked_at > _RECHECK_SECONDS
        if stale or not all(started_at(known.pid) for known in self._processes):
            self._processes = using_folder("opencode", self._home)
            self._checked_at = time.monotonic()
        return self._processes


def probably_live(running: list[Running], sessions: Mapping[str, Session]) -> dict[str, Presence]:
    return {
        session.id: Presence(certain=False, pid=process.pid, opened_at=process.started_at)
        for process in running
        for session in _open_in(process, sessions)
    }


def _open_in(process: Running, sessions: Mapping[str, Session]) -> Iterator[Session]:
    """Yield the sessions that a process may be working on, and the one its screen may show."""
    since = [session for session in sessions.values() if session.updated_at >= process.started_at]
    yield from (session for session in since if session.unfinished)
    words = {word.removeprefix("--session=") for word in process.arguments}
    if _WITHOUT_SCREEN.intersection(process.arguments[:1]):
        return
    if "--fork" not in words:
        yield from (sessions[word] for word in words & sessions.keys())
    candidates = sessions.values() if words & {"-c", "--continue"} else since
    here = [
        session for session in candidates if session.cwd == process.directory and not session.parent
    ]
    if here:
        yield max(here, key=lambda session: session.updated_at)
