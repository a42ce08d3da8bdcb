"""Moved."""

import sys

from codex_browser.model.directories import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.model.directories"]
