"""From lines of code, or a commit, to the turns behind them."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.catalogue.library import Library
from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.claims import Claim, DiffLine, Role, commit_claims, line_claims
from codex_browser.changes.git import Repository
from codex_browser.changes.narrowing import narrowed
from codex_browser.changes.suspects import Suspects
from codex_browser.changes.timeline import open_timeline
from codex_browser.errors import BrowserError, UnusableIndexError
from codex_browser.model import Session, Transcript, Turn

MOST_TIMELINES = 6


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
        self.is_cut_short = False  # more sessions may have had a part

    def causes(self, may_have: Callable[[Session], bool]) -> list[Cause]:
        """Most direct first. `may_have` rules out sessions in which none of the lines appears."""
        if not (arrivals := self._arrivals):
            return []
        latest = max(arrivals, key=lambda each: (not each.commit, each.time))
        suspects = Suspects(self._library, self._repository)
        if len(arrivals) == 1:
            for session in suspects.committers(latest):
                self._examine(session, latest)
        self._until_explained(suspects.patchers(self._files, latest, may_have), latest)
        self._until_explained(suspects.others(self._files, latest), latest)
        return self._ordered()

    def _until_explained(self, sessions: Iterable[Session], latest: Arrival) -> None:
        remaining = iter(sessions)
        while not (self.is_cut_short or self._is_explained()):
            if (session := next(remaining, None)) is None:
                return
            self._examine(session, latest)

    def _is_explained(self) -> bool:
        written = {claim.line for _, claim in self._claims if claim.role == "wrote"}
        return len(written) == sum(len(file.wanted) for file in self._files)

    def _examine(self, suspect: Session, latest: Arrival) -> None:
        session = self._starter(suspect)
        if session.id in self._transcripts:
            return
        if len(self._transcripts) == MOST_TIMELINES:
            self.is_cut_short = True
            return
        home = self._library.home_of(session)
        try:
            self._transcripts[session.id] = whole = home.transcript(session)
            names = [name for file in self._files for name in file.names]
            relevant = narrowed(whole, home.source.read, names, latest)
            with open_timeline(home, relevant, self._repository.root) as timeline:
                claims = [claim for file in self._files for claim in line_claims(timeline, file)]
                if len(self._arrivals) == 1 and latest.commit:
                    claims += commit_claims(timeline, latest)
        except UnusableIndexError:
            raise
        except (BrowserError, OSError):  # the list says what is wrong with it
            return
        self._claims += [(session, claim) for claim in claims]

    def _starter(self, session: Session) -> Session:
        """A subagent's edits are in the timeline of the session that the person spoke to."""
        seen = {session.id}
        with suppress(KeyError):
            while True:
                parents = self._library.home_of(session).labels.parents
                parent = self._library.sessions[session.parent or parents[session.id]]
                if parent.id in seen:
                    break
                session = parent
                seen.add(parent.id)
        return session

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


def _strength(claim: Claim) -> tuple[bool, bool, float, int]:
    return claim.role == "wrote", claim.exact, claim.turn.started_at or 0, claim.turn.number
