"""Everything that a search asks of one state of the library.

It remembers its answers, since each keystroke repeats all of a query's words but one.
"""

from functools import lru_cache, partial

from msgspec.structs import replace

from codex_browser.search import evidence, terms
from codex_browser.search.corpus import Corpus
from codex_browser.search.evidence import Evidence
from codex_browser.search.excerpts import Excerpts
from codex_browser.search.labels import Labels
from codex_browser.search.matching import matches_inside
from codex_browser.search.query import Term
from codex_browser.search.terms import Matches
from codex_browser.search.words import is_unspaced

_REMEMBERED_WORDS = 32
# A word that is in more passages than this is not also looked for inside others, for ranking.
_RARE_PASSAGES = 200
_SHORTEST_INSIDE = 4


class Snapshot:
    def __init__(self, corpus: Corpus, earlier: Labels | None) -> None:
        self.corpus = corpus
        self.labels = labels = Labels(corpus.sessions.values(), earlier)
        self.excerpts = Excerpts(corpus)
        # Not on methods: that cycle would keep every outdated snapshot in memory.
        remembered = lru_cache(_REMEMBERED_WORDS)
        self._term = remembered(partial(terms.find_term, corpus, labels))
        self.starts = remembered(partial(terms.find_starts, corpus, labels))
        self._word = remembered(partial(evidence.word_evidence, corpus, labels))

    def matches(self, term: Term, kinds: tuple[str, ...], quick: bool = False) -> Matches:
        """A `quick` answer leaves out the middles of words, unless that leaves nothing."""
        if quick and not term.phrase:
            starts = self.starts(term, kinds)
            # Two letters start so many words that the full answer is never quick.
            if starts.sessions or not all(map(matches_inside, term.words)):
                return starts
        return self._term(term, kinds)

    def evidence(self, word: str, kinds: tuple[str, ...], quick: bool = False) -> Evidence:
        found = self._word(word, kinds)
        is_known = bool(found.sessions or found.labels)
        is_long = len(word) >= _SHORTEST_INSIDE or is_unspaced(word)
        if is_known and (quick or not is_long or len(found.passages) > _RARE_PASSAGES):
            return found
        matches = self._term(Term(word, (word,)), kinds)
        if not matches.corrections:
            return evidence.with_matches(self.corpus, found, matches)
        if is_known:  # in another form
            return found
        spellings = matches.corrections[word]
        likeliest = min((self._word(each, kinds) for each in spellings), key=lambda e: e.idf)
        return replace(
            evidence.with_matches(self.corpus, likeliest, matches), corrections=spellings
        )
