"""The tool calls that can be read off a code-mode script without running it."""

import re
from typing import Any

from codex_browser.sources.records import parse_json

_CALL = re.compile(r"\btools\.(\w+)\(\s*")
_STRING = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`"""
_TOKEN = re.compile(rf"\s*({_STRING}|[\w.$-]+|\S)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}
_MAX_DEPTH = 20


def script_calls(source: str) -> list[tuple[str, Any]]:
    """Each tool's name and its argument, which is None where the script computes it."""
    found, position = [], 0
    while call := _CALL.search(source, position):
        try:
            argument, position = _literal(source, call.end(), 0)
            if _token(source, position)[0] != ")":
                argument = None
        except ValueError:
            argument, position = None, call.end()
        found.append((call[1], argument))
    return found


def _token(source: str, position: int) -> tuple[str, int]:
    if found := _TOKEN.match(source, position):
        return found[1], found.end()
    raise ValueError("the script ends here")


def _literal(source: str, position: int, depth: int) -> tuple[Any, int]:
    token, position = _token(source, position)
    if token not in "{[" or depth > _MAX_DEPTH:
        return _scalar(token), position
    closer = "}" if token == "{" else "]"
    keys, values = [], []
    while (ahead := _token(source, position))[0] != closer:
        if closer == "}":
            keys.append(ahead[0].strip("\"'"))
            colon, position = _token(source, ahead[1])
            if colon != ":":
                raise ValueError(colon)
        value, position = _literal(source, position, depth + 1)
        values.append(value)
        if (comma := _token(source, position))[0] == ",":
            position = comma[1]
    return dict(zip(keys, values, strict=True)) if closer == "}" else values, ahead[1]


def _scalar(token: str) -> Any:
    if (value := parse_json(token)) is not None or token == "null":
        return value
    if len(token) < 2 or token[0] not in "\"'`" or (token[0] == "`" and "${" in token):
        raise ValueError(token)
    return re.sub(r"(?s)\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])
