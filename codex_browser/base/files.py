"""Files: reading, copying and comparing them, and writing our own, owner-only and atomically."""

import errno
import os
import re
import shutil
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from typing import BinaryIO

from codex_browser.base import system
from codex_browser.base.errors import BrowserError

APP_NAME = "codex-browser"
ABANDONED_SECONDS = 60  # nobody is still writing a temporary copy that is idle for so long
# Never digits alone, which may be the date in the name of a user's file.
_DRAFT_ENDING = re.compile(r"\.(?!\d{8})[0-9a-f]{8}\.tmp$")

Content = bytes | Iterable[bytes]


def read_text(path: str | os.PathLike[str], errors: str = "strict") -> str:
    """Read a file that a person may have saved, dropping any byte order mark."""
    with open(path, encoding="utf-8-sig", errors=errors) as file:
        return file.read()


def same_file(one: str | os.PathLike[str], other: str | os.PathLike[str]) -> bool:
    """Return whether two paths name one file or folder, whether or not it exists."""
    if os.path.exists(one) and os.path.exists(other):
        return os.path.samefile(one, other)
    return os.path.realpath(one) == os.path.realpath(other)


def full_path(path: str) -> str:
    """Return a typed path as an absolute one, with `~` expanded."""
    return os.path.abspath(os.path.expanduser(path))


def with_tilde(path: str) -> str:
    """Return a path as a person would type it. `full_path` undoes this."""
    home = os.path.expanduser("~")
    return "~" + path.removeprefix(home) if path.startswith(home + os.sep) else path


def folder_bytes(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.stat(os.path.join(parent, name)).st_size
    return total


def private_folder(path: str) -> str:
    """Create a folder, and any that are missing above it, for the owner alone."""
    if not os.path.isdir(path):
        private_folder(os.path.dirname(os.path.abspath(path)))
        os.makedirs(path, 0o700, exist_ok=True)
    return path


def current_directory() -> str:
    """Return the current directory, by the shell's name for it if it has been removed."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.environ.get("PWD") or os.sep


def replace_file(path: str, data: Content) -> None:
    with staged(path, data) as draft:
        system.replace(draft, path)


def append_line(path: str | os.PathLike[str], line: bytes) -> None:
    """Add to another program's file. Half a line would spoil the next one that it adds."""
    with open(path, "ab+", buffering=0) as file:
        file.seek(max(0, file.tell() - 1))
        separator = b"" if file.read(1) in (b"", b"\n") else b"\n"
        data = separator + line + b"\n"
        if (written := file.write(data)) < len(data):
            file.truncate(file.tell() - written)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(path))


def create_file(path: str, data: Content) -> None:
    """Create a file. Raise FileExistsError rather than overwrite one."""
    os.close(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
    try:
        replace_file(path, data)
    except BaseException:
        os.unlink(path)
        raise


def create_numbered(stem: str, suffix: str, data: Content) -> str:
    """Create `stem` + `suffix`, or the first of `stem-2`, `stem-3`… that is free."""
    private_folder(os.path.dirname(stem))
    number = 1
    while True:
        path = f"{stem}{f'-{number}' if number > 1 else ''}{suffix}"
        with suppress(FileExistsError):
            create_file(path, data)
            return path
        number += 1


def slug(text: str, fallback: str, allowed: str = r"\w") -> str:
    """Turn any text into part of a file name."""
    return re.sub(f"[^{allowed}]+", "-", text.lower())[:50].strip("-") or fallback


@contextmanager
def staged(path: str, data: Content) -> Iterator[str]:
    """Write a temporary copy beside `path`, and remove it afterwards unless it was moved."""
    folder, name = os.path.split(path)
    remove_drafts(folder, f"{name}.", ABANDONED_SECONDS)
    draft = f"{path}.d{os.urandom(4).hex()[1:]}.tmp"  # the letter tells it from a date
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


def remove_drafts(folder: str | os.PathLike[str], prefix: str = "", idle_seconds: int = 0) -> None:
    """Remove the temporary copies that `staged` left in a folder when it was killed.

    Where another process may be writing one, pass how long it must have been left alone.
    """
    for path in drafts_in(folder, prefix):
        with suppress(OSError):
            if not idle_seconds or time.time() - os.lstat(path).st_mtime > idle_seconds:
                os.unlink(path)


def drafts_in(folder: str | os.PathLike[str], prefix: str = "") -> list[str]:
    """Return the paths of the temporary copies in a folder, some of which may be in use."""
    try:
        names = os.listdir(folder or os.curdir)
    except OSError:
        return []
    drafts = (name for name in names if name.startswith(prefix) and _DRAFT_ENDING.search(name))
    return [os.path.join(folder, name) for name in drafts]


@contextmanager
def exclusively(path: str, on_wait: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Hold a lock that other instances respect, and that a killed process lets go of."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        if not system.lock(descriptor):
            on_wait()
            system.lock(descriptor, wait=True)
        try:
            yield
        finally:
            system.unlock(descriptor)
    finally:
        os.close(descriptor)


def require_inside(names: Collection[str]) -> None:
    """Raise unless each path from a manifest stays in the folder that it is relative to.

    A path below another one is refused too, since that other one could be made as a link.
    """
    for name in names:
        if not isinstance(name, str) or "\0" in name:
            raise BrowserError(f"Its saved copy names a file that cannot exist: {name!r}.")
    paths = {PurePath(name) for name in names}
    for path in paths:
        leaves = path.anchor or ".." in path.parts or not path.parts
        if leaves or not paths.isdisjoint(path.parents):
            raise BrowserError(f"Its saved copy names a file outside the home: {path}.")


def duplicate(source: Path, target: Path) -> None:
    """Hard-link a file, which takes no room and catches a last append, or else copy it."""
    private_folder(str(target.parent))
    try:
        os.link(source.resolve(), target)
    except FileExistsError:
        raise
    except OSError:
        draft = target.with_name(f"{target.name}.tmp")
        try:
            shutil.copy2(source, draft)
            system.flush(draft)
            draft.rename(target)
        finally:
            draft.unlink(missing_ok=True)


def begins_with(whole: BinaryIO, start: BinaryIO) -> bool:
    """Return whether one stream begins with all of another."""
    while chunk := start.read(2**16):
        if whole.read(len(chunk)) != chunk:
            return False
    return True


def file_begins_with(whole: os.PathLike[str], start: os.PathLike[str]) -> bool:
    """Compare two files' bytes as they are stored, compressed or not."""
    with open(whole, "rb") as one, open(start, "rb") as other:
        return begins_with(one, other)


def path_inside(root: Path, name: str) -> Path:
    """Join a name from a manifest to a folder. Raise if it leads outside."""
    require_inside([name])
    return root / name


def remove_file(root: Path, name: str) -> None:
    """Remove a file, and the folders that this leaves empty, whose names tell of the session."""
    path_inside(root, name).unlink(missing_ok=True)
    with suppress(OSError):
        for folder in Path(name).parents[:-1]:
            (root / folder).rmdir()


def is_current_copy(original: Path, copy: Path) -> bool:
    """Return whether a link or a copy is current. Both have their original's time."""
    theirs = original.stat()
    ours = copy.stat()
    return theirs.st_size == ours.st_size and theirs.st_mtime_ns == ours.st_mtime_ns


def is_missing(path: Path) -> bool:
    """Return whether a file is gone for certain, and not merely out of reach."""
    try:
        path.lstat()
    except OSError as error:
        return isinstance(error, FileNotFoundError)
    return False


def is_locked(path: str) -> bool:
    """Return whether a process holds a file's lock. Raise OSError if that cannot be told."""
    with suppress(FileNotFoundError), open(path, "rb") as lock:
        if not system.lock(lock.fileno(), shared=True):
            return True
        system.unlock(lock.fileno())
    return False


def names_in(folder: Path) -> list[str]:
    """Return the relative path of every file below a folder."""
    return [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
