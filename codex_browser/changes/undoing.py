"""Whether the files went back with the chat. Agents let people choose, and do not record it."""

from collections.abc import Iterable

from codex_browser.changes.activity import Activity
from codex_browser.changes.git import Git
from codex_browser.changes.paths import is_in_tree, relative_change
from codex_browser.changes.steps import State
from codex_browser.changes.trees import apply_changes, changed_blobs


def files_went_back(
    git: Git, earlier: State, now: State, upcoming: Iterable[Activity], root: str
) -> bool:
    """It shows in the next patches to what the undone turns changed: they fit `earlier` better."""
    if earlier.head != now.head:
        return False
    undone = changed_blobs(git, earlier.tree, now.tree)
    for activity in upcoming:
        edits = (relative_change(edit.change, root) for edit in activity.edits if edit.applied)
        if changes := [each for each in edits if each.path in undone and is_in_tree(each)]:
            _, misfits_earlier = apply_changes(git, earlier.tree, changes)
            _, misfits_now = apply_changes(git, now.tree, changes)
            return len(misfits_earlier) < len(misfits_now)
    return False
