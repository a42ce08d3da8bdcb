"""Deleting and restoring sessions that are nothing but their files."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import duplicate, file_begins_with, private_folder, require_inside
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Family, Kept, Manager
from codex_browser.sources.protocol import UnableError

# Returns the files and folders that a member of a family has in the home, its transcripts last.
PathFinder = Callable[[Session, Family], Sequence[Path]]


class FileManager(Manager):
    def __init__(self, home: Home, paths_of: PathFinder, leftovers: str) -> None:
        self._home = home
        self._root = Path(home.path)
        self._paths_of = paths_of
        self._leftovers = leftovers

    def rename(self, session: Session, name: str) -> None:
        raise UnableError(f"codex-browser cannot rename sessions for {self._home.agent.title}.")

    def borrowed_files(self, session: Session) -> Sequence[tuple[Path, Path]]:
        """Return the files that a session shows but another holds, each with its own place."""
        return ()

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        require_transcript(family[0])
        kept = []
        taken = set()
        for session in reversed(family):  # a subagent's files may lie among its parent's
            files = []
            links = {}
            for top in self._paths_of(session, family):
                for path in files_under(top):
                    name = path.relative_to(self._root).as_posix()
                    if name in taken:
                        continue
                    taken.add(name)
                    if path.is_symlink():
                        links[name] = os.readlink(path)
                    else:
                        duplicate(path, folder / name)
                        files.append(name)
            # Their holder may be gone by the time that the session is restored.
            for original, place in self.borrowed_files(session):
                name = place.relative_to(self._root).as_posix()
                duplicate(original, folder / name)
                files.append(name)
            kept.append(Kept(session, files, {"links": links}))
        return kept[::-1]

    def remove(self, family: Family) -> None:
        """Remove sessions' files. A transcript goes last, so a half-removed session still shows."""
        try:
            self.before_removal(family)
            for session in reversed(family):
                for path in self._paths_of(session, family):
                    if path.is_dir() and not path.is_symlink():
                        shutil.rmtree(path)
                    else:
                        path.unlink(missing_ok=True)
        except OSError as error:
            raise BrowserError(f"Cannot remove {error.filename}: {error.strerror}.") from error

    def before_removal(self, family: Family) -> None:
        """Save what other sessions need of the files that are about to go."""

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        names = [name for member in kept for name in member.files]
        links = {name: to for member in kept for name, to in member.details["links"].items()}
        require_inside([*names, *links])
        pairs = [(folder / name, self._root / name) for name in names]
        for copy, place in pairs:
            if self.is_transcript(place) and place.exists() and not file_begins_with(place, copy):
                raise BrowserError(
                    f"{place} is in the way, and differs from the copy in the trash."
                )
        for copy, place in pairs:
            self.put_back(copy, place)
        for name, target in links.items():
            if not os.path.lexists(place := self._root / name):
                private_folder(str(place.parent))
                place.symlink_to(target)

    def is_transcript(self, path: Path) -> bool:
        return path.suffix == ".jsonl" or path.match("session-*.json")

    def put_back(self, copy: Path, place: Path) -> None:
        if not place.exists():
            duplicate(copy, place)

    def leftovers(self) -> str:
        title = self._home.agent.title
        return f"{title} itself may still keep text in {self._home.path}: {self._leftovers}."


def require_transcript(session: Session) -> None:
    if not (session.files and os.path.exists(session.files[0])):
        raise BrowserError("Its file is no longer where it was.")


def files_under(path: Path) -> Iterator[Path]:
    """Yield a file, or all files in a folder. A link counts as a file, and is not followed."""
    if path.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            yield from files_under(child)
    else:
        yield path
