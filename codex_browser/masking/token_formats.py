"""Secrets that are known by their own look, or by the syntax around them."""

import re
from collections.abc import Iterator
from functools import cache

from msgspec import Struct

from codex_browser.masking.false_positives import is_placeholder
from codex_browser.masking.line_breaks import BREAK, CONTINUATION, NEWLINE, further_pieces

PRIVATE_KEY = "private key"
_WORD = r"""(?<=')[^'\n]{1,200}(?=')|(?<=")[^"\n]{1,200}(?=")|[^\s'"`\\…-][^\s'"`\\…]*"""


class Secret(Struct, frozen=True):
    kind: str
    lead: int  # where the text that gave it away starts, such as a prefix or a name
    start: int
    end: int


def _prefixed(prefix: str, body: str) -> str:
    """Return a pattern for a token whose prefix starts a word, or follows an escape like `%20`."""
    boundary = rf"(?:(?<![A-Za-z0-9]{prefix})|(?<=\\[nrt]{prefix})|(?<=%[0-9A-F]{{2}}{prefix}))"
    return f"{prefix}{boundary}(?P<secret>{body})"


def _argument(program: str, flag: str, value: str = _WORD) -> str:
    """Match the value of a program's flag. A space in `flag` may be a continued line."""
    # A quoted word or a URL may hold what would otherwise end the command.
    before = rf"""(?>{CONTINUATION}|[&;|](?=\w{{1,40}}=)|[^\n|;&]|{_IN_QUOTES}){{0,400}}?"""
    flag = flag.replace(" +", _SPACE)
    return rf"""{program}\b{before}(?<![\w-]){flag}['"]?(?P<secret>{value})"""


def _sql(words: str) -> str:
    """Match the string after some words, between which a line may break."""
    return words.replace(" ", rf"(?:{BREAK}| )") + r"'(?P<secret>[^'\n]{1,200})'"


_IN_QUOTES = r"""[&;|](?=[^\n'"]{0,200}+['"](?:\s|$))"""
_SPACE = rf"(?: *+{CONTINUATION}| ++)"
_CURL_USER = r"""(?:-[a-zA-Z]{0,5}u|--(?:proxy-)?user)(?:=| +)?['"]?"""
_KEY_AS_USER = r"""(?=[^\s:]{0,200}\d)[\w.+/=-]{16,200}+:(?:[\s'"]|[xX]\b|$)"""
_KEY_NAME = r"[ A-Z0-9]{0,20} PRIVATE KEY[ A-Z]{0,6}-----"
# A line of a key, behind whatever a diff, a listing or a string literal puts before it.
_KEY_LINE = rf"[\"',+ \\]{{0,8}}?{NEWLINE}[^\n]{{0,160}}?[A-Za-z0-9+/=]{{40,}}+"
# Fields of an encrypted key, and the empty line after them.
_KEY_HEADERS = (
    r"(?:(?:\n[^\n]{0,160}?(?:Proc-Type|DEK-Info|Version|Comment):.{0,100}+){0,4}+"
    rf"\n[^\n]{{0,160}}+(?={_KEY_LINE}))?"
)
_KEY_LINES = rf"(?:(?:\s|\\[rn])++[\w+/=]{{16,}}+(?![:./-])|{_KEY_LINE})++"
_NOT_A_WORD = r"(?=[\w.~+/-]{0,200}?\d|[\w.~+/-]{1,200}?[A-Z][\w.~+/-]{0,40}?[A-Z])"
_HEADER = rf"""\\?["']?\]?[ \t]{{0,3}}[:=,](?:{BREAK}(?=\\?["'])|[ \t]{{0,3}})\\?["']?"""
_JOINED = rf"""(?:["'](?:{BREAK}| )?\+?(?:{BREAK}| )?["'])?"""

# Each begins with fixed text, which Python's `re` finds many times faster than a choice.
_SHAPES = [
    (PRIVATE_KEY, rf"-----BEGIN{_KEY_NAME}(?P<secret>"
     rf"(?:[^-]|-(?!----[A-Z])){{1,20000}}+(?=-----END)|{_KEY_HEADERS}{_KEY_LINES})"),
    (PRIVATE_KEY, rf"Private-Lines: \d+(?P<secret>{_KEY_LINES})"),
    (PRIVATE_KEY, r"LS0tLS1CRUdJTiB"  # the same header in base64
     r"(?P<secret>(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[\w+/=]+)"),
    (PRIVATE_KEY, _prefixed("AGE-SECRET-KEY-", r"[A-Z0-9]{30,}")),
    ("API key", _prefixed("sk-", r"(?=[\w-]{0,200}?[\dA-Z])[\w-]{20,}")),
    ("API key", _prefixed("sk_", r"[A-Za-z0-9]{32,}")),
    ("Stripe key", r"k_(?:live|test)_(?P<secret>[A-Za-z0-9]{16,})"),
    ("Stripe key", r"whsec_(?P<secret>[A-Za-z0-9+/=]{16,})"),
    ("AWS key", _prefixed("AKIA", r"[A-Z0-9]{16}\b")),
    ("AWS key", _prefixed("ASIA", r"[A-Z0-9]{16}\b")),
    ("GitHub token", r"gh[pousr]_(?P<secret>[A-Za-z0-9]{20,})"),
    ("GitHub token", r"github_pat_(?P<secret>\w{20,})"),
    ("GitLab token", r"gl(?:pat|ptt|rt|dt|cbt)-(?P<secret>[\w-]{20,}(?:\.\w{2,})*)"),
    ("Google key", r"AIza(?P<secret>[\w-]{30,})"),
    ("Google key", r"GOCSPX-(?P<secret>[\w-]{20,})"),
    ("Google token", r"ya29\.(?P<secret>[\w.-]{20,})"),
    ("Slack token", r"xox[abcdeprs]-(?P<secret>[\w-]{10,})"),
    ("Slack token", r"xapp-(?P<secret>\d-[\w-]{20,})"),
    ("Slack webhook", r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/]{20,})"),
    ("Discord webhook", r"/api/webhooks/\d{10,25}/(?P<secret>[\w-]{20,})"),
    ("Telegram token", r":(?<=\d{8}:)(?P<secret>AA[\w-]{30,})"),
    ("npm token", r"npm_(?P<secret>[A-Za-z0-9]{30,})"),
    ("PyPI token", r"pypi-(?P<secret>AgE[\w-]{30,})"),
    ("RubyGems key", r"rubygems_(?P<secret>[0-9a-f]{40,})"),
    ("Hugging Face token", r"hf_(?P<secret>[A-Za-z0-9]{30,})"),
    ("Groq key", _prefixed("gsk_", r"[A-Za-z0-9]{30,}")),
    ("xAI key", _prefixed("xai-", r"[A-Za-z0-9]{30,}")),
    ("Perplexity key", _prefixed("pplx-", r"[A-Za-z0-9]{30,}")),
    ("Replicate token", _prefixed("r8_", r"[A-Za-z0-9]{30,}")),
    ("SendGrid key", _prefixed(r"SG\.", r"[\w-]{16,}+\.[\w-]{16,}")),
    ("Twilio key", _prefixed("SK", r"[0-9a-f]{32}\b")),
    ("Mailgun key", _prefixed("key-", r"[0-9a-f]{32}\b")),
    ("Shopify token", r"shp(?:at|ca|pa|ss)_(?P<secret>[A-Za-z0-9]{30,})"),
    ("DigitalOcean token", r"do[opr]_v1_(?P<secret>[A-Za-z0-9]{30,})"),
    ("Docker token", r"dckr_[po]at_(?P<secret>[\w-]{20,})"),
    ("Databricks token", _prefixed("dapi", r"[0-9a-f]{32}\b")),
    ("Vault token", r"hv[sb]\.(?P<secret>[\w-]{24,})"),
    ("Linear key", r"lin_api_(?P<secret>[A-Za-z0-9]{30,})"),
    ("Notion token", _prefixed("ntn_", r"[A-Za-z0-9]{30,}")),
    ("Supabase key", r"sb(?:p|_secret)_(?P<secret>[\w-]{30,})"),
    ("Atlassian token", r"ATATT(?P<secret>[\w=-]{30,})"),
    ("Sentry token", r"sntry[su]_(?P<secret>[\w+/=]{30,})"),
    ("Grafana token", r"gl(?:sa|c)_(?P<secret>[\w+/=]{32,})"),
    ("Tailscale key", r"tskey-(?P<secret>[\w-]{20,})"),
    ("JSON web token", r"eyJ(?<![\w-]eyJ)(?P<secret>[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]*)"),
    ("authorization", rf"earer +{_JOINED}(?P<secret>{_NOT_A_WORD}[\w.~+/=-]{{16,}})"),
    ("authorization", rf"uthorization{_HEADER}[Bb]asic +{_JOINED}(?P<secret>[\w+/=]{{8,}})"),
    ("authorization",
     rf"uthorization{_HEADER}[A-Za-z-]{{3,12}} +(?P<secret>{_NOT_A_WORD}[\w.~+/:|-]{{8,}}=*)"),
    ("cookie", rf"ookie{_HEADER}(?P<secret>(?:[\w.-]{{1,60}}=[^\s;\"'\\]{{0,15}}; ?){{0,20}}"
     r"[\w.-]{1,60}=[\w%.+/=:|-]{16,}(?:; ?[\w.-]{1,60}=[^\s;\"'\\]*)*)"),
    ("password in a URL", r"://[^\s:/]{0,100}:(?P<secret>[^\s/\"'<>${][^\s/\"'<>]{0,200})@"),
    ("password in a URL",  # with a slash, which a port and a path must not be taken for
     r"://[\w.%+-]{0,100}:(?!\d{1,5}/)(?P<secret>[\w+=!*%~.-]{0,100}+/[\w+/=!*%~.-]{0,200}+)@\w"),
    ("token in a URL", r"://(?P<secret>(?=[A-Za-z]{0,200}\d)[A-Za-z0-9]{20,200})(?::[\w-]*)?@"),
    ("password in a command", _argument("mysql[a-z]*", "-p")),
    ("password in a command", _argument("mariadb", "-p")),
    ("password in a command", _argument("mongo[a-z]*", "-p +")),
    ("password in a command", _argument("sshpass(?= -p)", "-p *")),
    ("password in a command", _argument("login", "-p +")),
    ("password in a command", _argument("sqlcmd", "-P *")),
    ("password in a command", _argument("redis-cli", "-a +")),
    ("password in a command", _argument("curl", rf"""{_CURL_USER}[^\s:]{{0,100}}:""")),
    ("key in a command", _argument("curl", rf"{_CURL_USER}(?={_KEY_AS_USER})", r"[\w.+/=-]+")),
    ("password in a command", _argument("openssl", "(?:-pass[a-z]* )?pass:")),
    ("password in SQL", _sql(r"IDENTIFIED (?:WITH \w{1,40} )?BY ")),
    ("password in SQL", _sql(r"identified (?:with \w{1,40} )?by ")),
    ("password in .pgpass", r":5432:[\w*-]{1,64}:[\w*.-]{1,64}:(?P<secret>[^\s\\]+)"),
]  # fmt: skip


@cache
def _shapes_by_start() -> list[tuple[str, str, str]]:
    """Return each shape with its fixed start, so that most patterns need not be compiled."""
    return [(re.split(r"[^\w:/-]", pattern)[0], kind, pattern) for kind, pattern in _SHAPES]


def shaped_secrets(text: str) -> Iterator[Secret]:
    for fixed_start, kind, source in _shapes_by_start():
        if fixed_start not in text:
            continue
        pattern = re.compile(source)
        position = 0
        while match := pattern.search(text, position):
            position = match.end()
            if not is_placeholder(match["secret"]):
                yield Secret(kind, match.start(), *match.span("secret"))
                for start, end in further_pieces(text, match.end("secret")):
                    yield Secret(kind, start, start, end)
                    position = max(position, end)
    yield from _ends_of_keys(text)


def _ends_of_keys(text: str) -> Iterator[Secret]:
    """Find the last lines of a private key whose start is not shown, as in a hunk."""
    searched = 0
    for footer in re.finditer(rf"-----END{_KEY_NAME}", text):
        before = text[searched : footer.start()]
        searched = footer.end()
        if "-----BEGIN" in before[-20_000:]:
            continue
        *lines, margin = before.split("\n")
        start = footer.start() - len(margin)
        end = start - len("\n")
        shortest = 4  # only the last line is short
        for line in reversed(lines):
            if not re.search(rf"[A-Za-z0-9+/=]{{{shortest}}}", line[-80:]):
                break
            start -= len(line) + len("\n")
            shortest = 40
        if re.search(r"[A-Za-z0-9+/=]{16}", text[start:end]):
            yield Secret(PRIVATE_KEY, start, start, end)
