import pytest

from tests.support.memory_source import MemorySource


@pytest.fixture
def source(tmp_path):
    return MemorySource.at(tmp_path / "first")
