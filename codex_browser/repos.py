"""Moved."""

import sys

from codex_browser.base.repos import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.base.repos"]
