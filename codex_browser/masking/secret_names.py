"""Secrets that are known by their name, as in `DB_PASS=…`, `"apiKey": "…"` or `--token …`.

The surer the name, and the more the syntax says that a literal follows, the less the value itself
has to look like a secret.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto

from codex_browser.masking.false_positives import (
    is_code,
    is_ordinary_word,
    is_placeholder,
    is_random,
)
from codex_browser.masking.line_breaks import BREAK, CONTINUATION, END_OF_LINE, further_pieces
from codex_browser.masking.token_formats import Secret

NAMED = "password or token"


class _Holds(Enum):
    PASSWORD = auto()  # chosen by a person, so it can be any word
    TOKEN = auto()
    DETAIL = auto()  # PASSWORD_REPLICA is a password, but PASSWORD_POLICY is not
    KEY = auto()  # as often that of a map or a cache


class _Syntax(Enum):
    LITERAL = auto()  # in quotes, or where a shell or a .env file takes text as it is
    ASSIGNED = auto()  # may be a literal, or code
    ADJACENT = auto()  # may be a literal, or just the next word


_STEMS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "sig", "salt", "pat")
# From a name to the field that holds its value, as in Kubernetes, Terraform, a plist or ECS.
_VALUE_FIELD = rf"""
    (?:\\?["'])?
    (?: (?:,?{BREAK}|,?[ ]?) (?:\\?["'])?(?:parameter)?value(?:\\?["'])?
        (?:[ ]{{0,40}}[:=][ ]{{0,40}})
      | [ ]\{{ (?:{BREAK}(?:type|description|sensitive|nullable)\b[^\n]{{0,300}}?){{0,6}}
        (?:{BREAK}|[ ]) (?:default|value)[ ]{{0,40}}=[ ]{{0,40}}
      | </(?:key|name)>{BREAK}?<(?:string|value)>
    )
"""
# What follows a stem: the rest of the name, and whatever parts it from a value.
_AFTER_STEM = rf"""
    (?P<rest>[\w-]{{0,30}}+)
    (?:
        (?P<markup> > | \\?["'](?:[ ]|{BREAK})value=(?=\\?["']) | (?![\w-]){_VALUE_FIELD} )
      | (?:\\{{0,3}}["'`]\]?|\*\*)?
        (?: (?P<sign> (?::[ ]?&?[\w.\[\]]{{1,30}}(?:[ ]\|[ ]none)?[ ]?(?==\s))?
                      [ \t]{{0,40}}+(?:=>|[:?]?=(?!=)|:(?!:)(?:-(?=\w)|\*\*)?)[ \t]{{0,40}}+ )
          | (?P<gap> [ ](?:is:?|===?|\|\||\?\?|or)(?:[ ]|(?=\s)) | ,[ ]? | \( | [ \t]{{1,40}}+
                   | (?=\r?\n) )
        )
    )
"""
# What puts a value on the next line. Without a sign that it does, it has to stand alone there.
_WRAP = rf"""(?x)
    (?P<continued> {CONTINUATION} )
  | (?P<block> (?:[>|][-+]?\d?|"{{3}}|'{{3}}|`|<<[-~]?["']?[A-Z]{{2,12}}["']?) {BREAK} )
  | \(? {BREAK} (?=[bru@]?\\?["'`][^\n]{{1,2000}}?["'`](?![ ]?[:\w]))
  | (?P<alone> {BREAK} (?=[\w+/.~-]{{8,}}+=*+{END_OF_LINE}) )
  | \((?=["'])
"""
_VALUE = r"""(?x)
    [bru@]?(?P<quote>\\{0,3}["'`])(?![\s+]|[),;\]}]+(?:[\s.;"]|\\n|$))
    (?P<quoted>(?:(?!(?P=quote))(?:\\.|[^\n\\]))++)(?P=quote)
  | (?:\\{0,3}["'`])?
    (?P<bare>(?:
        (?! [;&,][A-Za-z_][A-Za-z_ ]{1,30}= | ,\\?" | ["'`](?!\w) | \\{1,3}[nrt"'] | </ ) [^\s…]
    )++)
"""
_QUALIFIER = r"(?:_(?:\d+|v\d|prod|production|dev|test|staging|live|old|new|value|base|b64|hex))*"
_NAMES = {
    _Holds.PASSWORD: r"(?:password|passwd|passphrase|passcode|(?:^|_|db|sql)pwd?"
    r"|(?:^|_|db|ssh|store|key|require|user|admin|root)pass)(?:_confirm(?:ation)?)?",
    _Holds.TOKEN: r"secret|token|(?:^|_)(?:credentials?|creds)"
    r"|(?:api|access|account|secret|private|signing|encryption|master|auth|app|license|client"
    r"|subscription|shared|service|admin)_?key(?:_data)?",
    _Holds.KEY: r"(?:^|_)(?:key|keys|auth|authorization|sig|signature|salt|pat)",
    _Holds.DETAIL: r"(?:secret|token|password|passwd|api_?key)s?(?:_[a-z_]+)?",
}
_NOT_SECRET = (
    r"(?:^|_)(?:public|pub|publishable|cache|primary|foreign|sort|partition|idempotency|object|s3"
    r"|gpg|host|page|next|continuation|first|second|render|compiler)_(?:key|token|pass)$"
    r"|_(?:id|ids|name|file|path|dir|url|uri|type|count|hash|ref|arn|sha|version)$"
)
_JUDGED = 200  # characters of a value


def named_secrets(text: str) -> Iterator[Secret]:
    # Unlike str.lower(), this keeps every position.
    lowered = text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    after_stem = re.compile(_AFTER_STEM, re.VERBOSE)
    for stem in _STEMS:
        position = 0
        while (start := lowered.find(stem, position)) >= 0:
            position = start + len(stem)
            if named := after_stem.match(lowered, position):
                secrets, position = _secrets_after(text, named)
                yield from secrets


def _secrets_after(text: str, named: re.Match[str]) -> tuple[list[Secret], int]:
    """Return the pieces of a name's value if it is a secret, and where to search on from."""
    name_end = named.end("rest")
    before = text[max(0, named.start() - 60) : named.start()]
    lead = named.start() - len(re.split(r"[^A-Za-z0-9_-]|\\n", before)[-1])
    name = text[lead:name_end]
    holds = None if _is_the_verb(name, named) else _what_it_holds(name)
    if not holds:
        return [], name_end
    wrap = re.compile(_WRAP).match(text, named.end())
    value = re.compile(_VALUE).match(text, wrap.end() if wrap else named.end())
    if not value:
        return [], name_end

    start, end = _span(value)
    syntax = _syntax(name, holds, named, value)
    if wrap:
        syntax = _syntax_after_wrap(name, named, wrap, syntax)
    is_block = bool(wrap and (wrap["block"] or wrap["alone"]))
    if not _is_secret(text[start : min(end, start + _JUDGED)], holds, syntax):
        # No stretch of a long value is read again for each name inside it.
        return [], max(name_end, end - _JUDGED)
    secrets = [Secret(NAMED, lead, start, end)]
    for piece_start, piece_end in further_pieces(text, end, is_block):
        secrets.append(Secret(NAMED, piece_start, piece_start, piece_end))
    return secrets, secrets[-1].end


def _syntax_after_wrap(
    name: str, named: re.Match[str], wrap: re.Match[str], on_one_line: _Syntax
) -> _Syntax:
    """Judge a value on the line after its name, where it may start something else."""
    if wrap["continued"]:
        return _Syntax.LITERAL if name.startswith("-") else on_one_line
    if wrap["block"]:
        return _Syntax.ASSIGNED
    if wrap["alone"] or named["gap"] == "":
        return _Syntax.ADJACENT
    if named["gap"] and not name.startswith("-") and not _is_in_call(named):
        return _Syntax.ADJACENT  # the next item of a list
    return on_one_line


def _is_in_call(named: re.Match[str]) -> bool:
    """Tell whether a name is a call's first argument, or is followed by an operator."""
    if not named["gap"].startswith(","):
        return True
    before = named.string[max(0, named.start() - 200) : named.start()]
    return bool(re.search(rf"\w\({BREAK}?[\"'][\w-]*$", before))


def _is_the_verb(name: str, named: re.Match[str]) -> bool:
    """Return whether "pass" is a verb, as in "pass `x` to it" or a test's "PASS: name"."""
    if name == "PASS" and ":" in named[0]:
        return True
    return name.lower() == "pass" and named["gap"] is not None


def _what_it_holds(name: str) -> _Holds | None:
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Za-z])(?=\d+$)|-", "_", name).lower()
    if re.search(_NOT_SECRET, words):
        return None
    endings = _NAMES.items()
    return next(
        (h for h, ending in endings if re.search(f"(?:{ending}){_QUALIFIER}$", words)), None
    )


def _span(value: re.Match[str]) -> tuple[int, int]:
    if value["quoted"]:
        return value.span("quoted")
    bare = value["bare"].rstrip(",;.:")
    if not re.search(r"[(\[{]", bare):
        bare = bare.rstrip(",;)]}")
    return value.start("bare"), value.start("bare") + len(bare)


def _syntax(name: str, holds: _Holds, named: re.Match[str], value: re.Match[str]) -> _Syntax:
    gap = named["gap"]
    sign = named["sign"]
    is_flag = name.startswith("-")
    is_variable = name.isupper()
    if value["quoted"]:
        in_a_sentence = gap and gap.startswith(" ") and holds is _Holds.PASSWORD
        is_given = not gap or is_flag or is_variable or in_a_sentence
        return _Syntax.LITERAL if is_given else _Syntax.ADJACENT
    following = value.string[value.end() : value.end() + 4]
    if gap:
        return _Syntax.LITERAL if is_flag and gap == " " else _Syntax.ADJACENT
    if sign == "=" and (is_flag or is_variable) and not value["bare"].endswith((",", "(")):
        return _Syntax.LITERAL
    ends_line = following[:1] in ("", "\r", "\n")
    if sign in ("=", ": ") and ends_line and re.fullmatch(r"[a-z]+(?:_[a-z]+)+", value["bare"]):
        return _Syntax.LITERAL  # in code, a comma would follow
    runs_on = sign != "=" and re.match(r" [a-z=|]", following) and len(value["bare"]) < 16
    is_argument = value["bare"].endswith((",", ")")) and value["bare"][:-1].isalpha()
    return _Syntax.ADJACENT if runs_on or is_argument else _Syntax.ASSIGNED


def _is_secret(value: str, holds: _Holds, syntax: _Syntax) -> bool:
    if len(value) < 4 or not re.search(r"[^\W_]", value):
        return False
    if is_placeholder(value) or is_ordinary_word(value):
        return False
    if " " in value:  # a passphrase, unless it is a label or a message
        is_message = value[0].isupper() or re.search(r"(?i)pass|[:.{%]", value)
        return holds is _Holds.PASSWORD and syntax is _Syntax.LITERAL and not is_message
    if syntax is not _Syntax.LITERAL and is_code(value):
        return False
    if syntax is _Syntax.LITERAL and re.match(r"os\.(?:environ|getenv)|process\.env", value):
        return False
    has_digit = bool(re.search(r"\d", value))
    is_mixed = has_digit and bool(re.search(r"[A-Za-z]", value))
    if holds is _Holds.PASSWORD:
        if syntax is _Syntax.ADJACENT:
            return len(value) >= 7 and (is_mixed or is_random(value))
        return syntax is _Syntax.LITERAL or len(value) >= 6
    if holds is _Holds.KEY or syntax is _Syntax.ADJACENT:
        return is_random(value) and bool(re.search(r"[\w+/]{16}|[0-9a-f-]{36}", value))
    if is_mixed or holds is _Holds.DETAIL:
        return is_mixed and len(value) >= 6
    return not has_digit and len(value) >= (8 if syntax is _Syntax.LITERAL else 11)
