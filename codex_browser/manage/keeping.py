"""Moved."""

import sys

from codex_browser.catalogue.keeper import *  # noqa: F403

sys.modules[__name__] = sys.modules["codex_browser.catalogue.keeper"]
