"""Text to the words that are indexed and searched for."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator

from codex_browser.display import without_codes
from codex_browser.model import Entry, Message, Notice

KINDS = ("prompt", "answer", "reasoning", "command", "patch", "output")
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, Hangul, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"

_KIND_OF_ROLE = {
    "prompt": "prompt", "steer": "prompt", "answer": "answer", "proposal": "answer",
    "mail": "answer", "reasoning": "reasoning",
}  # fmt: skip
_KIND_OF_NOTICE = {"goal": "prompt", "review": "prompt", "error": "output", "unknown": "output"}
_BASE64_RUN = 60
_BASE64_MARKS = re.sub(rb"\S", b"x", re.sub(rb"[^\w+/-]", b" ", bytes(range(256))))
_UNDECOMPOSED = str.maketrans("øłđıħ’‘“”–—", "oldih''\"\"--")
_KANA_VOICING = "\u3099\u309a"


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


FOLDED, _SPACED = _CharacterMap(_folded), _CharacterMap(_spaced)


def fold(text: str) -> str:
    """Text without case or accents. It is folded character by character, as `FOLDED` says."""
    if not text.isascii():
        text = re.sub(r"[^\x00-\x7f]+", lambda run: run[0].translate(FOLDED), text)
    return text.lower()


def split(text: str) -> list[str]:
    """The words of a text, in order."""
    return re.findall(r"[^\x00-/:-^`{-\x7f]+", _spaced_out(text).lower())


def _spaced_out(text: str) -> str:
    """Text whose other characters are folded, so that ASCII alone says where its words are."""

    def convert(run: re.Match[str]) -> str:
        spaced = run[0].translate(FOLDED).translate(_SPACED)
        return spaced if spaced.isascii() else re.sub(f"[{UNSPACED}]{{1,5000}}", r" \g<0> ", spaced)

    return text if text.isascii() else re.sub(r"[^\x00-\x7f]+", convert, text)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(re.match(f"[{UNSPACED}]", word))


def indexable(text: str) -> str:
    """Text without base64, in which a splitter that knows only ASCII finds what `split` does."""
    return _spaced_out(_without_base64(text))


def _without_base64(text: str) -> str:
    # One byte for each character. A regular expression takes twenty times as long to find the runs.
    marks, long_run = text.encode("ascii", "replace").translate(_BASE64_MARKS), b"x" * _BASE64_RUN
    kept, position, end = [], 0, 0
    while (start := marks.find(long_run, end)) >= 0:
        end = marks.find(b" ", start) % (len(marks) + 1)
        if _is_encoded(text[start : min(end, start + 400)]):
            kept.append(text[position:start])
            position = end
    return " ".join([*kept, text[position:]])


def _is_encoded(run: str) -> bool:
    """Paths, rules, hashes and long names are made of the same characters."""
    is_hash = len(run) <= 128 and not run.strip(string.hexdigits)
    is_name = run.count("_") >= len(run) / 16
    return not (is_hash or is_name) and sum(map(str.isupper, run)) > len(run) / 4


def searchable(entry: Entry) -> Iterator[tuple[str, str]]:
    """Each text of an entry that a search covers, after its kind."""
    if isinstance(entry, Message):
        if entry.role in _KIND_OF_ROLE:
            yield _KIND_OF_ROLE[entry.role], entry.text
    elif isinstance(entry, Notice):
        if entry.kind in _KIND_OF_NOTICE:
            yield _KIND_OF_NOTICE[entry.kind], entry.text
    else:
        if entry.kind == "plan":
            yield "answer", "\n".join([entry.title, *(step.text for step in entry.steps)])
        elif entry.kind != "patch":
            yield "command", f"{entry.title}\n{entry.input}" if entry.input else entry.title
        for change in entry.changes:
            yield "patch", "\n".join(filter(None, (change.old_path, change.path, change.text)))
        if entry.output and not (entry.kind in ("patch", "plan") and entry.status == "ok"):
            yield "output", without_codes(entry.output)
