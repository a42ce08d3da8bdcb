import stat
from datetime import UTC, datetime

import pytest

from codex_browser.demo.sample_history import build_demo

FAKE_CODEX = """#!/bin/sh
printf '%s\\n' "$PWD" "${CODEX_HOME:-$HOME/.codex}" "$@" > "$0.log"
echo "fake Codex is here"
read line
exit "${line:-0}"
"""


@pytest.fixture
def demo(tmp_path):
    return build_demo(tmp_path / "demo", datetime.now(UTC))


@pytest.fixture
def fake_codex(tmp_path):
    """Notes how it was called beside itself, and exits with the number that it reads."""
    path = tmp_path / "fake-codex"
    path.write_text(FAKE_CODEX)
    path.chmod(stat.S_IRWXU)
    return path
