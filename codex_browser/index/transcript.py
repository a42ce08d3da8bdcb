"""One session, read from its files a passage at a time."""

import os
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from codex_browser.codex.home import Home
from codex_browser.codex.state import stored_goal
from codex_browser.errors import BrowserError
from codex_browser.index.catalogue import Rollout, open_catalogue
from codex_browser.index.inventory import carries_on
from codex_browser.index.outlines import arrange, stored_outline
from codex_browser.model import Entry, Goal, Passage, Session, Turn
from codex_browser.sources.codex.rollout.files import RolloutFile, find_rollouts, rollout_key
from codex_browser.sources.codex.rollout.header import read_header
from codex_browser.sources.codex.rollout.lineage import Outline
from codex_browser.sources.codex.rollout.passages import read_passage, replay
from codex_browser.sources.codex.rollout.records import open_rollout
from codex_browser.sources.codex.rollout.scan import scan
from codex_browser.sources.codex.rollout.summary import summarise

_REMEMBERED_PASSAGES = 24


class Spot(NamedTuple):
    passage: int  # its position in a transcript's passages
    entry: int  # -1 is before the first


class Transcript:
    def __init__(self, home: Home, session: Session, turns: Sequence[Turn]) -> None:
        self.home, self.session, self.turns = home, session, turns
        # Every passage in reading order, with its turn.
        self.passages = passages = [(turn, part) for turn in turns for part in turn.passages]

        @lru_cache(_REMEMBERED_PASSAGES)
        def entries(position: int) -> list[Entry]:
            turn, passage = passages[position]
            return read_passage(turn.path, passage)

        self.entries = entries

    def spot(self, turn: int, offset: int | None = None, entry: int = -1) -> Spot:
        """The start of a turn, or an entry of its passage that starts at `offset`."""
        first = bisect_left(self.passages, turn, key=lambda each: each[0].number)
        parts = self.turns[turn - 1].passages if 0 < turn <= len(self.turns) else ()
        found = (Spot(first + n, entry) for n, part in enumerate(parts) if part.start == offset)
        return next(found, Spot(max(0, min(first, len(self.passages) - 1)), -1))

    def turn(self, number: int) -> Turn:
        if not 1 <= number <= len(self.turns):
            known = f"1 to {len(self.turns)}" if self.turns else "none"
            raise BrowserError(f"There is no turn {number}. This session's turns are {known}.")
        return self.turns[number - 1]

    def span(self, first: int, last: int | None) -> Sequence[Turn]:
        return self.turns[self.turn(first).number - 1 : last and self.turn(last).number]

    def read_passages(self, turns: Iterable[Turn]) -> Iterator[tuple[Turn, Passage, list[Entry]]]:
        """A file is opened once for all its turns, as seeking back in a compressed one is slow."""
        for path, group in groupby(turns, attrgetter("path")):
            try:
                with open_rollout(path) as stream:
                    for turn in group:
                        for passage in turn.passages:
                            yield turn, passage, replay(stream, passage).entries()
            except OSError as error:
                raise BrowserError(f"Cannot read {path}: {error.strerror}.") from error

    def read(self, turns: Iterable[Turn] | None = None) -> Iterator[tuple[Turn, list[Entry]]]:
        passages = self.read_passages(self.turns if turns is None else turns)
        for turn, parts in groupby(passages, itemgetter(0)):
            yield turn, [entry for _, _, entries in parts for entry in entries]

    @property
    def goal(self) -> Goal | None:
        """Codex's database has the real status: a goal's completion is not in the rollout."""
        own = (p.goal for turn, p in reversed(self.passages) if p.goal and not turn.inherited)
        recorded = next(own, None)
        stored = stored_goal(self.home, self.session.id)
        return stored or (Goal._make(recorded) if recorded else None)


def load_transcript(home: Home, session: Session) -> Transcript:
    """The index spares reading the files, as far as it has come. It is not needed."""

    def find(key: str) -> Outline | None:
        known = _catalogued(home, key)
        with suppress(OSError, KeyError):
            if known and os.path.exists(known[0].file.path):
                return _outline(home, known[0].file.path)
            return _outline(home, find_rollouts(home.path)[key].path)
        return None

    if not session.files:
        raise BrowserError("This session has no file.")
    try:
        own, past = arrange(home, [_outline(home, path) for path in session.files], find)
        files = [_describe(file.path, session.archived) for file in own]
    except OSError as error:
        raise BrowserError(f"Cannot read {error.filename}: {error.strerror}.") from error
    fresh = summarise(own, files, past, complete=True)
    fresh = fresh._replace(problem=fresh.problem or session.problem)  # the index knows of copies
    labels = ("name", "pinned", "imported", "live", *(["title"] if session.title else []))
    return Transcript(home, fresh._replace(**{f: getattr(session, f) for f in labels}), past.turns)


def _describe(path: str, archived: bool) -> RolloutFile:
    stat = os.stat(path)
    return RolloutFile(path, stat.st_size, stat.st_mtime_ns, stat.st_ino, archived)


def _catalogued(home: Home, key: str) -> tuple[Rollout, Outline] | None:
    with suppress(BrowserError), open_catalogue(home.cache) as catalogue:
        for rollout in catalogue.rollouts(key=key):
            return rollout, stored_outline(catalogue, rollout)
    return None


def _outline(home: Home, path: str) -> Outline:
    key, passages = rollout_key(path), []
    if known := _catalogued(home, key):
        rollout, stored = known
        file = _describe(path, rollout.file.archived)._replace(diverged=rollout.file.diverged)
        if file == rollout.file and rollout.done and not rollout.problem:
            return stored
        if file == rollout.file or carries_on(rollout, file):
            passages = list(stored.passages)
    with open_rollout(path) as stream:
        header = read_header(stream, path)
        deque(scan(stream, header, passages), maxlen=0)
    return Outline(key, path, header, passages)
