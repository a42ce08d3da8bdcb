"""An OpenCode home as a source. A unit is one session."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from itertools import islice

from msgspec.structs import replace

from codex_browser.model import Entry, Home, Passage, Presence, Session, Unit
from codex_browser.sources.base import (
    Arrangement,
    Diagnosis,
    Finder,
    Found,
    Labels,
    Listing,
    Outline,
    Source,
)
from codex_browser.sources.headless import Headless
from codex_browser.sources.launching import Launcher
from codex_browser.sources.managing import Manager
from codex_browser.sources.opencode.arranging import arrange, links
from codex_browser.sources.opencode.hooks import OpenCodeHooks
from codex_browser.sources.opencode.layout import database_paths
from codex_browser.sources.opencode.levels import deciding_settings
from codex_browser.sources.opencode.mcp_servers import OpenCodeMcpServers
from codex_browser.sources.opencode.passages import (
    build_passages,
    locator_of,
    read_entries,
    stamp_of,
)
from codex_browser.sources.opencode.presence import Processes, probably_live
from codex_browser.sources.opencode.settings import Settings
from codex_browser.sources.opencode.snapshots import OpenCodeSnapshots
from codex_browser.sources.opencode.stored import Header
from codex_browser.sources.opencode.stores import Stores, is_json
from codex_browser.sources.own_labels import OwnLabels
from codex_browser.sources.snapshots import Snapshots
from codex_browser.storage import current_directory


class OpenCodeSource(Source):
    self_contained = True

    def __init__(self, home: Home) -> None:
        self.home, self._stores, self._processes = home, Stores(home.path), Processes(home.path)
        self._labels = OwnLabels(home)

    def units(self) -> Listing:
        return self._stores.units()

    def current(self, unit: Unit) -> Unit | None:
        return self._stores.current(unit)

    def peek(self, unit: Unit) -> Outline:
        try:
            with self._stores.session(unit) as session:
                header = session.header
        except OSError:  # it is listed all the same, and scanning it says what is wrong
            header = Header("", "", "", None, 0, unit.modified, False, {})
        return Outline(unit, unit.key, list(header))

    def scan(self, unit: Unit, earlier: Outline | None, found: Found) -> Outline:
        known = earlier.passages if earlier else ()
        with self._stores.session(unit) as session:
            header, stamps = session.header, session.stamps()
            # Where a passage ends depends on what follows, so the last unchanged one is redone.
            passages = list(known[: max(0, _count_unchanged(known, stamps) - 1)])
            start = known[len(passages)] if known else Passage(0, None, 1)
            done = sum(len(locator_of(passage).messages) for passage in passages)
            rest = dict(islice(stamps.items(), done, None))
            settings = Settings(header.directory)
            for passage, entries in build_passages(self.home.path, session, rest, start):
                window = settings.window(locator_of(passage).provider, passage.model)
                passages.append(passage._replace(window=window))
                if passage.number >= len(known) or _differs(known[passage.number], passages[-1]):
                    found(passages[-1], entries)
        needs, offers = links(passages)
        return Outline(unit, unit.key, list(header), passages, True, needs, offers)

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        (outline,) = own
        # An OpenCode that has a database no longer looks at the files.
        left_behind = is_json(outline.unit.path) and bool(database_paths(self.home.path))
        return arrange(outline, find, resumable=not left_behind)

    def read(self, unit: Unit, passages: Sequence[Passage]) -> Iterator[list[Entry]]:
        for passage in passages:
            # No transaction stays open for as long as the caller takes.
            with self._stores.session(unit) as session:
                entries = read_entries(self.home.path, session, passage)
            yield entries

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        if not sessions:
            return {}
        return probably_live(self._processes.running(), sessions)

    def knows_what_is_open(self) -> bool:
        return False

    def hooks(self) -> OpenCodeHooks:
        return OpenCodeHooks()

    def labels(self) -> Labels:
        return self._labels.read()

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
            yield OpenCodeManager(self.home, self._stores, self._labels, cleanup)

    def snapshots(self) -> Snapshots:
        return OpenCodeSnapshots(self.home.path, self._stores)

    def watch_paths(self) -> Sequence[str]:
        """Not the home itself, which has whole repositories in it."""
        logs = [f"{path}-wal" for path in database_paths(self.home.path)]
        return logs or [os.path.join(self._stores.files.root, k) for k in ("session", "message")]


def _count_unchanged(passages: Sequence[Passage], stamps: Mapping[str, object]) -> int:
    """How many of the first passages still have the same messages."""
    remaining = iter(stamps)
    for passage in passages:
        locator = locator_of(passage)
        if stamp_of(islice(remaining, len(locator.messages)), stamps) != locator.fingerprint:
            return passage.number
    return len(passages)


def _differs(old: Passage, new: Passage) -> bool:
    def facts(passage: Passage) -> object:
        place = passage.turn, passage.continues, passage.status, passage.cwd, passage.window
        return locator_of(passage).fingerprint, place

    return facts(old) != facts(new)
