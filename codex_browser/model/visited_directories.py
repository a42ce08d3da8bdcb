"""The directories that a session went to, as far as its record shows them."""

import os
import posixpath
import re
from collections.abc import Iterable

from codex_browser.model.entries import ToolCall
from codex_browser.model.turns import Turn

_READ_CHARACTERS = 1000  # of a call; the rest of a long one is a file's text
_ENTERS = re.compile(r"""(?:\bcd|\bpushd|\bgit -C) +(?:"([^"\n]+)"|'([^'\n]+)'|([^\s;&|)]+))""")
_OUTSIDE_PATH = re.compile(r"""(?<![^\s"'=(])(?:~|\$HOME|\.\.)?/[\w.][^\s"'`;&|<>(){}*,:\\]*""")
_DIRECTORY_OR_FILE = re.compile(r"(.+)/[^/]+\.\w{1,5}")


def named_directories(calls: Iterable[ToolCall], cwd: str | None) -> set[str]:
    """Return the directories that calls ran in, entered, or named by a path from outside `cwd`."""
    named = set()
    for call in calls:
        if call.directory:
            named.add(call.directory)
        base = call.directory or cwd or ""
        text = call.title[:_READ_CHARACTERS]
        if call.kind == "command":
            for spellings in _ENTERS.findall(text):
                named.add(_resolved("".join(spellings), base))
        if "/" in text:
            for path in _OUTSIDE_PATH.findall(text):
                named.add(_without_file(_resolved(path, base)))
    return named - {cwd}


def _resolved(path: str, base: str) -> str:
    path = path.replace("$HOME", "~", 1)
    if path.startswith("~/"):
        path = os.path.expanduser(path)
    return posixpath.normpath(posixpath.join(base, path))


def _without_file(path: str) -> str:
    """Drop a last name that has an extension, unless there is such a folder."""
    match = _DIRECTORY_OR_FILE.fullmatch(path)
    return match[1] if match and not os.path.isdir(path) else path


def visited_directories(turns: Iterable[Turn], cwd: str | None) -> set[str]:
    """Return every directory besides `cwd` that some turns ran in, named or changed files in."""
    visited: set[str] = set()
    for turn in turns:
        for passage in turn.passages:
            base = passage.cwd or cwd or ""
            visited.add(base)
            visited.update(passage.visited)
            for path in passage.changed:
                visited.add(_folder_of(path, base))
    return visited - {"", cwd}


def _folder_of(path: str, base: str) -> str:
    if re.match(r"[A-Za-z]:|\\\\", path):  # from Windows
        return re.sub(r"[\\/][^\\/]*$", "", path)
    return posixpath.dirname(posixpath.normpath(posixpath.join(base, path)))
