"""A large backlog is read in other processes, which are sent the source and send outlines back."""

import pickle

import pytest

from codex_browser.demo.sample_history import build_demo, sample_homes
from tests.support.library import indexed_homes


@pytest.mark.slow
def test_every_source_can_be_sent_to_an_indexing_process(tmp_path):
    build_demo(tmp_path / "demo")
    browser = indexed_homes(*sample_homes(tmp_path / "demo"))
    for home in browser.library.homes:
        unit = home.source.units().units[0]
        outline = pickle.loads(pickle.dumps(home.source)).scan(unit, None, lambda *found: None)
        assert pickle.loads(pickle.dumps(outline)).session in home.sessions
