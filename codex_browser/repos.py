"""The name of the repository that a session ran in, found without running git."""

import os
import re
from contextlib import suppress
from pathlib import Path

from codex_browser import wsl

_REWIND_BRANCH = re.compile(r"rewind-.+-turn-\d+(-\d+)?")
_REMOTE_URL = re.compile(r'(?m)^\[remote .*\n(?:[^\[\n].*\n)*?\s*url *= *"?([^"\n]+)')
_REWIND_FOLDER = re.compile(r"([^/]+?)(?:-turn-\d+(?:-\d+)?)+(?:/|$)")


def repo_name(cwd: str | None, remote: str | None, branch: str | None) -> str | None:
    """The same for a repository's subfolders and worktrees. Outside one, the folder's name."""
    if remote or not cwd:
        return _last_part(remote or "")
    return _name_on_disk(wsl.local_path(cwd)) or _name_before_rewind(cwd, branch) or _last_part(cwd)


def remote_name(url: str) -> str:
    """`host/owner/name` for any spelling of a git remote, without its credentials."""
    place = re.sub(r"^(\w[\w+]*://)?([^/]*@)?", "", url)
    return re.sub(r":(\d+/)?", "/", place, count=1).rstrip("/").removesuffix(".git")


def _last_part(path: str) -> str | None:
    """The path may be from another operating system."""
    return re.split(r"[\\/]", path.rstrip("\\/"))[-1] or None


def git_folder(cwd: str) -> tuple[Path, Path] | None:
    """The checkout that a directory is in, and the folder that holds its refs."""
    start = Path(cwd)
    with suppress(OSError, ValueError):
        for folder in (start, *start.parents) if start.is_absolute() and start.is_dir() else ():
            if (folder / ".git" / "HEAD").is_file():
                return folder, folder / ".git"
            if (folder / ".git").is_file():
                git_dir = _pointed_at(folder)
                return folder, git_dir.parents[1] if git_dir.parent.name == "worktrees" else git_dir
    return None


def remotes_on_disk(cwd: str) -> list[str]:
    """Those of the repository that a directory is in, as `remote_name` spells them."""
    if found := git_folder(cwd):
        with suppress(OSError):
            config = (found[1] / "config").read_text("utf-8", "replace")
            return [remote_name(url) for url in _REMOTE_URL.findall(config)]
    return []


def _pointed_at(checkout: Path) -> Path:
    """A `.git` file points a worktree at its repository, and a submodule at a store of its own."""
    pointer = (checkout / ".git").read_text("utf-8").removeprefix("gitdir:").strip()
    return Path(os.path.normpath(checkout / pointer))


def _name_on_disk(cwd: str) -> str | None:
    start, home = Path(cwd), Path(os.path.expanduser("~"))
    if not start.is_absolute():
        return None
    for folder in (start, *start.parents):
        if folder == home:  # a repository of dotfiles does not own every project below it
            break
        with suppress(OSError, ValueError):
            if (folder / ".git" / "HEAD").is_file():
                return folder.name
            if (folder / ".git").is_file():
                return _main_name(folder)
    return None


def _main_name(checkout: Path) -> str:
    git_dir = _pointed_at(checkout)
    if git_dir.parent.name != "worktrees":
        return checkout.name
    common = git_dir.parent.parent
    return (
        common.parent.name if common.name in (".git", ".bare") else common.name.removesuffix(".git")
    )


def _name_before_rewind(cwd: str, branch: str | None) -> str | None:
    """A rewind's worktree is named after its repository, which still tells once it is removed."""
    found = _REWIND_FOLDER.search(cwd) if _REWIND_BRANCH.fullmatch(branch or "") else None
    return found[1] if found else None
