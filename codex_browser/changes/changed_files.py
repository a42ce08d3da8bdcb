"""The files that sessions changed according to git: in their commits, and between checkpoints."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from codex_browser.base.display import local_time
from codex_browser.base.repos import git_folder
from codex_browser.changes.checkpoints import REFS, read_checkpoints
from codex_browser.changes.git import GitError, Repository, open_repository
from codex_browser.model import Session

_SLACK_SECONDS = 2

# The commits that a session announced, each with a time. One made before that was only printed.
Announced = Mapping[str, int]


def files_in_git(sessions: Sequence[tuple[Session, Announced]]) -> dict[str, set[str]]:
    """Return the absolute paths that each session changed, by its id.

    Each session comes with the commits that it announced. Git runs a few times for each checkout,
    and only where there is a commit or a checkpoint.
    """
    folders_of = cache(git_folder)
    checkpointed = cache(_checkpointed)
    checkouts: dict[Path, dict[str, Announced]] = defaultdict(dict)
    for session, commits in sessions:
        if folders := folders_of(session.cwd or ""):
            checkout, git_dir = folders
            if commits or session.id in checkpointed(git_dir):
                checkouts[checkout][session.id] = commits
    files: dict[str, set[str]] = defaultdict(set)
    for checkout, announced in checkouts.items():
        with suppress(GitError):
            for session_id, path in _changed(open_repository(str(checkout)), announced):
                files[session_id].add(str(checkout / path))
    return files


def _checkpointed(git_dir: Path) -> set[str]:
    """Return the ids of the sessions that have checkpoints, as loose or packed refs."""
    sessions: set[str] = set()
    with suppress(OSError):
        sessions.update(os.listdir(git_dir / REFS))
    with suppress(OSError), open(git_dir / "packed-refs", encoding="utf-8", errors="replace") as f:
        sessions.update(line.split("/")[2] for line in f if f" {REFS}/" in line)
    return sessions


def _changed(
    repository: Repository, announced: Mapping[str, Announced]
) -> Iterator[tuple[str, str]]:
    """Yield a session's id and a path, for each file changed by its commits or in its turns."""
    owners: dict[str, list[str]] = defaultdict(list)  # by a commit, or a pair of trees
    for session, commit in _commits_made(repository, announced):
        owners[commit].append(session)
    for session, trees in _turn_trees(repository):
        if session in announced:
            owners[trees].append(session)
    for comparison, path in _differences(repository, owners):
        for session in owners[comparison]:
            yield session, path


def _commits_made(
    repository: Repository, announced: Mapping[str, Announced]
) -> Iterator[tuple[str, str]]:
    """Yield a session's id and a full commit id, for each commit that it made and git still has."""
    named = [(session, name) for session, names in announced.items() for name in names]
    feed = "".join(f"{name}\n" for _, name in named).encode()
    described = repository.git.text("cat-file", "--batch-check", feed=feed).splitlines()
    existing = []
    for (session, name), line in zip(named, described, strict=True):
        sha, kind, *_ = line.split()
        if kind == "commit":
            existing.append((session, sha, announced[session][name]))
    times = _commit_times(repository, [sha for _, sha, earliest in existing if earliest])
    for session, sha, earliest in existing:
        if times.get(sha, earliest) >= earliest:
            yield session, sha


def _commit_times(repository: Repository, shas: Sequence[str]) -> dict[str, int]:
    if not shas:
        return {}
    feed = "\n".join(shas).encode()
    listed = repository.git.text("rev-list", "--no-walk", "--timestamp", "--stdin", feed=feed)
    return {sha: int(time) for time, sha in map(str.split, listed.splitlines())}


def _turn_trees(repository: Repository) -> Iterator[tuple[str, str]]:
    """Yield a session's id and the trees "BEFORE AFTER", for each turn that changed something."""
    checkpoints = read_checkpoints(repository)
    checkpoints.sort(key=lambda taken: (taken.time, taken.turn, taken.edge != "start"))
    start_trees: dict[str, str] = {}
    for checkpoint in checkpoints:
        if checkpoint.edge == "start":
            start_trees[checkpoint.session] = checkpoint.tree
            continue
        before = start_trees.pop(checkpoint.session, checkpoint.tree)
        if before != checkpoint.tree:
            yield checkpoint.session, f"{before} {checkpoint.tree}"


def _differences(repository: Repository, comparisons: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield each commit, or pair of trees, with each path that it changes."""
    options = "--stdin", "-r", "--root", "--raw", "-z", "--no-renames"
    feed = "".join(f"{comparison}\n" for comparison in comparisons).encode()
    fields = iter(repository.git.text("diff-tree", *options, feed=feed).split("\0"))
    # A commit's heading ends in a NUL, and that of two trees in a newline. A path follows its mode.
    heading = ""
    for field in fields:
        *headings, last = field.split("\n")
        if headings:
            heading = headings[-1]
        if last.startswith(":"):
            yield heading, next(fields).encode(errors="replace").decode()
        else:
            heading = last


def changed_since(directory: str, paths: Sequence[str], moment: float) -> dict[str, str]:
    """Return the paths that changed after a moment, each with a few words on how."""
    gone = {}
    touched = {}
    for path in paths:
        try:
            modified = os.stat(path).st_mtime
        except (OSError, ValueError):
            gone[path] = "gone"
            continue
        if modified > moment + _SLACK_SECONDS:
            touched[path] = f"modified {local_time(modified, '%Y-%m-%d')}"
    if touched:
        with suppress(GitError):
            touched = _confirmed(directory, touched, moment)
    return gone | touched


def _confirmed(directory: str, touched: dict[str, str], moment: float) -> dict[str, str]:
    """Keep the touched files that git says have changed, and those outside the repository.

    A checkout renews a file's time though its text is the same.
    """
    repository = open_repository(directory)
    by_name = {os.path.relpath(os.path.realpath(path), repository.root): path for path in touched}
    inside = {name: path for name, path in by_name.items() if not name.startswith("../")}
    changed = {path: how for path, how in touched.items() if path not in inside.values()}
    if not inside:
        return changed
    names = ["--", *inside]
    since = f"--since=@{int(moment) + _SLACK_SECONDS}"
    log = ("log", since, "--format=%x01%h, %cs", "--name-only", "--no-renames", "-z")
    for commit in reversed(repository.git.text(*log, *names).split("\x01")[1:]):
        label, *files = (part.removeprefix("\n") for part in commit.split("\0"))
        changed |= {inside[name]: f"commit {label}" for name in files if name in inside}
    status = ("status", "--porcelain", "-z", "--no-renames", "--ignore-submodules")
    untracked = ("--ignored", "--untracked-files=all")
    for line in repository.git.text(*status, *untracked, *names).split("\0"):
        if path := inside.get(line[3:]):
            changed[path] = f"{touched[path]}, uncommitted"
    return changed
