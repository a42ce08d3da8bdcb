"""Which folder of a vault is which repository's. Each says so in its `repository.json`.

The first release named a folder after its repository and marked none, so that repositories with
one name shared a folder. `assign` marks such a folder in one atomic write, and moves nothing.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from codex_browser.base import stored_file
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, private_folder, slug
from codex_browser.base.moves import Moves, known_moves
from codex_browser.model import Session

_MARKER = "repository.json"


class Owner(Struct, frozen=True):
    repository: str = ""  # its id
    checkout: str | None = None
    shared_by: Sequence[str] = ()  # instead, the repositories that its notes may be of

    def after(self, moves: Moves, since: float) -> "Owner":
        """Return the owner as it is known now. A repository without a remote goes by its path."""
        checkout = self.checkout and moves.follow(self.checkout, since)
        shared_by = [moves.follow(repository, since) for repository in self.shared_by]
        return Owner(moves.follow(self.repository, since), checkout, shared_by)

    def is_of(self, session: Session) -> bool:
        if self.shared_by:
            return False
        had_no_remote = self.repository == self.checkout == session.repo_root
        return had_no_remote or self.repository == (session.repo_id or "")

    def may_be_of(self, session: Session) -> bool:
        """Tell whether it was shared with the session's repository, or had the same checkout."""
        if session.repo_id in self.shared_by:
            return True
        return bool(self.checkout) and self.checkout == session.repo_root


def plain_name(session: Session) -> str:
    return slug(session.repo or "", "no-project")


def notes_in(project: Path) -> list[Path]:
    """Return a project's brief and decisions."""
    return [*project.glob("brief.md"), *sorted(project.glob("decisions/*.md"))]


def owner_of(project: Path) -> Owner | None:
    path = project / _MARKER
    try:
        return stored_file.load(path, Owner)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except stored_file.OtherFormatError as error:
        raise BrowserError(stored_file.other_format(path)) from error
    except (OSError, ValueError) as error:
        raise BrowserError(f"Cannot tell whose notes these are: {path}: {error}") from error


def _owners(vault: Path) -> dict[Path, Owner]:
    owners = {}
    moves = known_moves()
    for marker in sorted(vault.glob(f"*/{_MARKER}")):
        if owner := owner_of(marker.parent):
            owners[marker.parent] = owner.after(moves, marker.stat().st_mtime)
    return owners


def find_project(vault: Path, session: Session) -> Path:
    """Return the folder of a session's repository, or the one that it would get."""
    owners = _owners(vault)
    own = [folder for folder, owner in owners.items() if owner.is_of(session)]
    plain = vault / plain_name(session)
    if own:
        with_notes = [folder for folder in own if notes_in(folder)] or own
        return plain if plain in with_notes else with_notes[0]
    if plain not in owners:
        return plain
    return next(folder for folder in _other_names(vault, session) if not folder.exists())


def _other_names(vault: Path, session: Session) -> Iterator[Path]:
    owner_and_name = (session.repo_id or "").replace("\\", "/").split("/")[-2:]
    name = slug("-".join(owner_and_name), "no-project")
    yield vault / name
    for number in itertools.count(2):
        yield vault / f"{name}-{number}"


def make_project(vault: Path, session: Session) -> Path:
    """Return the folder of a session's repository, which is made and marked if need be."""
    private_folder(str(vault))
    with exclusively(str(vault / ".lock")):
        project = find_project(vault, session)
        owner = owner_of(project)
        is_outdated = owner and owner.repository != (session.repo_id or "")
        if not owner or is_outdated:
            private_folder(str(project))
            _mark(project, Owner(session.repo_id or "", session.repo_root))
    return project


def _mark(project: Path, owner: Owner) -> None:
    stored_file.save(project / _MARKER, owner)


def doubtful_projects(vault: Path, session: Session) -> list[Path]:
    """Return the folders whose notes a session is not given, though they may be meant for it."""
    doubtful = []
    for folder, owner in _owners(vault).items():
        was_moved = owner.repository == owner.checkout and not Path(owner.repository).exists()
        may_be = owner.may_be_of(session) or (was_moved and folder.name == plain_name(session))
        if may_be and not owner.is_of(session) and notes_in(folder):
            doubtful.append(folder)
    return doubtful


def is_unassigned(project: Path) -> bool:
    return project.is_dir() and owner_of(project) is None


def assign(project: Path, sessions: Iterable[Session]) -> None:
    """Mark an unmarked folder with the one repository that its notes can be of, or as shared."""
    earliest = _earliest_by_repository(s for s in sessions if plain_name(s) == project.name)
    candidates = list(earliest.values())
    notes = notes_in(project)
    if notes:
        # No note was written for a repository before its first session.
        last_written = max(note.stat().st_mtime for note in notes)
        candidates = [
            candidate for candidate in candidates if candidate.created_at <= last_written
        ] or candidates
    if not candidates:
        return
    if len(candidates) == 1:
        owner = Owner(candidates[0].repo_id or "", candidates[0].repo_root)
    else:
        owner = Owner(shared_by=sorted(candidate.repo_id or "" for candidate in candidates))
    try:
        with exclusively(str(project.parent / ".lock")):
            if owner_of(project) is None:
                _mark(project, owner)
    except OSError as error:
        if len(earliest) > 1:  # otherwise its name is enough
            raise BrowserError(
                f"Cannot mark {project}, which several repositories share: {error.strerror}."
            ) from error


def _earliest_by_repository(sessions: Iterable[Session]) -> Mapping[str | None, Session]:
    earliest: dict[str | None, Session] = {}
    for session in sorted(sessions, key=lambda session: session.created_at):
        earliest.setdefault(session.repo_id, session)
    return earliest
