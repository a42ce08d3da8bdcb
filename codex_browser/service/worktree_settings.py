"""Moved."""

import sys

from codex_browser.changes.worktree_settings import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.changes.worktree_settings"]
