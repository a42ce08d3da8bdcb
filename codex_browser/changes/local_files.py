"""Moved."""

import sys

from codex_browser.changes.work_branch import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.changes.work_branch"]
