"""The commits that followed a session's start, and who made each: a turn, or the person."""

import re
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.changes.activity import Activity, Command
from codex_browser.changes.git import Git, changed_blobs
from codex_browser.model import Turn
from codex_browser.model.shell import count_git_commits, may_commit

_LOG_FORMAT = ("-z", "--encoding=UTF-8", "--format=%H %T %ct %P%n%B")
_MOST_COMPARED = 20


class Commit(Struct, frozen=True):
    sha: str
    tree: str
    parent: str | None  # the first
    time: int
    subject: str
    on_branch: bool = False


class Commits:
    """Reads a repository's commits, and remembers those that it has read."""

    def __init__(self, git: Git) -> None:
        self._git = git
        self._known: dict[str, Commit] = {}

    def _log(self, *selection: str, feed: bytes = b"") -> list[Commit]:
        log = self._git("log", *_LOG_FORMAT, *selection, "--", feed=feed)
        commits = []
        for record in log.decode(errors="replace").split("\0")[:-1]:
            header, subject, *_ = record.split("\n")
            sha, tree, time, *parents = header.split()
            parent = parents[0] if parents else None
            commits.append(Commit(sha, tree, parent, int(time), subject))
        self._known |= {commit.sha: commit for commit in commits}
        return commits

    def get(self, sha: str) -> Commit:
        return self._known.get(sha) or self._log("--max-count=1", sha)[0]

    def find(self, names: Sequence[str]) -> list[Commit]:
        """Return the commits with these abbreviated ids, leaving out any that are not found."""
        feed = "".join(f"{name}\n" for name in names).encode()
        lines = self._git.text("cat-file", "--batch-check", feed=feed).splitlines()
        shas = [line.split()[0] for line in lines if line.split()[1] == "commit"]
        if not shas:
            return []
        return self._log("--no-walk", "--stdin", feed="\n".join(shas).encode())

    def times(self, names: Sequence[str]) -> dict[str, int]:
        """Return when each was made, by its abbreviated id, if the repository has it."""
        lengths = set(map(len, names))
        commits = self.find(names)
        return {commit.sha[:length]: commit.time for commit in commits for length in lengths}

    def between(self, older: str | None, newer: str) -> list[Commit]:
        """Return the commits after `older` up to `newer`, oldest first."""
        span = f"{older}..{newer}" if older else newer
        return self._log("--first-parent", "--reverse", "--max-count=200", span)

    def made(self, since: float, until: float, branch: str | None) -> list[Commit]:
        """Return the commits made in a span of time, oldest first, marking those on `branch`.

        They come from every branch, and from the reflog for those that were rewritten.
        """
        span = f"--since=@{int(since)} +0000", f"--until=@{int(until) + 1} +0000"
        everywhere = "--branches", "--remotes", "--tags", "--reflog"
        commits = self._log("--date-order", "--reverse", *span, *everywhere)
        on_branch: set[str] = set()
        if tips := self._tips(branch):
            on_branch = set(self._git.text("rev-list", *span, *tips, "--").split())
        return [replace(commit, on_branch=commit.sha in on_branch) for commit in commits]

    def _tips(self, branch: str | None) -> list[str]:
        """Return the local and remote refs of a branch."""
        refs = self._git.text("for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes")
        pattern = rf"refs/(heads|remotes/[^/]+)/{re.escape(branch or '')}"
        return [ref for ref in refs.split("\n") if re.fullmatch(pattern, ref)]

    def before(self, moment: float, branch: str | None, anywhere: bool) -> list[Commit]:
        """Return the branch's commits up to a moment, newest first.

        If the branch is gone they are HEAD's, or with `anywhere` those of every branch.
        """
        others = ["--branches", "--remotes"] if anywhere else ["--first-parent"]
        tips = self._tips(branch) or ["--ignore-missing", "HEAD", *others]
        return self._log("--date-order", "--max-count=200", f"--until=@{int(moment)} +0000", *tips)

    def reflog(self) -> list[tuple[int, str]]:
        """Return the time of each move of HEAD and the commit that it moved to, newest first."""
        # It fails where there is no commit yet.
        options = "--format=%gd %H", "--date=unix"
        log = self._git.text("log", "--walk-reflogs", *options, "HEAD", "--", ok=(0, 128))
        return [(int(time), sha) for time, sha in re.findall(r"@\{(\d+)\} (\w+)", log)]


def without_printed_commits(activities: Sequence[Activity], commits: Commits) -> list[Activity]:
    """Drop the announcements of commits that are older than their turn, which only printed them."""
    doubtful: list[str] = []
    for activity in activities:
        for command in activity.commands:
            doubtful += command.doubtful
    if not doubtful:
        return list(activities)
    times = commits.times(doubtful)
    return [_without_older_commits(activity, times) for activity in activities]


def _without_older_commits(activity: Activity, times: Mapping[str, int]) -> Activity:
    began = int(activity.turn.started_at or 0)
    actions = []
    for action in activity.actions:
        if isinstance(action, Command) and action.doubtful:
            made = [sha for sha in action.announced if times.get(sha, began) >= began]
            action = replace(action, announced=made)
        actions.append(action)
    return replace(activity, actions=actions)


def named_by(commit: Commit, commands: Sequence[Command]) -> Command | None:
    """Return the command whose output names a commit, or else whose text has its message."""
    for command in commands:
        if commit.sha.startswith(tuple(command.announced)):
            return command
    for command in commands:
        started_before = command.time is None or commit.time >= int(command.time)
        ended_after = command.ended is None or commit.time <= command.ended
        has_message = commit.subject and commit.subject in command.text
        if has_message and started_before and ended_after and count_git_commits(command.text):
            return command
    return None


def is_named_in(commit: Commit, activities: Iterable[Activity]) -> bool:
    """Return whether a command of any of these turns names the commit."""
    return any(named_by(commit, activity.commands) for activity in activities)


def made_by(commit: Commit, activity: Activity, credited: Sequence[Command]) -> Command | None:
    """Return the turn's command that made a commit, if one did.

    `credited` has a command once for each earlier commit that it made.
    """
    if command := named_by(commit, activity.commands):
        return command
    if not commit.on_branch:
        return None
    running = [
        command
        for command in activity.commands
        if _was_running(command, commit.time) and may_commit(command.text)
    ]
    for command in running:
        if count_git_commits(command.text) > credited.count(command):
            return command
    if running and _is_well_inside(activity.turn, commit.time):
        return running[-1]
    return None


def _was_running(command: Command, second: int) -> bool:
    if not command.time:
        return False
    return int(command.time) <= second <= (command.ended or 0)


def _is_well_inside(turn: Turn, second: int) -> bool:
    """Return whether a whole second lies within a turn. Git keeps no finer times."""
    if not (turn.started_at and turn.ended_at):
        return False
    return turn.started_at <= second and second + 1 <= turn.ended_at


class Heads:
    """Works out which commit was checked out when a turn began, where the agent did not say."""

    def __init__(self, git: Git, commits: Commits, activities: Sequence[Activity]) -> None:
        self._git = git
        self._commits = commits
        self._activities = activities
        self._reflog = commits.reflog()

    def was_checked_out(self, commit: Commit) -> bool:
        return any(sha == commit.sha for _, sha in self._reflog)

    def logged(self, activity: Activity) -> Commit | None:
        """Return the commit that the reflog gives for the start of a turn."""
        began = activity.turn.started_at or 0
        for time, sha in self._reflog:
            if time > began:
                continue
            commit = self._commits.get(sha)
            if not self._came_later(commit, activity):
                return commit
        return None

    def likeliest(self, activity: Activity, branch: str | None) -> Commit | None:
        """Guess the commit from the turn's time and snapshot. A later clone has no reflog of it."""
        tree = activity.trees.before
        earlier = self._commits.before(activity.turn.started_at or 0, branch, anywhere=bool(tree))
        candidates = [commit for commit in earlier if not self._came_later(commit, activity)]
        if not candidates:
            return None
        if not tree:
            return candidates[0]
        for commit in candidates:
            if commit.tree == tree:
                return commit
        return min(
            candidates[:_MOST_COMPARED],
            key=lambda commit: len(changed_blobs(self._git, commit.tree, tree)),
        )

    def _came_later(self, commit: Commit, activity: Activity) -> bool:
        """Return whether this turn or a later one made the commit.

        Git keeps whole seconds, so what a turn commits at once seems to precede it.
        """
        if commit.time + 1 <= (activity.turn.started_at or 0):
            return False
        return is_named_in(commit, self._activities[activity.turn.number - 1 :])
