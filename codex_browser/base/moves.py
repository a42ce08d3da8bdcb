"""The folders that have moved since sessions ran in them."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import platformdirs
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, exclusively, private_folder
from codex_browser.base.paths import pure_path
from codex_browser.base.stored_file import StoredFile


class Move(Struct, frozen=True):
    old: str  # which may be a path of another operating system
    new: str
    time: float = 0  # when it was remembered


class Moves(Struct, frozen=True):
    """The contents of moves.json, which is a stored format."""

    moves: tuple[Move, ...] = ()  # the earliest first

    def follow(self, path: str, since: float = 0) -> str:
        """Return where a path is now. The most specific move applies, and then any later ones.

        `since` is when the path was recorded. What was made in a folder after it had moved
        belongs to the folder that has taken its place.
        """
        pending: Sequence[Move] = self.moves
        while fitting := [move for move in pending if _applies(move, path, since)]:
            move = max(fitting, key=lambda move: len(move.old))
            path = rebased(path, move.old, move.new)
            pending = pending[pending.index(move) + 1 :]
        return path

    def former(self, path: str) -> list[str]:
        """Return the paths that a place may have had before."""
        paths = [path]
        for move in reversed(self.moves):
            paths += [rebased(p, move.new, move.old) for p in paths if is_below(p, move.new)]
        return paths[1:]


def _applies(move: Move, path: str, since: float) -> bool:
    return is_below(path, move.old) and not (since > move.time and os.path.isdir(path))


def is_below(path: str, folder: str) -> bool:
    return pure_path(path).is_relative_to(pure_path(folder))


def rebased(path: str, old: str, new: str) -> str:
    """Return the path that is to `new` what this one is to `old`."""
    return str(pure_path(new).joinpath(*pure_path(path).relative_to(pure_path(old)).parts))


def _file() -> StoredFile[Moves]:
    return StoredFile(os.path.join(platformdirs.user_data_dir(APP_NAME), "moves.json"), Moves())


def read_moves() -> Moves:
    """Return the remembered moves. Raise if they cannot be read."""
    return _file().load()


def known_moves() -> Moves:
    """Return the remembered moves, or none if they cannot be read, which `doctor` reports."""
    with suppress(BrowserError):
        return read_moves()
    return Moves()


def remember_move(old: str, new: str) -> Moves:
    """Remember a move, in place of any earlier one of that folder. One to itself only forgets."""
    file = _file()
    try:
        private_folder(os.path.dirname(file.path))
        with exclusively(f"{file.path}.lock"):
            moves = [move for move in file.load().moves if move.old != old]
            if old != new:
                moves.append(Move(old, new, time.time()))
            remembered = Moves(tuple(moves))
            file.write(remembered)
    except OSError as error:
        raise BrowserError(f"Cannot write {file.path}: {error.strerror}.") from error
    return remembered
