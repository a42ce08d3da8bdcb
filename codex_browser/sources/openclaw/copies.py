"""A transcript as a file for us to keep, since OpenClaw's maintenance removes old ones.

It is written anew, and not linked: OpenClaw renames its files, and keeps newer transcripts as rows.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property

import orjson

from codex_browser.model import Session
from codex_browser.sources.openclaw.listing import Lister, in_database, open_store
from codex_browser.sources.openclaw.stored import Listed


class TranscriptCopies:
    def __init__(self, lister: Lister) -> None:
        self._lister = lister

    @cached_property
    def _by_path(self) -> Mapping[str, list[Listed]]:
        by_path = defaultdict(list)
        for listed in self._lister.transcripts([]):
            by_path[listed.path].append(listed)
        return by_path

    def files_to_keep(self, session: Session) -> dict[str, Iterator[bytes]]:
        """Return the session's best transcript, under the name that it would have as a file."""
        own = []
        for path in session.files:
            for listed in self._by_path.get(path, ()):
                if listed.facts.id == session.id or not in_database(path):
                    own.append(listed)
        if not session.pinned:  # these show as archived, though nobody archived them
            own = [each for each in own if each.facts.standing not in ("superseded", "deleted")]
        if not own:
            return {}
        best = max(own, key=lambda listed: (in_database(listed.path), listed.size))
        agent = best.key.partition("/")[0]
        return {f"agents/{agent}/sessions/{session.id}.jsonl": _lines(best)}


def _lines(listed: Listed) -> Iterator[bytes]:
    """Yield the records as lines. One that cannot be read stays a damaged line, to be counted."""
    with open_store(listed.as_unit()) as store:
        for record in store.records():
            yield b"damaged\n" if record.body is None else orjson.dumps(record.body) + b"\n"
