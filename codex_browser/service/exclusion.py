"""The repositories whose sessions no agent is given."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cache

from codex_browser.catalogue.homes import IndexedHome
from codex_browser.model import Session, Transcript
from codex_browser.paths import pure_path
from codex_browser.repos import git_folder, remote_name, remotes_on_disk


class Exclusion:
    """Each entry is a folder, a repository's name or a remote. In doubt, a session is left out."""

    def __init__(self, entries: Sequence[str]) -> None:
        self.entries = entries
        folders = [entry for entry in entries if os.path.isabs(entry)]
        self._folders = {form(f) for f in folders for form in (os.path.normpath, os.path.realpath)}
        checkouts = [each for each in folders if os.path.exists(os.path.join(each, ".git"))]
        remotes = [remote for checkout in checkouts for remote in remotes_on_disk(checkout)]
        self._names = {remote_name(each).casefold() for each in [*entries, *remotes]} - {""}
        self._covers_directory = cache(self._test_directory)

    def admitted(
        self, homes: Sequence[IndexedHome], sessions: Mapping[str, Session]
    ) -> Mapping[str, Session]:
        """Without the excluded sessions, and without those that hold words of theirs."""
        if not self.entries:
            return sessions
        every_copy = [session for home in homes for session in home.sessions.values()]
        heirs = defaultdict(list)
        for origin, heir in _flows(homes):
            heirs[origin].append(heir)
        pending, hidden = [each.id for each in every_copy if self._covers_session(each)], set()
        while pending:
            if (session_id := pending.pop()) not in hidden:
                hidden.add(session_id)
                pending += heirs[session_id]
        return {each: session for each, session in sessions.items() if each not in hidden}

    def covers(self, transcript: Transcript) -> bool:
        """A session that began elsewhere may have moved into one, or changed files there."""
        if not self.entries:
            return False
        directories = set()
        for _, passage in transcript.passages:
            cwd = passage.cwd or transcript.session.cwd or ""
            outside = [path for path in map(pure_path, passage.changed) if path.is_absolute()]
            directories |= {cwd, *(str(p.parent) for p in outside if not p.is_relative_to(cwd))}
        return any(map(self._covers_directory, filter(None, directories)))

    def _covers_session(self, session: Session) -> bool:
        is_named = any(map(self._is_named, filter(None, [session.repo, session.remote])))
        return is_named or bool(session.cwd and self._covers_directory(session.cwd))

    def _test_directory(self, directory: str) -> bool:
        places = [directory]
        if os.path.isdir(directory):
            places.append(os.path.realpath(directory))
            places += map(str, git_folder(directory) or ())  # where a worktree's repository is
        paths = [pure_path(place) for place in places]
        if any(path.is_relative_to(folder) for path in paths for folder in self._folders):
            return True
        # Not every agent records the remote.
        remotes = remotes_on_disk(directory)
        return any(map(self._is_named, [*(path.as_posix() for path in paths), *remotes]))

    def _is_named(self, place: str) -> bool:
        """Any part of a path counts: nothing else names a repository that has been deleted."""
        parts = f"/{place.casefold()}/"
        return any(f"/{name.lstrip('/')}/" in parts for name in self._names)


def _flows(homes: Sequence[IndexedHome]) -> Iterator[tuple[str, str]]:
    """Pairs of ids, of which the second may hold words of the first."""
    for home in homes:
        for session in home.sessions.values():
            for origin in filter(None, [session.forked_from, session.handed_from]):
                yield origin, session.id
            parent = session.parent or home.labels.parents.get(session.id)
            for partner in filter(None, [parent, *session.stands_for]):
                yield partner, session.id
                yield session.id, partner
