"""Counting each turn once, though forks copy the turns of their source."""

from collections.abc import Container, Iterable, Iterator, Sequence

from codex_browser.catalogue.turn_stats import LedgerLine
from codex_browser.model import Session

Ledger = tuple[Session, Sequence[LedgerLine]]
Key = tuple[object, ...]


def counted_lines(ledgers: Sequence[Ledger]) -> dict[str, list[LedgerLine]]:
    """Return the lines that count for each session, by its id.

    An inherited turn counts in the session that ran it. If that is gone, it counts in one fork.
    """
    counted = {}
    for session, lines in ledgers:
        counted[session.id] = [line for line in lines if not line.inherited]
    orphans = [ledger for ledger in ledgers if _has_lost_source(ledger, counted)]
    if not orphans:
        return counted
    seen = _all_keys(line for lines in counted.values() for line in lines)
    for session, lines in sorted(orphans, key=_fullest_first):
        inherited = [line for line in lines if line.inherited]
        known_turns = {line.turn for line in inherited if not seen.isdisjoint(_keys(line))}
        adopted = [line for line in inherited if line.turn not in known_turns]
        counted[session.id] = [*adopted, *counted[session.id]]
        seen |= _all_keys(adopted)
    return counted


def _has_lost_source(ledger: Ledger, present: Container[str | None]) -> bool:
    session, lines = ledger
    if session.forked_from in present:
        return False
    return any(line.inherited for line in lines)


def _fullest_first(ledger: Ledger) -> tuple[int, float, str]:
    """Order forks so that one which was made in the middle of a turn does not stand for it."""
    session, lines = ledger
    tokens = sum(line.input + line.output for line in lines if line.inherited)
    return -tokens, session.created_at, session.id


def _keys(line: LedgerLine) -> Iterator[Key]:
    """Yield what a copy of the turn may share with it. Agents give a copy a new id or time."""
    yield "time", line.prompt_checksum, line.time
    if line.id_checksum:
        yield "id", line.prompt_checksum, line.id_checksum
    else:
        yield "place", line.prompt_checksum, line.turn, line.input, line.output


def _all_keys(lines: Iterable[LedgerLine]) -> set[Key]:
    return {key for line in lines for key in _keys(line)}
