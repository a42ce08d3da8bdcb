"""The folder where handoffs are kept, beside each project's brief and decision notes.

<vault>/<project>/brief.md
<vault>/<project>/decisions/<time>-<words>.md
<vault>/<project>/handoffs/<time>-<session id>.yaml
"""

import re
import time
from pathlib import Path
from typing import NamedTuple

from codex_browser.errors import BrowserError
from codex_browser.ids import UUID
from codex_browser.model import Home, Session
from codex_browser.notes.opening import opening_prompt
from codex_browser.notes.record import MAX_FILE_BYTES, Record, parse
from codex_browser.settings import read_settings
from codex_browser.sources import registry
from codex_browser.storage import create_numbered, full_path, private_folder, read_text, slug


class Vault(NamedTuple):
    path: Path

    def project(self, session: Session) -> Path:
        return self.path / slug(session.repo or "", "no-project")

    def brief(self, session: Session) -> Path:
        """Where it is or would be. Its folder is there."""
        return Path(private_folder(str(self.project(session))), "brief.md")

    def handoffs(self, session_id: str = "") -> list[Path]:
        """Oldest first."""
        found = (path for path in self.path.glob("*/handoffs/*.yaml") if _is_of(path, session_id))
        return sorted(found, key=lambda path: (path.stem[:20], len(path.stem), path.stem))

    def latest(self, session: Session) -> Path:
        if not (found := self.handoffs(session.id)):
            raise BrowserError(f"It has no handoff yet. `handoff {session.id}` writes one.")
        return found[-1]

    def decisions(self, session: Session) -> list[str]:
        """Links to its project's notes, latest first."""
        notes = sorted(self.project(session).glob("decisions/*.md"), reverse=True)
        return [f"decisions/{note.name}" for note in notes]

    def save(self, session: Session, text: str) -> Path:
        return self._create(session, "handoffs", session.id, ".yaml", text)

    def add_decision(self, session: Session, text: str) -> Path:
        if not text.strip():
            raise BrowserError("A decision note needs some text.")
        return self._create(
            session, "decisions", slug(text, "decision"), ".md", f"{text.strip()}\n"
        )

    def _create(self, session: Session, folder: str, name: str, suffix: str, text: str) -> Path:
        stamp = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())
        stem = self.project(session) / folder / f"{stamp}-{name}"
        try:
            return Path(create_numbered(str(stem), suffix, text.encode(errors="replace")))
        except OSError as error:
            raise BrowserError(
                f"Cannot write to the vault {self.path}: {error.strerror}."
            ) from error


def _is_of(handoff: Path, session_id: str) -> bool:
    """A short id may be part of another's, or of the time. A UUID tells even in a renamed file."""
    if not session_id or UUID.fullmatch(session_id):
        return session_id in handoff.name
    return bool(re.search(rf"Z-{re.escape(session_id)}(-\d+)?(?![\w-])", handoff.name))


def own_vault(home: Home) -> Vault:
    """Each home of the default agent has one. That of its usual home serves all other agents."""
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


def linked_notes(path: Path) -> dict[str, str]:
    """The project's brief and the decisions that a handoff links to, by name."""
    record, project = read_handoff(path), path.absolute().parent.parent
    notes = []
    if path.absolute().parent.name == "handoffs":
        decisions = sorted(project.glob("decisions/*.md"))
        notes = [project / "brief.md", *(note for note in decisions if note.name in str(record))]
    return {str(note.relative_to(project)): read_note(note) for note in notes if note.exists()}


def opening(path: Path, verify: bool) -> str:
    """A prompt of the brief, the handoff and the decisions that it links to."""
    task = str(read_handoff(path).get("task", ""))
    return opening_prompt(task, read_note(path), linked_notes(path), verify)
