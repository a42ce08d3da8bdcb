"""The history as an agent is given it: current, and without the repositories that are kept out."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, filterfalse, islice

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError, UnusableIndexError, UsageError
from codex_browser.base.moves import known_moves
from codex_browser.base.repos import git_folder
from codex_browser.base.settings import read_settings
from codex_browser.base.timeouts import Attempt
from codex_browser.catalogue.library import NoSuchSessionError
from codex_browser.changes.changed_files import changed_since
from codex_browser.changes.explanation import Explanation, explain
from codex_browser.changes.repository_paths import in_scope
from codex_browser.integrations.mcp_exclusion import Exclusion, read_entries
from codex_browser.masking.secrets import mask
from codex_browser.model import Session, Transcript, Turn
from codex_browser.search.open_homes import with_sound_index
from codex_browser.search.searcher import READ_AHEAD, Search
from codex_browser.search.snippets import Hit
from codex_browser.search.tokenizer import searchable
from codex_browser.service.browser import Browser, Observer
from codex_browser.service.scope import Scope

# Agents give a tool about a minute. Indexing that takes longer than this goes on beside the answer.
INDEXING_SECONDS = 20
_CLOSEST = 25
_MOST_FILES = 12


class Match(Struct, frozen=True):
    transcript: Transcript
    turns: Sequence[int]  # that match, the best first
    kind: str  # of the text that matches best
    snippet: str  # of that, masked
    lacks: Sequence[str]


class Matches(Struct, frozen=True):
    page: Sequence[Match]
    has_more: bool
    failed_at: str | None  # with no result: the word or filter that left no session
    misspelt: Sequence[str]
    are_latest: bool  # the question has no subject


class History(Observer):
    """It lives as long as the agent does. One thread at a time may use it."""

    def __init__(self, find_scope: Callable[[], Scope], directory: str) -> None:
        self._find_scope = find_scope
        self.directory = directory
        self._extent = "repository" if git_folder(directory) else "directory"
        self._exclusion = Exclusion(())
        self._browser: Browser | None = None
        self._indexing: Attempt[None] | None = None
        self.warnings: list[str] = []  # what the answer may lack

    def warn(self, message: str) -> None:
        self.warnings.append(message)

    @property
    def browser(self) -> Browser:
        assert self._browser, "refresh comes first"
        return self._browser

    def refresh(self) -> None:
        """Bring the index up to date. Raise if the exclusions cannot be read or applied."""
        excluded = read_entries(read_settings())
        scope = self._find_scope()
        if not self._browser or (scope, excluded) != (self._browser.scope, self._exclusion.entries):
            self._exclusion = Exclusion(excluded)
            self._indexing = None
            self._browser = Browser(scope, self, self._exclusion.admitted)
        self.warnings = list(scope.problems)
        if self._indexing is None or self._indexing.finished():
            self._indexing = Attempt(self._browser.update, INDEXING_SECONDS)
        if self._indexing.finished():
            self._indexing.result()
        else:
            self._browser.library.refresh()
            self.warn(f"Indexing is under way. So far it covers {self._browser.library.extent}.")

    def is_here(self, session: Session) -> bool:
        return in_scope(self._extent, self.directory)(session)

    def may_be_asking(self, session: Session) -> bool:
        """Return whether this may be the asking session, which has its own question's words."""
        return session.live and session.unfinished and self.is_here(session)

    def open(self, reference: str) -> Transcript:
        """Open a session. An excluded one is reported just as one that does not exist."""
        try:
            session = self.browser.library.resolve(reference)
        except NoSuchSessionError:
            raise
        except BrowserError:  # which lists their titles
            raise UsageError(f"“{reference}” fits several sessions. Give the whole id.") from None
        transcript = self.browser.transcript(session)
        if self._exclusion.covers(transcript):
            raise NoSuchSessionError(f"No session has the id or name “{reference.strip()}”.")
        return transcript

    def find(self, text: str, every_word: bool, start: int, count: int) -> Matches:
        """Find the sessions with `every_word`, or else the closest.

        This repository's come first.
        """

        def find() -> Matches:
            search = self.browser.searcher.search(text)
            if search.query.is_empty:
                raise UsageError("Give some words to look for.")
            is_exact = every_word or not search.query.terms
            are_latest = not is_exact and search.question.wants_latest
            sessions: Iterable[Session]
            if is_exact:
                sessions = self._having_all(search)
            elif are_latest:
                sessions = self._latest(search)
            else:
                sessions = self._closest(search)
            transcripts = list(islice(self._opened(sessions), start, start + count + 1))
            page = [_match(search, transcript, is_exact) for transcript in transcripts[:count]]
            failed_at = search.failed_at if is_exact and not transcripts else None
            misspelt = list(search.corrections) if is_exact else []
            return Matches(page, len(transcripts) > count, failed_at, misspelt, are_latest)

        return with_sound_index(self.browser, find)

    def _having_all(self, search: Search) -> Iterator[Session]:
        best = list(islice(search.results(), READ_AHEAD))
        sessions = {session.id: session for session in chain(best, search.candidates)}.values()
        ordered = sorted(sessions, key=lambda s: (self.may_be_asking(s), not self.is_here(s)))
        return filter(search.is_result, ordered)

    def _closest(self, search: Search) -> list[Session]:
        """Rank by closeness, without the sessions that share only one weak word.

        This repository's move up, unless they lack more words than the best.
        """
        best = islice(search.by_closeness(), _CLOSEST)
        closest = sorted(filterfalse(search.rests_on_weak_word, best), key=self.may_be_asking)
        allowed = len(search.lacks(closest[0])) if closest else 0

        def moves_up(session: Session) -> bool:
            return self.is_here(session) and len(search.lacks(session)) <= allowed

        return sorted(closest, key=lambda s: (self.may_be_asking(s), not moves_up(s)))

    def _latest(self, search: Search) -> list[Session]:
        """Return the sessions of the time or place that is asked for, this repository's first."""
        sessions = [session for session in search.by_closeness() if not session.subagent]
        if any(term.words == ("here",) for term in search.query.terms):
            sessions = list(filter(self.is_here, sessions))
        return sorted(sessions, key=lambda s: (self.may_be_asking(s), not self.is_here(s)))

    def _opened(self, sessions: Iterable[Session]) -> Iterator[Transcript]:
        for session in sessions:
            try:
                transcript = self.browser.transcript(session)
            except UnusableIndexError:
                raise
            except BrowserError as error:
                self.warn(f"A session that matches is left out. {error}")
                continue
            if not self._exclusion.covers(transcript):
                yield transcript

    def explain(self, target: str, directory: str | None) -> Explanation:
        where = os.path.join(self.directory, os.path.expanduser(directory or ""))
        explanation = explain(self.browser, target, where)
        shared = [
            cause
            for cause in explanation.causes
            if cause.session.id in self.browser.sessions
            and not self._exclusion.covers(cause.transcript)
        ]
        return replace(explanation, causes=shared)


def _match(search: Search, transcript: Transcript, is_exact: bool) -> Match:
    session = transcript.session
    hits = search.hits(session) if is_exact else search.loose_hits(session)
    turns = list(dict.fromkeys(hit.turn for hit in hits if hit.turn))
    lacks = [] if is_exact else search.lacks(session)
    if not hits:
        return Match(transcript, turns, "", "", lacks)
    snippet = _snippet(search, transcript, hits[0], is_exact)
    return Match(transcript, turns, hits[0].kind, snippet, lacks)


def _snippet(search: Search, transcript: Transcript, hit: Hit, is_exact: bool) -> str:
    """Cut after masking, since a cut can take away what shows a secret to be one."""
    matcher = search.matcher if is_exact else search.loose_matcher
    if hit.turn is not None:
        spot = transcript.spot(hit.turn, hit.passage, hit.entry)
        with suppress(IndexError):
            entry = transcript.entries(spot.passage)[spot.entry]
            for text in (mask(text) for kind, text in searchable(entry) if kind == hit.kind):
                if matcher.rate(text):
                    return matcher.snippet(text)
    return ""


def stale_files(transcript: Transcript, turns: Sequence[Turn]) -> dict[str, str]:
    """Return the files changed by these turns, or else the session, that have changed since."""
    session = transcript.session
    if not (session.cwd and turns):
        return {}
    own = [path for turn in turns for path in turn.changed]
    paths = own or [path for turn in transcript.turns for path in turn.changed]
    latest = list(dict.fromkeys(reversed(paths)))[:_MOST_FILES]
    if latest and not os.path.isdir(session.cwd):
        return {session.cwd: "the whole directory is gone"}
    later = [turn for turn in transcript.turns[turns[-1].number :] if not turn.undone]
    again = {path: f"in turn {t.number}" for t in later for path in t.changed if path in own}
    moves = known_moves()
    absolute = {
        os.path.join(session.cwd, moves.follow(path, session.created_at)): path for path in latest
    }
    since = changed_since(session.cwd, list(absolute), session.updated_at)
    return again | {absolute[path]: fate for path, fate in since.items()}
