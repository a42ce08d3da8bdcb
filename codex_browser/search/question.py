"""Reading a query as a question in plain words: its subject, and the times and names in it."""

import heapq
import re
from collections.abc import Callable, Collection, Sequence

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.search import tokenizer
from codex_browser.search.matching import matches_inside
from codex_browser.search.periods import Period, time_hints
from codex_browser.search.query import Condition, Query, Reach, Term
from codex_browser.search.tokenizer import FILLER, is_unspaced, split

_MOST_WORDS = 32
# How people ask after a session, in words that could otherwise be its subject.
_ASKING = re.compile(
    r"(?i)\b(?:session|conversation|chat|time)s?\s+(?=(?:where|when|in which|about|from)\b)"
    r"|\bwork(?:ed|ing)?\s+on\b"
)
_ASKING_FOR_LATEST = re.compile(
    r"(?i)\b(?:last|latest|recent|recently|previous|doing|working|(?:left|leave) off"
    r"|where (?:was|were) (?:i|we))\b"
)
# Beside a time or a name, these are no subject: "what happened in this repo last week".
_VAGUE = frozenset({
    "last", "latest", "recent", "recently", "previous", "left", "leave", "off", "up", "done",
    "happened", "work", "worked", "working", "session", "sessions", "time", "repo", "repository",
    "project", "show", "list",
})  # fmt: skip
_SIGN_OF_CODE = re.compile(r"[./](?=\w)|[a-z][A-Z]|[\\:_=\[({<]")
_FEWEST_SIGNS = 3
_SIGNS_PER_WORD = 0.25

# A sentence has at least so many words, and one of them is filler or a particle.
_SHORTEST_SENTENCE = 3
_SIGNS_OF_SENTENCE = FILLER | {"out", "up", "off", "down", "over"}
_PLAIN_WORD = re.compile(r"\W*(?:[a-zA-Z]+(?:['’][a-zA-Z]+)?|\d+)\W*")
# In a sentence, a shorter word is at the start of another, or inside it, only by chance.
_SHORTEST_START = 5
_SHORTEST_INSIDE = 7
_SHORTEST_ABBREVIATION = 4


def with_reach(query: Query, times_said: Callable[[str], int]) -> Query:
    """Keep the short words of a sentence from matching pieces of others: "ran" in "random".

    A word that no prompt or answer has may be abbreviated or half typed, so it can still start one.
    """
    if not _is_sentence(query.terms):
        return query

    def narrowed(condition: Condition) -> Condition:
        if not isinstance(condition, Term) or condition.phrase:
            return condition
        if not _PLAIN_WORD.fullmatch(condition.text):
            return condition
        word = max(condition.words, key=len)
        may_be_cut = condition is query.terms[-1] or len(word) >= _SHORTEST_ABBREVIATION
        reach = _reach(word)
        if reach == "word" and may_be_cut and word not in FILLER and not times_said(word):
            reach = "start"
        return replace(condition, reach=reach)

    return replace(query, groups=[list(map(narrowed, group)) for group in query.groups])


def _is_sentence(terms: Sequence[Term]) -> bool:
    plain = [term for term in terms if not term.phrase]
    has_sign = any(_SIGNS_OF_SENTENCE.issuperset(term.words) for term in plain)
    return has_sign and len(plain) >= _SHORTEST_SENTENCE


def _reach(word: str) -> Reach:
    if word in FILLER or len(word) < _SHORTEST_START:
        return "word"
    return "start" if len(word) < _SHORTEST_INSIDE else "inside"


class Question(Struct, frozen=True):
    """The parts of a query that ranking uses."""

    words: Sequence[Term] = ()  # without filler, and with identifiers in parts
    identifiers: Sequence[Term] = ()  # the same, whole
    periods: Sequence[Period] = ()
    names: Sequence[str] = ()  # of repositories and agents
    pasted: bool = False  # an error or some code, rather than a person's own words
    wants_latest: bool = False  # it has no subject: "last month", "what was I doing in shop?"


def read_question(terms: Sequence[Term], known_names: Collection[str]) -> Question:
    """Split a query into its subject, times and names. `known_names` are folded words."""
    typed = " ".join(term.text for term in terms)
    periods, text = time_hints(typed)
    subject = _ASKING.sub(" ", text)
    words = [word for word in tokenizer.parts(subject).split() if word not in FILLER]
    is_pasted = _is_pasted(text)
    names = []
    if not is_pasted:
        spaced = f" {' '.join(split(text))} "
        names = [name for name in known_names if f" {name} " in spaced]

    if (_VAGUE | words_of(names)).issuperset(words):
        is_asking = _is_sentence(terms) or "session" in words
        asks_for_latest = is_asking and _ASKING_FOR_LATEST.search(text)
        is_quoted = any(term.phrase for term in terms)
        if not is_quoted and (periods or asks_for_latest or (names and _is_sentence(terms))):
            periods, _ = time_hints(typed, by_calendar=True)
            return Question(periods=periods, names=names, wants_latest=True)
        names = []  # they are the subject
    if not words:  # then filler is all there is to go by
        return Question(_as_terms(split(typed), terms))
    whole = [word for word in split(subject) if word not in FILLER and not is_unspaced(word)]
    identifiers = [word for word in whole if word not in words]
    return Question(
        _as_terms(words, terms), _as_terms(identifiers, terms), periods, names, is_pasted
    )


def words_of(names: Sequence[str]) -> set[str]:
    return {word for name in names for word in name.split()}


def _is_pasted(text: str) -> bool:
    signs = len(_SIGN_OF_CODE.findall(text))
    return signs >= max(_FEWEST_SIGNS, _SIGNS_PER_WORD * len(text.split()))


def _as_terms(words: Sequence[str], typed: Sequence[Term]) -> list[Term]:
    """Return each word once, in order. Of too many, keep the longest as likely the rarest."""
    reaches = {word: term.reach for term in typed for word in term.words}
    if len(typed) > 1:  # a letter or two start so many words that they say nothing beside others
        reaches |= {word: "word" for word in words if not matches_inside(word)}
    distinct = dict.fromkeys(words)
    kept = set(heapq.nlargest(_MOST_WORDS, distinct, key=len))
    return [Term.of(word, reaches.get(word, "inside")) for word in distinct if word in kept]
