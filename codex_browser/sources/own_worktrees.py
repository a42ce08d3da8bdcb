"""The worktrees that we make, in which an agent may do no more than in the user's checkout.

Two things would otherwise get lost there. Settings files that are ignored, uncommitted or newer
than the worktree are copied in. Rules that name a path are repeated for the other folder at each
start, for which the worktree keeps a note of its checkout in its git directory.
"""

import codecs
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePath

import msgspec
import platformdirs
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, replace_file
from codex_browser.base.moves import known_moves
from codex_browser.base.repos import git_folder

_NOTE_FILE = "codex-browser.json"
_VERSION = 1


class _Note(Struct, frozen=True):
    version: int
    checkout: str


class Worktree(Struct, frozen=True):
    root: Path
    checkout: Path  # the top of the user's own, from which it was made


def globs_below(pattern: str, folder: Path) -> list[str]:
    """Return what an absolute glob matches within a folder, as relative globs. "" is all of it."""
    parts = PurePath(os.path.expanduser(pattern)).parts
    # The pattern may reach the folder through a link, as with a home that is one.
    for length in range(1, len(parts) + 1):
        start = Path(*parts[:length])
        if start.is_absolute() and Path(os.path.realpath(start)).is_relative_to(folder):
            parts = (*Path(os.path.realpath(start)).parts, *parts[length:])
            break
    return sorted(set(_remainders(parts, folder.parts)))


def _remainders(pattern: Sequence[str], folder: Sequence[str]) -> Iterator[str]:
    if not pattern or not folder:
        yield "/".join(pattern)
    elif pattern[0] == "**":
        yield from _remainders(pattern, folder[1:])
        yield from _remainders(pattern[1:], folder)
    elif pattern[0] == folder[0] or fnmatchcase(folder[0], pattern[0]):
        yield from _remainders(pattern[1:], folder[1:])


def register(root: str, checkout: str) -> Worktree:
    """Note which checkout a worktree was made from. If that is one of ours, note its checkout."""
    parent = worktree_at(checkout)
    origin = parent.checkout if parent else Path(checkout).resolve()
    # Unlike msgspec's, this encoder takes a path that is not UTF-8.
    note = json.dumps(msgspec.to_builtins(_Note(_VERSION, str(origin))))
    replace_file(str(_note_path(Path(root))), note.encode())
    return Worktree(Path(root).resolve(), origin)


def worktree_at(directory: str) -> Worktree | None:
    """Return the worktree of ours that holds a directory, if one does."""
    folders = git_folder(directory)
    if not folders or not (folders[0] / ".git").is_file():
        return None
    root = folders[0]
    path = _note_path(root)
    try:
        note = msgspec.convert(json.loads(path.read_bytes()), _Note)
        noted_at = path.stat().st_mtime
    except FileNotFoundError:
        return None
    except (OSError, ValueError, msgspec.ValidationError) as error:
        raise BrowserError(f"Cannot read {path}, which names your checkout: {error}") from error
    if note.version != _VERSION:
        raise BrowserError(f"{path} was written by a newer codex-browser.")
    return Worktree(root.resolve(), Path(known_moves().follow(note.checkout, noted_at)))


def _note_path(root: Path) -> Path:
    pointer = os.fsdecode((root / ".git").read_bytes())
    return root / pointer.removeprefix("gitdir:").strip() / _NOTE_FILE


# Settings files


class SettingsFiles(Struct, frozen=True):
    """The files in a project that decide what an agent may do."""

    names: Sequence[str] = ()  # files, and folders of them
    # What the agent writes over the opening brace of a settings file that has no `$schema`.
    schema_header: bytes = b""
    generated: Sequence[str] = ()  # files that it makes beside them as it starts

    def with_schema(self, name: str, content: bytes) -> bytes:
        """Return a file as the agent will leave it, once it has read it."""
        is_settings = name.endswith((".json", ".jsonc")) and name in self.names
        text = content.removeprefix(codecs.BOM_UTF8).lstrip()
        if self.schema_header and is_settings and text[:1] == b"{" and b'"$schema"' not in text:
            return self.schema_header + text[1:]
        return content

    def without_schema(self, content: bytes) -> bytes:
        if self.schema_header and content.startswith(self.schema_header):
            return b"{" + content.removeprefix(self.schema_header)
        return content

    def in_checkout(self, worktree: Worktree, folder: str = "") -> dict[str, bytes]:
        if not worktree.checkout.is_dir():
            raise BrowserError(f"{worktree.checkout} is gone, and its agent settings with it.")
        return self.read(worktree.checkout, folder)

    def read(self, root: Path, folder: str = "") -> dict[str, bytes]:
        """Return those that exist, by path from `root`, in `folder` and each one above it."""
        paths = []
        for parent in (Path(folder), *Path(folder).parents):
            for name in self.names:
                path = root / parent / name
                paths += [path, *path.glob("**/*")] if path.is_dir() else [path]
        try:
            files = filter(Path.is_file, paths)
            return {path.relative_to(root).as_posix(): path.read_bytes() for path in files}
        except OSError as error:
            raise BrowserError(f"Cannot read {error.filename}: {error.strerror}.") from error


def carry(worktree: Worktree, name: str, content: bytes | None) -> None:
    """Give a file in the worktree this content and the checkout's mode. None removes it."""
    path = worktree.root / name
    if not path.parent.resolve().is_relative_to(worktree.root):
        raise BrowserError(f"{name} cannot follow into {worktree.root}, where it is behind a link.")
    try:
        path.unlink(missing_ok=True)
        if content is not None:
            path.parent.mkdir(parents=True, exist_ok=True)
            replace_file(str(path), content)
            shutil.copymode(worktree.checkout / name, path)
    except OSError as error:
        raise BrowserError(f"Cannot copy {name} to {worktree.root}: {error.strerror}.") from error


def jobs_folder() -> Path:
    """Return the folder that holds every job, each with its worktree."""
    return Path(platformdirs.user_data_dir(APP_NAME), "jobs")
