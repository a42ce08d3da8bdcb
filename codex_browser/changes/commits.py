"""The commits that followed a session's start, and who made each: a turn, or the person."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

from codex_browser.changes.activity import Activity, Command
from codex_browser.changes.git import GitError, Repository

if TYPE_CHECKING:
    import git

_COMMITTING = r"\bgit\b[^|;&\n]*\b(commit|merge|cherry-pick|revert|rebase|am|pull)\b"


class Commit(NamedTuple):
    sha: str
    tree: str
    parent: str | None  # the first
    time: int
    subject: str
    on_branch: bool = False


class Commits:
    def __init__(self, repo: "git.Repo") -> None:
        self._repo = repo

    def _describe(self, commit: "git.Commit", on_branch: bool = False) -> Commit:
        parent = commit.parents[0].hexsha if commit.parents else None
        facts = commit.committed_date, str(commit.summary), on_branch
        return Commit(commit.hexsha, commit.tree.hexsha, parent, *facts)

    def get(self, sha: str) -> Commit:
        return self._describe(self._repo.commit(sha))

    def between(self, older: str | None, newer: str) -> list[Commit]:
        span = f"{older}..{newer}" if older else newer
        found = self._repo.iter_commits(span, first_parent=True, reverse=True, max_count=200)
        return list(map(self._describe, found))

    def made(self, since: float, until: float, branch: str | None) -> list[Commit]:
        """Oldest first, from every branch, and from the reflog for those that were rewritten."""
        span = {"since": f"@{int(since)} +0000", "until": f"@{int(until) + 1} +0000"}
        everywhere = ["--branches", "--remotes", "--tags", "--reflog"]
        listed = self._repo.git.rev_list("--date-order", "--reverse", *everywhere, **span).split()
        refs = self._repo.git.for_each_ref("--format=%(refname)", "refs/heads", "refs/remotes")
        ours = rf"refs/(heads|remotes/[^/]+)/{re.escape(branch or '')}"
        tips = [ref for ref in refs.split("\n") if re.fullmatch(ours, ref)]
        on_branch = set(self._repo.git.rev_list(*tips, "--", **span).split()) if tips else set()
        return [self._describe(self._repo.commit(sha), sha in on_branch) for sha in listed]


@contextmanager
def open_commits(repository: Repository) -> Iterator[Commits]:
    import git  # slow to import, and fails where git is not installed

    try:
        with git.Repo(repository.root) as repo:
            repo.git.update_environment(**repository.git.env)
            yield Commits(repo)
    except (git.GitError, git.ODBError, ValueError) as error:
        raise GitError(f"Git cannot read the history of {repository.root}: {error}") from error


def named_by(commit: Commit, commands: Sequence[Command]) -> Command | None:
    """The command whose output names a commit, or whose text has its message."""
    for command in commands:
        if commit.sha.startswith(tuple(command.announced)):
            return command
    for command in commands:
        in_time = command.time is None or commit.time >= int(command.time)
        in_time = in_time and (command.ended is None or commit.time <= command.ended)
        worded = commit.subject and commit.subject in command.text
        if worded and in_time and re.search(_COMMITTING, command.text):
            return command
    return None


def made_by(commit: Commit, activity: Activity, credited: Sequence[Command]) -> Command | None:
    """The command that made a commit. `credited` are those that made the ones before it."""
    if command := named_by(commit, activity.commands):
        return command
    began, ended = activity.turn.started_at, activity.turn.ended_at
    # Git keeps whole seconds, so at either end of a turn the time alone proves nothing.
    inside = began and ended and began <= commit.time and commit.time + 1 <= ended
    running = [
        command
        for command in activity.commands
        if commit.on_branch
        and command.time
        and int(command.time) <= commit.time <= (command.ended or 0)
    ]
    for command in running:
        if len(re.findall(_COMMITTING, command.text)) > credited.count(command):
            return command
    return running[-1] if running and inside else None
