"""What an agent's own snapshots say of each turn: its trees, or else the diff between them."""

from collections.abc import Sequence, Set
from contextlib import suppress

from msgspec.structs import replace

from codex_browser.changes.activity import Activity
from codex_browser.changes.git import Git, GitError, Repository, is_object_id
from codex_browser.changes.paths import is_in_tree
from codex_browser.changes.steps import State
from codex_browser.changes.trees import apply_changes, changed_blobs, write_tree
from codex_browser.model import FileChange
from codex_browser.sources.snapshots import Snapshots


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
