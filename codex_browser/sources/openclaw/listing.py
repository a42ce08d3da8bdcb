"""The transcripts of all of a home's agents, and the links between them."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from codex_browser.model import Home, Unit
from codex_browser.sources.jsonl import open_jsonl
from codex_browser.sources.openclaw.database import FILE_NAME, Database, open_transcript
from codex_browser.sources.openclaw.files import FileStore, SessionsFolder
from codex_browser.sources.openclaw.stored import Facts, Listed, Store


class Lister:
    """It remembers what it has read, until the file that it came from changes."""

    def __init__(self, home: Home) -> None:
        self._root = home / "agents"
        self._stores: dict[str, tuple[Database, SessionsFolder]] = {}

    def agent_folders(self, problems: list[str]) -> list[str]:
        try:
            names = sorted(os.listdir(self._root))
        except FileNotFoundError:
            return []
        except OSError as error:
            problems.append(f"{self._root}: {error.strerror}")
            return []
        return [os.path.join(self._root, name) for name in names if name.isprintable()]

    def transcripts(self, problems: list[str]) -> list[Listed]:
        stores = (store for pair in self._agents(problems) for store in pair)
        return _with_parents([each for store in stores for each in store.transcripts(problems)])

    def current_sessions(self) -> dict[str, Facts]:
        """By key. This looks at no transcript's file, so it is quicker than a listing."""
        found: dict[str, Facts] = {}
        for database, folder in self._agents([]):
            windows = (each.facts for each in database.transcripts([]))
            known = (*folder.entries([]).values(), *windows)
            found |= {facts.key: facts for facts in known if facts.standing == "current"}
        return found

    def unreadable_entries(self) -> list[str]:
        """Return why entries, which hold OpenClaw's own pins, cannot be read."""
        problems: list[str] = []
        for database, folder in self._agents([]):
            folder.entries(problems)
            problems += database.damaged_entries()
        return problems

    def _agents(self, problems: list[str]) -> Iterator[tuple[Database, SessionsFolder]]:
        for path in self.agent_folders(problems):
            if path not in self._stores:
                name, sessions = os.path.basename(path), os.path.join(path, "sessions")
                self._stores[path] = Database(path, name), SessionsFolder(sessions, name)
            yield self._stores[path]


def _with_parents(listed: Sequence[Listed]) -> list[Listed]:
    """A subagent names its parent's key, which may have moved on to other sessions since."""
    by_key = defaultdict(list)
    for each in listed:
        if each.facts.standing != "superseded":
            by_key[each.facts.key].append(each)

    def linked(child: Listed) -> Listed:
        if not child.facts.spawned_by:
            return child
        spawned = child.facts.created_at or 0
        candidates = [
            each
            for each in by_key[child.facts.spawned_by]
            if each.facts.standing == "current" or each.modified >= spawned
        ]
        parent = min(candidates, key=lambda each: each.modified, default=None)
        return child._replace(facts=child.facts._replace(parent=parent and parent.facts.id))

    return [linked(each) for each in listed]


def in_database(path: str) -> bool:
    return os.path.basename(path) == FILE_NAME


@contextmanager
def open_store(unit: Unit) -> Iterator[Store]:
    if in_database(unit.path):
        with open_transcript(unit.path, Facts.of(unit)) as store:
            yield store
    else:
        with open_jsonl(unit.path) as stream:
            yield FileStore(stream)
