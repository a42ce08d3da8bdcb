"""Where OpenCode keeps its data, and what every generation of it stores about a session."""

import os
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from typing import Literal, Protocol

from msgspec import Struct, field

from codex_browser.base.files import same_file
from codex_browser.model import Unit
from codex_browser.sources import json_values
from codex_browser.sources.json_values import Json, integer, mapping, text

MAIN_DATABASE = "opencode.db"
# A listing cannot weigh a session without reading it, so it goes by this typical size.
MESSAGE_BYTES = 8 * 1024

# "1" has messages of parts. "2" has typed messages, as does the second engine of late 1.x versions.
Format = Literal["1", "second engine", "2"]
Windows = dict[tuple[str, str], int]  # the context window of each provider's models


class Header(Struct, frozen=True):
    """A session without its messages."""

    title: str = ""
    directory: str = ""
    subfolder: str = ""  # the directory within its repository, in version 2
    project: str = ""
    parent: str | None = None
    forked_from: str | None = None  # only version 2 records it
    created_at: float = 0
    updated_at: float = 0
    archived: bool = False
    revert: Json = field(default_factory=dict)  # the ids at which a pending undo starts


class StoredSession(Protocol):
    """One session, open for reading."""

    header: Header
    format: Format

    def stamps(self) -> dict[str, object]:
        """Return the ids of its messages in order, each with a value that changes when it does."""

    def message(self, message_id: str) -> tuple[Json, int] | None:
        """Return a message and its size. It has its `id`, and `damaged` if it cannot be read."""

    def event_bytes(self, after: int) -> tuple[int, int]:
        """Return the size of its events that follow a sequence number, and the last number."""
        return 0, after

    def windows(self) -> Windows | None:
        """Return the windows in OpenCode's list of models, if that is kept in the same store."""
        return None


def xdg_folder(variable: str, default: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), "opencode")


def usual_home() -> str:
    return xdg_folder("XDG_DATA_HOME", "~/.local/share")


def config_folder() -> str:
    return xdg_folder("XDG_CONFIG_HOME", "~/.config")


def is_usual(home: str) -> bool:
    return same_file(home, usual_home())


def default_database(home: str) -> str:
    """Return the database that OpenCode opens unless we name another."""
    chosen = os.environ.get("OPENCODE_DB") if is_usual(home) else None
    return os.path.join(home, chosen or MAIN_DATABASE)


def database_paths(home: str) -> list[str]:
    """Return the home's databases, the default first. Each release channel has its own."""
    paths = [default_database(home), os.path.join(home, MAIN_DATABASE)]
    with suppress(OSError):
        channels = [name for name in os.listdir(home) if re.fullmatch(r"opencode-.+\.db", name)]
        paths += [os.path.join(home, name) for name in sorted(channels)]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]


def is_json(path: str) -> bool:
    return path.endswith(".json")


def unit_key(session_id: str, path: str) -> str:
    """Return the key of a session's unit. Several databases may each have a copy of it."""
    name = os.path.basename(path)
    return session_id if name == MAIN_DATABASE or is_json(name) else f"{name}/{session_id}"


def session_id_of(unit: Unit) -> str:
    return unit.key.rpartition("/")[2]


def checksum(value: object) -> str:
    return f"{zlib.crc32(ascii(value).encode()):08x}"


def parse_object(data: bytes | str) -> Json:
    """Return a JSON object, or an empty one for anything else."""
    return json_values.parse_object(data) or {}


def with_parts(
    message_id: str, info: Json, size: int, parts: Iterable[tuple[Json, int]]
) -> tuple[Json, int]:
    """Return a message of version 1 with its `parts`, and the size of it all.

    The parts are taken one at a time and lose their files' data, as there may be many large images.
    """
    kept = []
    for part, part_size in parts:
        mapping(part.get("state")).pop("attachments", None)  # the files that a tool returned
        if part.get("type") == "file":
            encoded = text(part.pop("url", None)).partition(";base64,")[2]
            part["bytes"] = len(encoded) * 3 // 4
        kept.append(part)
        size += part_size
    return info | {"id": message_id, "parts": kept, "damaged": not info}, size


def context_windows(providers: Json) -> Windows:
    """Return the windows in a table of providers, from the settings or the list of models."""
    windows = {}
    for provider, fields in providers.items():
        for model, facts in mapping(mapping(fields).get("models")).items():
            if window := integer(mapping(mapping(facts).get("limit")).get("context")):
                windows[provider, model] = window
    return windows
