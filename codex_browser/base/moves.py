"""The folders that have moved since sessions ran in them."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress

import platformdirs
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME
from codex_browser.base.recorded_paths import is_within, pure_path
from codex_browser.base.stored_file import StoredFile


class Move(Struct, frozen=True):
    old: str  # which may be a path of another operating system
    new: str
    time: float = 0  # when it was remembered


class Moves(Struct, frozen=True):
    """The contents of moves.json, which is a stored format."""

    moves: tuple[Move, ...] = ()  # the earliest first

    def follow(self, path: str, since: float = 0) -> str:
        """Return where a path is now."""
        for move in self.route(path, since):
            path = rebased(path, move.old, move.new)
        return path

    def route(self, path: str, since: float = 0) -> list[Move]:
        """Return the moves that took a path along: the most specific, and then any later ones.

        `since` is when the path was recorded. What was made in a folder after it had moved
        belongs to the folder that has taken its place.
        """
        route = []
        pending: Sequence[Move] = self.moves
        while fitting := _fitting(pending, path, since):
            move = max(fitting, key=lambda move: len(move.old))
            path = rebased(path, move.old, move.new)
            pending = pending[pending.index(move) + 1 :]
            route.append(move)
        return route

    def former(self, path: str) -> list[str]:
        """Return the paths that a place may have had before."""
        paths = [path]
        for move in reversed(self.moves):
            earlier = [rebased(p, move.new, move.old) for p in paths if is_within(p, move.new)]
            paths = list(dict.fromkeys([*paths, *earlier]))
        return paths[1:]

    def latest_of(self, old: str) -> Move | None:
        return next((move for move in reversed(self.moves) if move.old == old), None)

    def with_move(self, move: Move, is_another_folder: bool) -> "Moves":
        """Add a move. It corrects the latest from that place, unless that one still counts."""
        moves = list(self.moves)
        if earlier := self.latest_of(move.old):
            routes = [(known.old, known.new) for known in moves[-2:]]
            is_repeated = routes == [(move.old, move.new), (move.new, move.old)]
            came_back = self.follow(move.old) == move.old
            if is_repeated or not (came_back or is_another_folder):
                moves.remove(earlier)
        return Moves((*moves, move))


def _fitting(moves: Sequence[Move], path: str, since: float) -> list[Move]:
    """Return the moves that may have taken along what was at this path at that time."""
    fitting = [move for move in moves if is_within(path, move.old)]
    latest = {move.old: move for move in fitting}
    return [
        move
        for move in fitting
        if since <= move.time or (move is latest[move.old] and not os.path.isdir(path))
    ]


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


def remember_move(old: str, new: str, is_another_folder: bool = False) -> Moves:
    """Remember a move. One to itself forgets every move of that folder.

    `is_another_folder` says that it is not the folder that left this place before.
    """
    for path in (old, new):
        if path != path.encode(errors="replace").decode():  # the index could not hold it
            raise BrowserError(f"{path!r} cannot be remembered, since its name is not UTF-8.")

    def changed(known: Moves) -> Moves:
        if old == new:
            return Moves(tuple(move for move in known.moves if move.old != old))
        return known.with_move(Move(old, new, time.time()), is_another_folder)

    return _file().update(changed)
