"""Changing sessions. Claude Code can rename one; it has no pin, archive or delete, and no index."""

import os
import shutil
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import orjson

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import append_line, private_folder, replace_file
from codex_browser.model import Home, Session
from codex_browser.sources.claude.belongings import Belongings, files_under
from codex_browser.sources.claude.long_outputs import LongOutputs
from codex_browser.sources.claude.program import run_errand, version_of
from codex_browser.sources.jsonl import begins_with
from codex_browser.sources.managing import Family, Kept, Manager, duplicate, require_inside

_STREAMS = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")


class ClaudeManager(Manager):
    def __init__(self, home: Home) -> None:
        self._home = home
        self._root = Path(home.path)
        self._belongings = Belongings(home)
        self._long_outputs = LongOutputs()

    @cached_property
    def _program_renames(self) -> bool:
        return (version_of(self._home) or ()) >= (2, 1)

    def rename(self, session: Session, name: str) -> None:
        if session.subagent:
            raise BrowserError("Claude Code keeps no name for a subagent.")
        _require_transcript(session)
        can_ask = name and session.cwd and os.path.isdir(session.cwd) and self._program_renames
        if not (can_ask and self._ask_to_rename(session, name)):
            _write_name(session, name)

    def _ask_to_rename(self, session: Session, name: str) -> bool:
        """Whether it did. Early releases of 2.1 do not know the request."""
        request = {"subtype": "rename_session", "title": name}
        line = orjson.dumps({"type": "control_request", "request_id": "name", "request": request})
        path, words = session.files[0], [*_STREAMS, "--resume", session.id]
        size = os.path.getsize(path)
        run_errand(self._home, session.cwd or "", words, f"{line.decode()}\n")
        with open(path, "rb") as file:
            file.seek(size)
            return b'"customTitle":' + orjson.dumps(name) in file.read()

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        _require_transcript(family[0])
        kept, taken = [], set()
        for session in reversed(family):  # a subagent's files lie among its parent's
            files, links = [], {}
            for top in self._belongings.of(session, family):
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
            # Its source may be gone by the time that it is restored.
            for output, place in self._long_outputs.borrowed_by(session):
                name = place.relative_to(self._root).as_posix()
                duplicate(output, folder / name)
                files.append(name)
            kept.append(Kept(session, files, {"links": links}))
        return kept[::-1]

    def remove(self, family: Family) -> None:
        """A transcript goes last, so that a session which is half removed can still be found."""
        try:
            for session in family:
                for output, place in self._long_outputs.lent_by(session):
                    duplicate(output, place)
            for session in reversed(family):
                for path in self._belongings.of(session, family):
                    if path.is_dir() and not path.is_symlink():
                        shutil.rmtree(path)
                    else:
                        path.unlink()
        except OSError as error:
            raise BrowserError(f"Cannot remove {error.filename}: {error.strerror}.") from error

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        names = [name for member in kept for name in member.files]
        links = {name: to for member in kept for name, to in member.details["links"].items()}
        require_inside([*names, *links])
        pairs = [(folder / name, self._root / name) for name in names]
        for copy, place in pairs:
            if place.suffix == ".jsonl" and place.exists() and not _starts_with(place, copy):
                raise BrowserError(
                    f"{place} is in the way, and differs from the copy in the trash."
                )
        for copy, place in pairs:
            # Claude Code sweeps by the time of the last change, and would take an old file again.
            if place.exists():
                os.utime(place)
            else:
                os.utime(copy)
                duplicate(copy, place)
        for name, target in links.items():
            if not os.path.lexists(place := self._root / name):
                private_folder(str(place.parent))
                place.symlink_to(target)

    def leftovers(self) -> str:
        return (
            f"Claude Code itself may still keep text in {self._home.path}: history.jsonl (prompts "
            "typed in its terminal), paste-cache, plans and its memory files; and in forks that "
            "copied it, and titles in other transcripts."
        )


def _require_transcript(session: Session) -> None:
    if not (session.files and os.path.exists(session.files[0])):
        raise BrowserError("Its file is no longer where it was.")


def _write_name(session: Session, name: str) -> None:
    """As Claude Code does: a line at the end of the transcript, and a copy that may lie beside."""
    record = {"type": "custom-title", "customTitle": name, "sessionId": session.id}
    transcript = Path(session.files[0])
    append_line(transcript, orjson.dumps(record))
    if (copy := transcript.with_suffix("") / "custom-title.json").exists():
        replace_file(str(copy), orjson.dumps({"customTitle": name}))


def _starts_with(longer: Path, start: Path) -> bool:
    with longer.open("rb") as one, start.open("rb") as other:
        return begins_with(one, other)
