"""Loading and saving our own JSON files. Each has a format number, and loads as a typed record."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar

import msgspec

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, private_folder, remove_drafts, replace_file

FORMAT = 1

T = TypeVar("T")
AnyPath = str | os.PathLike[str]


class OtherFormatError(ValueError):
    """The file has a format number that this release does not read."""


class NewerFormatError(BrowserError):
    """A later release wrote a `StoredFile`."""


def load(path: AnyPath, record_type: type[T]) -> T:
    """Read one of our files. Raise OSError if that fails, and ValueError if it is not valid."""
    with open(path, "rb") as file:
        data = file.read()
    try:
        fields = json.loads(data)  # unlike msgspec's parser, it takes a path that is not UTF-8
    except RecursionError as error:
        raise ValueError("it is nested too deeply") from error
    if not isinstance(fields, dict) or type(fields.get("format")) is not int:
        raise ValueError("it has no format number")
    if fields["format"] != FORMAT:
        raise OtherFormatError("it is from a newer release")
    return convert(fields, record_type)


def save(path: AnyPath, record: msgspec.Struct) -> None:
    """Write one of our files, whole or not at all."""
    fields = {"format": FORMAT, **msgspec.to_builtins(record, order="deterministic")}
    replace_file(os.fspath(path), json.dumps(fields, indent=2).encode() + b"\n")


def other_format(path: AnyPath) -> str:
    """Return what to tell the user of an `OtherFormatError`."""
    return f"{path} has a format other than {FORMAT}. A newer release may read it."


def convert(value: object, wanted: type[T] | Any, advice: str | None = None) -> T:
    """Return the value as the wanted type. Raise ValueError, with the advice if there is any."""
    try:
        converted: T = msgspec.convert(value, wanted)
    except msgspec.ValidationError as error:
        raise ValueError(advice or str(error)) from error
    return converted


Record = TypeVar("Record", bound=msgspec.Struct)


class StoredFile(Generic[Record]):
    """A file that is read often, and parsed again only when it changes."""

    def __init__(self, path: str, empty: Record) -> None:
        """`empty` stands for a file that is not there."""
        self.path = path
        self._empty = empty
        self._cached: tuple[object, Record] = (None, empty)  # with the file's version

    def read(self) -> Record:
        """Return the record, and load it only if the file has changed."""
        version = self._version()
        known, record = self._cached
        if version != known:
            record = self.load()
            self._cached = (version, record)
        return record

    def load(self) -> Record:
        """Read the file. Raise if it is not understood, so that it is never written over."""
        try:
            return load(self.path, type(self._empty))
        except OSError as error:
            is_absent = isinstance(error, FileNotFoundError | NotADirectoryError)
            if is_absent and not os.path.islink(self.path):
                return self._empty
            raise BrowserError(f"Cannot read {self.path}: {error.strerror}.") from error
        except OtherFormatError as error:
            raise NewerFormatError(f"{self.path} is from a newer codex-browser.") from error
        except ValueError as error:
            raise BrowserError(f"{self.path} is damaged. Mend it, or remove it.") from error

    def write(self, record: Record) -> None:
        save(self.path, record)

    def update(self, change: Callable[[Record], Record]) -> Record:
        """Load, change and write the record under a lock, and return the new one."""
        with self.locked():
            record = change(self.load())
            self.write(record)
        return record

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other writers out, and clear away what a killed one left."""
        folder, name = os.path.split(self.path)
        try:
            private_folder(folder)
            with exclusively(f"{self.path}.lock"):
                remove_drafts(folder, f"{name}.")
                yield
        except OSError as error:
            raise BrowserError(f"Cannot write {self.path}: {error.strerror}.") from error

    def _version(self) -> object:
        try:
            stat = os.stat(self.path)
        except OSError as error:
            return error.errno
        return stat.st_ino, stat.st_size, stat.st_ctime_ns
