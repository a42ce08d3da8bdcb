"""Transactions that share a connection."""

import pytest

from codex_browser.catalogue.cache_folder import (
    open_catalogue,
    reusing_connections,
    start_afresh,
    write_lock,
)
from codex_browser.sources.registry import home_at


def revision(home):
    with open_catalogue(home) as tables:
        return tables.revision().number


def test_reused_connections_nest_see_commits_and_undo_failures(home_dir):
    home = home_at(str(home_dir))
    with write_lock(home):
        start_afresh(home)
    with reusing_connections():
        first = revision(home)
        with open_catalogue(home, writing=True):
            assert revision(home) == first
        assert revision(home) == first + 1
        with pytest.raises(KeyError), open_catalogue(home, writing=True):
            raise KeyError
        assert revision(home) == first + 1
    assert revision(home) == first + 1
