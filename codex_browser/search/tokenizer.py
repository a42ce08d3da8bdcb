"""Turning text into the words and stems that are indexed and searched for."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING

from codex_browser.base.display import without_codes
from codex_browser.model import Entry, Message, Notice
from codex_browser.model.own_calls import is_own_tool, repeats_history

# A "message" is from another agent or from a schedule.
KINDS = ("prompt", "answer", "message", "reasoning", "command", "patch", "output")
MAX_QUERY_CHARACTERS = 4000
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, Hangul, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"

_KIND_OF_ROLE = {
    "prompt": "prompt", "steer": "prompt", "answer": "answer", "proposal": "answer",
    "mail": "message", "scheduled": "message", "reasoning": "reasoning",
}  # fmt: skip
_KIND_OF_NOTICE = {"goal": "prompt", "review": "prompt", "error": "output", "unknown": "output"}
_UNDECOMPOSED = str.maketrans("øłđıħ’‘“”–—", "oldih''\"\"--")
_KANA_VOICING = "\u3099\u309a"

# Tables for `bytes.translate`, which is twenty times as fast as a regular expression.
_EVERY_BYTE = bytes(range(256))
_WORD_BYTES = re.sub(rb"[^\w\x80-\xff]", b" ", _EVERY_BYTE).lower()
_BASE64_BYTES = re.sub(rb"\S", b"x", re.sub(rb"[^\w+/-]", b" ", _EVERY_BYTE))
_BASE64_RUN = b"x" * 60
_IS_NOT_ASCII = bytes(128) + b"\1" * 128


class _CharacterMap(dict[int, str]):
    """A table for `str.translate` that works each character out once."""

    def __init__(self, convert: Callable[[str], str]) -> None:
        self._convert = convert

    def __missing__(self, code: int) -> str:
        self[code] = self._convert(chr(code))
        return self[code]


def _folded(character: str) -> str:
    parts = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
    kept = (c for c in parts if c in _KANA_VOICING or unicodedata.category(c) not in ("Mn", "Cf"))
    return "".join(kept).translate(_UNDECOMPOSED)


def _spaced(character: str) -> str:
    category = unicodedata.category(character)
    if category[0] in "LMN" or character == "_":
        return character
    is_emoji = category == "So" and not "\u2500" <= character <= "\u25ff"
    return f" {character} " if is_emoji else " "


FOLDED = _CharacterMap(_folded)
_SPACED = _CharacterMap(_spaced)


def fold(text: str) -> str:
    """Remove case and accents, character by character, as `FOLDED` says."""
    if not text.isascii():
        text = _convert_non_ascii(text, _folded_run).decode(errors="surrogatepass")
    return text.lower()


def split(text: str) -> list[str]:
    """Return the folded words of a text, in order. An underscore is part of a word."""
    return spaced_words(text).decode().split()


def spaced_words(text: str) -> bytes:
    """Return the same words as `split`, in UTF-8 with only spaces between them."""
    data = text.encode() if text.isascii() else _convert_non_ascii(text, _spaced_run)
    return data.translate(_WORD_BYTES)


def _convert_non_ascii(text: str, convert: Callable[[str], str]) -> bytes:
    """Encode a text, converting each run of characters that are not ASCII.

    A regular expression would take twenty times as long over the ASCII between the runs.
    """
    data = text.encode(errors="surrogatepass")
    marks = data.translate(_IS_NOT_ASCII) + b"\0"
    pieces = []
    end = 0
    while (start := marks.find(1, end)) >= 0:
        pieces.append(data[end:start])
        end = marks.find(0, start)
        run = data[start:end].decode(errors="surrogatepass")
        pieces.append(convert(run).encode(errors="surrogatepass"))
    pieces.append(data[end:])
    return b"".join(pieces)


def _folded_run(run: str) -> str:
    return run.translate(FOLDED)


def _spaced_run(run: str) -> str:
    spaced = run.translate(FOLDED).translate(_SPACED)
    if spaced.isascii():
        return spaced
    # Tantivy drops a word of more than 64 kB.
    return re.sub(f"[{UNSPACED}]{{1,5000}}", r" \g<0> ", spaced)


def non_ascii_letters(data: bytes) -> set[str]:
    """Return the characters of some UTF-8 that are not ASCII."""
    return set() if data.isascii() else set(data.translate(None, _EVERY_BYTE[:128]).decode())


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(re.match(f"[{UNSPACED}]", word))


def without_base64(text: str) -> str:
    marks = text.encode("ascii", "replace").translate(_BASE64_BYTES) + b" "
    kept = []
    position = 0
    end = 0
    while (start := marks.find(_BASE64_RUN, end)) >= 0:
        end = marks.find(b" ", start)
        if _is_encoded(text[start : min(end, start + 400)]):
            kept.append(text[position:start])
            position = end
    return " ".join([*kept, text[position:]])


def _is_encoded(run: str) -> bool:
    """Tell base64 from paths, rules, hashes and long names, which have the same characters."""
    is_hash = len(run) <= 128 and not run.strip(string.hexdigits)
    is_name = run.count("_") >= len(run) / 16
    return not (is_hash or is_name) and sum(map(str.isupper, run)) > len(run) / 4


def searchable(entry: Entry) -> Iterator[tuple[str, str]]:
    """Yield the kind and the text of each part of an entry that a search covers."""
    if isinstance(entry, Message):
        if entry.role in _KIND_OF_ROLE:
            yield _KIND_OF_ROLE[entry.role], entry.text
    elif isinstance(entry, Notice):
        if entry.kind in _KIND_OF_NOTICE:
            yield _KIND_OF_NOTICE[entry.kind], entry.text
    elif not is_own_tool(entry):
        if entry.kind == "plan":
            yield "answer", "\n".join([entry.title, *(step.text for step in entry.steps)])
        elif entry.kind != "patch":
            yield "command", f"{entry.title}\n{entry.input}" if entry.input else entry.title
        for change in entry.changes:
            yield "patch", "\n".join(filter(None, (change.old_path, change.path, change.text)))
        is_receipt = entry.kind in ("patch", "plan") and entry.status == "ok"
        if entry.output and not is_receipt and not repeats_history(entry):
            yield "output", without_codes(entry.output)


if TYPE_CHECKING:
    from tantivy import TextAnalyzer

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
_MOST_STEMS = 100_000  # that are remembered


@cache
def _stemmer() -> "TextAnalyzer":
    """Return the analyzer for folded words. Each stemmer keeps to its own alphabet."""
    import tantivy  # most users of this module only fold text

    return (
        tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.whitespace())
        .filter(tantivy.Filter.custom_stopword(list(FILLER)))
        .filter(tantivy.Filter.stemmer("english"))
        .filter(tantivy.Filter.stemmer("russian"))
        .build()
    )


def parts(text: str) -> str:
    """Return folded words between spaces, with identifiers in parts and unspaced text in pairs."""
    spaced = spaced_words(_HUMP.sub(_space_before, text)).decode().replace("_", " ")
    return spaced if spaced.isascii() else re.sub(_UNSPACED_RUN, _pairs, spaced)


def _space_before(hump: re.Match[str]) -> str:
    """Return a match with a space before it. A function is twice as fast as a template here."""
    return " " + hump[0]


def _pairs(run: re.Match[str]) -> str:
    return " ".join(run[0][start : start + 2] for start in range(len(run[0]) - 1))


class _Stems(dict[str, str]):
    """The stem of each word, worked out once. Filler has an empty one."""

    def __missing__(self, word: str) -> str:
        if len(self) >= _MOST_STEMS:
            self.clear()
        stems = _stemmer().analyze(word if word.isascii() else _SHORT_I.sub("й", word))
        self[word] = result = "".join(stems)
        return result


_STEMS = _Stems()


def stemmed(words: Iterable[str]) -> str:
    """Return the stems of folded words between spaces, without filler."""
    return " ".join(map(_STEMS.__getitem__, words))


def stem(word: str) -> str:
    """Return a word's stem. Filler is its own stem."""
    return _STEMS[word] or word


def root(word: str) -> str:
    """Return what a word's other forms start with, as far as its stem shows."""
    start = stem(word)
    while not word.startswith(start):  # "retry" has the stem "retri"
        start = start[:-1]
    return start or word


def without_ending(word: str) -> str:
    """Return the start that a word shares with its other forms where there is no stemmer."""
    if is_unspaced(word) or not word.isalpha():
        return word
    return word[: max(_SHORTEST_START, len(word) - _LONGEST_ENDING)]
