import shutil

import pytest

from tests.support.openclaw_recordings import OpenClawRecording, extract


@pytest.fixture(scope="session")
def pristine_openclaw(tmp_path_factory):
    return extract(tmp_path_factory.mktemp("openclaw"))


@pytest.fixture
def recorded(pristine_openclaw, user_home):
    """`recorded("2026.9.6")` puts a copy in OpenClaw's usual place, and indexes it."""

    def copy(version):
        home = shutil.copytree(pristine_openclaw / version / "home", user_home / ".openclaw")
        return OpenClawRecording(pristine_openclaw / version, home)

    return copy


@pytest.fixture
def shared(pristine_openclaw, indexed_once):
    """As `recorded`, but elsewhere, and for tests that only read."""
    return lambda version: indexed_once(OpenClawRecording, pristine_openclaw / version)
