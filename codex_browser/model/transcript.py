"""One session, read a passage at a time."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import NamedTuple

from codex_browser.base.errors import BrowserError
from codex_browser.model.entries import Entry, Notice
from codex_browser.model.sessions import Agent, Goal, Session
from codex_browser.model.turns import Passage, Turn, Unit

Reader = Callable[[Unit, Sequence[Passage]], Iterator[list[Entry]]]

_CACHED_PASSAGES = 24


class Spot(NamedTuple):
    passage: int  # its position in a transcript's passages
    entry: int  # -1 is before the first


class Transcript:
    def __init__(
        self,
        agent: Agent,
        session: Session,
        turns: Sequence[Turn],
        reader: Reader,
        goal: Goal | None = None,
    ) -> None:
        self.agent = agent
        self.session = session
        self.turns = turns
        self.goal = goal
        self._reader = reader
        # Every passage in reading order, with its turn.
        self.passages = passages = [(turn, part) for turn in turns for part in turn.passages]

        @lru_cache(_CACHED_PASSAGES)
        def entries(position: int) -> list[Entry]:
            turn, passage = passages[position]
            try:
                return next(reader(turn.unit, [passage]), [])
            except OSError:  # it was just moved, and the index is about to say where to
                return []
            except BrowserError as error:
                return [Notice("error", str(error))]

        self.entries = entries

    def spot(self, turn: int, passage: int | None = None, entry: int = -1) -> Spot:
        """Locate the start of a turn, or an entry in one of its passages."""
        first = bisect_left(self.passages, turn, key=lambda candidate: candidate[0].number)
        parts = self.turns[turn - 1].passages if 0 < turn <= len(self.turns) else ()
        for position, part in enumerate(parts, first):
            if part.number == passage:
                return Spot(position, entry)
        return Spot(max(0, min(first, len(self.passages) - 1)), -1)

    def turn(self, number: int) -> Turn:
        if not 1 <= number <= len(self.turns):
            known = f"1 to {len(self.turns)}" if self.turns else "none"
            raise BrowserError(f"There is no turn {number}. This session's turns are {known}.")
        return self.turns[number - 1]

    def span(self, first: int, last: int | None) -> Sequence[Turn]:
        return self.turns[self.turn(first).number - 1 : last and self.turn(last).number]

    def read_passages(self, turns: Iterable[Turn]) -> Iterator[tuple[Turn, Passage, list[Entry]]]:
        """Yield the turns' passages. Each unit is opened once, as seeking back can be slow."""
        for unit, group in groupby(turns, attrgetter("unit")):
            wanted = [(turn, passage) for turn in group for passage in turn.passages]
            try:
                read = self._reader(unit, [passage for _, passage in wanted])
                for (turn, passage), entries in zip(wanted, read, strict=True):
                    yield turn, passage, entries
            except OSError as error:
                raise BrowserError(f"Cannot read {unit.path}: {error.strerror}.") from error

    def read(self, turns: Iterable[Turn] | None = None) -> Iterator[tuple[Turn, list[Entry]]]:
        passages = self.read_passages(self.turns if turns is None else turns)
        for turn, parts in groupby(passages, itemgetter(0)):
            yield turn, [entry for _, _, entries in parts for entry in entries]
