"""Giving a home that has moved the data folder that it had before.

Usually that is one rename. If the home has a folder already, the old one is merged into it, by
steps that each can be repeated. The old folder is first recorded as the home's, and that record
goes last, so the next run finishes what a kill cut short.
"""

import itertools
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, file_begins_with, private_folder, same_file
from codex_browser.base.moves import read_moves, remember_move
from codex_browser.catalogue.data_folders import (
    OWNER_FILE,
    FormerFolders,
    Owner,
    other_folders,
    read_owner,
    was_copied,
    with_vault_home,
    write_owner,
)
from codex_browser.catalogue.kept import KeptCopies
from codex_browser.catalogue.own_labels import OwnLabels
from codex_browser.model import Home
from codex_browser.sources import registry


def follow_homes(homes: Sequence[Home]) -> list[str]:
    """Bring along the data of those homes that have moved. Return what went wrong, if anything."""
    if any(home.sample for home in homes):
        return []
    homes = with_vault_home(homes)
    folders = other_folders(homes)
    problems = []
    for home in homes:
        try:
            for folder in FormerFolders(home).among(folders):
                _take_over(folder, home)
                folders.remove(folder)
        except (BrowserError, OSError) as error:
            problem = f"Pins, tags and trash from before {home.path} moved may be missing."
            problems.append(f"{problem} {log.describe(error)}")
    return problems


def pins_left_behind(home: Home) -> set[str]:
    """Return the pins that have not followed a home, as on a full disk. Raise if unreadable."""
    pinned: set[str] = set()
    if not home.sample:
        for folder in FormerFolders(home).among(other_folders([home])):
            pinned |= OwnLabels(replace(home, data=str(folder))).read().pinned
    return pinned


def _take_over(folder: Path, home: Home) -> None:
    target = Path(home.data)
    with exclusively(str(folder.parent / "homes.lock")):
        if not folder.exists():  # another instance was quicker
            return
        owner = read_owner(folder)
        if owner and was_copied(folder, owner):
            _remember_user_folder(owner)
        write_owner(folder, home, owner, owner.sample if owner else ())
        if os.path.lexists(target):
            _merge(folder, home)
        else:
            folder.rename(target)


def _remember_user_folder(owner: Owner) -> None:
    """Take the repositories to have come along, where all of `~` has another name now."""
    old = owner.user_folder
    if not os.path.isdir(old) and read_moves().follow(old) == old:
        with suppress(BrowserError):  # the pins matter more, and `moved` says what is wrong
            remember_move(old, os.path.realpath(os.path.expanduser("~")))


def _merge(folder: Path, home: Home) -> None:
    from codex_browser.handoffs.project_folders import owner_of  # no start needs it

    target = Path(home.data)
    earlier = replace(home, data=str(folder))
    for name in ("labels.json", "marks", "kept", "trash", "vault"):
        _resolve_links(folder / name, target / name)
    OwnLabels(home).take_in(OwnLabels(earlier))
    if (folder / "kept").exists():
        copies = KeptCopies(registry.open_source(home))
        with copies.locked():
            copies.take_in(KeptCopies(registry.open_source(earlier)))
    for project in folder.glob("vault/*/"):
        place = target / "vault" / project.name
        owners = [owner_of(project), owner_of(place)]
        is_namesake = None not in owners and owners[0] != owners[1]
        _move_into(project, _free_name(place) if is_namesake else place)
    for name in ("labels.json", "labels.json.lock"):
        (folder / name).unlink(missing_ok=True)
    for name in ("marks", "kept", "states", "link", "plugin"):  # merged, or made anew when needed
        shutil.rmtree(folder / name, ignore_errors=True)
    for path in sorted(folder.iterdir()):
        if path.name != OWNER_FILE:
            _move_into(path, target / path.name)
    (folder / OWNER_FILE).replace(target / OWNER_FILE)
    folder.rmdir()


def _resolve_links(path: Path, place: Path) -> None:
    """Leave no link at `path`, since merging would empty what it leads to, such as one's notes."""
    _drop_second_name(path, place)
    link = path.with_name(f"{path.name}.link")
    if path.is_symlink() and not os.path.lexists(place):
        path.rename(place)
    elif path.is_symlink() and path.is_dir():
        path.rename(link)
    if link.is_symlink():
        shutil.copytree(link, path, symlinks=True, dirs_exist_ok=True)
        link.unlink()


def _drop_second_name(path: Path, place: Path) -> None:
    """Where a link makes the two one, remove that link."""
    if path.exists() and same_file(path, place):
        if place.is_symlink():
            place.unlink()
        elif path.is_symlink():
            path.unlink()


def _move_into(path: Path, place: Path) -> None:
    """Move a file or a folder. A different file that is there already stays beside it.

    A file that is only the start of the other was cut short by a copy, or has grown since.
    """
    private_folder(str(place.parent))
    _drop_second_name(path, place)
    if not os.path.lexists(path):
        return
    are_files = path.is_file() and place.is_file()
    if not os.path.lexists(place):
        shutil.move(path, place)
    elif path.is_dir() and place.is_dir() and not path.is_symlink():
        for child in sorted(path.iterdir()):
            _move_into(child, place / child.name)
        path.rmdir()
    elif are_files and file_begins_with(place, path):
        path.unlink()
    elif are_files and file_begins_with(path, place):
        shutil.move(path, place)
    else:
        shutil.move(path, _free_name(place))


def _free_name(place: Path) -> Path:
    names = (place.with_stem(f"{place.stem}-{number}") for number in itertools.count(2))
    return next(name for name in names if not os.path.lexists(name))
