import shutil

import pytest

from tests.support.claude_recordings import LATEST, ClaudeRecording, extract


@pytest.fixture(scope="session")
def pristine_claude(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("claude"))


@pytest.fixture
def recorded(pristine_claude, user_home):
    """`recorded("2.0.77")` puts a copy in Claude Code's usual place, and indexes it."""

    def copy(version=LATEST):
        home = shutil.copytree(pristine_claude / version / "home", user_home / ".claude")
        return ClaudeRecording(pristine_claude / version, home)

    return copy


@pytest.fixture
def shared(pristine_claude, indexed_once):
    """As `recorded`, but elsewhere, and for tests that only read."""
    return lambda version=LATEST: indexed_once(ClaudeRecording, pristine_claude / version)
