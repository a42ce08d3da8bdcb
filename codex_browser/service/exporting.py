"""Moved."""

import sys

from codex_browser.export.exporter import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.export.exporter"]
