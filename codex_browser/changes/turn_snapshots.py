"""Which checkpoint is of which turn. Where the agent named no turn, the time has to tell."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence, Set
from contextlib import suppress
from operator import itemgetter

from msgspec.structs import replace

from codex_browser.changes.activity import Activity
from codex_browser.changes.checkouts import is_in_tree
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.changes.diffs import apply_changes
from codex_browser.changes.git import (
    Git,
    GitError,
    Repository,
    changed_blobs,
    is_object_id,
    write_tree,
)
from codex_browser.changes.steps import State
from codex_browser.model import FileChange, Session, Turn
from codex_browser.sources.abilities import Snapshots

# A hook runs within moments of the prompt or the answer that sets it off.
_MOST_DELAY_SECONDS = 30

Timed = Sequence[tuple[float, Checkpoint]]


def match_checkpoints(
    checkpoints: Sequence[Checkpoint],
    session: Session,
    origin: Session,
    activities: Sequence[Activity],
) -> dict[tuple[str, str], Checkpoint]:
    """By a turn's id and the edge. One that might be of another turn is left out."""
    matched = {(each.turn, each.edge): each for each in checkpoints}
    own = _timed(checkpoints, session.id)
    sources = [_timed(checkpoints, each) for each in {origin.id, session.forked_from or origin.id}]
    previous_end = 0.0
    for activity in activities:
        turn = activity.turn
        for timed in sources if turn.inherited else [own]:
            for found in (_start(timed, activity, previous_end), _end(timed, turn)):
                if found and turn.id:
                    matched.setdefault((turn.id, found.edge), found)
        previous_end = turn.ended_at or previous_end
    return matched


def _timed(checkpoints: Sequence[Checkpoint], session: str) -> Timed:
    pairs = [(each.moment, each) for each in checkpoints if each.session == session and each.moment]
    return sorted(pairs, key=lambda pair: pair[0])


def _start(timed: Timed, activity: Activity, previous_end: float) -> Checkpoint | None:
    """A message in mid-turn fires the hook too, by when the turn may have changed something."""
    began, ended = activity.turn.started_at, activity.turn.ended_at
    if not (began and ended):
        return None
    earliest = max(previous_end, began - _MOST_DELAY_SECONDS)
    acted = (action.time for action in activity.actions if action.time)
    latest = min(ended, began + _MOST_DELAY_SECONDS, *acted)
    fitting = [(at, each) for at, each in _between(timed, earliest, latest) if each.edge == "start"]
    return min(fitting, key=lambda pair: abs(pair[0] - began))[1] if fitting else None


def _end(timed: Timed, turn: Turn) -> Checkpoint | None:
    """Return the first after its last answer or error, unless that is the next turn's start."""
    if turn.status not in ("completed", "failed") or not (ended := turn.ended_at):
        return None
    following = _between(timed, ended, ended + _MOST_DELAY_SECONDS)
    if not following:
        return None
    _, first = following[0]
    return first if first.edge == "end" else None


def _between(timed: Timed, earliest: float, latest: float) -> Timed:
    start = bisect_left(timed, earliest, key=itemgetter(0))
    return timed[start : bisect_right(timed, latest, key=itemgetter(0))]


def with_snapshots(
    activities: Sequence[Activity], snapshots: Snapshots | None, git: Git | None
) -> list[Activity]:
    """Only the trees that `git` can still read are kept."""
    if not snapshots:
        return list(activities)
    recorded = [snapshots.trees(activity.turn) for activity in activities]
    named = {tree for each in recorded for tree in (each.before, each.after) if tree}
    whole = _whole_trees(git, sorted(filter(is_object_id, named))) if git else set()
    completed = []
    for activity, trees in zip(activities, recorded, strict=True):
        before, after = (tree if tree in whole else None for tree in (trees.before, trees.after))
        net = None if before and after else snapshots.changes(activity.turn)
        trees = replace(trees, before=before, after=after)
        completed.append(activity._replace(trees=trees, net=net))
    return completed


def _whole_trees(git: Git, trees: Sequence[str]) -> set[str]:
    """A tree can outlast the files in it, where those were borrowed from the repository."""
    described = git.text("cat-file", "--batch-check", feed=_lines(trees)).splitlines()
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
    """A snapshot knows nothing of commits, of ignored files, or of what is outside its folder."""
    if not folder and not ignored:
        return State(tree, state.head, exact=True)
    prefix = f"{folder}/" if folder else ""
    known = {
        path: blob
        for path, blob in changed_blobs(git, state.tree, tree).items()
        if path.startswith(prefix) and (blob or path not in ignored)
    }
    misfits = tuple(path for path in state.misfits if not path.startswith(prefix))
    return State(write_tree(git, state.tree, known), state.head, not folder, misfits)


def after_net_change(git: Git, before: State, replayed: State, net: Sequence[FileChange]) -> State:
    """A turn's whole diff improves on what its patches and commits came to, wherever it fits."""
    if not net:
        return before._replace(head=replayed.head)
    changes = [change for change in net if is_in_tree(change)]
    usable = [change for change in changes if change.text or change.status == "D"]
    tree, positions = apply_changes(git, before.tree, usable)
    mended = changed_blobs(git, before.tree, tree)
    unfit = [usable[position] for position in positions]
    unfit += [change for change in changes if not change.text and change.status != "D"]
    known = changed_blobs(git, before.tree, replayed.tree)
    misfits = [path for path in replayed.misfits if path not in mended]
    misfits += [change.path for change in unfit if change.path not in known]
    tree = write_tree(git, replayed.tree, mended)
    return State(tree, replayed.head, False, tuple(dict.fromkeys(misfits)))
