"""A Codex home as a source, and what `doctor` says of it."""

import os
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from fnmatch import fnmatch
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.abilities import Launcher, Manager, McpServers, Memories
from codex_browser.sources.codex.config import read_config
from codex_browser.sources.codex.databases import database, desktop_database
from codex_browser.sources.codex.locks import LOCKS_FOLDER, LockHolders
from codex_browser.sources.codex.rollout.files import (
    FOLDERS,
    all_files,
    current_rollout,
    find_rollouts,
)
from codex_browser.sources.codex.state import labels_version, read_labels, thread_row
from codex_browser.sources.headless import Headless
from codex_browser.sources.hooks import Hooks
from codex_browser.sources.protocol import Diagnosis, Labels, LazySource, Listing, Reader


class CodexSource(LazySource):
    reads_prose_first = True

    def __init__(self, home: Home) -> None:
        self.home = home
        self._holders = LockHolders(home)
        self._labels = Labels()
        self._labels_version: object = None

    def units(self) -> Listing:
        unreadable: list[str] = []
        files = find_rollouts(self.home.path, unreadable)
        return Listing(list(files.values()), sorted(unreadable))

    def current(self, unit: Unit) -> Unit | None:
        return current_rollout(unit)

    def load_reader(self) -> Reader:
        from codex_browser.sources.codex.reader import CodexReader

        return CodexReader(self.home)

    def labels(self) -> Labels:
        version = labels_version(self.home)
        if version != self._labels_version:
            self._labels = read_labels(self.home)
            self._labels_version = version
        return self._labels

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
        return _diagnose(self.home)

    def explain(self, reference: str, session: Session | None) -> str | None:
        if session is None:
            return _why_absent(self.home, reference)
        return _why_hidden(session)

    def stores(self, path: str) -> bool:
        if fnmatch(Path(path).resolve().name, "rollout-*.jsonl*"):  # of any home
            return True
        home = Path(self.home.path)
        beside = [*home.glob("*.jsonl"), *home.glob("*.sqlite*"), *home.glob("sqlite/*")]
        rollouts = [Path(file.path) for file in all_files(self.home.path)]
        return any(same_file(path, other) for other in (*beside, *rollouts))

    def mcp_servers(self) -> McpServers:
        from codex_browser.sources.codex.integrations import CodexMcpServers

        return CodexMcpServers(self.home)

    def launcher(self) -> Launcher:
        from codex_browser.sources.codex.launcher import CodexLauncher

        return CodexLauncher(self.home)

    def headless(self) -> Headless:
        from codex_browser.sources.codex.launcher import CodexHeadless

        return CodexHeadless(self.home)

    def hooks(self) -> Hooks:
        from codex_browser.sources.codex.integrations import CodexHooks

        return CodexHooks(self.home)

    def memories(self) -> Memories:
        from codex_browser.sources.codex.memories import CodexMemories

        return CodexMemories(self.home)


def _diagnose(home: Home) -> Diagnosis:
    from codex_browser.sources.codex.server import FEATURES, codex_version

    problems = []
    if not os.path.isdir(home.path):
        problems.append(f"{home.path} does not exist. Name the home with --home or CODEX_HOME.")
    version = None
    supports: dict[str, bool | None] = {}
    try:
        version = codex_version(home)
        for feature, oldest in FEATURES.items():
            supports[feature] = version >= oldest if version else None
    except BrowserError as error:
        problems.append(str(error))
    try:
        read_config(home)
    except BrowserError as error:
        problems.append(str(error))
    unreadable: list[str] = []
    return Diagnosis(
        files={file.path: file.size for file in all_files(home.path, unreadable)},
        version=".".join(map(str, version)) if version else None,
        supports=supports,
        database=database(home, "state") or desktop_database(home, "state"),
        without_database="sessions are archived and deleted as files",
        unreadable=unreadable,
        problems=problems,
    )


def _why_hidden(session: Session) -> str | None:
    if not session.resumable:
        return "Codex itself no longer lists its format."
    if session.source == "exec":
        return "Codex's own picker hides it, as it came from `codex exec`."
    return None


def _why_absent(home: Home, reference: str) -> str | None:
    if path := thread_row(home, reference).get("rollout_path"):
        return f"Codex's database has it, but its file {path} is gone or outside this home."
    strays = (file for file in Path(home.path).rglob("*.jsonl*") if reference.strip() in file.name)
    stray = Path(reference) if os.path.isfile(reference) else next(strays, None)
    if stray is None:
        return None
    folders = "sessions/ or archived_sessions/"
    return f"{stray} is not a .jsonl or .jsonl.zst file of its own in {home.path}/{folders}."
