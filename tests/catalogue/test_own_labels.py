"""Our own pins and archive marks, which every agent has with no code of its own."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.own_labels import OwnLabels
from codex_browser.sources.protocol import Labels
from codex_browser.sources.registry import DRIVERS, make_home


@pytest.fixture
def home(home_dir):
    return make_home(DRIVERS[0], str(home_dir))


def test_another_instance_sees_each_change(home):
    writer = OwnLabels(home)
    reader = OwnLabels(home)
    writer.mark("pinned", ["a"], False)
    assert reader.added_to(Labels()) == Labels()
    assert not Path(home.data).exists()
    writer.mark("pinned", ["a"], True)
    writer.mark("archived", ["c", "b"], True)
    assert reader.added_to(Labels()) == Labels(pinned={"a"}, archived={"b", "c"})
    path = Path(home.data, "labels.json")
    stored = {"format": 1, "pinned": ["a"], "archived": ["b", "c"], "tags": {}}
    assert json.loads(path.read_text()) == stored
    assert path.stat().st_mode & 0o777 == 0o600
    writer.mark("archived", ["b"], False)
    assert reader.added_to(Labels(archived={"d"})).archived == {"c", "d"}


def test_instances_that_write_at_once_lose_nothing(home):
    ids = {f"id{number}" for number in range(20)}
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda each: OwnLabels(home).mark("pinned", [each], True), ids))
    assert OwnLabels(home).read().pinned == ids


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ('{"format": 2}', "newer"),
        ('{"form', "damaged"),
        ("", "damaged"),
        ('{"format": 1, "archived": []}', "damaged"),
        ('{"format": 1, "pinned": "abc", "archived": []}', "damaged"),
    ],
)
def test_a_file_that_is_not_understood_is_reported_and_kept(home, text, why):
    path = Path(home.data, "labels.json")
    path.parent.mkdir(parents=True)
    path.write_text(text)
    assert why in OwnLabels(home).added_to(Labels()).problems[0]
    with pytest.raises(BrowserError, match=why):
        OwnLabels(home).mark("pinned", ["a"], True)
    assert path.read_text() == text


def test_a_link_that_leads_nowhere_is_not_taken_for_no_marks(home):
    path = Path(home.data, "labels.json")
    path.parent.mkdir(parents=True)
    path.symlink_to(path.with_name("unmounted"))
    assert "Cannot read" in OwnLabels(home).added_to(Labels()).problems[0]


def test_a_change_wins_over_one_that_was_made_with_a_clock_ahead(home, tmp_path, monkeypatch):
    other = OwnLabels(replace(home, data=str(tmp_path / "other")))
    with monkeypatch.context() as patch:
        tomorrow = time.time() + 86400
        patch.setattr(time, "time", lambda: tomorrow)
        other.mark("pinned", ["a"], True)
    ours = OwnLabels(home)
    ours.take_in(other)
    ours.mark("pinned", ["a"], False)
    ours.take_in(other)
    assert ours.read().pinned == set()


def test_a_history_that_arrives_is_seen_at_once_and_merged_at_the_next_change(home, tmp_path):
    OwnLabels(replace(home, data=str(tmp_path / "other"))).mark("pinned", ["b"], True)
    ours = OwnLabels(home)
    ours.mark("pinned", ["a"], True)
    assert ours.read().pinned == {"a"}
    histories = Path(home.data, "marks")
    shutil.copytree(tmp_path / "other/marks", histories, dirs_exist_ok=True)
    assert ours.read().pinned == {"a", "b"}
    ours.mark("pinned", ["c"], True)
    assert ours.read().pinned == {"a", "b", "c"}
    assert len(list(histories.iterdir())) == 1


def test_the_hidden_file_that_macos_adds_to_a_copy_is_no_history(home):
    OwnLabels(home).mark("pinned", ["a"], True)
    Path(home.data, "marks", "._0123.json").write_bytes(b"\0\5\x16\7")
    assert OwnLabels(home).read().pinned == {"a"}
