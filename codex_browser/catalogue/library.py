"""The sessions of several homes as one list. Any thread may use it."""

import operator
import os
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial

from codex_browser.base.display import one_line, plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.base.timeouts import Attempt
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.repositories import label_repositories
from codex_browser.model import Cost, Session, total_cost
from codex_browser.sources.protocol import Source

# With several homes, one that takes longer than this to answer is shown as it was.
REFRESH_TIMEOUT_SECONDS = 0.3
# A command waits longer, since it answers only once.
SLOW_HOME_SECONDS = 3
# Fewer sessions than this load so quickly that the top of their list is not worth having first.
MANY_SESSIONS = 3000
# Enough for the tallest terminal, even if some are archived.
TOP_TREES = 200


class NoSuchSessionError(BrowserError):
    """No session has this id or name. An ambiguous one raises a plain BrowserError."""


# A filter: takes the homes and all their sessions, and returns those that the library may show.
Admit = Callable[[Sequence[IndexedHome], Mapping[str, Session]], Mapping[str, Session]]


class Library:
    def __init__(self, sources: Sequence[Source], admit: Admit | None = None) -> None:
        self._admit = admit
        self.homes = [IndexedHome(source) for source in sources]
        self.sessions: Mapping[str, Session] = {}  # replaced, never changed
        self.unread = 0  # sessions that a search cannot see the whole of yet
        self.unsearched = 0  # those of them whose prompts and answers it cannot see either
        self.failures: Mapping[str, BrowserError] = {}  # by home: why it is not shown as it is now
        self._bytes_read = 0
        self._duplicates: Sequence[Session] = ()  # not listed, since others stand for them
        self._merged: list[Mapping[str, Session]] = []
        self._attempts: dict[IndexedHome, Attempt[None]] = {}
        self._lock = threading.Lock()

    def refresh(self, timeout: float = REFRESH_TIMEOUT_SECONDS) -> bool:
        """Load what has changed in each home. Return whether the sessions changed."""
        with self._lock:
            self.failures = self._refresh_homes(timeout)
            parts = [index.sessions for index in self.homes]
            if len(parts) == len(self._merged) and all(map(operator.is_, parts, self._merged)):
                return False
            self._merged = parts
            sessions = _merge(parts)
            if self._admit:
                sessions = self._admit(self.homes, sessions)
            if len(parts) > 1:
                sessions, self._duplicates = _without_duplicates(sessions)
            sizes = [s.bytes for s in sessions.values() if s.turn_count is not None]
            self.unread = len(sessions) - len(sizes)
            self._bytes_read = sum(sizes)
            without_text = {session_id for index in self.homes for session_id in index.without_text}
            self.unsearched = len(without_text & sessions.keys())
            self.sessions = _with_subagents_cost(label_repositories(sessions))
            return True

    def top_of_list(self, also: Collection[str]) -> Mapping[str, Session]:
        """Return enough of a large library for the first screen, or nothing of a small one."""
        if sum(index.session_count() for index in self.homes) < MANY_SESSIONS:
            return {}
        seconds = REFRESH_TIMEOUT_SECONDS if len(self.homes) > 1 else None
        attempts = [
            Attempt(partial(index.top_of_list, TOP_TREES, also), seconds) for index in self.homes
        ]
        parts = [attempt.result() for attempt in attempts if attempt.finished()]
        sessions = _merge(parts)
        if len(parts) > 1:
            sessions, _ = _without_duplicates(sessions)
        return _with_subagents_cost(label_repositories(sessions))

    def _refresh_homes(self, timeout: float) -> dict[str, BrowserError]:
        for index in self.homes:
            if index not in self._attempts:
                seconds = timeout if len(self.homes) > 1 else None
                self._attempts[index] = Attempt(index.refresh, seconds)
        failures: dict[str, BrowserError] = {}
        for index, attempt in list(self._attempts.items()):
            if not attempt.finished():
                failures[index.path] = SlowHomeError(index.path)
                continue
            del self._attempts[index]
            try:
                attempt.result()
            except BrowserError as error:
                failures[index.path] = error
        return failures

    @property
    def extent(self) -> str:
        """How much a search covers, such as "120 sessions (40 MB)"."""
        part = f"{len(self.sessions) - self.unread:,} of " if self.unread else ""
        return f"{part}{plural(len(self.sessions), 'session')} ({size(self._bytes_read)})"

    @property
    def unreadable(self) -> list[str]:
        return [problem for index in self.homes for problem in index.unreadable]

    def home_of(self, session: Session) -> IndexedHome:
        return next(index for index in self.homes if index.path == session.home)

    def resolve(self, reference: str) -> Session:
        return resolve(reference, [*self.sessions.values(), *self._duplicates])


class SlowHomeError(BrowserError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is slow to answer, so it is shown as it last was.")


def _merge(homes: Sequence[Mapping[str, Session]]) -> Mapping[str, Session]:
    """Join the homes' sessions. Of one that is in several, keep the fullest copy or the first."""
    if len(homes) == 1:
        return homes[0]
    merged: dict[str, Session] = {}
    for sessions in homes:
        shared = merged.keys() & sessions.keys()
        fuller = [_fuller(merged[session_id], sessions[session_id]) for session_id in shared]
        merged.update(sessions)
        merged.update((session.id, session) for session in fuller)
    return merged


def _fuller(first: Session, second: Session) -> Session:
    """Return the fuller copy. It is pinned, or open, if either is."""
    kept, other = sorted((first, second), key=_fullness, reverse=True)
    return kept._replace(
        elsewhere=[*kept.elsewhere, other.home, *other.elsewhere],
        pinned=kept.pinned or other.pinned,
        presence=kept.presence or other.presence,
    )


def _fullness(session: Session) -> tuple[int, float]:
    return session.turn_count or 0, session.updated_at


def _with_subagents_cost(sessions: Mapping[str, Session]) -> Mapping[str, Session]:
    costs: defaultdict[str, list[Cost]] = defaultdict(list)
    for session in sessions.values():
        seen = {session.id}
        ancestor = session.parent
        while ancestor and ancestor in sessions and ancestor not in seen:
            costs[ancestor].append(session.cost)
            seen.add(ancestor)
            ancestor = sessions[ancestor].parent
    if not costs:
        return sessions
    result = dict(sessions)
    for session_id, parts in costs.items():
        result[session_id] = sessions[session_id]._replace(subagents_cost=total_cost(parts))
    return result


def _without_duplicates(
    sessions: Mapping[str, Session],
) -> tuple[Mapping[str, Session], list[Session]]:
    """Split sessions into those to list, and those that a listed one stands for."""
    listed = dict(sessions)
    folded = []
    for session in sessions.values():
        for session_id in session.stands_for:
            other = listed.get(session_id)
            if other and (other.turn_count or 0) <= (session.turn_count or 0):
                folded.append(listed.pop(session_id))
    return listed, folded


def resolve(reference: str, sessions: Iterable[Session], where: str = "") -> Session:
    """Return the one session with this id, file or name, or whose id starts or ends so."""
    sessions = list(sessions)
    text = reference.strip()
    matches = _matching(text, sessions) if text else []
    if not matches:
        raise NoSuchSessionError(f"No session{where} has the id or name “{text}”.")
    if len(matches) > 1:
        matches.sort(key=lambda session: -session.updated_at)
        lines = [f"\n  {s.id}  {one_line(s.title, 60)}" for s in matches[:20]]
        raise BrowserError(f"“{text}” could be any of {len(matches):,} sessions:{''.join(lines)}")
    return matches[0]


def _matching(text: str, sessions: Sequence[Session]) -> list[Session]:
    folded = text.casefold()
    path = os.path.abspath(text)
    if whole := [s for s in sessions if s.id.casefold() == folded or path in s.files]:
        return whole
    named = [s for s in sessions if (s.name or "").casefold() == folded]
    ids = ((s, s.id.casefold()) for s in sessions)
    partly = [
        s for s, folded_id in ids if folded_id.startswith(folded) or folded_id.endswith(folded)
    ]
    if partly:
        return partly + [s for s in named if s not in partly]
    return [s for s in named if s.name == text] or named  # case settles it between names
