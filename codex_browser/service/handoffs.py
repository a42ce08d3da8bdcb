"""Moved."""

import sys

from codex_browser.handoffs.workflow import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.handoffs.workflow"]
