"""Moved."""

import sys

from codex_browser.sources.abilities import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.sources.abilities"]
