"""Finds the turns behind some lines of code, or behind a commit."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from msgspec import Struct

from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.catalogue.library import Library
from codex_browser.changes.attribution import (
    Attribution,
    DiffLine,
    Role,
    began_before,
    commit_attributions,
    line_attributions,
)
from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.candidates import Candidates, is_read_whole, narrowed, starter_of
from codex_browser.changes.git import Repository
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.model import Session, ToolCall, Transcript, Turn
from codex_browser.model.shell import may_edit, names_file

MOST_TIMELINES = 6
# Of the sessions whose commands name a file, how many are looked into.
_MOST_NAMING = 3

_TurnKey = tuple[str, int]  # a session's id, and the number of a turn


class Cause(Struct, frozen=True):
    """A turn that wrote or committed some of the lines."""

    transcript: Transcript
    turn: Turn
    role: Role
    commit: str | None
    exact: bool
    lines: int  # how many of those in question it wrote
    shown_at: DiffLine | None

    @property
    def session(self) -> Session:
        return self.transcript.session


class Lead(Struct, frozen=True):
    """A turn whose shell command may have written the lines, though nothing recorded it."""

    session: Session
    turn: Turn
    command: str
    names_file: bool


class Inquiry:
    """Looks into the likeliest sessions until the lines in question are explained.

    `commit` is given when the question is about that, and not just about its lines.
    """

    def __init__(
        self,
        library: Library,
        repository: Repository,
        files: Sequence[File],
        commit: Arrival | None = None,
    ) -> None:
        self._library = library
        self._repository = repository
        self._files = files
        self._commit = commit
        if commit:
            self._arrivals = {commit}
        else:
            self._arrivals = {arrival for file in files for arrival in file.wanted.values()}
        self._transcripts: dict[str, Transcript] = {}
        self._attributions: list[tuple[Session, Attribution]] = []
        self._leads: list[Lead] = []
        self._read_whole: dict[str, Transcript] = {}  # up to when the lines came
        self._candidates = Candidates(library, repository)
        self.is_cut_short = False  # more sessions may have had a part

    def causes(
        self,
        may_have: Callable[[Session], bool],
        editing_turns: Callable[[Session], Collection[int]],
    ) -> list[Cause]:
        """Return the turns behind the lines, the most direct first.

        `may_have` rules out sessions in which none of the lines appears. `editing_turns` gives
        the numbers of the turns with a command that names one of the files and may edit it.
        """
        if not self._arrivals:
            return []
        latest = self._latest
        if len(self._arrivals) == 1:
            for session in self._candidates.committers(latest):
                self._examine(session, latest)
        self._until_explained(self._candidates.patchers(self._files, latest, may_have), latest)
        self._until_explained(self._candidates.others(self._files, latest), latest)
        if not self._attributions:
            self._examine_naming(editing_turns)
        return self._ordered()

    def leads(self) -> list[Lead]:
        """Return one lead for each turn: those that name the file first, then the latest."""
        best: dict[_TurnKey, Lead] = {}
        for lead in sorted(self._leads, key=_likelihood, reverse=True):
            best.setdefault((lead.session.id, lead.turn.number), lead)
        return list(best.values())

    def rules_out_everyone(self) -> bool:
        """Return whether every session that could have written the lines is known not to have."""
        if self._leads or self.is_cut_short or self._library.unread or self._library.failures:
            return False
        if not self._arrivals:
            return True
        return all(map(self._is_ruled_out, self._candidates.nearby(self._latest)))

    def _is_ruled_out(self, session: Session) -> bool:
        transcript = self._read_whole.get(session.id)
        if transcript is None:
            return not self._candidates.made_calls(session, self._latest)
        for position in range(len(transcript.passages)):
            calls = (entry for entry in transcript.entries(position) if isinstance(entry, ToolCall))
            if any(self._may_edit_unseen(call) for call in calls):
                return False
        return True

    def _may_edit_unseen(self, call: ToolCall) -> bool:
        """Return whether a call may have changed one of the files without leaving a record.

        Some tools record no edit, and a snapshot leaves out some files, such as ignored ones.
        """
        if call.kind == "mcp":
            return True
        if call.kind == "patch" or (call.kind == "command" and not may_edit(call.title)):
            return False
        if call.kind in ("command", "script") and self._has_ignored_file:
            return True
        text = f"{call.title}\n{call.input}"
        return any(names_file(text, name) for file in self._files for name in file.names)

    @cached_property
    def _has_ignored_file(self) -> bool:
        return bool(self._repository.ignored([file.path for file in self._files]))

    @property
    def _latest(self) -> Arrival:
        return max(self._arrivals, key=lambda arrival: (not arrival.commit, arrival.time))

    def _examine_naming(self, editing_turns: Callable[[Session], Collection[int]]) -> None:
        examined = 0
        for session in self._candidates.nearby(self._latest):
            if session.id in self._read_whole or not (turns := editing_turns(session)):
                continue
            self._examine(session, self._latest, turns)
            examined += 1
            if examined == _MOST_NAMING:
                return

    def _until_explained(self, sessions: Iterable[Session], latest: Arrival) -> None:
        remaining = iter(sessions)
        while not (self.is_cut_short or self._is_explained()):
            if (session := next(remaining, None)) is None:
                return
            self._examine(session, latest)

    def _is_explained(self) -> bool:
        written = {
            attribution.line for _, attribution in self._attributions if attribution.role == "wrote"
        }
        return len(written) == sum(len(file.wanted) for file in self._files)

    def _examine(self, candidate: Session, latest: Arrival, turns: Collection[int] = ()) -> None:
        """Collect what a session did to the lines. With `turns`, it is read again with those."""
        session = starter_of(self._library, candidate)
        if not turns:
            if session.id in self._transcripts:
                return
            if len(self._transcripts) == MOST_TIMELINES:
                self.is_cut_short = True
                return
        root = self._repository.root
        home = self._library.home_of(session)
        try:
            whole = home.transcript(session)
            self._transcripts[session.id] = whole
            names = [name for file in self._files for name in file.names]
            relevant = narrowed(whole, home.source.read, names, latest, turns)
            with open_timeline(self._library, relevant, root) as timeline:
                attributions: list[Attribution] = []
                for file in self._files:
                    attributions += line_attributions(timeline, file, root)
                if len(self._arrivals) == 1 and latest.commit:
                    attributions += commit_attributions(timeline, latest)
        except UnusableIndexError:
            raise
        except (BrowserError, OSError):  # the list says what is wrong with it
            return
        self._attributions += [(session, attribution) for attribution in attributions]
        self._leads += _leads_in(timeline, session, names, latest)
        if is_read_whole(relevant) and not session.skipped_lines:
            self._read_whole[session.id] = relevant

    def _ordered(self) -> list[Cause]:
        """Return the writers, those of most lines first, and the turn that made the commit.

        That turn comes first if the question is about the commit, and otherwise last.
        """
        by_turn = self._lines_by_turn()
        writers = [self._cause(session_id, lines) for (session_id, _), lines in by_turn.items()]
        writers.sort(key=lambda cause: (cause.role != "wrote", -cause.lines))
        committers = self._committers(by_turn)
        if self._commit:
            ordered = committers + writers
        elif writers:
            ordered = writers + committers
        else:
            return []
        once: dict[_TurnKey, Cause] = {}
        for cause in ordered:
            once.setdefault((cause.session.id, cause.turn.number), cause)
        return list(once.values())

    def _lines_by_turn(self) -> dict[_TurnKey, list[Attribution]]:
        """Give each line to one turn: the last that is surest to have written it."""
        strongest: dict[tuple[File, int], tuple[Session, Attribution]] = {}
        for session, attribution in sorted(self._attributions, key=lambda pair: _strength(pair[1])):
            if attribution.line:
                strongest[attribution.line] = session, attribution
        lines = [(file, position) for file in self._files for position in file.wanted]
        explained = [strongest[line] for line in lines if line in strongest]
        by_turn: dict[_TurnKey, list[Attribution]] = defaultdict(list)
        for session, attribution in sorted(explained, key=lambda pair: pair[1].role != "wrote"):
            by_turn[session.id, attribution.turn.number].append(attribution)
        return by_turn

    def _committers(self, by_turn: Mapping[_TurnKey, Sequence[Attribution]]) -> list[Cause]:
        """Return the one turn that made the commit, or none."""
        commits = [
            (session, attribution)
            for session, attribution in self._attributions
            if not attribution.line
        ]
        if not commits:
            return []
        session, attribution = max(commits, key=lambda pair: pair[1].exact)
        lines = by_turn.get((session.id, attribution.turn.number), ())
        return [self._cause(session.id, [attribution, *lines])]

    def _cause(self, session_id: str, attributions: Sequence[Attribution]) -> Cause:
        """Sum up one turn's attributions, of which the first speaks for the rest."""
        first = attributions[0]
        places = (attribution.shown_at for attribution in attributions if attribution.shown_at)
        return Cause(
            transcript=self._transcripts[session_id],
            turn=first.turn,
            role=first.role,
            commit=first.arrival.commit,
            exact=first.exact,
            lines=sum(attribution.role == "wrote" for attribution in attributions),
            shown_at=next(places, None),
        )


def _leads_in(
    timeline: Timeline, session: Session, names: Sequence[str], latest: Arrival
) -> Iterator[Lead]:
    for step in timeline.steps:
        if not step.turn or step.turn.inherited or not began_before(step.turn, latest):
            continue
        for command in step.unseen_commands:
            if may_edit(command.text):
                is_named = any(names_file(command.text, name) for name in names)
                yield Lead(session, step.turn, command.text, is_named)


def _likelihood(lead: Lead) -> tuple[bool, float]:
    return lead.names_file, lead.turn.started_at or 0


def _strength(attribution: Attribution) -> tuple[bool, bool, float, int]:
    return (
        attribution.role == "wrote",
        attribution.exact,
        attribution.turn.started_at or 0,
        attribution.turn.number,
    )
