import shutil

import pytest

from tests.support.opencode_recordings import OpenCodeRecording, extract


@pytest.fixture(scope="session")
def pristine_opencode(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("opencode"))


@pytest.fixture
def recorded(pristine_opencode, user_home):
    """`recorded("1.19.5")` puts a copy in OpenCode's usual place, and indexes it."""

    def copy(version):
        home = user_home / ".local/share/opencode"
        shutil.copytree(pristine_opencode / version / "home", home, dirs_exist_ok=True)
        return OpenCodeRecording(pristine_opencode / version, home)

    return copy


@pytest.fixture
def shared(pristine_opencode, indexed_once):
    """As `recorded`, but elsewhere, and for tests that only read."""
    return lambda version: indexed_once(OpenCodeRecording, pristine_opencode / version)
