"""Looking for words in a passage's bytes, which is twenty times as fast as parsing them."""

import re
from collections.abc import Sequence
from typing import BinaryIO

from codex_browser.model import Passage
from codex_browser.sources.codex.rollout.passages import extent_of

# White space, escaped or not; or the JSON between the words of a command that is kept as a list.
_GAP = rb'(?:\s|\\+[nrtf]|\\*",\s*\\*")++'
_QUOTING = rb"""[\\"'`]"""


def may_hold(stream: BinaryIO, passage: Passage, words: Sequence[str]) -> bool:
    """Whether lower-case words may follow one another, however often their JSON was nested."""
    raw = b""
    for start, end in extent_of(passage).ranges:
        stream.seek(start)
        raw += stream.read(end - start)
    if not raw.isascii() or b"\\u" in raw:  # accents or colour codes could hide them
        return True
    return bool(re.search(_GAP.join(map(_pattern, words)), raw.lower()))


def _pattern(word: str) -> bytes:
    pieces = re.split(_QUOTING + b"+", word.encode())
    return (_QUOTING + b"*").join(map(re.escape, pieces))
