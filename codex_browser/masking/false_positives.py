"""Telling a value that may be a secret from a placeholder, a piece of code or a plain word."""

import re

_REFERENCE = r"""(?x)
    \\?\$[{(] | \$(?:[A-Z_]+\d*|[a-z_]+|[a-z]+(?:[A-Z][a-z]+)+|\d)(?:$|[\[:/\\]|->|\.[a-z])
    | \{\{ | [\#%]?\{[\w.\[\]'"()!: ]*(?:\}|$) | %(?:\w+%$|\(\w+\)s|[sdrvq]$)
    | <[^>]*> | << | \^[\[(] | \[[A-Za-z _]+\]?$ | \(\w+\)?$ | [!&*][A-Za-z][a-z_]+$ | :[a-z_]+$
    | (?:\w{0,8}[_-]){0,2}(?:[*•.]{3,}|[xX]{3,})$
    | (?i:(?:your|insert|enter|replace)[_ -]|[a-z_-]*[_-]here$)
    | (?:~|\.\.?)/ | /(?:[a-z_.-]{2,}|Users)(?:/|$) | [A-Z]:\\ | [a-z]{2,10}:// | arn:aws
    | [\w./-]+\.(?:pem|key|crt|p12|json|txt|ya?ml|env|py|[jt]sx?|go|rs|md)(?::\d+)*$
"""
# Types, keywords, and the words that follow "password" or "token" in code, help and prose.
_ORDINARY_WORDS = """
    true false none null nil undefined yes off string str text bytes int integer number bool boolean
    any object varchar optional required await async new lambda function return self this yield
    value values input data raw hashed hash plain plaintext encrypted encoded decoded generated
    password passwd passphrase pass pwd secret secrets token key credentials username user email
    empty missing invalid incorrect wrong expired unset hidden masked redacted placeholder todo
    enabled disabled default unknown changed unchanged failed error denied include omit same-origin
    read write inherit always never prompt field option options flag argument parameter instead
    with when from that then must should will does cannot only also before after please sorry
    authentication configuration verification confirmation automatically successfully
    argon2 argon2i argon2id bcrypt scrypt pbkdf2 sha256 sha512 sha-256 scram-sha-256 base64 oauth2
"""
_ORDINARY = frozenset(_ORDINARY_WORDS.split())
_VARIABLE = r"[A-Z]++\d?(?:_[A-Z]++\d?)++"


def is_placeholder(value: str) -> bool:
    """Return whether a value only says where a secret is, or stands in for one."""
    names_a_variable = re.fullmatch(_VARIABLE, value) and not is_random(value)
    return bool(names_a_variable or re.match(_REFERENCE, value))


def is_ordinary_word(value: str) -> bool:
    return value.lower() in _ORDINARY


def is_random(value: str) -> bool:
    """Return whether a value looks generated: its letters do not run on into words."""
    if re.fullmatch(r"(?:0x)?(?=\d*[a-fA-F])[0-9a-fA-F-]{16,}", value):
        return True
    pieces = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", value)
    numbers = sum(piece.isdigit() for piece in pieces)
    return len(pieces) >= 5 and (numbers >= 3 or sum(map(len, pieces)) < 2.8 * len(pieces))


def is_code(value: str) -> bool:
    """Return whether a value is a call, a subscript, an attribute or a name of several words."""
    if is_random(re.split(r"[(\[<]", value)[0]):
        return False
    call = r"[&*!(\[{]*+[A-Za-z_][\w.:?>-]*+!?(?:[(\[]|<[A-Za-z])"
    attribute = r"[&*@]?[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)++(?<!\d)[!?]?$"
    name = r"[&*@]?(?:[a-z]*+(?:_++[a-z]++)++|[a-z]++(?:[A-Z][a-z]++|[A-Z]{2,}+)++)$"
    type_name = r"(?:[A-Z][a-z]*+){0,4}(?:Str|String|Token|Key|Type|Field|Credentials?|Auth)\??$"
    return bool(re.match(f"{call}|{attribute}|{name}|{type_name}", value))
