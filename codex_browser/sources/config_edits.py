"""A change to one of an agent's files, shown before it is made and undone to the same bytes.

A file does not tell whether it, its folder or an empty `"hooks": {}` in it was there before we
came. So that much is noted in our state folder. No setting of the user's is copied there.
"""

import os
from collections.abc import Mapping
from contextlib import suppress

import platformdirs
from msgspec import Struct, field

from codex_browser.base import stored_file, system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, private_folder, staged

WHOLE_FILE = ""  # the place of a blank that was all of its file


class Edit(Struct, frozen=True):
    path: str
    before: str | None  # None where there is no file
    after: str | None
    remark: str = ""  # what the agent will do about it
    # The empty objects and lists that our entries now fill: the text of each, by its place.
    blanks: Mapping[str, str] = field(default_factory=dict)

    @property
    def changes(self) -> bool:
        return self.after != self.before

    def write(self) -> None:
        """Make the change. Raise if the file is no longer as it was when this was planned."""
        target = os.path.realpath(self.path)  # it may be a link into the user's dotfiles
        notes = _read_notes()
        try:
            if self.after is None:
                self._require_unchanged()
                os.unlink(self.path)
                _remove_folders(os.path.dirname(target), notes.folders)
            else:
                _create_folders(os.path.dirname(target), notes.folders)
                with staged(target, self.after.encode()) as draft:
                    self._require_unchanged()
                    if self.before is not None:
                        os.chmod(draft, os.stat(target).st_mode)
                    system.replace(draft, target)
        except OSError as error:
            raise BrowserError(f"Cannot write {self.path}: {error.strerror}.") from error
        except UnicodeError as error:
            raise BrowserError(f"Cannot write {self.path}: {error}.") from error
        notes.blanks.pop(target, None)
        if self.blanks:
            notes.blanks[target] = dict(self.blanks)
        _write_notes(notes)

    def _require_unchanged(self) -> None:
        if read_exactly(self.path) != self.before:
            raise BrowserError(f"{self.path} has changed meanwhile, so it is left alone.")


def read_exactly(path: str) -> str | None:
    """Return a file's text with its own line endings and byte order mark, or None if missing."""
    try:
        with open(path, encoding="utf-8", newline="") as file:
            return file.read()
    except FileNotFoundError:
        return None
    except (OSError, ValueError) as error:
        raise BrowserError(f"Cannot read {path}, so it is left alone: {error}") from error


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


def noted_blanks(path: str) -> dict[str, str]:
    """Return the `blanks` of the last edit of a file."""
    if not os.path.exists(path):
        return {}
    return _read_notes().blanks.get(os.path.realpath(path), {})


class _Notes(Struct, frozen=True):
    blanks: dict[str, dict[str, str]] = field(default_factory=dict)  # by the file's real path
    folders: set[str] = field(default_factory=set)  # those that we created


def _notes_path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "edits.json")


def _read_notes() -> _Notes:
    """Read the notes. Without them an undo still works, but also drops what was empty before."""
    try:
        return stored_file.load(_notes_path(), _Notes)
    except (OSError, ValueError):
        return _Notes()


def _write_notes(notes: _Notes) -> None:
    path = _notes_path()
    with suppress(OSError, UnicodeError):  # the edit itself is made
        if notes.blanks or notes.folders:
            private_folder(os.path.dirname(path))
            stored_file.save(path, notes)
        else:
            os.unlink(path)


def _create_folders(folder: str, created: set[str]) -> None:
    if not os.path.isdir(folder):
        _create_folders(os.path.dirname(folder), created)
        os.mkdir(folder, 0o700)
        created.add(folder)


def _remove_folders(folder: str, created: set[str]) -> None:
    """Remove a folder and those above it, as far as we created them and they are empty."""
    with suppress(OSError):
        while folder in created:
            os.rmdir(folder)
            created.remove(folder)
            folder = os.path.dirname(folder)
