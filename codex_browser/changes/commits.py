"""The commits that followed a session's start, and who made each: a turn, or the person."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from codex_browser.changes.activity import Activity, Command
from codex_browser.changes.git import Git, changed_blobs
from codex_browser.model.shell import count_git_commits, may_commit


class Commit(NamedTuple):
    sha: str
    tree: str
    parent: str | None  # the first
    time: int
    subject: str
    on_branch: bool = False


class Commits:
    def __init__(self, git: Git) -> None:
        self._git = git
        self._known: dict[str, Commit] = {}

    def _log(self, *selection: str, feed: bytes = b"") -> list[Commit]:
        log = self._git(
            "log",
            "-z",
            "--encoding=UTF-8",
            "--format=%H %T %ct %P%n%B",
            *selection,
            "--",
            feed=feed,
        )
        commits = []
        for record in log.decode(errors="replace").split("\0")[:-1]:
            facts, subject, *_ = record.split("\n")
            sha, tree, time, *parents = facts.split()
            commits.append(Commit(sha, tree, parents[0] if parents else None, int(time), subject))
        self._known |= {commit.sha: commit for commit in commits}
        return commits

    def get(self, sha: str) -> Commit:
        return self._known.get(sha) or self._log("--max-count=1", sha)[0]

    def find(self, names: Sequence[str]) -> list[Commit]:
        """Return the commits that the repository has of those with these abbreviated ids."""
        feed = "".join(f"{name}\n" for name in names).encode()
        lines = self._git.text("cat-file", "--batch-check", feed=feed).splitlines()
        shas = [line.split()[0] for line in lines if line.split()[1] == "commit"]
        return self._log("--no-walk", "--stdin", feed="\n".join(shas).encode()) if shas else []

    def between(self, older: str | None, newer: str) -> list[Commit]:
        span = f"{older}..{newer}" if older else newer
        return self._log("--first-parent", "--reverse", "--max-count=200", span)

    def made(self, since: float, until: float, branch: str | None) -> list[Commit]:
        """Oldest first, from every branch, and from the reflog for those that were rewritten."""
        span = f"--since=@{int(since)} +0000", f"--until=@{int(until) + 1} +0000"
        everywhere = "--branches", "--remotes", "--tags", "--reflog"
        commits = self._log("--date-order", "--reverse", *span, *everywhere)
        tips = self._tips(branch)
        on_branch = set(self._git.text("rev-list", *span, *tips, "--").split()) if tips else set()
        return [commit._replace(on_branch=commit.sha in on_branch) for commit in commits]

    def _tips(self, branch: str | None) -> list[str]:
        refs = self._git.text("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
        ours = rf"refs/(heads|remotes/[^/]+)/{re.escape(branch or '')}"
        return [ref for ref in refs.split("\n") if re.fullmatch(ours, ref)]

    def before(self, moment: float, branch: str | None, anywhere: bool) -> list[Commit]:
        """Newest first. Without its branch, they are those of HEAD or from `anywhere`."""
        others = ["--branches", "--remotes"] if anywhere else ["--first-parent"]
        tips = self._tips(branch) or ["--ignore-missing", "HEAD", *others]
        return self._log("--date-order", "--max-count=200", f"--until=@{int(moment)} +0000", *tips)

    def reflog(self) -> list[tuple[int, str]]:
        """Each commit that HEAD moved to, after the time of the move. Newest first."""
        # It fails where there is no commit yet.
        form = "--format=%gd %H", "--date=unix"
        log = self._git.text("log", "--walk-reflogs", *form, "HEAD", "--", ok=(0, 128))
        return [(int(time), sha) for time, sha in re.findall(r"@\{(\d+)\} (\w+)", log)]


def without_quoted_commits(activities: Sequence[Activity], commits: Commits) -> list[Activity]:
    """Drop the announcements of commits that are older than their turn, which only printed them."""
    doubtful = [
        sha
        for activity in activities
        for command in activity.commands
        if _announces_too_many(command)
        for sha in command.announced
    ]
    if not doubtful:
        return list(activities)
    found = commits.find(doubtful)
    lengths = set(map(len, doubtful))
    times = {commit.sha[:length]: commit.time for commit in found for length in lengths}
    checked = []
    for activity in activities:
        began = int(activity.turn.started_at or 0)
        actions = []
        for action in activity.actions:
            if isinstance(action, Command) and _announces_too_many(action):
                made = [sha for sha in action.announced if times.get(sha, began) >= began]
                action = action._replace(announced=made)
            actions.append(action)
        checked.append(activity._replace(actions=actions))
    return checked


def _announces_too_many(command: Command) -> bool:
    return len(command.announced) > count_git_commits(command.text)


def named_by(commit: Commit, commands: Sequence[Command]) -> Command | None:
    """The command whose output names a commit, or whose text has its message."""
    for command in commands:
        if commit.sha.startswith(tuple(command.announced)):
            return command
    for command in commands:
        in_time = command.time is None or commit.time >= int(command.time)
        in_time = in_time and (command.ended is None or commit.time <= command.ended)
        worded = commit.subject and commit.subject in command.text
        if worded and in_time and count_git_commits(command.text):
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
        and may_commit(command.text)
    ]
    for command in running:
        if count_git_commits(command.text) > credited.count(command):
            return command
    return running[-1] if running and inside else None


_MOST_COMPARED = 20


class Heads:
    """The reflog knows. Without it, as in a later clone, this goes by the time and the files."""

    def __init__(self, git: Git, commits: Commits, activities: Sequence[Activity]) -> None:
        self._git, self._commits, self._activities = git, commits, activities
        self._reflog = commits.reflog()

    def was_checked_out(self, commit: Commit) -> bool:
        return any(sha == commit.sha for _, sha in self._reflog)

    def logged(self, activity: Activity) -> Commit | None:
        began = activity.turn.started_at or 0
        earlier = (self._commits.get(sha) for time, sha in self._reflog if time <= began)
        return next((each for each in earlier if not self._came_later(each, activity)), None)

    def likeliest(self, activity: Activity, branch: str | None) -> Commit | None:
        tree = activity.trees.before
        earlier = self._commits.before(activity.turn.started_at or 0, branch, anywhere=bool(tree))
        candidates = [commit for commit in earlier if not self._came_later(commit, activity)]
        if not (tree and candidates):
            return next(iter(candidates), None)
        return next((commit for commit in candidates if commit.tree == tree), None) or min(
            candidates[:_MOST_COMPARED],
            key=lambda commit: len(changed_blobs(self._git, commit.tree, tree)),
        )

    def _came_later(self, commit: Commit, activity: Activity) -> bool:
        """Git keeps whole seconds, so what a turn commits at once seems to precede it."""
        if commit.time + 1 <= (activity.turn.started_at or 0):
            return False
        upcoming = self._activities[activity.turn.number - 1 :]
        return any(named_by(commit, each.commands) for each in upcoming)
