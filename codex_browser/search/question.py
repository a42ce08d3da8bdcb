"""What ranking makes of a query's text."""

import heapq
import re
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.search import stems
from codex_browser.search.periods import Period, time_hints
from codex_browser.search.query import Term
from codex_browser.search.words import is_unspaced, split

_MOST_WORDS = 32
# How people ask after a session, in words that could otherwise be its subject.
_ASKING = re.compile(
    r"(?i)\b(?:session|conversation|chat|time)s?\s+(?=(?:where|when|in which|about|from)\b)"
    r"|\bwork(?:ed|ing)?\s+on\b"
)
_SIGN_OF_CODE = re.compile(r"[./](?=\w)|[a-z][A-Z]|[\\:_=\[({<]")
_FEWEST_SIGNS, _SIGNS_PER_WORD = 3, 0.25


class Question(Struct, frozen=True):
    words: list[str]  # without filler, and with identifiers in parts
    identifiers: list[str]  # the same, whole
    periods: list[Period]
    pasted: bool  # an error or some code, rather than a person's own words


def read_question(terms: Sequence[Term]) -> Question:
    periods, text = time_hints(" ".join(term.text for term in terms))
    subject = _ASKING.sub(" ", text)
    sequence = [word for word in stems.parts(subject).split() if word not in stems.FILLER]
    if not (sequence or periods):  # then filler is all there is to go by
        return Question(_rarest(split(text)), [], [], pasted=False)
    words = _rarest(sequence)
    whole = (word for word in split(subject) if word not in stems.FILLER and not is_unspaced(word))
    identifiers = _rarest([word for word in whole if word not in sequence])
    return Question(words, identifiers, periods, _is_pasted(text))


def _is_pasted(text: str) -> bool:
    signs = len(_SIGN_OF_CODE.findall(text))
    return signs >= max(_FEWEST_SIGNS, _SIGNS_PER_WORD * len(text.split()))


def _rarest(words: Sequence[str]) -> list[str]:
    """Each once, in order. Of a whole page only the longest are kept, as likely the rarest."""
    distinct = dict.fromkeys(words)
    kept = set(heapq.nlargest(_MOST_WORDS, distinct, key=len))
    return [word for word in distinct if word in kept]
