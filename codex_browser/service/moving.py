"""Recording that a folder has moved, so that the sessions that ran in it follow."""

import os

from codex_browser.base.display import iso
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.base.files import current_directory, full_path
from codex_browser.base.moves import Move, Moves, known_moves, read_moves, remember_move
from codex_browser.base.recorded_paths import is_absolute, is_within, pure_path
from codex_browser.changes.moved_repositories import has_its_commits, move_to
from codex_browser.manage.moved_homes import follow_homes
from codex_browser.model import Session, Transcript
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser


def is_lost(session: Session) -> bool:
    """Return whether a session's directory is gone, so that it may have moved."""
    return session.cwd is not None and not os.path.isdir(session.cwd)


def likely_move(transcript: Transcript) -> Move | None:
    """Return the move to the current repository, if that has the commits of a lost session."""
    directory = current_directory()
    if is_lost(transcript.session) and has_its_commits(transcript, directory):
        return move_to(transcript, directory)
    return None


def evidence(move: Move) -> str:
    return f"{move.old} is gone, and {move.new} has this session's commits."


def remember_for(browser: Browser, transcript: Transcript, directory: str) -> Move:
    """Remember that a lost session's repository is now in this directory."""
    move = move_to(transcript, _existing_folder(directory))
    return remember(browser, move.old, move.new).latest_of(move.old) or move


def remember(browser: Browser, old: str, new: str) -> Moves:
    """Remember a move, and apply it to the sessions and the homes. `old == new` forgets it."""
    is_forgetting = old == new
    old = _recorded_path(old)
    new = old if is_forgetting else _existing_folder(new)
    if not pure_path(old).name:
        raise UsageError(f"{old} cannot have moved. Name a folder below it.")
    moves = remember_move(old, new, _is_another_folder(browser, old, new))
    for problem in follow_homes([*browser.scope.homes, *browser.scope.others]):
        browser.observer.warn(problem)
    browser.update()
    return moves


def _is_another_folder(browser: Browser, old: str, new: str) -> bool:
    """Return whether sessions have started in a place since a folder left it for elsewhere."""
    earlier = read_moves().latest_of(old)
    if earlier is None or new in (old, earlier.new):
        return False
    browser.update()
    later = [session for session in browser.sessions.values() if session.created_at > earlier.time]
    return any(is_within(session.recorded_cwd or "", old) for session in later)


def _recorded_path(text: str) -> str:
    """Spell a folder as sessions recorded it, which may have been on another operating system."""
    if not text.strip():
        raise UsageError("Name the folder's old path.")
    path = os.path.expanduser(text)
    is_foreign = is_absolute(path) and not os.path.isabs(path)
    return str(pure_path(path if is_foreign else os.path.abspath(path)))


def _existing_folder(text: str) -> str:
    path = full_path(text)
    if not (text.strip() and os.path.isdir(path)):
        raise BrowserError(f"“{text}” is not a folder.")
    return os.path.realpath(path)


def sessions_moved(browser: Browser, move: Move) -> int:
    """Count the sessions that a move has taken along."""
    moves = known_moves()
    count = 0
    for session in browser.sessions.values():
        if session.moved_from:
            count += move in moves.route(session.moved_from, session.created_at)
    return count


def move_json(browser: Browser, move: Move) -> Json:
    return {
        "old": move.old,
        "new": move.new,
        "remembered_at": iso(move.time),
        "sessions": sessions_moved(browser, move),
    }
