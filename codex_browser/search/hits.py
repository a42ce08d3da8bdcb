"""Walking a search's hits through one session."""

from codex_browser.model import Spot, Transcript
from codex_browser.search.search import Cancelled, Search
from codex_browser.search.words import fold, searchable


def next_hit(
    transcript: Transcript, search: Search, start: Spot, step: int, cancelled: Cancelled
) -> Spot | None:
    """The entry with a hit after `start` (step 1) or before it (-1), going round at the ends."""
    matcher = search.matcher_for(transcript.session)
    ruled_out = search.ruled_out(transcript.session)
    count = len(transcript.passages)
    for distance in range(count + 1 if count else 0):
        if cancelled():
            return None
        number = (start.passage + step * distance) % count
        turn, passage = transcript.passages[number]
        if (turn.unit.key, passage.number) in ruled_out:
            continue
        for position, entry in list(enumerate(transcript.entries(number)))[::step]:
            if distance or (position - start.entry) * step > 0:
                texts = (text for kind, text in searchable(entry) if kind in search.query.kinds)
                if any(matcher.rate(fold(text)) for text in texts):
                    return Spot(number, position)
    return None
