"""From lines of code, or a commit, to the turns behind them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.catalogue.library import Library
from codex_browser.changes.attribution import (
    Claim,
    DiffLine,
    Role,
    began_before,
    commit_claims,
    line_claims,
)
from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.candidates import Suspects, is_read_whole, narrowed, starter_of
from codex_browser.changes.git import Repository
from codex_browser.changes.timeline import Timeline, open_timeline
from codex_browser.model import Session, ToolCall, Transcript, Turn
from codex_browser.model.shell import may_edit, names_file

MOST_TIMELINES = 6
# Of the sessions whose commands name a file, how many are looked into.
_MOST_NAMING = 3


class Cause(Struct, frozen=True):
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
    """`commit` is given when that is the question, and not just its lines."""

    def __init__(
        self,
        library: Library,
        repository: Repository,
        files: Sequence[File],
        commit: Arrival | None = None,
    ) -> None:
        self._library, self._repository = library, repository
        self._files, self._commit = files, commit
        self._arrivals = {commit} if commit else {a for file in files for a in file.wanted.values()}
        self._transcripts: dict[str, Transcript] = {}
        self._claims: list[tuple[Session, Claim]] = []
        self._leads: list[Lead] = []
        self._read_whole: dict[str, Transcript] = {}  # up to when the lines came
        self._suspects = Suspects(library, repository)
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
            for session in self._suspects.committers(latest):
                self._examine(session, latest)
        self._until_explained(self._suspects.patchers(self._files, latest, may_have), latest)
        self._until_explained(self._suspects.others(self._files, latest), latest)
        if not self._claims:
            self._examine_naming(editing_turns)
        return self._ordered()

    def leads(self) -> list[Lead]:
        """Return one lead for each turn: those that name the file first, then the latest."""
        best: dict[tuple[str, int], Lead] = {}
        for lead in sorted(self._leads, key=_promise, reverse=True):
            best.setdefault((lead.session.id, lead.turn.number), lead)
        return list(best.values())

    def rules_out_everyone(self) -> bool:
        """Return whether every session that could have written the lines is known not to have."""
        if self._leads or self.is_cut_short or self._library.unread or self._library.failures:
            return False
        if not self._arrivals:
            return True
        return all(map(self._is_ruled_out, self._suspects.nearby(self._latest)))

    def _is_ruled_out(self, session: Session) -> bool:
        transcript = self._read_whole.get(session.id)
        if transcript is None:
            return not self._suspects.made_calls(session, self._latest)
        for position in range(len(transcript.passages)):
            calls = (each for each in transcript.entries(position) if isinstance(each, ToolCall))
            if any(self._may_edit_unseen(call) for call in calls):
                return False
        return True

    def _may_edit_unseen(self, call: ToolCall) -> bool:
        """Some tools record no edit, and a snapshot leaves out some files, such as ignored ones."""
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
        return max(self._arrivals, key=lambda each: (not each.commit, each.time))

    def _examine_naming(self, editing_turns: Callable[[Session], Collection[int]]) -> None:
        examined = 0
        for session in self._suspects.nearby(self._latest):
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
        written = {claim.line for _, claim in self._claims if claim.role == "wrote"}
        return len(written) == sum(len(file.wanted) for file in self._files)

    def _examine(self, suspect: Session, latest: Arrival, turns: Collection[int] = ()) -> None:
        """Collect a session's claims and leads. With `turns`, it is read again with those."""
        session = starter_of(self._library, suspect)
        if not turns:
            if session.id in self._transcripts:
                return
            if len(self._transcripts) == MOST_TIMELINES:
                self.is_cut_short = True
                return
        root = self._repository.root
        home = self._library.home_of(session)
        try:
            self._transcripts[session.id] = whole = home.transcript(session)
            names = [name for file in self._files for name in file.names]
            relevant = narrowed(whole, home.source.read, names, latest, turns)
            with open_timeline(self._library, relevant, root) as timeline:
                claims = [
                    claim for file in self._files for claim in line_claims(timeline, file, root)
                ]
                if len(self._arrivals) == 1 and latest.commit:
                    claims += commit_claims(timeline, latest)
        except UnusableIndexError:
            raise
        except (BrowserError, OSError):  # the list says what is wrong with it
            return
        self._claims += [(session, claim) for claim in claims]
        self._leads += _leads_in(timeline, session, names, latest)
        if is_read_whole(relevant) and not session.skipped_lines:
            self._read_whole[session.id] = relevant

    def _ordered(self) -> list[Cause]:
        """A line's writer is the last turn to add it. Asked about a commit, its maker is first."""
        best: dict[tuple[File, int], tuple[Session, Claim]] = {}
        for session, claim in sorted(self._claims, key=lambda pair: _strength(pair[1])):
            if claim.line:
                best[claim.line] = session, claim
        in_order = [best[file, p] for file in self._files for p in file.wanted if (file, p) in best]
        by_turn: dict[tuple[str, int], list[Claim]] = defaultdict(list)
        for session, claim in sorted(in_order, key=lambda pair: pair[1].role != "wrote"):
            by_turn[session.id, claim.turn.number].append(claim)
        causes = {key: self._cause(key[0], claims) for key, claims in by_turn.items()}
        writers = sorted(causes.values(), key=lambda c: (c.role != "wrote", -c.lines))
        whole = [(session, claim) for session, claim in self._claims if not claim.line]
        makers = [
            self._cause(session.id, [claim, *by_turn.get((session.id, claim.turn.number), ())])
            for session, claim in sorted(whole, key=lambda pair: not pair[1].exact)[:1]
        ]
        ordered = [*makers, *writers] if self._commit else [*writers, *makers] if writers else []
        once: dict[tuple[str, int], Cause] = {}
        for cause in ordered:
            once.setdefault((cause.session.id, cause.turn.number), cause)
        return list(once.values())

    def _cause(self, session_id: str, claims: Sequence[Claim]) -> Cause:
        """The first claim speaks for the rest."""
        first, written = claims[0], sum(claim.role == "wrote" for claim in claims)
        shown_at = next((claim.shown_at for claim in claims if claim.shown_at), None)
        transcript, commit = self._transcripts[session_id], first.arrival.commit
        return Cause(transcript, first.turn, first.role, commit, first.exact, written, shown_at)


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


def _promise(lead: Lead) -> tuple[bool, float]:
    return lead.names_file, lead.turn.started_at or 0


def _strength(claim: Claim) -> tuple[bool, bool, float, int]:
    return claim.role == "wrote", claim.exact, claim.turn.started_at or 0, claim.turn.number
