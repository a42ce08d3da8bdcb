"""Taking values out of JSON that may have any shape."""

import re
from datetime import datetime
from typing import Any

import orjson

from codex_browser.base.display import size

Json = dict[str, Any]

# Four times the longest lines with an inline image that people report. A longer record is counted
# as skipped, and never held in memory.
MAX_RECORD_BYTES = 32 * 2**20
# A long turn is cut into passages of about this size, so that any part of it reads quickly.
PASSAGE_BYTES = 256 * 1024
# What a record of an unexpected shape raises while it is taken apart.
MALFORMED = (AttributeError, KeyError, IndexError, TypeError, ValueError, OverflowError)
# JavaScript cuts text in the middle of an emoji, and writes the half that is left as an escape.
_HALF_A_PAIR = re.compile(rb"(?i)\\\\|\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)")


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def integer(value: object) -> int | None:
    return value if type(value) is int and abs(value) < 2**53 else None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def objects(value: object) -> list[Json]:
    """Return the objects in a list."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def image_placeholder(media_type: object, base64: object) -> str:
    """Return what is shown in place of an image, such as "image/png, 1.2 MB"."""
    return f"{text(media_type) or 'image'}, {size(len(text(base64)) * 3 // 4)}"


def sequence(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def layered(lower: Json, upper: Json) -> Json:
    """Merge two levels of settings, table by table. A key keeps its first position."""
    merged = lower | upper
    for name, value in upper.items():
        if isinstance(value, dict):
            merged[name] = layered(mapping(lower.get(name)), value)
    return merged


def parse_time(stamp: Any) -> float | None:
    try:
        moment = datetime.fromisoformat(stamp).timestamp()
    except (TypeError, ValueError, OverflowError):
        return None
    return moment if 0 <= moment < 2**33 else None


def parse_json(source: object) -> Any:
    """Return the value of JSON kept in a string, or None."""
    try:
        return orjson.loads(text(source))
    except orjson.JSONDecodeError:
        return None


def seconds(milliseconds: object) -> float | None:
    value = integer(milliseconds)
    return value / 1000 if value and 0 < value < 2**43 else None


def parse_object(data: bytes | str) -> Json | None:
    """Return a JSON object, or None if the data is damaged or is another kind of value."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError:
        raw = data if isinstance(data, bytes) else data.encode(errors="replace")
        mended = _HALF_A_PAIR.sub(lambda match: rb"\ufffd" if match[1] else match[0], raw)
        return parse_object(mended) if mended != raw else None
    return value if isinstance(value, dict) else None
