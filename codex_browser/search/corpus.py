"""The shards of every home at one moment, and which session each passage belongs to."""

from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace
from tantivy import Query

from codex_browser.base.cancelling import stop_if_cancelled
from codex_browser.base.errors import UnusableIndexError
from codex_browser.catalogue.cache_folder import open_catalogue, shard_folder
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.library import Library
from codex_browser.model import Session
from codex_browser.search import schema
from codex_browser.search.periods import Period
from codex_browser.search.schema import NUMBER_BITS, Address
from codex_browser.search.shard import Shard, Vocabulary

_START_PASSAGES = 32
_FEW_SESSIONS = 500


class Corpus:
    """The open shards of all homes, and the session that owns each passage."""

    def __init__(self, library: Library, earlier: "Corpus | None") -> None:
        self.sessions = library.sessions
        self.homes = library.homes
        self.shards: dict[Shard, int] = {}  # each with its home's part of a key
        # A run is a unit's own passages, or its copied ones: a key without the passage's number.
        self._owners: dict[int, str] = {}
        self._by_label: dict[str, Mapping[str | None, set[str]]] = {}
        opened = {shard.folder: shard for shard in earlier.shards} if earlier else {}
        for number, index in enumerate(self.homes):
            if index.sessions:
                self._add_home(number, index, opened)
        self.size = sum(shard.size for shard in self.shards)

    def _add_home(self, number: int, index: IndexedHome, opened: Mapping[Path, Shard]) -> None:
        with open_catalogue(index.home) as tables:
            units = tables.unit_sessions()
            counts = tables.passages_by_shard()
        for shard_number, count in counts.items():
            folder = Path(shard_folder(index.home, shard_number))
            shard = Shard.current(folder, opened.get(folder))
            if shard.searcher.num_docs < count:
                raise UnusableIndexError(f"The index is damaged: {folder} lacks passages.")
            self.shards[shard] = Address(number, 0).key
        first_run = Address(number, 0).key >> NUMBER_BITS
        for unit, session_id in units.items():
            session = self.sessions.get(session_id)
            if session and session.home == index.home.path:
                self._owners[first_run + 2 * unit] = session.id
                # A fork's copied passages are searched only once their original is gone.
                if session.forked_from not in self.sessions:
                    self._owners[first_run + 2 * unit + 1] = session.id

    @cached_property
    def _runs(self) -> dict[str, list[int]]:
        runs = defaultdict(list)
        for run, session_id in self._owners.items():
            runs[session_id].append(run)
        return dict(runs)

    @cached_property
    def newest_first(self) -> list[str]:
        """Return the ids of all sessions, the most recently updated first."""
        return self._sorted(self.sessions)

    def latest_first(self, ids: Collection[str]) -> list[str]:
        """Sort ids like `newest_first`. A few are sorted without ordering the whole home."""
        if len(ids) < _FEW_SESSIONS:
            return self._sorted(ids)
        return sorted(ids, key=self._recency.__getitem__)

    def _sorted(self, ids: Iterable[str]) -> list[str]:
        return sorted(
            ids, key=lambda session_id: (-self.sessions[session_id].updated_at, session_id)
        )

    @cached_property
    def _recency(self) -> dict[str, int]:
        """Map each session to its position in `newest_first`."""
        return {session_id: position for position, session_id in enumerate(self.newest_first)}

    @cached_property
    def one_of_each_checkout(self) -> list[Session]:
        """Return enough sessions to show every name and place that a repository goes by."""
        samples = {}
        for session in self.sessions.values():
            checkout = (session.repo_id, session.repo_root, session.repo, session.qualified_repo)
            samples[checkout] = session
        return list(samples.values())

    def by_label(self, field: str) -> Mapping[str | None, set[str]]:
        """Group the sessions by a field with few values, such as the model. The latest is first."""
        if field not in self._by_label:
            groups = defaultdict(set)
            for session_id in self.newest_first:
                groups[getattr(self.sessions[session_id], field)].add(session_id)
            self._by_label[field] = dict(groups)
        return self._by_label[field]

    @cached_property
    def changed_files(self) -> dict[str, str]:
        """Return the paths that each session changed, one to a line."""
        changed: dict[str, str] = {}
        for index in self.homes:
            if index.sessions:
                with open_catalogue(index.home) as tables:
                    changed |= tables.changed_files()
        return changed

    def unpack_vocabularies(self, kinds: Sequence[str]) -> None:
        """Decompress the vocabularies of these kinds, ready for a scan."""
        Vocabulary.unpack_all([shard.vocabularies[kind] for kind in kinds for shard in self.shards])

    def times_said(self, word: str) -> int:
        """Return how many prompts and answers have this very word."""
        kinds = schema.STEMMED_KINDS[schema.PROSE]
        return sum(shard.frequency(kind, word) for shard in self.shards for kind in kinds)

    def home_number(self, session: Session) -> int:
        return [index.home.path for index in self.homes].index(session.home)

    def settled_passages(self, session: Session) -> dict[int, tuple[str, int]]:
        """Map the key of each of a session's finished passages to its unit's key and its number."""
        home = self.home_number(session)
        with open_catalogue(self.homes[home].home) as tables:
            outlines = {unit.id: tables.outline(unit) for unit in tables.units(session=session.id)}
        settled = {}
        for unit, outline in outlines.items():
            for passage in outline.passages[:-1]:
                if not passage.copied:
                    key = Address(home, unit, False, passage.number).key
                    settled[key] = (outline.unit.key, passage.number)
        return settled

    def totals(self, scores: Mapping[int, float]) -> dict[str, float]:
        """Add up the scores of each session's passages."""
        totals: dict[str, float] = {}
        for key, score in scores.items():
            if session_id := self._owners.get(key >> NUMBER_BITS):
                totals[session_id] = totals.get(session_id, 0) + score
        return totals

    def highest(self, scores: Mapping[int, float]) -> dict[str, float]:
        """Return the score of each session's best passage."""
        highest: dict[str, float] = {}
        for key, score in scores.items():
            session_id = self._owners.get(key >> NUMBER_BITS)
            if session_id and score > highest.get(session_id, 0):
                highest[session_id] = score
        return highest

    def owners(self, keys: Iterable[int]) -> set[str]:
        """Return the sessions that own these passages. Removed and copied ones have no owner."""
        runs = {key >> NUMBER_BITS for key in keys}
        return {self._owners[run] for run in runs if run in self._owners}

    def within(self, session_id: str, keys: Sequence[int]) -> list[int]:
        """Return those of the sorted `keys` that belong to a session."""
        owned: list[int] = []
        for run in self._runs.get(session_id, ()):
            first = run << NUMBER_BITS
            after = (run + 1) << NUMBER_BITS
            owned += keys[bisect_left(keys, first) : bisect_left(keys, after)]
        return owned

    def keys(self, query_for: Callable[[Shard], Query]) -> Sequence[int]:
        """Return the sorted keys of all passages that match."""
        matching: list[int] = []
        for shard, base in self.shards.items():
            stop_if_cancelled()
            keys = shard.keys(query_for(shard))
            matching += [base + key for key in keys] if base else keys
        return array("q", sorted(matching))

    def having(self, query: Query, ids: Collection[str]) -> set[str]:
        """Return those of a few sessions that have a matching passage.

        The cost grows with the passages searched, so each session's first few are tried first.
        """
        having = self._having_within(query, ids, range(_START_PASSAGES))
        others = [session_id for session_id in ids if session_id not in having]
        return having | self._having_within(query, others, range(_START_PASSAGES, 2**NUMBER_BITS))

    def _having_within(self, query: Query, ids: Iterable[str], numbers: range) -> set[str]:
        by_home = defaultdict(list)
        for session_id in ids:
            for run in self._runs.get(session_id, ()):
                address = Address.of(run << NUMBER_BITS)
                start = replace(address, home=0).key
                passages = schema.keys_query(start + numbers[0], start + numbers[-1])
                by_home[Address(address.home, 0).key].append(passages)
        keys = []
        for shard, base in self.shards.items():
            if base in by_home:
                among = schema.all_of([schema.any_of(by_home[base]), query])
                keys += [base + key for key in shard.runs(among)]
        return self.owners(keys)

    def estimate(self, query: Query) -> int:
        """Return about how many passages match, going by the largest shard."""
        largest = max(self.shards, key=lambda shard: shard.size, default=None)
        return largest.count(query) * self.size // max(1, largest.size) if largest else 0

    def best(self, query_for: Callable[[Shard], Query], limit: int) -> tuple[dict[int, float], int]:
        """Return about `limit` of the highest scores by key, and how many passages match."""
        scores = {}
        matching = 0
        for shard, base in self.shards.items():
            share = max(limit * shard.size // max(1, self.size), limit // len(self.shards), 1)
            shard_scores, count = shard.best(query_for(shard), share)
            scores.update({base + key: score for key, score in shard_scores.items()})
            matching += count
        return scores, matching

    def active(self, periods: Iterable[Period]) -> Sequence[int]:
        """Return the keys of the passages that were under way in any of these periods."""
        query = schema.any_of(map(_overlap_query, periods))
        return self.keys(lambda shard: query)


def _overlap_query(period: Period) -> Query:
    begun = schema.range_query(schema.STARTED, None, int(period.end) - 1)
    not_over = schema.range_query(schema.ENDED, int(period.start), None)
    return schema.all_of([begun, not_over])
