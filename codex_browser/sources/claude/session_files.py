"""Every file in a home that is a session's: its transcripts, and what lies beside them."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from codex_browser.base.ids import UUID
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import Family
from codex_browser.sources.claude.paths import is_subagent
from codex_browser.sources.file_manager import files_under
from codex_browser.sources.json_values import text
from codex_browser.sources.jsonl import open_jsonl, read_lines

_BESIDE_PROJECTS = ("file-history/{}", "tasks/{}", "session-env/{}", "debug/{}.txt")


class SessionFileFinder:
    def __init__(self, home: Home) -> None:
        self._home = Path(home.path)
        self._loose: dict[Path, dict[str, list[Path]]] = {}  # by project, then by session

    def of(self, session: Session, family: Family) -> list[Path]:
        """List a session's files and folders, with the transcripts last."""
        transcripts = [Path(path) for path in session.files]
        if session.subagent:
            # Another session's folder may have a copy of this subagent.
            ids = {session.parent, *(member.id for member in family)}
            transcripts = [path for path in transcripts if self._owner(path) in (None, *ids)]
            beside = [path.with_suffix(".meta.json") for path in transcripts]
        else:
            beside = [neighbour for path in transcripts for neighbour in self._beside(path)]
        return [path for path in dict.fromkeys([*beside, *transcripts]) if os.path.lexists(path)]

    def files_to_keep(self, session: Session) -> dict[str, Path]:
        """Return the files by their paths in the home, with the long outputs that others hold."""
        files = {}
        for top in self.of(session, [session]):
            for path in files_under(top):
                if path.is_file() and (str(path) in session.files or not path.is_symlink()):
                    files[path] = path
        outputs = LongOutputs()
        for output, place in outputs.borrowed_by(session):
            files[place] = output
        for output in outputs.of_subagent(session):
            files[output] = output
        return {place.relative_to(self._home).as_posix(): path for place, path in files.items()}

    def _owner(self, transcript: Path) -> str | None:
        parts = transcript.relative_to(self._home / "projects").parts
        return parts[1] if len(parts) > 2 else None

    def _beside(self, transcript: Path) -> Iterator[Path]:
        # Under any other name, such as `memory`, the folder beside it is not its own.
        if UUID.fullmatch(session_id := transcript.stem):
            yield transcript.with_suffix("")
            for pattern in _BESIDE_PROJECTS:
                yield self._home / pattern.format(session_id)
            yield from self._todos.get(session_id, ())
            yield from self._loose_subagents(transcript.parent)[session_id]

    @cached_property
    def _todos(self) -> dict[str, list[Path]]:
        """The to-do lists by session. All are in one folder, so that is listed only once."""
        lists = defaultdict(list)
        for path in self._home.glob("todos/*-*"):
            if match := UUID.match(path.name):
                lists[match[0]].append(path)
        return lists

    def _loose_subagents(self, project: Path) -> dict[str, list[Path]]:
        """Find the subagents and warm-ups that version 2.0 keeps among the sessions."""
        if project not in self._loose:
            self._loose[project] = defaultdict(list)
            for path in project.glob("*.jsonl"):
                if is_subagent(path.name):
                    self._loose[project][_first_session_id(path)].append(path)
        return self._loose[project]


def _first_session_id(path: Path) -> str:
    try:
        with open_jsonl(str(path)) as stream:
            ids = (text(line.record.get("sessionId")) for line in read_lines(stream) if line.record)
            return next(filter(None, ids), "")
    except OSError:
        return ""


FOLDER = "tool-results"
# In JSON, a Windows separator is doubled.
_PATH = re.compile(rb"tool-results(?:/|\\\\)(\w[\w.-]*\w)")
_OWNER_BYTES = 40


class LongOutputs:
    """A pair is an output, and the place where a fork should have it."""

    def __init__(self) -> None:
        self._mentions: dict[Path, dict[str, str]] = {}

    def borrowed_by(self, session: Session) -> Iterator[tuple[Path, Path]]:
        """Yield the outputs of this session that lie only in another session's folder."""
        for transcript in _transcripts(session):
            for name, owner in self._mentioned_in(transcript).items():
                output = transcript.parent / owner / FOLDER / name
                place = _folder_of(transcript) / name
                if _is_plain_file(output) and not place.exists():
                    yield output, place

    def lent_by(self, session: Session) -> Iterator[tuple[Path, Path]]:
        """Yield the outputs in this session's folder that another session has no file for."""
        for transcript in _transcripts(session):
            outputs = list(filter(_is_plain_file, _folder_of(transcript).glob("*")))
            if not outputs:
                continue
            for fork in transcript.parent.glob("*.jsonl"):
                if fork != transcript and UUID.fullmatch(fork.stem):
                    yield from self._needed_by(fork, outputs)

    def of_subagent(self, session: Session) -> Iterator[Path]:
        """Yield a subagent's outputs, which lie among its parent's."""
        if not session.subagent:
            return
        for transcript in map(Path, session.files):
            for name, owner in self._mentioned_in(transcript).items():
                for folder in transcript.parents:
                    if folder.name == owner and _is_plain_file(folder / FOLDER / name):
                        yield folder / FOLDER / name

    def _needed_by(self, fork: Path, outputs: list[Path]) -> Iterator[tuple[Path, Path]]:
        mentioned = self._mentioned_in(fork)
        for output in outputs:
            owner = mentioned.get(output.name)
            place = _folder_of(fork) / output.name
            if owner in (None, fork.stem) or place.exists():
                continue
            # The session that ran the tool may be gone already, and have left it to this one.
            original = fork.parent / str(owner) / FOLDER / output.name
            if original == output or not original.exists():
                yield output, place

    def _mentioned_in(self, transcript: Path) -> dict[str, str]:
        """Return the names of the outputs in a transcript, each with the session in its path."""
        if transcript not in self._mentions:
            self._mentions[transcript] = dict(_find_paths(transcript))
        return self._mentions[transcript]


def _find_paths(transcript: Path) -> Iterator[tuple[str, str]]:
    with suppress(FileNotFoundError), open_jsonl(str(transcript)) as file:
        for line in file:
            for match in _PATH.finditer(line):
                before = line[max(0, match.start() - _OWNER_BYTES) : match.start()]
                if owner := UUID.search(before.decode(errors="replace")):
                    yield match[1].decode(), owner[0]


def _transcripts(session: Session) -> list[Path]:
    if session.subagent:
        return []
    return [path for path in map(Path, session.files) if UUID.fullmatch(path.stem)]


def _folder_of(transcript: Path) -> Path:
    return transcript.with_suffix("") / FOLDER


def _is_plain_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()
