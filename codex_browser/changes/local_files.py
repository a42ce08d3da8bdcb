"""Files in a worktree of ours that no commit takes, whether we or an agent make it.

Git's skip-worktree flag does that. It is kept in the worktree's own index, so it outlasts a kill.
"""

import os

from codex_browser.changes.git import open_repository


class LocalFiles:
    def __init__(self, worktree: str) -> None:
        self._git = open_repository(worktree).git

    def names(self) -> set[str]:
        entries = os.fsdecode(self._git("ls-files", "-t", "-z")).split("\0")
        return {entry.removeprefix("S ") for entry in entries if entry.startswith("S ")}

    def add(self, name: str) -> None:
        """Keep a file, or the lack of a committed one, out of commits."""
        if not self._git("ls-files", "--", name):
            if not os.path.lexists(os.path.join(self._git.directory, name)):
                return
            # Only what is in the index can be flagged, and no commit takes a mere intent.
            self._git("add", "--intent-to-add", "--force", "--", name)
        self._git("update-index", "--skip-worktree", "--", name)

    def remove(self, name: str) -> None:
        self._git("update-index", "--no-skip-worktree", "--", name)

    def committed(self, name: str) -> bytes | None:
        if not self._git("ls-tree", "HEAD", "--", name):
            return None
        return self._git("cat-file", "blob", f"HEAD:{name}")
