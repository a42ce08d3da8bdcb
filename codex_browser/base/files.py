"""Files: reading text, and writing our own, owner-only and whole or not at all."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from codex_browser.base import system

APP_NAME = "codex-browser"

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
    draft = f"{path}.{os.urandom(4).hex()}.tmp"
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.writelines([data] if isinstance(data, bytes) else data)
            file.flush()
            os.fsync(file.fileno())
        yield draft
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft)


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
