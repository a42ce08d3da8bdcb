"""The files that sessions changed according to git: in their commits, and between checkpoints."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from codex_browser.base.display import local_time
from codex_browser.base.repos import git_folder
from codex_browser.changes.checkpoints import REFS, read_checkpoints
from codex_browser.changes.git import GitError, Repository, open_repository
from codex_browser.model import Session


def files_in_git(sessions: Sequence[tuple[Session, Sequence[str]]]) -> dict[str, set[str]]:
    """Each session comes with the commits that it announced.

    Git runs a few times for each checkout, and only where there is a commit or a checkpoint.
    """
    folder_of, checkpointed = cache(git_folder), cache(_checkpointed)
    checkouts: dict[Path, dict[str, Sequence[str]]] = defaultdict(dict)
    for session, commits in sessions:
        if found := folder_of(session.cwd or ""):
            checkout, git_dir = found
            if commits or session.id in checkpointed(git_dir):
                checkouts[checkout][session.id] = commits
    files: dict[str, set[str]] = defaultdict(set)
    for checkout, announced in checkouts.items():
        with suppress(GitError):
            for session_id, path in _changed(open_repository(str(checkout)), announced):
                files[session_id].add(str(checkout / path))
    return files


def _checkpointed(git_dir: Path) -> set[str]:
    """The sessions that have checkpoints, loose or packed."""
    sessions: set[str] = set()
    with suppress(OSError):
        sessions.update(os.listdir(git_dir / REFS))
    with suppress(OSError), open(git_dir / "packed-refs", encoding="utf-8", errors="replace") as f:
        sessions.update(line.split("/")[2] for line in f if f" {REFS}/" in line)
    return sessions


def _changed(
    repository: Repository, announced: Mapping[str, Sequence[str]]
) -> Iterator[tuple[str, str]]:
    named = [(session, sha) for session, shas in announced.items() for sha in shas]
    feed = "".join(f"{sha}\n" for _, sha in named).encode()
    found = repository.git.text("cat-file", "--batch-check", feed=feed).splitlines()
    owners: dict[str, list[str]] = defaultdict(list)  # by a commit, or a pair of trees
    for (session, _), line in zip(named, found, strict=True):
        if line.split()[1] == "commit":
            owners[line.split()[0]].append(session)
    for session, trees in _turn_trees(repository):
        if session in announced:
            owners[trees].append(session)
    options = "--stdin", "-r", "--root", "--raw", "-z", "--no-renames"
    listing = repository.git.text(
        "diff-tree", *options, feed="".join(f"{each}\n" for each in owners).encode()
    )
    # A commit's heading ends in a NUL, and that of two trees in a newline. A path follows its mode.
    fields, heading = iter(listing.split("\0")), ""
    for field in fields:
        *headings, last = field.split("\n")
        heading = headings[-1] if headings else heading
        if last.startswith(":"):
            path = next(fields).encode(errors="replace").decode()
            yield from ((session, path) for session in owners[heading])
        else:
            heading = last


def _turn_trees(repository: Repository) -> Iterator[tuple[str, str]]:
    """The trees before and after each turn that changed something, after its session."""
    started: dict[str, str] = {}
    for each in sorted(
        read_checkpoints(repository), key=lambda c: (c.time, c.turn, c.edge != "start")
    ):
        if each.edge == "start":
            started[each.session] = each.tree
        elif (before := started.pop(each.session, each.tree)) != each.tree:
            yield each.session, f"{before} {each.tree}"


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
