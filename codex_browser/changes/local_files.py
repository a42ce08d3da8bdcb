"""Files that we put into a job's worktree, and that its commits leave out.

A committed file gets git's skip-worktree flag. Git has no exclusions for one worktree alone, so
the others are listed in its git directory. Both outlast a kill.
"""

import os
from pathlib import Path

import msgspec
from msgspec import Struct

from codex_browser.base.files import replace_file
from codex_browser.changes.git import Git, GitError

_VERSION = 1


class _Listing(Struct, frozen=True):
    version: int
    names: set[str]


class LocalFiles:
    def __init__(self, git: Git) -> None:
        self._git = git
        git_dir = git.text("rev-parse", "--absolute-git-dir")
        self._path = Path(git_dir, "codex-browser-files.json")

    def names(self) -> set[str]:
        entries = os.fsdecode(self._git("ls-files", "-t", "-z")).split("\0")
        flagged = {entry.removeprefix("S ") for entry in entries if entry.startswith("S ")}
        return flagged | self.untracked()

    def untracked(self) -> set[str]:
        try:
            listing = msgspec.json.decode(self._path.read_bytes(), type=_Listing)
        except FileNotFoundError:
            return set()
        except (OSError, msgspec.DecodeError) as error:
            raise GitError(f"Cannot read {self._path}: {error}") from error
        if listing.version != _VERSION:
            raise GitError(f"{self._path} was written by a newer codex-browser.")
        return listing.names

    def add(self, name: str) -> None:
        """Keep whatever happens to a file from now on out of commits."""
        if self._git("ls-files", "--", name):
            self._git("update-index", "--skip-worktree", "--", name)
        else:
            listing = _Listing(_VERSION, self.untracked() | {name})
            replace_file(str(self._path), msgspec.json.encode(listing))

    def release(self, name: str) -> None:
        """Let commits take the changes of a committed file again."""
        self._git("update-index", "--no-skip-worktree", "--", name)

    def unstage(self) -> None:
        """Take the listed files out of the index, even if an agent has committed them."""
        if names := self.untracked():
            self._git("update-index", "--force-remove", "--", *sorted(names))

    def committed(self, name: str) -> bytes | None:
        if name in self.untracked() or not self._git("ls-tree", "HEAD", "--", name):
            return None
        return self._git("cat-file", "blob", f"HEAD:{name}")
