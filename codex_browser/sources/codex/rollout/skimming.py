"""Looking for text in a passage's bytes, without parsing them."""

import re
from collections.abc import Sequence
from functools import lru_cache

from codex_browser.model import Passage
from codex_browser.sources.codex.rollout.records import open_rollout

# White space, escaped or not; or the JSON between the words of a command that is kept as a list.
_GAP = rb'(?:\s|\\+[nrtf]|\\*",\s*\\*")++'


def passage_bytes(path: str, passage: Passage) -> bytes:
    parts = []
    try:
        with open_rollout(path) as stream:
            for start, end in passage.ranges:
                stream.seek(start)
                parts.append(stream.read(end - start))
    except OSError:
        return b""
    return b"".join(parts)


def hides_text(raw: bytes) -> bool:
    """Whether accents, escapes or colour codes could keep `shows` from seeing what is there."""
    return not raw.isascii() or b"\\u" in raw


def shows(raw: bytes, words: Sequence[str]) -> bool:
    """Whether lower-case words follow one another, however often their JSON was nested."""
    return bool(_pattern(tuple(words)).search(raw.lower()))


@lru_cache(16)
def _pattern(words: tuple[str, ...]) -> re.Pattern[bytes]:
    def escaped(word: str) -> bytes:
        parts = re.split(rb"""([\\"'`]+)""", word.encode())
        parts[::2], parts[1::2] = map(re.escape, parts[::2]), [rb"""[\\"'`]*"""] * len(parts[1::2])
        return b"".join(parts)

    return re.compile(_GAP.join(map(escaped, words)))
