"""An OpenClaw state folder as a source."""

import os
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cached_property

import orjson

from codex_browser.model import Home, Presence, Session, Unit
from codex_browser.sources.abilities import ChatPlugin, Launcher, Manager, Memories
from codex_browser.sources.openclaw.gateway import (
    NO_UNDO,
    Gateway,
    OpenClawChatPlugin,
    OpenClawLauncher,
    OpenClawManager,
    OpenClawMcpServers,
)
from codex_browser.sources.openclaw.storage import (
    Metadata,
    Storage,
    StoredTranscript,
    in_database,
    open_transcript,
)
from codex_browser.sources.protocol import (
    BusyError,
    Diagnosis,
    Driver,
    Labels,
    LazySource,
    Listing,
    Reader,
    SessionFiles,
)

# An entry still says "running" after a crash, so one that has been silent this long is not.
SILENT_SECONDS = 30 * 60


class OpenClawSource(LazySource):
    why_no_trash = NO_UNDO
    sweeps = True

    def __init__(self, home: Home, harness: Driver) -> None:
        self.home = home
        self._storage = Storage(home)
        self._gateway = Gateway(home, self._storage)
        self._harness = harness

    def units(self) -> Listing:
        problems: list[str] = []
        transcripts = self._storage.transcripts(problems)
        return Listing([transcript.as_unit() for transcript in transcripts], problems)

    def current(self, unit: Unit) -> Unit | None:
        for transcript in self._storage.transcripts([]):
            if transcript.key == unit.key:
                return transcript.as_unit()
        return None

    def load_reader(self) -> Reader:
        from codex_browser.sources.openclaw.reader import OpenClawReader

        return OpenClawReader(self.home, self._storage, self._harness)

    def labels(self) -> Labels:
        return Labels(problems=self._storage.unreadable_entries())

    def session_files(self) -> SessionFiles:
        return _TranscriptCopies(self._storage).files_to_keep

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        try:
            entries = self._storage.current_sessions().values()
        except BusyError:
            return {}
        since = time.time() - SILENT_SECONDS
        presences = {}
        for entry in entries:
            if entry.running and entry.id in sessions and sessions[entry.id].updated_at > since:
                presences[entry.id] = Presence("working", certain=False)
        return presences

    def watch_paths(self) -> Sequence[str]:
        folders = self._storage.agent_folders([])
        return [os.path.join(folder, name) for folder in folders for name in ("agent", "sessions")]

    def is_remnant(self, unit: Unit) -> bool:
        return Metadata.of(unit).status == "deleted"

    def copies(self, session_ids: Sequence[str]) -> list[str]:
        stored = self._storage.database_sessions()
        copies = []
        for session_id in session_ids:
            copies += _left_by_rewinds(session_id, stored)
        return copies

    def diagnose(self) -> Diagnosis:
        """Measure the files, since a unit in a database has only a guess for its size."""
        listing = self.units()
        sizes = {}
        for path in {unit.path for unit in listing.units}:
            with suppress(OSError):
                sizes[path] = os.path.getsize(path)
        return Diagnosis(sizes, unreadable=listing.problems)

    def mcp_servers(self) -> OpenClawMcpServers:
        return OpenClawMcpServers(self._gateway)

    def launcher(self) -> Launcher:
        return OpenClawLauncher(self._gateway)

    def manager(self) -> AbstractContextManager[Manager]:
        return nullcontext(OpenClawManager(self._gateway))

    def chat_plugin(self) -> ChatPlugin:
        return OpenClawChatPlugin(self._gateway)

    def memories(self) -> Memories:
        from codex_browser.sources.openclaw.memories import OpenClawMemories

        return OpenClawMemories(self.home, self._storage)


def _left_by_rewinds(session_id: str, stored: Mapping[str, Metadata]) -> list[str]:
    """Return the earlier transcripts in which rewinds left a session's turns."""
    ids = [session_id]
    while later := stored.get(ids[-1]):
        earlier = stored.get(later.previous or "")
        if earlier is None or earlier.status != "superseded" or earlier.id in ids:
            break
        ids.append(earlier.id)
    return ids[1:]


class _TranscriptCopies:
    """Writes transcripts anew for us to keep, since OpenClaw renames files, and rows are none."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    @cached_property
    def _by_path(self) -> Mapping[str, list[StoredTranscript]]:
        by_path = defaultdict(list)
        for transcript in self._storage.transcripts([]):
            by_path[transcript.path].append(transcript)
        return by_path

    def files_to_keep(self, session: Session) -> dict[str, Iterator[bytes]]:
        """Return the session's best transcript, under the name that it would have as a file."""
        own = []
        for path in session.files:
            for transcript in self._by_path.get(path, ()):
                if transcript.metadata.id == session.id or not in_database(path):
                    own.append(transcript)
        if not (session.pinned or session.tags):
            # Both show as archived, though nobody archived them.
            unwanted = ("superseded", "deleted") if session.archived else ("deleted",)
            own = [stored for stored in own if stored.metadata.status not in unwanted]
        if not own:
            return {}
        best = max(own, key=lambda transcript: (in_database(transcript.path), transcript.size))
        return {f"agents/{best.agent}/sessions/{session.id}.jsonl": _lines(best)}


def _lines(transcript: StoredTranscript) -> Iterator[bytes]:
    """Yield the records as lines. One that cannot be read stays a damaged line, to be counted."""
    with open_transcript(transcript.as_unit()) as log:
        for record in log.records():
            yield b"damaged\n" if record.body is None else orjson.dumps(record.body) + b"\n"
