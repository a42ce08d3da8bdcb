"""Moved."""

import sys

from codex_browser.base.timeouts import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.base.timeouts"]
