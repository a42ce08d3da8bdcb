"""Which of the files that a session changed have changed again since."""

import os
from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base.display import local_time
from codex_browser.changes.git import GitError, open_repository

_SLACK_SECONDS = 2


def changed_since(directory: str, paths: Sequence[str], moment: float) -> dict[str, str]:
    """Each such path, with what became of it in a few words."""
    found, touched = {}, {}
    for path in paths:
        try:
            modified = os.stat(path).st_mtime
        except (OSError, ValueError):
            found[path] = "gone"
            continue
        if modified > moment + _SLACK_SECONDS:
            touched[path] = f"modified {local_time(modified, '%Y-%m-%d')}"
    if touched:
        with suppress(GitError):
            touched = _confirmed(directory, touched, moment)
    return found | touched


def _confirmed(directory: str, touched: dict[str, str], moment: float) -> dict[str, str]:
    """A checkout renews a file's time though its text is the same, so git has the last word."""
    repository = open_repository(directory)
    by_name = {os.path.relpath(os.path.realpath(path), repository.root): path for path in touched}
    inside = {name: path for name, path in by_name.items() if not name.startswith("../")}
    found = {path: said for path, said in touched.items() if path not in inside.values()}
    if not inside:
        return found
    names = ["--", *inside]
    since = f"--since=@{int(moment) + _SLACK_SECONDS}"
    log = ("log", since, "--format=%x01%h, %cs", "--name-only", "--no-renames", "-z")
    for commit in reversed(repository.git.text(*log, *names).split("\x01")[1:]):
        label, *files = (part.removeprefix("\n") for part in commit.split("\0"))
        found |= {inside[name]: f"commit {label}" for name in files if name in inside}
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules")
    untracked = ("--ignored", "--untracked-files=all")
    for line in repository.git.text(*status, *untracked, *names).split("\0"):
        if path := inside.get(line[3:]):
            found[path] = f"{touched[path]}, uncommitted"
    return found
