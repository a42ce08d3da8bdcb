"""Moved."""

import sys

from codex_browser.base.display import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.base.display"]
