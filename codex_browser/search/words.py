"""Text to the words that are indexed and searched for."""

import re
import string
import unicodedata
from collections.abc import Callable, Iterator

from codex_browser.base.display import without_codes
from codex_browser.model import Entry, Message, Notice
from codex_browser.model.echoes import is_echo, is_own_tool

# A "message" is from another agent or from a schedule.
KINDS = ("prompt", "answer", "message", "reasoning", "command", "patch", "output")
# Scripts that put no space between words: Thai, Lao, Myanmar, Khmer, Hangul, kana and Han.
UNSPACED = "\u0e00-\u0eff\u1000-\u11ff\u1780-\u17ff\u3040-\u9fff\U00020000-\U0003ffff"

_KIND_OF_ROLE = {
    "prompt": "prompt", "steer": "prompt", "answer": "answer", "proposal": "answer",
    "mail": "message", "scheduled": "message", "reasoning": "reasoning",
}  # fmt: skip
_KIND_OF_NOTICE = {"goal": "prompt", "review": "prompt", "error": "output", "unknown": "output"}
_UNDECOMPOSED = str.maketrans("øłđıħ’‘“”–—", "oldih''\"\"--")
_KANA_VOICING = "\u3099\u309a"
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")

# Tables for `bytes.translate`, which is twenty times as fast as a regular expression.
_EVERY_BYTE = bytes(range(256))
_WORD_BYTES = re.sub(rb"[^\w\x80-\xff]", b" ", _EVERY_BYTE).lower()
_BASE64_BYTES = re.sub(rb"\S", b"x", re.sub(rb"[^\w+/-]", b" ", _EVERY_BYTE))
_BASE64_RUN = b"x" * 60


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
    """Text without case or accents. It is folded character by character, as `FOLDED` says."""
    if not text.isascii():
        text = _NOT_ASCII.sub(lambda run: run[0].translate(FOLDED), text)
    return text.lower()


def split(text: str) -> list[str]:
    """The folded words of a text, in order. An underscore is part of a word."""
    return spaced_words(text).decode().split()


def spaced_words(text: str) -> bytes:
    """The same words in UTF-8, with only spaces between them."""
    if not text.isascii():
        text = _NOT_ASCII.sub(_spaced_run, text)
    return text.encode().translate(_WORD_BYTES)


def _spaced_run(run: re.Match[str]) -> str:
    spaced = run[0].translate(FOLDED).translate(_SPACED)
    if spaced.isascii():
        return spaced
    # Tantivy drops a word of more than 64 kB.
    return re.sub(f"[{UNSPACED}]{{1,5000}}", r" \g<0> ", spaced)


def is_unspaced(word: str) -> bool:
    return not word.isascii() and bool(re.match(f"[{UNSPACED}]", word))


def without_base64(text: str) -> str:
    marks = text.encode("ascii", "replace").translate(_BASE64_BYTES) + b" "
    kept = []
    position = end = 0
    while (start := marks.find(_BASE64_RUN, end)) >= 0:
        end = marks.find(b" ", start)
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
    elif not is_own_tool(entry):
        if entry.kind == "plan":
            yield "answer", "\n".join([entry.title, *(step.text for step in entry.steps)])
        elif entry.kind != "patch":
            yield "command", f"{entry.title}\n{entry.input}" if entry.input else entry.title
        for change in entry.changes:
            yield "patch", "\n".join(filter(None, (change.old_path, change.path, change.text)))
        is_receipt = entry.kind in ("patch", "plan") and entry.status == "ok"
        if entry.output and not is_receipt and not is_echo(entry):
            yield "output", without_codes(entry.output)
