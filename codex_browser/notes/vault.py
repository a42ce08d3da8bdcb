"""The folder where handoffs are kept, beside each project's brief and decision notes.

<vault>/<project>/brief.md
<vault>/<project>/decisions/<time>-<words>.md
<vault>/<project>/handoffs/<time>-<session id>.yaml
"""

import os
import time
from pathlib import Path
from typing import NamedTuple

from codex_browser.codex import launch
from codex_browser.codex.home import Home
from codex_browser.errors import BrowserError
from codex_browser.model import Session
from codex_browser.notes import handoff
from codex_browser.notes.journal import Journal
from codex_browser.settings import read_config
from codex_browser.storage import create_numbered, private_folder, slug

# The prompt is one argument, which Linux limits to 128 KiB.
MAX_PROMPT_BYTES = 120_000
_CARRY_ON = (
    "You are taking over work from an earlier session, whose transcript you do not have. The "
    "brief, if there is one, is fixed. `constraints` are the person's own words, oldest first. "
    "Check the facts against the repository, then do `next_action`; if it is empty, ask."
)
_VERIFY = (
    "You are an independent verifier. Change nothing. Do not trust the handoff: check each of its "
    "claims and constraints, and the brief if there is one, against the repository, run "
    "`checks_to_run` as far as the sandbox allows, and report what holds and what does not."
)


class Vault(NamedTuple):
    path: Path

    def project(self, session: Session) -> Path:
        return self.path / slug(session.repo or "", "no-project")

    def brief(self, session: Session) -> Path:
        """Where it is or would be. Its folder is there."""
        return Path(private_folder(str(self.project(session))), "brief.md")

    def handoffs(self, session_id: str = "") -> list[Path]:
        """Oldest first."""
        found = (path for path in self.path.glob("*/handoffs/*.yaml") if session_id in path.name)
        return sorted(found, key=lambda path: (path.stem[:20], len(path.stem), path.stem))

    def latest(self, session: Session) -> Path:
        if not (found := self.handoffs(session.id)):
            raise BrowserError("This session has no handoff yet.")
        return found[-1]

    def draft(self, journal: Journal) -> handoff.Record:
        notes = sorted(self.project(journal.session).glob("decisions/*.md"), reverse=True)
        return handoff.draft(journal, [f"decisions/{note.name}" for note in notes])

    def save(self, session: Session, record: handoff.Record) -> Path:
        return self._create(session, "handoffs", session.id, ".yaml", handoff.dump(record))

    def add_decision(self, session: Session, text: str) -> Path:
        if not text.strip():
            raise BrowserError("A decision note needs some text.")
        return self._create(
            session, "decisions", slug(text, "decision"), ".md", f"{text.strip()}\n"
        )

    def link_decision(self, session: Session, path: Path, text: str) -> Path:
        """Add a note, and save a copy of a handoff that links to it."""
        record, note = read_handoff(path), self.add_decision(session, text)
        earlier = record.get("decisions") or []
        decisions = [
            *(earlier if isinstance(earlier, list) else [earlier]),
            f"decisions/{note.name}",
        ]
        return self.save(session, record | {"format": handoff.FORMAT, "decisions": decisions})

    def _create(self, session: Session, folder: str, name: str, suffix: str, text: str) -> Path:
        stamp = time.strftime("%Y-%m-%dT%H-%M-%SZ", time.gmtime())
        stem = self.project(session) / folder / f"{stamp}-{name}"
        try:
            return Path(create_numbered(str(stem), suffix, text.encode(errors="replace")))
        except OSError as error:
            raise BrowserError(
                f"Cannot write to the vault {self.path}: {error.strerror}."
            ) from error


def own_vault(home: Home) -> Vault:
    return Vault(Path(home.data, "vault"))


def open_vault(home: Home, path: str | None = None) -> Vault:
    chosen = path or read_config().vault
    return Vault(Path(os.path.abspath(os.path.expanduser(chosen)))) if chosen else own_vault(home)


def read_note(path: Path) -> str:
    try:
        if path.stat().st_size > handoff.MAX_FILE_BYTES:
            raise BrowserError(f"{path} is over the limit of {handoff.MAX_FILE_BYTES:,} bytes.")
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise BrowserError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError:
        raise BrowserError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None


def read_handoff(path: Path) -> handoff.Record:
    return handoff.parse(read_note(path), str(path))


def fresh_session(
    home: Home, path: Path, verify: bool, directory: str | None = None
) -> launch.Launch:
    """Codex, given the brief, the handoff and the decisions it links to, and nothing else."""
    record, project = read_handoff(path), path.absolute().parent.parent
    parts = [_VERIFY if verify else _CARRY_ON]
    if path.absolute().parent.name == "handoffs":
        linked = [
            note for note in sorted(project.glob("decisions/*.md")) if note.name in str(record)
        ]
        for note in filter(Path.exists, [project / "brief.md", *linked]):
            parts.append(f"# {note.relative_to(project)}\n\n{read_note(note).strip()}")
    prompt = "\n\n".join([*parts, f"# Handoff\n\n{read_note(path).strip()}"]).replace("\0", "")
    if len(prompt.encode()) > MAX_PROMPT_BYTES:
        raise BrowserError(f"The brief, decisions and handoff are over {MAX_PROMPT_BYTES:,} bytes.")
    source = record.get("source")
    recorded = source.get("cwd") if isinstance(source, dict) else None
    where = directory or (recorded if isinstance(recorded, str) and recorded != "null" else ".")
    return launch.start(home, os.path.abspath(os.path.expanduser(where)), prompt, read_only=verify)
