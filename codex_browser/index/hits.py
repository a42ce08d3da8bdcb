"""Walking a search's hits through one session."""

from collections.abc import Callable
from contextlib import suppress

from codex_browser.errors import BrowserError
from codex_browser.index.catalogue import open_catalogue
from codex_browser.index.search import Search
from codex_browser.index.transcript import Spot, Transcript
from codex_browser.index.words import fold, searchable
from codex_browser.sources.codex.rollout.files import rollout_key


def next_hit(
    transcript: Transcript, search: Search, start: Spot, step: int, cancelled: Callable[[], bool]
) -> Spot | None:
    """The entry with a hit after `start` (step 1) or before it (-1), going round at the ends."""
    count, barren = len(transcript.passages), _barren(transcript, search)
    for distance in range(count + 1 if count else 0):
        number = (start.passage + step * distance) % count
        turn, passage = transcript.passages[number]
        if cancelled() or (turn.path, passage.start) in barren:
            continue
        for position, entry in list(enumerate(transcript.entries(number)))[::step]:
            if distance or (position - start.entry) * step > 0:
                texts = (text for kind, text in searchable(entry) if kind in search.query.kinds)
                if any(search.matcher.rate(fold(text)) for text in texts):
                    return Spot(number, position)
    return None


def _barren(transcript: Transcript, search: Search) -> set[tuple[str, int]]:
    """The passages that the index rules out. A file's last may have grown since it was read."""
    barren = set()
    with suppress(BrowserError), open_catalogue(transcript.home.cache) as catalogue:
        for path in {turn.path for turn in transcript.turns}:
            for rollout in catalogue.rollouts(key=rollout_key(path)):
                pairs = zip(
                    catalogue.passages(rollout.id), catalogue.slots_of(rollout.id), strict=True
                )
                barren |= {(path, p.start) for p, at in list(pairs)[:-1] if not search.may_hold(at)}
    return barren
