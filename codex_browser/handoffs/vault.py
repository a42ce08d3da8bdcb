"""The folder where handoffs are kept, beside each project's brief and decision notes.

<vault>/<project>/repository.json
<vault>/<project>/brief.md
<vault>/<project>/decisions/<time>-<words>.md
<vault>/<project>/handoffs/<time>-<session id>.yaml
<vault>/<project>/handoffs/<time>-<session id>.origin
"""

import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import mkstemp

from msgspec import Struct

from codex_browser.base import stored_file
from codex_browser.base.editor import edit
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import (
    ABANDONED_SECONDS,
    create_numbered,
    full_path,
    read_text,
    remove_drafts,
    slug,
)
from codex_browser.base.ids import UUID
from codex_browser.base.settings import read_settings
from codex_browser.handoffs import project_folders
from codex_browser.handoffs.handoff_file import MAX_FILE_BYTES, Record, opening_prompt, parse
from codex_browser.handoffs.user_edits import Origin, Saved
from codex_browser.masking.secrets import mask
from codex_browser.model import Home, Session
from codex_browser.sources import registry

_STAMP_LENGTH = len("2026-03-02T09-00-00Z")


class Vault(Struct, frozen=True):
    path: Path

    def project(self, session: Session) -> Path:
        """Return the folder that its repository has, or would get."""
        return project_folders.find_project(self.path, session)

    def brief(self, session: Session) -> Path:
        """Return where its repository's brief is or would be, in a folder that is there."""
        with self._writing():
            return project_folders.make_project(self.path, session) / "brief.md"

    def handoffs(self, session_id: str = "") -> list[Path]:
        """List them oldest first, without any that a kill left empty."""
        named = (path for path in self.path.glob("*/handoffs/*.yaml") if _is_of(path, session_id))
        paths = [path for path in named if path.is_file() and path.stat().st_size]
        return sorted(
            paths, key=lambda path: (path.stem[:_STAMP_LENGTH], len(path.stem), path.stem)
        )

    def latest(self, session: Session) -> Path:
        if not (paths := self.handoffs(session.id)):
            raise BrowserError(f"It has no handoff yet. `handoff {session.id}` writes one.")
        return paths[-1]

    def decisions(self, session: Session) -> list[str]:
        """Return links to its project's notes, latest first."""
        notes = sorted(self.project(session).glob("decisions/*.md"), reverse=True)
        return [f"decisions/{_shown_name(note)}" for note in notes]

    def save(self, session: Session, text: str, origin: Origin | None = None) -> Path:
        path = self._create(session, "handoffs", session.id, ".yaml", text)
        if origin:
            with self._writing():
                stored_file.save(path.with_suffix(".origin"), origin)
        return path

    def add_decision(self, session: Session, text: str) -> Path:
        if not text.strip():
            raise BrowserError("A decision note needs some text.")
        name = slug(mask(text), "decision")
        return self._create(session, "decisions", name, ".md", f"{text.strip()}\n")

    def _create(self, session: Session, folder: str, name: str, suffix: str, text: str) -> Path:
        stamp = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())
        with self._writing():
            stem = project_folders.make_project(self.path, session) / folder / f"{stamp}-{name}"
            remove_drafts(stem.parent, idle_seconds=ABANDONED_SECONDS)
            return Path(create_numbered(str(stem), suffix, text.encode(errors="replace")))

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BrowserError(
                f"Cannot write to the vault {self.path}: {error.strerror}."
            ) from error


def _shown_name(decision: Path) -> str:
    """Return a note's name, less any secret that the first release put into it."""
    with suppress(BrowserError):
        text = read_note(decision).strip()
        unmasked = slug(text, "decision")
        return decision.name.replace(unmasked, slug(mask(text), "decision"))
    return decision.name


def _is_of(handoff: Path, session_id: str) -> bool:
    """Return whether a handoff file is of this session. A UUID tells even in a renamed file."""
    if not session_id or UUID.fullmatch(session_id):
        return session_id in handoff.name
    return bool(re.search(rf"Z-{re.escape(session_id)}(-\d+)?(?![\w-])", handoff.name))


def own_vault(home: Home) -> Vault:
    """Return the default vault. Other agents use that of the default agent's usual home."""
    default = registry.DRIVERS[0]
    if home.agent != default.agent:
        home = registry.usual_home(default)
    return Vault(Path(home.data, "vault"))


def open_vault(home: Home, path: str | None = None) -> Vault:
    chosen = path or read_settings().vault
    return Vault(Path(full_path(chosen))) if chosen else own_vault(home)


def read_note(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise BrowserError(f"{path} is over the limit of {MAX_FILE_BYTES:,} bytes.")
        return read_text(path)
    except OSError as error:
        raise BrowserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise BrowserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_handoff(path: Path) -> Record:
    return parse(read_note(path), str(path))


def read_saved(path: Path) -> Saved:
    """Read a handoff with what is known of how it was drafted."""
    text = read_note(path)
    origin = None
    with suppress(OSError, ValueError):  # its edits are then told by their wording
        origin = stored_file.load(path.with_suffix(".origin"), Origin)
    return Saved(text, origin, path.stat().st_mtime)


def remove_handoff(path: Path) -> None:
    path.with_suffix(".origin").unlink(missing_ok=True)
    path.unlink()


def project_of(handoff: Path) -> Path | None:
    folder = handoff.absolute().parent
    return folder.parent if folder.name == "handoffs" else None


def linked_notes(path: Path) -> dict[str, str]:
    """Return the project's brief and the decisions that a handoff links to, masked, by name."""
    links = str(read_handoff(path))
    project = project_of(path)
    owner = project and project_folders.owner_of(project)
    if not project or (owner and owner.shared_by):
        return {}
    notes = {}
    for note in project_folders.notes_in(project):
        if note.parent == project:
            notes[note.name] = mask(read_note(note))
        elif note.name in links or _shown_name(note) in links:
            notes[f"decisions/{_shown_name(note)}"] = mask(read_note(note))
    return notes


def masked_handoff(path: Path) -> str:
    """Return a handoff's text as an agent may be given it. The person may have added secrets."""
    text = read_note(path)
    if project := project_of(path):
        for note in project.glob("decisions/*.md"):
            if note.name in text:
                text = text.replace(note.name, _shown_name(note))
    return mask(text)


def opening(path: Path, verify: bool) -> str:
    """Return a prompt of the brief, the handoff and the decisions that it links to."""
    task = mask(str(read_handoff(path).get("task", "")))
    return opening_prompt(task, masked_handoff(path), linked_notes(path), verify)


def edited(text: str, suffix: str) -> str:
    """Let the user edit a text. If that fails, the file stays and the error names it."""
    descriptor, name = mkstemp(suffix, "codex-browser-")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    edit(Path(name))
    result = read_note(Path(name))
    os.remove(name)
    return result
