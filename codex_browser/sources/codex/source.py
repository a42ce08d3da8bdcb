"""A Codex home as a source."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from pathlib import Path

from codex_browser.base.files import same_file
from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.base import Diagnosis, Labels, Listing, Reader
from codex_browser.sources.codex import diagnosis, state
from codex_browser.sources.codex.locks import LOCKS_FOLDER, Holders
from codex_browser.sources.codex.rollout.files import FOLDERS, RolloutFile, all_files, find_rollouts
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks
from codex_browser.sources.launching import Launcher
from codex_browser.sources.lazy import LazySource
from codex_browser.sources.managing import Manager
from codex_browser.sources.mcp_servers import McpServers
from codex_browser.sources.memories import Memories


class CodexSource(LazySource):
    def __init__(self, home: Home) -> None:
        self.home, self._holders = home, Holders(home)
        self._labels: tuple[object, Labels] = None, Labels()  # with the version that they are of

    def units(self) -> Listing:
        unreadable: list[str] = []
        files = find_rollouts(self.home.path, unreadable)
        return Listing([file.as_unit(key) for key, file in files.items()], sorted(unreadable))

    def current(self, unit: Unit) -> Unit | None:
        try:
            file = RolloutFile.at(unit.path, os.stat(unit.path))
        except OSError:
            return None
        return file._replace(diverged=RolloutFile.of(unit).diverged).as_unit(unit.key)

    def load_reader(self) -> Reader:
        from codex_browser.sources.codex.reading import CodexReader

        return CodexReader(self.home)

    def labels(self) -> Labels:
        if (version := state.labels_version(self.home)) != self._labels[0]:
            self._labels = version, state.read_labels(self.home)
        return self._labels[1]

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        return self._holders.presences()

    def live_folders(self) -> Sequence[str]:
        return [self.home / LOCKS_FOLDER]

    def watch_paths(self) -> Sequence[str]:
        return [self.home / name for name in FOLDERS]

    # Each ability loads when it is asked for, since listing and searching need none of them.

    def manager(self) -> AbstractContextManager[Manager]:
        from codex_browser.sources.codex.manager import open_manager

        return open_manager(self.home)

    def diagnose(self) -> Diagnosis:
        return diagnosis.diagnose(self.home)

    def explain(self, reference: str, session: Session | None) -> str | None:
        if session is None:
            return diagnosis.why_absent(self.home, reference)
        return diagnosis.why_hidden(session)

    def stores(self, path: str) -> bool:
        if fnmatch(Path(path).resolve().name, "rollout-*.jsonl*"):  # of any home
            return True
        home = Path(self.home.path)
        beside = [*home.glob("*.jsonl"), *home.glob("*.sqlite*"), *home.glob("sqlite/*")]
        rollouts = [Path(file.path) for file in all_files(self.home.path)]
        return any(same_file(path, each) for each in (*beside, *rollouts))

    def mcp_servers(self) -> McpServers:
        from codex_browser.sources.codex.mcp_servers import CodexMcpServers

        return CodexMcpServers(self.home)

    def launcher(self) -> Launcher:
        from codex_browser.sources.codex.launch import CodexLauncher

        return CodexLauncher(self.home)

    def headless(self) -> Headless:
        from codex_browser.sources.codex.headless import CodexHeadless

        return CodexHeadless(self.home)

    def hooks(self) -> Hooks:
        from codex_browser.sources.codex.hooks import CodexHooks

        return CodexHooks(self.home)

    def memories(self) -> Memories:
        from codex_browser.sources.codex.memories import CodexMemories

        return CodexMemories(self.home)
