"""Moved."""

import sys

from codex_browser.base.stored_file import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.base.stored_file"]
