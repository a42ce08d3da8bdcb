"""Pins and archive marks for agents that have none."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from codex_browser.errors import BrowserError
from codex_browser.sources.base import Labels
from codex_browser.sources.own_labels import OwnLabels
from codex_browser.sources.registry import DRIVERS, make_home


@pytest.fixture
def home(home_dir):
    return make_home(DRIVERS[0], str(home_dir))


def test_another_instance_sees_each_change(home):
    writer, reader = OwnLabels(home), OwnLabels(home)
    assert reader.read() == Labels()
    assert not Path(home.data).exists()
    writer.pin("a", True)
    writer.set_archived(["b", "c"], True)
    assert reader.read() == Labels(pinned={"a"}, archived={"b", "c"})
    writer.set_archived(["b"], False)
    assert reader.added_to(Labels(archived={"d"})).archived == {"c", "d"}
    assert Path(home.data, "labels.json").stat().st_mode & 0o777 == 0o600


def test_instances_that_write_at_once_lose_nothing(home):
    ids = {f"id{number}" for number in range(20)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: OwnLabels(home).pin(each, True), ids))
    assert OwnLabels(home).read().pinned == ids


@pytest.mark.parametrize(("text", "why"), [('{"format": 2}', "newer"), ('{"form', "damaged")])
def test_a_file_that_is_not_understood_is_reported_and_kept(home, text, why):
    path = Path(home.data, "labels.json")
    path.parent.mkdir(parents=True)
    path.write_text(text)
    assert why in OwnLabels(home).read().problems[0]
    with pytest.raises(BrowserError, match=why):
        OwnLabels(home).pin("a", True)
    assert path.read_text() == text
