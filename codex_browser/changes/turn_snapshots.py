"""Finds the snapshots of each turn: our own checkpoints, and those that the agent takes itself."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence, Set
from contextlib import suppress
from operator import itemgetter

from msgspec.structs import replace

from codex_browser.changes.activity import Activity
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    is_object_id,
    write_tree,
)
from codex_browser.changes.hunks import apply_changes
from codex_browser.changes.repository_paths import is_in_tree
from codex_browser.changes.steps import State
from codex_browser.model import FileChange, Session, Turn
from codex_browser.sources.abilities import Snapshots, TurnTrees

# A hook runs within moments of the prompt or the answer that sets it off.
_MOST_DELAY_SECONDS = 30


def match_checkpoints(
    checkpoints: Sequence[Checkpoint],
    session: Session,
    origin: Session,
    activities: Sequence[Activity],
) -> dict[tuple[str, str], Checkpoint]:
    """Return the checkpoints by turn id and edge.

    Where the agent told its hook no turn id, the time decides. A checkpoint that might belong to
    another turn is left out.
    """
    matched = {(checkpoint.turn, checkpoint.edge): checkpoint for checkpoint in checkpoints}
    own = [_TimedCheckpoints(checkpoints, session.id)]
    source_ids = {origin.id, session.forked_from or origin.id}
    inherited = [_TimedCheckpoints(checkpoints, source_id) for source_id in source_ids]
    previous_end = 0.0
    for activity in activities:
        turn = activity.turn
        for timed in inherited if turn.inherited else own:
            for checkpoint in (timed.start_of(activity, previous_end), timed.end_of(turn)):
                if checkpoint and turn.id:
                    matched.setdefault((turn.id, checkpoint.edge), checkpoint)
        previous_end = turn.ended_at or previous_end
    return matched


class _TimedCheckpoints:
    """A session's checkpoints that are named by the time of their hook, and not by a turn."""

    def __init__(self, checkpoints: Sequence[Checkpoint], session_id: str) -> None:
        self._timed: list[tuple[float, Checkpoint]] = []
        for checkpoint in checkpoints:
            if checkpoint.session == session_id and (moment := checkpoint.moment):
                self._timed.append((moment, checkpoint))
        self._timed.sort(key=itemgetter(0))

    def start_of(self, activity: Activity, previous_end: float) -> Checkpoint | None:
        """Return the opening checkpoint nearest to a turn's start, from before its first action.

        A message in mid-turn fires the hook too, by when the turn may have changed something.
        """
        began = activity.turn.started_at
        ended = activity.turn.ended_at
        if not (began and ended):
            return None
        earliest = max(previous_end, began - _MOST_DELAY_SECONDS)
        action_times = (action.time for action in activity.actions if action.time)
        latest = min(ended, began + _MOST_DELAY_SECONDS, *action_times)
        distances = [
            (abs(moment - began), checkpoint)
            for moment, checkpoint in self._between(earliest, latest)
            if checkpoint.edge == "start"
        ]
        if not distances:
            return None
        _, nearest = min(distances, key=itemgetter(0))
        return nearest

    def end_of(self, turn: Turn) -> Checkpoint | None:
        """Return the first checkpoint after a turn's answer or error, unless it opens the next."""
        if turn.status not in ("completed", "failed") or not turn.ended_at:
            return None
        following = self._between(turn.ended_at, turn.ended_at + _MOST_DELAY_SECONDS)
        if not following:
            return None
        _, first = following[0]
        return first if first.edge == "end" else None

    def _between(self, earliest: float, latest: float) -> list[tuple[float, Checkpoint]]:
        start = bisect_left(self._timed, earliest, key=itemgetter(0))
        end = bisect_right(self._timed, latest, key=itemgetter(0))
        return self._timed[start:end]


def with_snapshots(
    activities: Sequence[Activity], snapshots: Snapshots | None, git: Git | None
) -> list[Activity]:
    """Add the agent's snapshots to the activities.

    Where `git` can no longer read one of a turn's trees, the agent's diff of them is added instead.
    """
    if not snapshots:
        return list(activities)
    recorded = [snapshots.trees(activity.turn) for activity in activities]
    readable = _readable_trees(git, recorded) if git else set()
    completed = []
    for activity, trees in zip(activities, recorded, strict=True):
        before = trees.before if trees.before in readable else None
        after = trees.after if trees.after in readable else None
        net = None if before and after else snapshots.changes(activity.turn)
        trees = replace(trees, before=before, after=after)
        completed.append(replace(activity, trees=trees, net=net))
    return completed


def _readable_trees(git: Git, recorded: Sequence[TurnTrees]) -> set[str]:
    """Return the trees that git still has, with every file in them.

    A tree can outlast its files, where those were borrowed from the repository.
    """
    named = {tree for trees in recorded for tree in (trees.before, trees.after) if tree}
    ids = sorted(filter(is_object_id, named))
    described = git.text("cat-file", "--batch-check", feed=_lines(ids)).splitlines()
    present = [line.split()[0] for line in described if line.split()[1] == "tree"]
    if _are_whole(git, present):
        return set(present)
    return {tree for tree in present if _are_whole(git, [tree])}


def _are_whole(git: Git, trees: Sequence[str]) -> bool:
    with suppress(GitError):
        git("rev-list", "--objects", "--quiet", "--stdin", feed=_lines(trees))
        return True
    return False


def _lines(words: Sequence[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


def tracked_but_ignored(repository: Repository) -> set[str]:
    listed = repository.git.text("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    return set(listed.split("\0")[:-1])


def at_snapshot(git: Git, state: State, tree: str, folder: str, ignored: Set[str]) -> State:
    """Return the state brought up to one of the agent's snapshots.

    What a snapshot does not cover stays as it was: the commit, the files that are `ignored`, and
    everything outside its `folder`.
    """
    if not folder and not ignored:
        return State(tree, state.head, exact=True)
    prefix = f"{folder}/" if folder else ""
    covered = {
        path: blob
        for path, blob in changed_blobs(git, state.tree, tree).items()
        if path.startswith(prefix) and (blob or path not in ignored)
    }
    rejected = tuple(path for path in state.rejected if not path.startswith(prefix))
    tree = write_tree(git, state.tree, covered)
    return State(tree, state.head, exact=not folder, rejected=rejected)


def after_net_change(git: Git, before: State, replayed: State, net: Sequence[FileChange]) -> State:
    """Return the state after a turn, by the agent's diff of the whole turn wherever that applies.

    Other files are as in `replayed`, which came from the turn's patches and commits.
    """
    if not net:
        return replace(before, head=replayed.head)
    usable = []
    without_contents = []
    for change in filter(is_in_tree, net):
        if change.text or change.status == "D":
            usable.append(change)
        else:
            without_contents.append(change)
    tree, positions = apply_changes(git, before.tree, usable)
    from_net = changed_blobs(git, before.tree, tree)
    from_replay = changed_blobs(git, before.tree, replayed.tree)
    unusable = [usable[position] for position in positions] + without_contents
    rejected = [path for path in replayed.rejected if path not in from_net]
    rejected += [change.path for change in unusable if change.path not in from_replay]
    tree = write_tree(git, replayed.tree, from_net)
    return State(tree, replayed.head, rejected=tuple(dict.fromkeys(rejected)))
