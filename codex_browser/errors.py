"""Moved."""

import sys

from codex_browser.base.errors import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.base.errors"]
