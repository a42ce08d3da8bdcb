"""Text to the words that are indexed and searched for."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from itertools import filterfalse

from codex_browser.display import without_codes
from codex_browser.model import Entry, Message, Notice

KINDS = ("prompt", "answer", "reasoning", "command", "patch", "output")
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, Hangul, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"

_KIND_OF_ROLE = {
    "prompt": "prompt", "steer": "prompt", "answer": "answer", "proposal": "answer",
    "mail": "answer", "reasoning": "reasoning",
}  # fmt: skip
_KIND_OF_NOTICE = {"goal": "prompt", "review": "prompt", "error": "output"}
_LETTERS = (string.ascii_letters + string.digits + "_").encode()
# Lowers ASCII letters, blanks the rest of ASCII, and leaves other characters' bytes alone.
SPACED = bytes(b if b in _LETTERS or b > 127 else 32 for b in range(256)).lower()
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
    spaced = fold(text).translate(_SPACED)
    return spaced.split() if spaced.isascii() else _apart(spaced)


def _apart(spaced: str) -> list[str]:
    return re.findall(f"[{UNSPACED}]+|[^ {UNSPACED}]+", spaced)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(re.match(f"[{UNSPACED}]", word))


def vocabulary(text: str) -> set[str]:
    """The words that `split` gives, without base64, and much faster."""
    words = set(text.encode(errors="replace").translate(SPACED).decode().split())
    # Base64 breaks into long runs. Looking for it in every text would double the work.
    if len(max(words, key=len, default="")) >= 40:
        runs = (word for word in words if len(word) >= 40 and word.count("_") < len(word) / 16)
        if any(runs) and (plain := _without_base64(text)) != text:
            return vocabulary(plain)
    if not text.isascii():
        foreign = list(filterfalse(str.isascii, words))
        words.difference_update(foreign)
        words.update(split(" ".join(foreign)))
    return words


def _without_base64(text: str) -> str:
    def unless_encoded(run: re.Match[str]) -> str:
        sample = run[0][:400]
        capitals = sum(map(str.isupper, sample))
        is_hex = len(sample) <= 128 and not sample.strip(string.hexdigits)
        is_name = sample.count("_") >= len(sample) / 16
        return " " if capitals > len(sample) / 4 and not (is_hex or is_name) else run[0]

    return re.sub(r"(?a)(?<![\w+/-])[\w+/-]{60,}", unless_encoded, text)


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
