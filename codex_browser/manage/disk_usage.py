"""The contents of the trash, and how much disk each repository, month and session uses."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.base.display import iso, local_time, plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.library import NoSuchSessionError, resolve
from codex_browser.catalogue.repositories import with_repository_of
from codex_browser.manage.selection import require_enough
from codex_browser.manage.trash import Trash, Trashed
from codex_browser.model import Home, Session, public_json
from codex_browser.search.open_homes import OpenHomes


class Share(Struct, frozen=True):
    label: str
    bytes: int
    sessions: int
    query: str  # finds them


def _month(session: Session) -> tuple[str, str]:
    month = local_time(session.updated_at, "%Y-%m")
    year, number = map(int, month.split("-"))
    return month, f"after:{month} before:{year + number // 12}-{number % 12 + 1:02}"


def _repo(session: Session) -> tuple[str, str]:
    if not (name := session.repo_label):
        return "(no repository)", ""
    return name, f'repo:"{name}"' if " " in name else f"repo:{name}"


GROUPINGS: dict[str, Callable[[Session], tuple[str, str]]] = {
    "repo": _repo,
    "month": _month,
    "session": lambda session: (session.title, session.id),
}


def disk_use(sessions: Collection[Session], by: str) -> list[Share]:
    """Sum the sessions' sizes by one grouping: months newest first, the rest largest first."""
    sizes = defaultdict(list)
    for session in sessions:
        sizes[GROUPINGS[by](session)].append(session.bytes)
    shares = [
        Share(label, sum(counts), len(counts), query) for (label, query), counts in sizes.items()
    ]
    return sorted(shares, key=lambda s: (s.label if by == "month" else "", s.bytes), reverse=True)


class Contents(Struct, frozen=True):
    entries: Sequence[Trashed]  # the latest first
    unreadable: Sequence[str]


def contents(homes: OpenHomes) -> Contents:
    return _contents(homes.scope.homes)


def _contents(homes: Sequence[Home]) -> Contents:
    trashes = [Trash(home) for home in homes]
    entries = [entry for trash in trashes for entry in trash.entries()]
    entries.sort(key=lambda entry: -entry.deleted_at)
    return Contents(entries, [problem for trash in trashes for problem in trash.unreadable])


def named(homes: OpenHomes, references: Sequence[str], forever: bool = False) -> list[Trashed]:
    """Find trash entries by id or name. An entry in scope is preferred to one in another home."""
    in_scope = contents(homes).entries
    elsewhere = _contents(homes.scope.others).entries
    entries = []
    for reference in references:
        try:
            entries += _entries_with(reference, in_scope, forever)
        except NoSuchSessionError:
            entries += _entries_with(reference, elsewhere, forever)
    by_folder = {entry.folder: entry for entry in entries}
    return sorted(by_folder.values(), key=lambda entry: -entry.deleted_at)


def _entries_with(reference: str, entries: Sequence[Trashed], forever: bool) -> list[Trashed]:
    """Return the entries that hold a session, from the home that deleted it last."""
    sessions = {session.id: session for entry in reversed(entries) for session in entry.sessions}
    wanted = resolve(reference, sessions.values(), " in the trash")
    if forever:
        require_enough(reference, wanted)
    in_its_home = [entry for entry in entries if entry.session.home == wanted.home]
    return [entry for entry in in_its_home if any(s.id == wanted.id for s in entry.sessions)]


def only_in_trash(homes: OpenHomes, references: Sequence[str]) -> list[Trashed]:
    """Return the named entries if every one is in the trash and in no home, or else nothing."""
    try:
        entries = named(homes, references, forever=True)
    except BrowserError:
        return []
    for reference in references:
        with suppress(NoSuchSessionError):
            homes.library.resolve(reference)
            return []
    return entries


def purge_question(entries: Sequence[Trashed]) -> str:
    count = sum(len(e.members) for e in entries)
    total = sum(e.bytes for e in entries)
    return f"Delete {plural(count, 'session')} ({size(total)}) in the trash for ever?"


def entry_json(entry: Trashed) -> public_json.Json:
    return public_json.summary(entry.session) | {
        "deleted_at": iso(entry.deleted_at),
        "subagents": [session.id for session in entry.sessions[1:]],
        "bytes": entry.bytes,
        "path": str(entry.folder),
    }


class DiskUse(Struct, frozen=True):
    bytes: int
    trash_bytes: int
    kept_bytes: int  # what our copies take, beyond the files that they share with a home
    shares: dict[str, list[Share]]  # by repo, month and session

    def as_json(self) -> public_json.Json:
        lists = {f"by_{by}": list(map(_share_json, shares)) for by, shares in self.shares.items()}
        sizes = {"trash_bytes": self.trash_bytes, "kept_bytes": self.kept_bytes}
        return {"bytes": self.bytes, **sizes, **lists}


def usage(homes: OpenHomes, limit: int | None = None) -> DiskUse:
    """Measure the disk use. A session that is in several homes takes room in each."""
    sessions = []
    for home in homes.library.homes:
        for session in home.sessions.values():
            listed = homes.sessions.get(session.id, session)
            sessions.append(with_repository_of(listed, session))
    return DiskUse(
        sum(session.bytes for session in sessions),
        sum(entry.bytes for entry in contents(homes).entries),
        sum(home.kept.disk_bytes() for home in homes.library.homes),
        {by: disk_use(sessions, by)[:limit] for by in GROUPINGS},
    )


def _share_json(share: Share) -> public_json.Json:
    return {
        "label": share.label,
        "bytes": share.bytes,
        "sessions": share.sessions,
        "query": share.query,
    }
