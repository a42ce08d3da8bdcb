"""Where Claude Code keeps transcripts and long outputs, and what their paths say."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from glob import escape, glob
from io import TextIOWrapper
from pathlib import PureWindowsPath

from codex_browser.base.ids import UUID, id_from_name, valid_id
from codex_browser.model import Unit
from codex_browser.sources.json_values import MAX_RECORD_BYTES
from codex_browser.sources.jsonl import open_jsonl

# Within the home's `projects` folder.
TRANSCRIPTS = ("*/*.jsonl", "*/*/subagents/**/agent-*.jsonl")

_SUBAGENT_PREFIX = "agent-"
_LONGEST_SLUG = 200


def is_subagent(path: str) -> bool:
    return os.path.basename(path).startswith(_SUBAGENT_PREFIX)


def id_in_name(path: str) -> str:
    """Return a valid id, whatever the file is called. Sync tools add words to a copy's name."""
    stem = os.path.basename(path).removesuffix(".jsonl")
    if match := UUID.search(stem):
        return match[0]
    return valid_id(stem.removeprefix(_SUBAGENT_PREFIX)) or id_from_name(stem)


def project_folder(unit: Unit) -> str:
    return unit.path.removesuffix(unit.key) + unit.key.partition(os.sep)[0]


def owner_in_path(unit: Unit) -> str | None:
    """Return the session in whose folder a subagent's transcript lies."""
    parts = unit.key.split(os.sep)
    return valid_id(parts[1]) if len(parts) > 2 else None


def is_project_of(folder: str, cwd: str) -> bool:
    """Return True if Claude Code keeps the sessions that start in `cwd` in this folder."""
    # It replaces UTF-16 units, of which an emoji has two.
    slug = re.sub("[^A-Za-z0-9]", lambda match: "--" if match[0] > "\uffff" else "-", cwd)
    return os.path.basename(folder)[:_LONGEST_SLUG] == slug[:_LONGEST_SLUG]


def read_long_output(unit: Unit, recorded_path: str) -> str | None:
    """Return an output that was saved beside a transcript, or None if it is gone.

    It is read only from the project's folder, since the home may have moved.
    """
    for file in _output_files(unit, PureWindowsPath(recorded_path)):  # takes either kind of slash
        if os.path.isfile(file) and not os.path.islink(file):
            with suppress(OSError), TextIOWrapper(open_jsonl(file), "utf-8", "replace") as stream:
                whole = stream.read(MAX_RECORD_BYTES)
                return f"{whole}\n(The rest is in {file})" if stream.read(1) else whole
    return None


def _output_files(unit: Unit, recorded: PureWindowsPath) -> Iterator[str]:
    """Yield where an output may be. A fork's stays with its source, which the path names."""
    project = project_folder(unit)
    owner = owner_in_path(unit) or id_in_name(unit.path)
    source = recorded.parent.parent.name
    for session in filter(valid_id, (owner, source)):
        yield os.path.join(project, session, "tool-results", recorded.name)
    if source != owner and not os.path.isdir(os.path.join(project, source)):
        # A deleted source has left it to its forks, and this may be a later fork of one.
        yield from glob(os.path.join(escape(project), "*", "tool-results", escape(recorded.name)))
