"""Base classes for an agent that keeps each session as a JSONL file, and has no database."""

import os
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from codex_browser.base.ids import valid_id
from codex_browser.model import Home, Passage, Presence, Session, Transcript, Turn, Unit
from codex_browser.sources.abilities import (
    Family,
    Launcher,
    Manager,
)
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.file_listing import current_file, find_files
from codex_browser.sources.file_manager import FileManager, files_under
from codex_browser.sources.jsonl import open_jsonl
from codex_browser.sources.logs import FileLog, Log, LogReader, SessionInfo, Translator, id_in_name
from codex_browser.sources.passages import PassageBuilder
from codex_browser.sources.presence import ProcessGuesses
from codex_browser.sources.protocol import (
    Arrangement,
    Finder,
    Listing,
    Outline,
    SessionFiles,
    Source,
    UnableError,
)


class JsonlSource(LogReader, Source):
    folder: str  # in the home
    patterns: Sequence[str]  # of the sessions' files, within that folder
    other_files: Sequence[str] = ()  # names of databases beside them that hold no conversation
    header_file: str | None = None  # the name of a file beside each that `read_header` reads
    translator_class: type[Translator]
    leftovers: str  # where the agent may keep text of a deleted session
    self_contained = True

    def __init__(self, home: Home) -> None:
        self.home = home
        self._guesses = ProcessGuesses(home.agent)

    def units(self) -> Listing:
        problems: list[str] = []
        folder = os.path.normpath(self.home / self.folder)
        units = list(find_files(folder, self.patterns, problems, self.other_files))
        return Listing([self._with_header(unit) for unit in units], sorted(problems))

    def current(self, unit: Unit) -> Unit | None:
        current = current_file(unit)
        return self._with_header(current) if current else None

    def _with_header(self, unit: Unit) -> Unit:
        """Make a unit's version differ when only the file beside it changes, as in a rename."""
        if self.header_file:
            with suppress(OSError):
                changed = Path(unit.path).with_name(self.header_file).stat().st_mtime_ns
                return unit._replace(version=f"{unit.version} {changed}")
        return unit

    def watch_paths(self) -> Sequence[str]:
        return [os.path.normpath(self.home / self.folder)]

    @contextmanager
    def open_log(self, unit: Unit) -> Iterator[Log]:
        with open_jsonl(unit.path) as stream:
            yield FileLog(stream, unit.path)

    def translator(self, unit: Unit, log: Log, info: SessionInfo, passage: Passage) -> Translator:
        return self.translator_class(info, PassageBuilder(passage.cwd), passage.turn)

    def links(
        self, unit: Unit, info: SessionInfo, passages: Sequence[Passage]
    ) -> tuple[list[str], list[str]]:
        needs = [info.forked_from] if info.forked_from else []
        return needs, [os.path.basename(unit.path)]

    def arrange(self, own: Sequence[Outline], find: Finder) -> Arrangement:
        """Turn the name of a fork's source file into that session's id."""
        arranged = super().arrange(own, find)
        source = arranged.session.forked_from
        if source is None or valid_id(source):
            return arranged
        files = find(source)
        source = files[0].session if files else id_in_name(source)
        return Arrangement(arranged.session._replace(forked_from=source), arranged.turns)

    def live(self, sessions: Mapping[str, Session]) -> Mapping[str, Presence]:
        return self._guesses.live(sessions)

    def knows_what_is_open(self) -> bool:
        return False

    def paths_beside(self, session: Session) -> Sequence[Path]:
        """Return the files and folders that belong to a session, besides its transcripts."""
        return ()

    def paths_of(self, session: Session, family: Family = ()) -> list[Path]:
        """Return all that a session has in the home, its transcripts last."""
        paths = [*self.paths_beside(session), *map(Path, session.files)]
        return [path for path in dict.fromkeys(paths) if os.path.lexists(path)]

    def shared_files(self, session: Session) -> Sequence[Path]:
        """Return the files that a kept copy needs too, but that a delete leaves for others."""
        return ()

    def session_files(self) -> SessionFiles:
        def files_of(session: Session) -> dict[str, Path]:
            paths = [file for path in self.paths_of(session) for file in files_under(path)]
            if paths:
                paths += self.shared_files(session)
            files = filter(Path.is_file, paths)
            return {file.relative_to(self.home.path).as_posix(): file for file in files}

        return files_of

    def manager(self) -> AbstractContextManager[Manager]:
        return nullcontext(FileManager(self.home, self.paths_of, self.leftovers))


class SimpleLauncher(Launcher):
    """A launcher for an agent with no read-only mode, which forks only as it opens, if at all."""

    prompt_option: str  # that opens its screen with a first prompt
    why_no_fork: str

    def __init__(self, home: Home) -> None:
        self._home = home

    def fork(
        self,
        transcript: Transcript,
        last: Turn | None,
        directory: str | None,
        arguments: Sequence[str],
    ) -> str:
        raise UnableError(self.why_no_fork)

    def start(self, directory: str, prompt: str, read_only: bool) -> Launch:
        if read_only:
            title = self._home.agent.title
            raise UnableError(f"{title} cannot be held to reading. Use another agent.")
        arguments = [f"{self.prompt_option}={self.as_text(prompt)}"] if prompt else []
        return self._launch(directory, arguments)

    @abstractmethod
    def _launch(self, directory: str, arguments: Sequence[str]) -> Launch:
        """Return the command with these arguments, pointed at the home."""
