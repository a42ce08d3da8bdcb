"""A change that is killed at any step is either not begun, or can be finished."""

import itertools
import shutil

import pytest

from codex_browser.sources.openclaw.gateway import Gateway
from tests.support import openclaw_gateway
from tests.support.dying import is_killed
from tests.support.openclaw_recordings import DATABASE, FILES

pytestmark = pytest.mark.slow


@pytest.fixture
def kills(cli, monkeypatch, tmp_path):
    """After a kill at each step in turn, and then after none, yields the sessions by id."""
    monkeypatch.setattr(Gateway, "call", openclaw_gateway.call)

    def each(recording, *command):
        before = shutil.copytree(recording.home, tmp_path / "before")
        for steps in itertools.count():
            killed = is_killed(openclaw_gateway.gateway_steps, steps, *command)
            yield listed(cli)
            if not killed:
                assert steps >= 2
                return
            shutil.rmtree(recording.home)
            shutil.copytree(before, recording.home)

    return each


def listed(cli):
    return {each["id"]: each for each in cli("list", "--all", "--agent", "all", "--json").json}


def files_of(recording):
    return {path.name for path in recording.home.glob("agents/*/sessions/*")}


@pytest.mark.parametrize(
    ("version", "labels"),
    [(FILES, ["delegating", "subagent"]), (DATABASE, ["rewound", "before-rewind"])],
)
def test_the_next_run_finishes_a_delete_that_openclaw_began(recorded, kills, version, labels):
    recording = recorded(version)
    ids = [recording.id(label) for label in labels]
    (recording.home / f"agents/main/sessions/{ids[0]}.trajectory.jsonl").touch()
    whole = set(recording.sessions), files_of(recording)
    gone = tuple({name for name in names if not name.startswith(tuple(ids))} for names in whole)
    deleting = kills(recording, "delete", ids[0], "--forever", "--yes")
    first, *later = [(set(sessions), files_of(recording)) for sessions in deleting]
    assert first == whole
    assert later == [gone] * len(later)


def test_an_archive_can_be_run_again_until_it_has_the_subagents(recorded, kills, cli):
    recording = recorded(DATABASE)
    family = {recording.id("delegating"), recording.id("subagent")}
    archived = {each.id for each in recording.sessions.values() if each.archived}
    command = "archive", recording.id("delegating")
    for _ in kills(recording, *command):
        cli(*command, check=False)
        assert {name for name, each in listed(cli).items() if each["archived"]} == archived | family


def test_a_rename_shows_once_openclaw_has_it(recorded, kills):
    recording = recorded(DATABASE)
    old = recording.session("coding")
    names = [each[old.id]["name"] for each in kills(recording, "rename", old.id, "New")]
    assert names == [old.name, "New", "New"]
