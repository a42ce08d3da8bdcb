"""A small JSON file of ours with a format number, which is read again only when it changes."""

import os
from typing import Generic, Protocol, TypeVar

import msgspec

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import replace_file


class Versioned(Protocol):
    @property
    def format(self) -> int: ...


class _Header(msgspec.Struct, frozen=True):
    format: int


class NewerFormatError(BrowserError):
    """A later release wrote the file."""


Record = TypeVar("Record", bound=Versioned)


class StoredFile(Generic[Record]):
    def __init__(self, path: str, empty: Record) -> None:
        """`empty` stands for a file that is not there, and has the format that we write."""
        self.path = path
        self._empty = empty
        self._cached: tuple[object, Record] = (None, empty)  # with the file's version

    def read(self) -> Record:
        """Like `load`, but quick while the file stays the same."""
        version = self._version()
        known, record = self._cached
        if version != known:
            record = self.load()
            self._cached = (version, record)
        return record

    def load(self) -> Record:
        """Read the file. Raise if it is not understood, so that it is never written over."""
        try:
            with open(self.path, "rb") as file:
                data = file.read()
            if msgspec.json.decode(data, type=_Header).format > self._empty.format:
                raise NewerFormatError(f"{self.path} is from a newer codex-browser.")
            return msgspec.json.decode(data, type=type(self._empty))
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
            if is_absent and not os.path.islink(self.path):
                return self._empty
            raise BrowserError(f"Cannot read {self.path}: {error.strerror}.") from error
        except (msgspec.DecodeError, ValueError) as error:
            raise BrowserError(f"{self.path} is damaged. Mend it, or remove it.") from error

    def write(self, record: Record) -> None:
        replace_file(self.path, msgspec.json.encode(record, order="deterministic"))

    def _version(self) -> object:
        try:
            stat = os.stat(self.path)
        except OSError as error:
            return error.errno
        return stat.st_ino, stat.st_size, stat.st_ctime_ns
