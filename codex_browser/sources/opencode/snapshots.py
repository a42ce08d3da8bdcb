"""The git trees that OpenCode stores at each step, and the diffs that outlast them."""

import os
from collections.abc import Sequence
from glob import escape, glob

from codex_browser.base.ids import valid_id
from codex_browser.model import FileChange, Session, Turn
from codex_browser.sources.opencode.diffs import summarised_change
from codex_browser.sources.opencode.passages import locator_of
from codex_browser.sources.opencode.stored import objects
from codex_browser.sources.opencode.stores import Stores, unit_of
from codex_browser.sources.records import mapping
from codex_browser.sources.snapshots import Snapshots, TurnTrees


class OpenCodeSnapshots(Snapshots):
    def __init__(self, home: str, stores: Stores) -> None:
        self._home, self._stores = home, stores

    def object_folders(self, session: Session) -> Sequence[str]:
        """Of all its project's worktrees, since a fork may have begun in another."""
        with self._stores.session(unit_of(session)) as stored:
            project = valid_id(stored.header.project)
        if not project:
            return []
        folder = escape(os.path.join(self._home, "snapshot", project))
        return glob(os.path.join(folder, "objects")) + glob(os.path.join(folder, "*", "objects"))

    def trees(self, turn: Turn) -> TurnTrees:
        first, last = locator_of(turn.passages[0]), locator_of(turn.passages[-1])
        return TurnTrees(first.first_tree, last.last_tree, first.folder)

    def changes(self, turn: Turn) -> Sequence[FileChange] | None:
        trees = self.trees(turn)
        if not (trees.before and trees.after):
            return None
        if trees.before == trees.after:
            return []
        changes = []
        with self._stores.session(turn.unit) as stored:
            ids = (each for passage in turn.passages for each in locator_of(passage).messages)
            for message in filter(None, map(stored.message, ids)):
                diffs = objects(mapping(message.info.get("summary")).get("diffs"))
                for diff in diffs:
                    changes.append(summarised_change(diff))
                    # Older versions lose the text of some files, though they count its lines.
                    if not changes[-1].text and (diff.get("additions") or diff.get("deletions")):
                        return None
        # They are written after the turn, which an OpenCode that quits at once never does.
        return changes or None
