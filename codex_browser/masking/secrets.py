"""Likely keys, tokens and passwords. This is best effort: a secret can look like anything."""

import re
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any, TypeVar, cast

from msgspec import Struct
from msgspec.structs import asdict, replace

from codex_browser.base.display import without_codes
from codex_browser.masking.secret_names import NAMED, named_secrets
from codex_browser.masking.token_formats import PRIVATE_KEY, Secret, shaped_secrets
from codex_browser.model import Transcript

T = TypeVar("T")

BEST_EFFORT = "Masking is best effort: read it over before you share it."
_ANY_ENDING = "A1" * 16 + "@"
_SHORTEST = len("PW=abcd")


class Finding(Struct, frozen=True):
    turn: int
    kind: str
    masked: str  # enough to tell which one it is


def _whole(text: str) -> list[Secret]:
    return [*shaped_secrets(text), *named_secrets(text)]


def _cut_short(text: str) -> Iterator[Secret]:
    """Yield a secret that the text stops in the middle of, as a title or long output may."""
    base = 0
    for ellipsis in re.finditer(r"…(?<=[!-~]…)", text):
        end = ellipsis.start()
        base = max(base, end - 200)
        for secret in _whole(text[base:end] + _ANY_ENDING):
            start = base + secret.start
            is_prose = secret.kind == NAMED and re.fullmatch("[a-z]+", text[start:end])
            if start < end < base + secret.end and not is_prose:
                yield Secret(secret.kind, base + secret.lead, start, end)
        base = end


def find_secrets(text: str) -> list[Secret]:
    """Return the secrets in a text, in order and with none overlapping."""
    candidates = [*_whole(text), *_cut_short(text)]
    apart: list[Secret] = []
    for secret in sorted(candidates, key=lambda secret: (secret.end, -secret.start)):
        while apart and apart[-1].end > secret.start:  # one secret under two descriptions
            other = apart.pop()
            secret = replace(other, start=min(other.start, secret.start), end=secret.end)
        apart.append(secret)
    return apart


def mask(text: str) -> str:
    if len(text) < _SHORTEST:
        return text
    # A colour code inside a key, as `grep` leaves, would hide the key.
    plain = without_codes(text)
    parts = []
    position = 0
    for secret in find_secrets(plain):
        parts += [plain[position : secret.start], "[masked]"]
        position = secret.end
    return "".join([*parts, plain[position:]]) if parts else text


def masked(value: T) -> T:
    """Return a copy with every string masked. Raise TypeError for a type that could hide one."""
    return cast(T, _map_strings(value, mask))


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    def mapped(inner: Any) -> Any:
        return _map_strings(inner, change)

    if value is None or isinstance(value, int | float | Enum):
        return value
    if isinstance(value, str):
        return change(value)
    if type(value) is dict:
        return {mapped(key): mapped(inner) for key, inner in value.items()}
    if type(value) in (list, tuple, set, frozenset):
        return type(value)(map(mapped, value))
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return type(value)(*map(mapped, value))
    if isinstance(value, Struct):
        return replace(value, **{name: mapped(inner) for name, inner in asdict(value).items()})
    raise TypeError(f"Cannot look for secrets in a {type(value).__name__}.")


def secrets_in(transcript: Transcript) -> Iterator[Finding]:
    for turn, entries in transcript.read():
        text = without_codes("\n".join(_strings(entries)))
        yield from dict.fromkeys(_findings(turn.number, text))


def _strings(value: object) -> list[str]:
    strings = []

    def collect(text: str) -> str:
        strings.append(text)
        return text

    _map_strings(value, collect)
    return strings


def _findings(turn: int, text: str) -> Iterator[Finding]:
    previous_end = 0
    for secret in find_secrets(text):
        lead = text[max(secret.lead, previous_end) : secret.start][-40:]
        shows_tail = secret.end - secret.start >= 24 and secret.kind != PRIVATE_KEY
        tail = text[secret.end - 4 : secret.end] if shows_tail else ""
        yield Finding(turn, secret.kind, f"{lead}…{tail}")
        previous_end = secret.end
