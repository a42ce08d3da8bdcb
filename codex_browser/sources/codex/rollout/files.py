"""Finding rollout files, what their names say, and which of several copies is shown."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

from codex_browser.base.files import begins_with
from codex_browser.base.ids import UUID, id_from_name
from codex_browser.model import Unit
from codex_browser.sources.file_listing import current_file, find_files
from codex_browser.sources.jsonl import open_jsonl

FOLDERS = ("sessions", "archived_sessions")
# A copy of a compressed one is called "….jsonl (1).zst".
_PATTERNS = [f"{folder}/**/{name}" for folder in FOLDERS for name in ("*.jsonl", "*.jsonl*.zst")]
# The thread's id, then the rollout's own after a revert. Sync tools add words on either side.
_IDS = re.compile(rf"({UUID.pattern})(?:_({UUID.pattern}))?")
_CODEX_NAME = re.compile(rf"rollout-[\dT-]+{_IDS.pattern}\.jsonl(\.zst)?")
_CHUNK_BYTES = 2**20
# In a unit's version, this comes before the path of a copy that holds something which it does not.
_DIFFERING_COPY = "\n"


def rollout_key(path: str) -> str:
    """Return what other files call this one. It survives archiving, compression and copying."""
    name = path.rpartition(os.sep)[2]
    if match := _IDS.search(name):
        return match[2] or match[1]
    return name.removesuffix(".zst").removesuffix(".jsonl")


def thread_in_name(path: str) -> str:
    """Return the session's id in a file's name, or a valid one made from that name."""
    if match := _IDS.search(path.rpartition(os.sep)[2]):
        return match[1]
    return id_from_name(rollout_key(path))


def is_archived(home: str, path: str) -> bool:
    return path.startswith(os.path.join(home, "archived_sessions", ""))


def is_named_by_codex(path: str) -> bool:
    return bool(_CODEX_NAME.fullmatch(os.path.basename(path)))


def is_compressed(unit: Unit) -> bool:
    return unit.path.endswith(".zst")


def inode_of(unit: Unit) -> str:
    return unit.version.partition(" ")[0]


def all_files(home: str, problems: list[str] | None = None) -> Iterator[Unit]:
    """Yield every rollout, with its copies. What cannot be looked at is added to `problems`."""
    return find_files(home, _PATTERNS, [] if problems is None else problems, key_of=rollout_key)


def find_rollouts(home: str, problems: list[str] | None = None) -> dict[str, Unit]:
    """Return one unit for each key: the fullest of its copies."""
    copies = defaultdict(list)
    for file in all_files(home, problems):
        copies[file.key].append(file)
    return {key: _fullest(home, files) for key, files in copies.items()}


def current_rollout(unit: Unit) -> Unit | None:
    """Return a rollout's unit as it is now, or None if its file is gone."""
    current = current_file(unit)
    return current and _with_differing_copy(current, differing_copy(unit))


def differing_copy(unit: Unit) -> str:
    """Return the path of a copy that holds something which this file does not, if there is one."""
    return unit.version.partition(_DIFFERING_COPY)[2]


def copy_problem(copy: str, shown: str) -> str:
    return f"The copy {copy} differs from {shown}, and is not shown."


def _with_differing_copy(unit: Unit, path: str) -> Unit:
    return unit._replace(version=unit.version + _DIFFERING_COPY + path) if path else unit


def _fullest(home: str, copies: Sequence[Unit]) -> Unit:
    if len(copies) == 1:
        return copies[0]
    best, *others = sorted(copies, key=partial(_preference, home), reverse=True)
    differing = next((copy.path for copy in others if not _contains(best, copy)), "")
    return _with_differing_copy(best, differing)


def _preference(home: str, file: Unit) -> tuple[bool, int, bool, bool, bool, str]:
    """Rank a copy by its length and, between equals, by whether Codex would open it."""
    return (
        os.access(file.path, os.R_OK),
        _unpacked_size(file) if is_compressed(file) else file.size,
        is_named_by_codex(file.path),
        not is_archived(home, file.path),
        not is_compressed(file),
        file.path,
    )


# The home is looked over several times a second, and a Unit changes when its file does.
@lru_cache(4096)
def _unpacked_size(file: Unit) -> int:
    size = 0
    try:
        with open_jsonl(file.path) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                size += len(chunk)
    except OSError:
        return 0
    return size


@lru_cache(4096)
def _contains(whole: Unit, start: Unit) -> bool:
    """Return True if one file begins with all of another, and False if either cannot be read."""
    try:
        with open_jsonl(whole.path) as longer, open_jsonl(start.path) as shorter:
            return begins_with(longer, shorter)
    except OSError:
        return False
