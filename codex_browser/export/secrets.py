"""Likely keys, tokens and passwords. This is best effort: a secret can look like anything."""

import re
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple, TypeVar

from codex_browser.display import without_codes
from codex_browser.index.transcript import Transcript

T = TypeVar("T")

BEST_EFFORT = "Masking is best effort: read it over before you share it."
_NAMED = r"[A-Za-z_-]{0,20}\\?[\"']?\s{0,3}[=:]\s{0,3}\\?[\"']?"
_VALUE = r"(?P<secret>(?=[\w/+.~!@#%^*-]{0,200}?\d)[\w/+.~!@#%^*=-]{8,})(?![\w(\[])"
# Each begins with fixed text, which Python's `re` finds many times faster than a choice.
_PATTERNS = [
    ("private key", r"-----BEGIN[ A-Z]{0,20} PRIVATE KEY[ A-Z]{0,6}-----"
     r"(?P<secret>(?s:.{1,20000}?)(?=-----END)|(?:(?:\s|\\n)++[\w+/=]{16,})++)"),
    ("API key", r"sk-(?<![A-Za-z0-9]sk-)(?P<secret>(?=[\w-]{0,200}?[\dA-Z])[\w-]{20,})"),
    ("Stripe key", r"k_(?:live|test)_(?P<secret>[A-Za-z0-9]{16,})"),
    ("Stripe key", r"whsec_(?P<secret>[A-Za-z0-9]{16,})"),
    ("AWS key", r"AKIA(?<![A-Za-z0-9]AKIA)(?P<secret>[A-Z0-9]{16})\b"),
    ("AWS key", r"ASIA(?<![A-Za-z0-9]ASIA)(?P<secret>[A-Z0-9]{16})\b"),
    ("GitHub token", r"gh[pousr]_(?P<secret>[A-Za-z0-9]{20,})"),
    ("GitHub token", r"github_pat_(?P<secret>\w{20,})"),
    ("GitLab token", r"glpat-(?P<secret>[\w-]{20,})"),
    ("Google key", r"AIza(?P<secret>[\w-]{30,})"),
    ("Slack token", r"xox[abprse]-(?P<secret>[\w-]{10,})"),
    ("Slack webhook", r"hooks\.slack\.com/services/(?P<secret>[\w/]{20,})"),
    ("npm token", r"npm_(?P<secret>[A-Za-z0-9]{30,})"),
    ("PyPI token", r"pypi-(?P<secret>AgE[\w-]{30,})"),
    ("Hugging Face token", r"hf_(?P<secret>[A-Za-z0-9]{30,})"),
    ("JSON web token", r"eyJ(?<![\w-]eyJ)(?P<secret>[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)"),
    ("authorization", r"earer +(?P<secret>(?=[\w.~+/-]{0,200}?\d)[\w.~+/=-]{16,})"),
    ("authorization", r"uthorization: *Basic +(?P<secret>[\w+/=]{8,})"),
    ("password in a URL", r"://[^\s:/@]{0,100}:(?P<secret>[^\s/\"'<>${][^\s/\"'<>]{0,200})@"),
]  # fmt: skip
_ANY_ENDING = "A1" * 16 + "@"
_SECRET_NAMES = ("password", "passwd", "secret", "token", "api_key", "apikey", "api-key")


class Secret(NamedTuple):
    kind: str
    start: int
    end: int
    hint: str  # enough to tell which one it is


class Finding(NamedTuple):
    turn: int
    kind: str
    masked: str


@cache
def _patterns() -> list[tuple[str, re.Pattern[str], bool]]:
    """Each with whether it is for lowered text."""
    named = [("password or token", re.compile(n + _NAMED + _VALUE), True) for n in _SECRET_NAMES]
    return [(kind, re.compile(pattern), False) for kind, pattern in _PATTERNS] + named


def _whole(text: str) -> Iterator[Secret]:
    lowered = text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    for kind, pattern, is_named in _patterns():
        for match in pattern.finditer(lowered if is_named else text):
            start, end = match.span("secret")
            if not (is_named and match["secret"].replace("_", "").replace(".", "").isdigit()):
                tail = text[end - 4 : end] if end - start >= 24 and kind != "private key" else ""
                yield Secret(kind, start, end, f"{text[match.start() : start][-40:]}…{tail}")


def _cut_short(text: str) -> Iterator[Secret]:
    """A title or a long output may stop in mid-secret. Any ending makes that one recognisable."""
    for ellipsis in re.finditer(r"…(?<=[!-~]…)", text):
        end = ellipsis.start()
        base = max(0, end - 200)
        for secret in _whole(text[base:end] + _ANY_ENDING):
            if base + secret.start < end < base + secret.end:
                hint = secret.hint.rpartition("…")[0] + "…"
                yield Secret(secret.kind, base + secret.start, end, hint)


def find_secrets(text: str) -> list[Secret]:
    found = [*_whole(text), *_cut_short(text)]
    apart: list[Secret] = []
    for secret in sorted(found, key=lambda secret: (secret.end, -secret.start)):
        while apart and apart[-1].end > secret.start:  # one secret under two descriptions
            other = apart.pop()
            secret = other._replace(start=min(other.start, secret.start), end=secret.end)
        apart.append(secret)
    return apart


def mask(text: str) -> str:
    # A colour code inside a key, as `grep` leaves, would hide the key.
    plain = without_codes(text)
    parts, position = [], 0
    for secret in find_secrets(plain):
        parts += [plain[position : secret.start], "[masked]"]
        position = secret.end
    return "".join([*parts, plain[position:]]) if parts else text


def masked(value: T) -> T:
    """A copy of a string, named tuple, list or dict with every string in it masked."""
    given: Any = value
    if isinstance(given, str):
        given = mask(given) if len(given) > 10 else given
    elif isinstance(given, dict):
        given = {key: masked(each) for key, each in given.items()}
    elif isinstance(given, list | tuple):
        given = getattr(given, "_make", list)(map(masked, given))
    result: T = given
    return result


def secrets_in(transcript: Transcript) -> Iterator[Finding]:
    for turn, entries in transcript.read():
        text = without_codes("\n".join(_strings(entries)))
        yield from dict.fromkeys(Finding(turn.number, s.kind, s.hint) for s in find_secrets(text))


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for each in value:
            yield from _strings(each)
