"""The catalogue, joined to the text index and to git. A list needs neither, so load this late."""

from collections.abc import Callable

from codex_browser.catalogue.sync import Sync
from codex_browser.changes.git_files import files_in_git
from codex_browser.search.writer import TantivyIndex
from codex_browser.sources.base import Source


def sync_of(
    source: Source,
    changed: Callable[[], object] = lambda: None,
    waiting: Callable[[], object] = lambda: None,
) -> Sync:
    """`changed` is called after each step, and `waiting` when another instance is writing."""
    return Sync(source, TantivyIndex(), changed, waiting, files_in_git)
