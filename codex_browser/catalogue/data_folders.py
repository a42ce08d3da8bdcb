"""Which home a data folder belongs to, also after the home has moved.

A home's marks, copies, trash and vault are in a folder that is named after its real path. The
folder's `home.json` says which home that was, so that the home can be recognised in a new place:

- It is where the old one went: by a link, a remembered move, or a copy to another user's folder.
- Or it is seen for the first time, holds the old one's sessions, and the old one is gone.

A copy of a home is neither, since the original is still there.
"""

import os
import sqlite3
import time
import zlib
from collections.abc import Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path

from msgspec import Struct

from codex_browser.base import stored_file
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder, same_file
from codex_browser.base.ids import UUID
from codex_browser.base.moves import known_moves, rebased
from codex_browser.base.recorded_paths import is_within
from codex_browser.base.settings import read_settings
from codex_browser.catalogue.own_labels import Marks
from codex_browser.model import Home
from codex_browser.sources import registry
from codex_browser.sources.protocol import Source

OWNER_FILE = "home.json"
_USER_DATA = ("labels.json", "kept/manifest.json", "trash/*/manifest.json", "vault/*/*")
_FOLDER_NAMES = "*-" + "[0-9a-f]" * 8
_SAMPLE_SIZE = 20
_SAMPLE_SECONDS = 7 * 86_400  # well within the time after which agents sweep sessions


class Owner(Struct, frozen=True):
    """The contents of home.json, which is a stored format."""

    agent: str
    path: str  # the home's real path
    user_folder: str = ""  # `~` at that time
    data_folder: str = ""  # where this file was written, which tells that it was copied since
    sample: Sequence[str] = ()  # checksums of the keys of its latest units
    inodes: Sequence[str] = ()  # of each directory that has been the home, the present one last


def read_owner(folder: Path) -> Owner | None:
    with suppress(OSError, ValueError):
        return stored_file.load(folder / OWNER_FILE, Owner)
    return None


def write_owner(folder: Path, home: Home, earlier: Owner | None, sample: Sequence[str]) -> None:
    """Record that a folder is this home's."""
    inodes = list(earlier.inodes) if earlier else []
    inode = _inode(home.path)
    if inode in inodes:  # the home is back, so those that stood in for it were copies
        del inodes[inodes.index(inode) :]
    owner = Owner(
        agent=home.agent.name,
        path=os.path.realpath(home.path),
        user_folder=_user_folder(),
        data_folder=os.path.realpath(home.data),
        sample=sample,
        inodes=[*inodes, inode],
    )
    private_folder(str(folder))
    stored_file.save(folder / OWNER_FILE, owner)


def note_home(source: Source) -> None:
    """Update a home's home.json if it is missing, moved or a week old."""
    home = source.home
    folder = Path(home.data)
    owner = read_owner(folder)
    with suppress(OSError, BrowserError):  # browsing goes on where nothing can be written
        if owner and owner.sample and owner.data_folder == os.path.realpath(folder):
            age = time.time() - (folder / OWNER_FILE).stat().st_mtime
            if age < _SAMPLE_SECONDS:
                return
        if owner is None and (folder / OWNER_FILE).exists():  # a newer release may read it
            return
        units = sorted(source.units().units, key=lambda unit: -unit.modified)
        if units:
            write_owner(folder, home, owner, [_checksum(unit.key) for unit in units[:_SAMPLE_SIZE]])


def with_vault_home(homes: Sequence[Home]) -> list[Home]:
    """Add the default agent's usual home, which has everyone's vault even if it does not exist."""
    vault_home = registry.usual_home(registry.DRIVERS[0])
    by_folder = {home.data: home for home in homes}
    by_folder.setdefault(vault_home.data, vault_home)
    return list(by_folder.values())


def other_folders(homes: Sequence[Home]) -> list[Path]:
    """Return the data folders that none of these homes uses, by its name or through a link."""
    own = {Path(home.data) for home in homes}
    others = sorted(set(Path(homes[0].data).parent.glob(_FOLDER_NAMES)) - own)
    return [folder for folder in others if not any(same_file(folder, used) for used in own)]


def has_user_data(folder: Path) -> bool:
    return any(any(folder.glob(pattern)) for pattern in _USER_DATA)


def left_behind(homes: Sequence[Home]) -> dict[Path, str | None]:
    """Return the folders that hold something of a home that is gone, with its path if known."""
    folders = {}
    for folder in filter(has_user_data, other_folders(with_vault_home(homes))):
        owner = read_owner(folder)
        owner = owner or _owner_in_index(homes[0], folder.name)
        path = owner.path if owner else None
        if not (path and os.path.isdir(path)):
            folders[folder] = path
    return folders


class FormerFolders:
    """Finds the data folders that a home had before it moved."""

    def __init__(self, home: Home) -> None:
        self._home = home

    def among(self, folders: Sequence[Path]) -> list[Path]:
        own = []
        unknown = []
        for folder in folders:
            owner = read_owner(folder)
            if owner is None and has_user_data(folder):
                owner = self._owner_by_name(folder.name)
                if owner is None:
                    unknown.append(folder)
            if owner and owner.agent == self._home.agent.name and self._is_own(folder, owner):
                own.append(folder)
        return own or self._from_another_machine(unknown)

    def _is_own(self, folder: Path, owner: Owner) -> bool:
        place = owner.path
        if was_copied(folder, owner) and is_within(place, owner.user_folder):
            place = rebased(place, owner.user_folder, _user_folder())
        if same_file(place, self._home.path):
            return True
        if same_file(known_moves().follow(owner.path), self._home.path):
            return True
        if not self._is_new:
            return False
        is_gone = not os.path.isdir(place) or _inode(self._home.path) in owner.inodes
        return is_gone and self._has_sessions_of(folder, owner.sample)

    @cached_property
    def _is_new(self) -> bool:
        owner = read_owner(Path(self._home.data))
        return not (owner and owner.sample) and not has_user_data(Path(self._home.data))

    def _has_sessions_of(self, folder: Path, sample: Sequence[str] = ()) -> bool:
        """Return whether the home has a session that is sampled, marked or handed off there."""
        ids = _marked_sessions(folder)
        if self._home.agent == registry.DRIVERS[0].agent:  # only its homes have a vault
            ids += UUID.findall(" ".join(path.name for path in folder.glob("vault/*/handoffs/*")))
        keys = "\n".join(self._unit_keys)
        is_sampled = not set(sample).isdisjoint(map(_checksum, self._unit_keys))
        return is_sampled or any(session_id in keys for session_id in ids)

    @cached_property
    def _unit_keys(self) -> list[str]:
        return [unit.key for unit in registry.open_source(self._home).units().units]

    # The first two releases wrote no home.json.

    def _owner_by_name(self, name: str) -> Owner | None:
        """Find the path that a folder is named after: in its index, or among the likely ones."""
        if owner := _owner_in_index(self._home, name):
            return owner
        for path in self._possible_paths:
            if registry.folder_name(path) == name:
                return Owner(self._home.agent.name, path)
        return None

    @cached_property
    def _possible_paths(self) -> list[str]:
        driver = registry.driver_named(self._home.agent.name)
        named = [self._home.path, *driver.usual_homes()]
        with suppress(BrowserError):  # every command says what is wrong with them
            named += read_settings().homes
        if driver.in_profile:
            named.append(os.path.join("~", driver.in_profile))
        paths = []
        for path in map(os.path.expanduser, named):
            parent, name = os.path.split(os.path.abspath(path))
            paths += [os.path.realpath(path), os.path.join(os.path.realpath(parent), name)]
        moves = known_moves()
        return paths + moves.former(self._home.path) + moves.former(paths[0])

    def _from_another_machine(self, folders: Sequence[Path]) -> list[Path]:
        """Choose among folders with no known owner, by their contents and their names."""
        own = Path(self._home.data)
        usual = registry.driver_named(self._home.agent.name).usual_homes()
        is_usual = any(same_file(os.path.expanduser(path), self._home.path) for path in usual)
        if not (folders and is_usual) or has_user_data(own):
            return []
        candidates = [folder for folder in folders if self._has_sessions_of(folder)]
        if not candidates:  # a trash names only sessions that are no longer in the home
            namesakes = [folder for folder in folders if _stem(folder) == _stem(own)]
            candidates = [folder for folder in namesakes if not _marked_sessions(folder)]
        if len(candidates) > 1:
            candidates = [folder for folder in candidates if _stem(folder) == _stem(own)]
        return candidates if len(candidates) == 1 else []


def was_copied(folder: Path, owner: Owner) -> bool:
    """Return whether our data has come from another place, as it does to a new machine."""
    return bool(owner.data_folder) and owner.data_folder != os.path.realpath(folder)


def _user_folder() -> str:
    return os.path.realpath(os.path.expanduser("~"))


def _inode(path: str) -> str:
    """Return what a directory keeps when it is renamed, and a copy of it does not get."""
    with suppress(OSError):
        stat = os.stat(path)
        return f"{stat.st_dev}:{stat.st_ino}"
    return ""


def _stem(folder: Path) -> str:
    return folder.name.rpartition("-")[0]


def _checksum(key: str) -> str:
    """Return a checksum to store in place of a key, which may name a session that gets erased."""
    return f"{zlib.crc32(os.fsencode(key)):08x}"


def _marked_sessions(folder: Path) -> list[str]:
    with suppress(OSError, ValueError):
        marks = stored_file.load(folder / "labels.json", Marks)
        return [*marks.pinned, *marks.archived, *marks.tags]
    return []


def _owner_in_index(home: Home, name: str) -> Owner | None:
    """Return the home that an index of this name was made of, if there is one on this machine."""
    units = _indexed_units(Path(home.cache).with_name(name) / "catalogue.sqlite")
    for file in list(units.values())[:1]:
        for folder in map(str, Path(file).parents):
            for path in (folder, os.path.realpath(folder)):
                if registry.folder_name(path) == name:
                    return Owner(home.agent.name, path, sample=list(map(_checksum, units)))
    return None


def _indexed_units(catalogue: Path) -> dict[str, str]:
    """Return the paths of a few units by their keys, from the catalogue of any release."""
    address = f"{catalogue.absolute().as_uri()}?mode=ro"
    for table in ("units", "rollouts"):
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, uri=True)) as connection:
            return dict(connection.execute(f"SELECT key, path FROM {table} LIMIT {_SAMPLE_SIZE}"))
    return {}
