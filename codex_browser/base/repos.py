"""Which repository a directory is in, found without running git."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from codex_browser.base import wsl

_REMOTE = re.compile(r'(?m)^\[remote "?([^"\]\n]*).*\n(?:[^\[\n].*\n)*?\s*url *= *"?([^"\n]+)')
_REWIND_BRANCH = re.compile(r"rewind-.+-turn-\d+(-\d+)?")
_REWIND_FOLDER = re.compile(r"([^/]+?)(?:-turn-\d+(?:-\d+)?)+(?:/|$)")
_LONGEST_CHAIN_OF_CLONES = 5


class Checkout(Struct, frozen=True):
    """A working tree: a repository's main one, or a worktree."""

    folder: str
    root: str  # the real path of the main checkout
    origin: str | None  # as `remote_name` spells it, or the root that it was cloned from


class Repository(Struct, frozen=True):
    """`id` is the same for all its subfolders, worktrees and clones, and for no other repository.

    It is the remote, or else the path of the main checkout. Outside git, it is the directory.
    """

    id: str
    name: str  # which another repository may have too
    root: str | None  # None if the directory is now in another repository


def identify(
    cwd: str | None,
    remote: str | None = None,
    branch: str | None = None,
    checkout: Checkout | None = None,
) -> Repository | None:
    """Identify a session's repository from what it recorded and the `checkout` that it ran in."""
    root = checkout.root if checkout else _root_outside_git(cwd, branch)
    if remote:
        identity = _identity(remote)
        if checkout and identity not in (_identity(checkout.origin or ""), root):
            root = None
        return Repository(identity, last_part(remote), root)
    if not root:
        return None
    origin = checkout.origin if checkout else None
    return Repository(_identity(origin or root), last_part(root), root)


def repository_at(directory: str) -> Repository | None:
    """Identify the repository that a directory is in now."""
    return identify(directory, checkout=find_checkout(directory))


def _identity(place: str) -> str:
    if not is_path(place):
        return place.casefold()
    return _origin_of_clone(place) if os.path.isdir(place) else place


def is_path(place: str) -> bool:
    """Tell a path, of any operating system, from a remote."""
    return bool(re.match(r"[\\/]|[A-Za-z]:", place))


def remote_name(url: str) -> str:
    """Return `host/owner/name` for any spelling of a git remote, without its credentials."""
    place = re.sub(r"^(\w[\w+]*://)?([^/]*@)?", "", url)
    place = re.sub(r":(\d+/|/)?", "/", place, count=1)
    return place.rstrip("/").removesuffix(".git").rstrip("/") or place


def last_part(path: str) -> str:
    """Return the last name in a path, which may be from another operating system."""
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1]


def find_checkout(cwd: str, remembered: Mapping[str, Checkout] | None = None) -> Checkout | None:
    """Find the nearest checkout at or above a directory. A `remembered` one may be gone."""
    start = Path(wsl.local_path(cwd))
    if not start.is_absolute():
        return None
    home = Path(os.path.expanduser("~"))
    for folder in (start, *start.parents):
        if folder == home and start != home:  # dotfiles do not own every project below them
            break
        if common := _common_folder(folder):
            root = _root(folder, common)
            return Checkout(str(folder), root, _origin(common, root))
        if remembered and str(folder) in remembered and not os.path.isdir(start):
            return remembered[str(folder)]
    return None


def git_folder(cwd: str) -> tuple[Path, Path] | None:
    """Return the checkout that a directory is in, and the folder that holds its refs."""
    start = Path(cwd)
    if not (start.is_absolute() and os.path.isdir(start)):
        return None
    for folder in (start, *start.parents):
        if common := _common_folder(folder):
            return folder, common
    return None


def remotes_on_disk(cwd: str) -> list[str]:
    """Return the remotes of the repository that a directory is in, as `remote_name` spells them."""
    located = git_folder(cwd)
    if not located:
        return []
    return [remote_name(url) for url in _remote_urls(located[1]).values()]


def _common_folder(checkout: Path) -> Path | None:
    """Return the folder that holds a checkout's refs, or None if this is no checkout."""
    entry = checkout / ".git"
    with suppress(OSError, ValueError):
        if (entry / "HEAD").is_file():
            return entry
        if entry.is_file():
            # It points a worktree at its repository, and a submodule at a store of its own.
            pointer = os.fsdecode(entry.read_bytes()).removeprefix("gitdir:").strip()
            store = Path(os.path.normpath(checkout / pointer))
            return store.parents[1] if store.parent.name == "worktrees" else store
    return None


def _root(checkout: Path, common: Path) -> str:
    if common.name in (".git", ".bare"):
        return os.path.realpath(common.parent)
    if (common / "worktrees").is_dir() and "modules" not in common.parts:  # a bare repository
        return os.path.realpath(common).removesuffix(".git")
    return os.path.realpath(checkout)


def _remote_urls(common: Path) -> dict[str, str]:
    try:
        config = (common / "config").read_text("utf-8", "replace")
    except OSError:
        return {}
    urls: dict[str, str] = {}
    for name, url in _REMOTE.findall(config):
        urls.setdefault(name, url.strip())
    return urls


def _origin(common: Path, root: str) -> str | None:
    urls = _remote_urls(common)
    url = urls.get("origin") or next(iter(urls.values()), None)
    if not url:
        return None
    if url.startswith("."):
        url = os.path.normpath(os.path.join(root, url))
    return remote_name(url)


def _origin_of_clone(path: str) -> str:
    """Follow clones of local folders back to a remote, or to the first of them."""
    followed: list[str] = []
    while len(followed) < _LONGEST_CHAIN_OF_CLONES:
        common = _common_folder(Path(path))
        root = _root(Path(path), common) if common else os.path.realpath(path)
        if root in followed:  # each is the other's remote
            return min(followed)
        followed.append(root)
        origin = _origin(common, root) if common else None
        if not origin:
            break
        if not is_path(origin):
            return origin.casefold()
        path = origin
    return followed[-1]


def _root_outside_git(cwd: str | None, branch: str | None) -> str | None:
    if not cwd:
        return None
    # A rewind's worktree is named after its repository, which still tells once it is removed.
    if _REWIND_BRANCH.fullmatch(branch or "") and (match := _REWIND_FOLDER.search(cwd)):
        return cwd[: match.end(1)]
    return cwd.rstrip("\\/") or None
