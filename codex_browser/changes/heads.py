"""Which commit was checked out when a turn began, for agents that do not record it."""

from collections.abc import Sequence

from codex_browser.changes.activity import Activity
from codex_browser.changes.commits import Commit, Commits, named_by
from codex_browser.changes.git import Git
from codex_browser.changes.trees import changed_blobs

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
