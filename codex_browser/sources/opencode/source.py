"""An OpenCode home as a source. A unit is one session."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager

from msgspec.structs import replace

from codex_browser.base.files import current_directory
from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.base import Diagnosis, Listing, Reader
from codex_browser.sources.headless import Headless
from codex_browser.sources.launching import Launcher
from codex_browser.sources.lazy import LazySource
from codex_browser.sources.managing import Manager
from codex_browser.sources.opencode.hooks import OpenCodeHooks
from codex_browser.sources.opencode.layout import database_paths
from codex_browser.sources.opencode.levels import deciding_settings
from codex_browser.sources.opencode.mcp_servers import OpenCodeMcpServers
from codex_browser.sources.opencode.presence import Processes, probably_live
from codex_browser.sources.opencode.stores import Stores
from codex_browser.sources.snapshots import Snapshots


class OpenCodeSource(LazySource):
    self_contained = True

    def __init__(self, home: Home) -> None:
        self.home, self._stores, self._processes = home, Stores(home.path), Processes(home.path)

    def units(self) -> Listing:
        return self._stores.units()

    def current(self, unit: Unit) -> Unit | None:
        return self._stores.current(unit)

    def load_reader(self) -> Reader:
        from codex_browser.sources.opencode.reading import OpenCodeReader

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
        from codex_browser.sources.opencode.headless import OpenCodeHeadless

        return OpenCodeHeadless(self.home, self._stores)

    @contextmanager
    def manager(self) -> Iterator[Manager]:
        from codex_browser.sources.opencode.manager import OpenCodeManager

        with ExitStack() as cleanup:
            yield OpenCodeManager(self.home, self._stores, cleanup)

    def snapshots(self) -> Snapshots:
        from codex_browser.sources.opencode.snapshots import OpenCodeSnapshots  # needs the parser

        return OpenCodeSnapshots(self.home.path, self._stores)

    def watch_paths(self) -> Sequence[str]:
        """Not the home itself, which has whole repositories in it."""
        logs = [f"{path}-wal" for path in database_paths(self.home.path)]
        return logs or [os.path.join(self._stores.files.root, k) for k in ("session", "message")]
