"""Moved."""

import sys

from codex_browser.sources.file_edits import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.sources.file_edits"]
