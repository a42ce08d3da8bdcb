"""Where transcripts lie, and what their paths say."""

import os
import re
from collections.abc import Iterator

from codex_browser.ids import UUID, id_from_name, valid_id
from codex_browser.model import Unit

_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_SUBAGENT_PREFIX = "agent-"
_LONGEST_SLUG = 200


def as_unit(key: str, path: str, stat: os.stat_result) -> Unit:
    # With the mode, a file is read again once it is made readable.
    version = f"{stat.st_ino} {stat.st_mode} {stat.st_mtime_ns}"
    return Unit(key, version, path, stat.st_size, stat.st_mtime)


def inode_of(unit: Unit) -> str:
    return unit.version.partition(" ")[0]


def find_transcripts(projects: str, problems: list[str]) -> Iterator[Unit]:
    """Each under its path within `projects`. What cannot be looked at is added to `problems`."""
    for entry in _transcript_entries(projects, problems):
        key = entry.path[len(projects) + 1 :]
        if _NOT_TEXT.search(key):
            problems.append(f"{entry.path!r}: its name is not text")
            continue
        try:
            yield as_unit(key, entry.path, os.stat(entry.path))
        except FileNotFoundError:  # deleted meanwhile
            continue
        except OSError as error:
            problems.append(f"{entry.path}: {error.strerror}")


def _transcript_entries(projects: str, problems: list[str]) -> Iterator[os.DirEntry[str]]:
    for project in _entries(projects, problems):
        for entry in _entries(project.path, problems):
            if _is_transcript(entry):
                yield entry
            else:
                yield from _subagents(os.path.join(entry.path, "subagents"), problems)


def _subagents(folder: str, problems: list[str]) -> Iterator[os.DirEntry[str]]:
    for entry in _entries(folder, problems):
        if entry.is_dir(follow_symlinks=False):
            yield from _subagents(entry.path, problems)
        elif is_subagent(entry.name) and _is_transcript(entry):
            yield entry


def _entries(folder: str, problems: list[str]) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError as error:
        absent = isinstance(error, FileNotFoundError | NotADirectoryError)
        # A link that leads nowhere is what a disk that is not mounted looks like.
        if not absent or (os.path.islink(folder) and not os.path.exists(folder)):
            problems.append(f"{folder}: {error.strerror}")
        return []


def _is_transcript(entry: os.DirEntry[str]) -> bool:
    # "._" is where macOS keeps a file's attributes on a foreign disk.
    return entry.name.endswith(".jsonl") and not entry.name.startswith("._") and entry.is_file()


def is_subagent(path: str) -> bool:
    return os.path.basename(path).startswith(_SUBAGENT_PREFIX)


def id_in_name(path: str) -> str:
    """Always a valid id, whatever the file is called. Sync tools add words to a copy's name."""
    stem = os.path.basename(path).removesuffix(".jsonl")
    if found := UUID.search(stem):
        return found[0]
    return valid_id(stem.removeprefix(_SUBAGENT_PREFIX)) or id_from_name(stem)


def project_folder(unit: Unit) -> str:
    return unit.path.removesuffix(unit.key) + unit.key.partition(os.sep)[0]


def owner_in_path(unit: Unit) -> str | None:
    """The session in whose folder a subagent's transcript lies."""
    parts = unit.key.split(os.sep)
    return valid_id(parts[1]) if len(parts) > 2 else None


def is_project_of(folder: str, cwd: str) -> bool:
    """Whether Claude Code would keep there the sessions that start in `cwd`."""
    # It replaces UTF-16 units, of which an emoji has two.
    slug = re.sub("[^A-Za-z0-9]", lambda found: "--" if found[0] > "\uffff" else "-", cwd)
    return os.path.basename(folder)[:_LONGEST_SLUG] == slug[:_LONGEST_SLUG]
