"""What ranking takes a word to be: its stem, the parts of an identifier, and no filler."""

import re
from functools import cache, lru_cache

import tantivy

from codex_browser.search.words import UNSPACED, is_unspaced, spaced_words, split

# Words that say nothing about a subject, and those with which people ask after a session.
_ENGLISH_FILLER = """
    a about after again all also am an and any are as at be because been before being both but by
    can could couldn d did didn do does doesn doing don during each for from had has have having
    he her here hers him his how i if in into is isn it its just ll m me might more most my no nor
    not of on onto or other our ours re s she should so some something such t than that the their
    theirs them then there these they thing this those to too us ve very was wasn we were what
    when where which while who whom whose why will with would you your yours
"""
_RUSSIAN_FILLER = """
    а без бы был была были было в во вот все вы где да для до его ее если же за зачем и из или их
    к как какая какие какой когда который кто ли мне мы на нам нас не но о об он она они от по
    почему при про с со та так там те то тот ты у уже что чтобы это этот я
"""
_UKRAINIAN_FILLER = "або але був була були було від де з і коли ми це чи чому що щоб як який"
FILLER = frozenset(split(f"{_ENGLISH_FILLER} {_RUSSIAN_FILLER} {_UKRAINIAN_FILLER}"))

# A capital that starts a part: the C of getConnection, and the E of HTTPError.
_HUMP = re.compile(r"[A-Z](?:(?<=[a-z0-9].)|(?<=[A-Z].)(?=[a-z]{2}))")
# Folding makes й an и, and the Russian stemmer needs it back. It only ever follows a vowel.
_SHORT_I = re.compile("(?<=[аеиоуыэюя])и")
_UNSPACED_RUN = f"[{UNSPACED}]{{3,}}"
_SHORTEST_START = 5
_LONGEST_ENDING = 2


@cache
def stemmer() -> tantivy.TextAnalyzer:
    """For the text that `stemmable` gives. Each stemmer leaves the other's alphabet alone."""
    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
        .filter(tantivy.Filter.custom_stopword(list(FILLER)))
        .filter(tantivy.Filter.stemmer("english"))
        .filter(tantivy.Filter.stemmer("russian"))
        .build()
    )


def parts(text: str) -> str:
    """Folded words between spaces, with identifiers in parts and unspaced text in pairs."""
    spaced = spaced_words(_HUMP.sub(r" \g<0>", text)).decode().replace("_", " ")
    return spaced if spaced.isascii() else re.sub(_UNSPACED_RUN, _pairs, spaced)


def _pairs(run: re.Match[str]) -> str:
    return " ".join(run[0][start : start + 2] for start in range(len(run[0]) - 1))


def stemmable(words: str) -> str:
    return words if words.isascii() else _SHORT_I.sub("й", words)


@lru_cache(4096)
def stem(word: str) -> str:
    """Filler is its own stem."""
    return next(iter(stemmer().analyze(stemmable(word))), word)


def root(word: str) -> str:
    """What a word's other forms start with, as far as its stem shows."""
    start = stem(word)
    while not word.startswith(start):  # "retry" has the stem "retri"
        start = start[:-1]
    return start or word


def without_ending(word: str) -> str:
    """The start by which a word matches its other forms in a language that has no stemmer."""
    if is_unspaced(word) or not word.isalpha():
        return word
    return word[: max(_SHORTEST_START, len(word) - _LONGEST_ENDING)]
