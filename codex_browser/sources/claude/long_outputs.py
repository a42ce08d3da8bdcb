"""Long tool outputs that a fork shares with its source.

Claude Code saves one in the folder of the session that ran the tool. A fork copies only the path,
so it needs the file in its own folder before that session goes.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from codex_browser.base.ids import UUID
from codex_browser.model import Session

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
    with suppress(FileNotFoundError), transcript.open("rb") as file:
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
