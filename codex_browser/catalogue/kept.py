"""Our copies of the sessions that must outlive their agent's own clean-up.

    kept/manifest.json     which files are each session's, and how current they are
    kept/everything.json   there if every session is to be kept
    kept/files/            the copies, laid out like the home
    kept/replaced/         what a file held before it was rewritten

Since `files` is laid out like the home, the agent's own source lists and reads it. Whatever has
gone from the home is listed from there, and is then indexed like any other unit. Its files are
then packed under the same names, which `open_jsonl` reads through.
"""

import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import log, system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import (
    duplicate,
    exclusively,
    is_current_copy,
    is_missing,
    names_in,
    path_inside,
    private_folder,
    remove_drafts,
    remove_file,
    replace_file,
)
from codex_browser.base.stored_file import NewerFormatError, StoredFile
from codex_browser.model import Session, Unit
from codex_browser.sources.jsonl import (
    content_begins_with,
    is_packed,
    pack,
    unpacked_size,
    zstd,
)
from codex_browser.sources.protocol import FileContent, Listing, Source
from codex_browser.sources.registry import open_source

_SMALLEST_PACKED = 4096  # a file takes this much disk anyway


class Copy(Struct, frozen=True):
    """One session's line in the manifest, which is a stored format."""

    files: frozenset[str] = frozenset()  # relative to the home; a parent has its subagents' too
    units: dict[str, str] = {}  # the version of each unit, by key, when the copy was last updated
    # Some agents keep these outside a session's files.
    name: str | None = None
    parent: str | None = None
    held: bool = False  # kept even without a mark, since a resume put it at risk
    packed: bool = False  # as it is once the home has lost the session


class Manifest(Struct, frozen=True):
    sessions: dict[str, Copy]


def list_units(source: Source) -> Listing:
    """List the home's units, and those of which only our copy is left."""
    return KeptCopies(source).added_to(source.units())


def versions_of(units: Sequence[Unit]) -> dict[str, str]:
    return {unit.key: unit.version for unit in units}


class KeptCopies:
    """The copies for one home. Call the methods that change them inside `locked`."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._home = Path(source.home.path)
        self._folder = Path(source.home.data, "kept")
        self._files = self._folder / "files"
        self._replaced = self._folder / "replaced"
        self._drafts = self._folder / "drafts"
        self.everything_file = str(self._folder / "everything.json")
        self._prefix = os.path.join(self._files, "")
        self._manifest = StoredFile(str(self._folder / "manifest.json"), Manifest({}))

    @cached_property
    def _mirror(self) -> Source:
        """The agent's source, opened on our copies."""
        return open_source(replace(self._source.home, path=str(self._files)))

    # Reading

    def exist(self) -> bool:
        return self._source.sweeps and os.path.lexists(self._folder)

    def read(self) -> Mapping[str, Copy]:
        """Return the copies by session id. Raise if the manifest cannot be read."""
        return self._manifest.read().sessions if self._source.sweeps else {}

    def keeps_everything(self) -> bool:
        return self._source.sweeps and os.path.exists(self.everything_file)

    def disk_bytes(self) -> int:
        """Return the room that the copies take. A hard link to a file in the home takes none."""
        total = 0
        for path in self._folder.glob("*/**/*"):
            with suppress(OSError):
                stat = path.stat()
                if path.is_file() and stat.st_nlink == 1:
                    total += stat.st_size
        return total

    def holds(self, path: str) -> bool:
        return path.startswith(self._prefix)

    def is_swept(self, session: Session) -> bool:
        """Return whether any of a session is read from our copy, because the home has lost it."""
        return any(map(self.holds, session.files))

    def at_home(self, session: Session) -> Session:
        """Return the session with the paths that its files have, or would have, in the home."""
        files = []
        for path in session.files:
            files.append(str(self._home / self._name(path)) if self.holds(path) else path)
        return session._replace(files=files, kept=False)

    def _name(self, path: str) -> str:
        return path.removeprefix(self._prefix).replace(os.sep, "/")

    def added_to(self, listing: Listing) -> Listing:
        """Return the home's listing with the units of which only our copy is left."""
        if not self.exist():
            return listing
        problems = list(listing.problems)
        try:
            copies = self.read()
        except NewerFormatError as error:
            return Listing(listing.units, [*problems, str(error)])
        except BrowserError as error:  # the files are still good
            problems.append(str(error))
            copies = {}
        units = {unit.key: unit for unit in listing.units}
        spare = _spare_files(copies.values(), units)
        ours = self._mirror.units()
        for unit in ours.units:
            original = units.get(unit.key)
            if original is None:
                is_needed = self._name(unit.path) not in spare
            else:
                # The agent may note a title or a mode in a new file where the session's was.
                is_fuller = _may_hold_more(unit, original)
                is_needed = is_fuller and not self._source.peek(original).session
            if is_needed:
                units[unit.key] = unit
        return Listing(list(units.values()), [*problems, *ours.problems])

    def labelled(self, session: Session) -> Session:
        """Mark a swept session as kept, with the name and the parent that it last had."""
        if not self.is_swept(session):
            return session
        copy = Copy()
        with suppress(BrowserError):  # the listing reports it
            copy = self.read().get(session.id, copy)
        return session._replace(
            kept=all(map(self.holds, session.files)),
            name=session.name or copy.name,
            parent=session.parent or copy.parent,
        )

    def fullest(self, unit: Unit, session_id: str | None) -> Unit:
        """Return the unit to read: our copy if it is current, since an agent may sweep the old
        files beside a transcript, such as long outputs, while the transcript stays."""
        with suppress(BrowserError, OSError, ValueError):
            copy = self.read().get(session_id or "")
            if copy and copy.units.get(unit.key) == unit.version and not self.holds(unit.path):
                twin = self._files / Path(unit.path).relative_to(self._home)
                if is_current_copy(Path(unit.path), twin):
                    return unit._replace(path=str(twin))
        return unit

    def current(self, unit: Unit) -> Unit | None:
        """Return a unit of ours as it is now, or None if it is gone."""
        return self._mirror.current(unit)

    # Changing

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other instances out, and clear away what a killed one left half done."""
        with exclusively(os.path.join(private_folder(str(self._folder)), ".lock")):
            shutil.rmtree(self._drafts, ignore_errors=True)
            remove_drafts(self._folder)  # the manifest's have sessions' names
            yield

    def update(self, sessions: Sequence[tuple[Session, Sequence[Unit]]]) -> dict[str, str]:
        """Copy what is new of each session, given its units. Return the failures by session id.

        A file that has gone from the home stays in the copy.
        """
        copies = self._manifest.load().sessions
        files_of = self._source.session_files()
        contents = {}
        failures: dict[str, str] = {}
        for session, _ in sessions:
            with _noting_failure(failures, session):
                files = files_of(self.at_home(session))
                contents[session.id] = {name: files[name] for name in files if _is_text(name)}
                copy = copies.get(session.id, Copy())
                names = self._names_of(session, copies).union(contents[session.id])
                copies[session.id] = replace(copy, files=names)
        self._write(copies)  # first, so that a kill leaves no file that no session owns
        for session, units in sessions:
            if session.id not in failures:
                with _noting_failure(failures, session):
                    copy = copies[session.id]
                    copies[session.id] = self._update(copy, session, units, contents[session.id])
        self._write(copies)
        return failures

    def _update(
        self,
        copy: Copy,
        session: Session,
        units: Sequence[Unit],
        contents: Mapping[str, FileContent],
    ) -> Copy:
        ours = {self._name(unit.path) for unit in units if self.holds(unit.path)}
        for name, content in contents.items():
            if name in ours and isinstance(content, Path):  # a new file, with no conversation
                continue
            with suppress(FileNotFoundError):  # swept meanwhile
                self._store(name, content)
        needed = [unit for unit in units if not self._retire(unit, contents)]
        if session.kept:
            for name in copy.files.difference(contents):
                self._pack(name)
            needed = [self.current(unit) or unit for unit in needed]
        return Copy(
            files=frozenset(name for name in copy.files if (self._files / name).exists()),
            units=versions_of(needed),
            name=session.name or copy.name,
            parent=session.parent or copy.parent,
            held=copy.held,
            packed=session.kept,
        )

    def _pack(self, name: str) -> None:
        """Compress a file that the home has lost."""
        path = path_inside(self._files, name)
        if not path.exists() or os.path.lexists(self._home / name):
            return
        stat = path.stat()
        if stat.st_size < _SMALLEST_PACKED or is_packed(path):
            return
        draft = self._draft()
        replace_file(str(draft), pack(path))
        os.utime(draft, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        system.replace(str(draft), str(path))

    def _draft(self) -> Path:
        return Path(private_folder(str(self._drafts)), os.urandom(8).hex())

    def take_in(self, other: "KeptCopies") -> None:
        """Add the copies from another data folder. Of two versions, the other is set aside."""
        copies = self._manifest.load().sessions
        for session_id, theirs in other._manifest.load().sessions.items():
            ours = copies.get(session_id, theirs)
            files = ours.files | theirs.files
            copies[session_id] = replace(ours, files=files, held=ours.held or theirs.held)
        self._write(copies)
        for name in names_in(other._files):
            self._take_file(other._files / name, name)
        for name in names_in(other._replaced):
            self._set_aside(other._replaced / name, name)
        if other.keeps_everything():
            system.replace(other.everything_file, self.everything_file)

    def _take_file(self, path: Path, name: str) -> None:
        place = self._files / name
        if not place.exists():
            duplicate(path, place)
        elif not content_begins_with(place, path):
            if content_begins_with(path, place):
                self._replace_by(path, place)
            else:
                self._set_aside(path, name)

    def _replace_by(self, path: Path, place: Path) -> None:
        draft = self._draft()
        duplicate(path, draft)
        private_folder(str(place.parent))
        system.replace(str(draft), str(place))

    def hold(self, session: Session) -> None:
        """Keep a session from now on, though it has no mark. `update` then makes the copy."""
        copies = self._manifest.load().sessions
        copy = copies.get(session.id, Copy())
        names = copy.files.union(filter(_is_text, self._source.session_files()(session)))
        copies[session.id] = replace(copy, files=names, held=True)
        self._write(copies)

    def _retire(self, unit: Unit, contents: Mapping[str, FileContent]) -> bool:
        """Stop listing a unit of ours that the agent has only moved. Return whether it was one."""
        name = self._name(unit.path)
        if not self.holds(unit.path):
            return False
        if name in contents:  # our copy is of the unit under its new key
            return not isinstance(contents[name], Path)
        with suppress(FileNotFoundError):
            if any(content_begins_with(self._files / other, Path(unit.path)) for other in contents):
                remove_file(self._files, name)
                return True
        return False

    def _store(self, name: str, content: FileContent) -> None:
        target = path_inside(self._files, name)
        if isinstance(content, Path) and target.exists() and _catch_up(content, target):
            return
        draft = self._draft()
        if isinstance(content, Path):
            duplicate(content, draft)
        else:
            replace_file(str(draft), content)
        if target.exists() and not content_begins_with(draft, target):
            self._set_aside(target, name)
        private_folder(str(target.parent))
        system.replace(str(draft), str(target))

    def _set_aside(self, version: Path, name: str) -> None:
        """Save a version of a file that gives way, unless a fuller one is saved already."""
        earlier = self._replaced / name
        if not earlier.exists() or unpacked_size(earlier) < unpacked_size(version):
            self._replace_by(version, earlier)

    def put_back(self, session: Session) -> None:
        """Return to the home those of a session's files that it lacks, if that is of use."""
        if self._source.why_no_trash:
            return
        transcripts = {self._name(path) for path in session.files if self.holds(path)}
        names = self._names_of(session, self.read())
        for name in transcripts:
            copy = self._files / name
            place = self._home / name
            if copy.exists() and os.path.lexists(place) and not content_begins_with(place, copy):
                raise BrowserError(f"{place} is in the way, and differs from our copy.")
        # Transcripts go last, so that a session which is half back is still listed as kept.
        for name in sorted(names, key=transcripts.__contains__):
            copy = path_inside(self._files, name)
            place = path_inside(self._home, name)
            if copy.exists() and not os.path.lexists(place):
                self._unpack(copy)
                os.utime(copy)  # or the agent would take it for old, and sweep it again
                duplicate(copy, place)

    def _unpack(self, path: Path) -> None:
        if is_packed(path):
            draft = self._draft()
            try:
                with zstd.ZstdFile(path) as packed:
                    replace_file(str(draft), iter(partial(packed.read, 2**20), b""))
            except (zstd.ZstdError, EOFError) as error:
                raise BrowserError(f"Our copy in {path} is damaged: {error}") from error
            system.replace(str(draft), str(path))

    def remove(self, sessions: Sequence[Session]) -> None:
        """Remove these sessions' own files, even one that is also among a parent's.

        Call `forget_removed` after the last, since writing the manifest for each would take long.
        """
        copies = self.read()
        names = {name for session in sessions for name in self._names_of(session, copies)}
        transcripts = {self._name(path) for session in sessions for path in session.files}
        for name in sorted(names, key=transcripts.__contains__):
            if not self._source.is_shared(name):
                self._remove_versions(name)

    def _removed(self, session_ids: Iterable[str]) -> set[str]:
        """Return those that are in the manifest, but have none of their own files left."""
        copies = self.read()
        listed = copies.keys() & session_ids
        return {key for key in listed if not any(map(self._has_own, copies[key].files))}

    def _has_own(self, name: str) -> bool:
        return not self._source.is_shared(name) and not is_missing(self._files / name)

    def forget_removed(self, session_ids: Collection[str]) -> None:
        """Drop removed copies from the manifest, with the files that only they shared.

        This takes the lock itself, if there is anything to do.
        """
        if self._removed(session_ids):
            with self.locked():
                self.release(self._removed(session_ids))

    def lacks(self, copy: Copy, unit: Unit) -> bool:
        """Return whether our file for a unit in the home has gone, though it is in the manifest."""
        name = unit.path.removeprefix(os.path.join(self._home, "")).replace(os.sep, "/")
        return name in copy.files and not os.path.exists(self._prefix + name)

    def release(self, session_ids: Collection[str]) -> None:
        """Stop keeping these sessions, but for the files that others need."""
        copies = self._manifest.load().sessions
        names: set[str] = set()
        needed: set[str] = set()
        for session_id, copy in copies.items():
            if session_id in session_ids:
                names.update(copy.files)
            else:
                needed.update(copy.files)
        for name in names - needed:
            self._remove_versions(name)
        if not copies.keys().isdisjoint(session_ids):
            self._write({key: copy for key, copy in copies.items() if key not in session_ids})

    def _remove_versions(self, name: str) -> None:
        remove_file(self._replaced, name)
        remove_file(self._files, name)

    def _names_of(self, session: Session, copies: Mapping[str, Copy]) -> frozenset[str]:
        """Return the names of our files for a session, even if the manifest has lost it."""
        if session.id in copies:
            return copies[session.id].files
        ours = [path for path in session.files if self.holds(path)]
        if not ours:
            return frozenset()
        files = self._mirror.session_files()(session._replace(files=ours))
        return frozenset([*files, *map(self._name, ours)])

    def _write(self, copies: Mapping[str, Copy]) -> None:
        sessions = {session_id: copy for session_id, copy in copies.items() if copy.files}
        self._manifest.write(Manifest(sessions))


def _may_hold_more(ours: Unit, original: Unit) -> bool:
    with suppress(OSError):
        return ours.size > original.size or (ours.size < original.size and is_packed(ours.path))
    return False


def _spare_files(copies: Collection[Copy], units: Collection[str]) -> set[str]:
    """Return the files that only belong to sessions of which the home still has every unit."""
    spare: set[str] = set()
    needed: set[str] = set()
    for copy in copies:
        if copy.units and all(key in units for key in copy.units):
            spare.update(copy.files)
        else:
            needed.update(copy.files)
    return spare - needed


@contextmanager
def _noting_failure(failures: dict[str, str], session: Session) -> Iterator[None]:
    try:
        yield
    except (BrowserError, OSError) as error:
        failures[session.id] = log.describe(error)


def _is_text(name: str) -> bool:
    """Return whether JSON can hold a file's name. No agent gives a file any other."""
    return name == name.encode(errors="replace").decode()


def _catch_up(original: Path, copy: Path) -> bool:
    """Make a copy current without writing all of it again. Return whether that was possible."""
    if is_current_copy(original, copy):
        return True
    stat = original.stat()
    is_shared = copy.stat().st_nlink > 1
    if is_shared or _can_link(original, copy) or is_packed(copy):
        return False
    if not content_begins_with(original, copy):
        return False
    with original.open("rb") as reading, copy.open("ab") as writing:
        reading.seek(writing.tell())
        shutil.copyfileobj(reading, writing)
    os.utime(copy, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    return True


def _can_link(original: Path, copy: Path) -> bool:
    return original.stat().st_dev == copy.stat().st_dev
