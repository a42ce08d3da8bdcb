"""Our marks and copies, for agents that have written no code for them."""

import os
from pathlib import Path

import pytest

from codex_browser.manage import operations
from codex_browser.model import Message, Passage, Session, Turn, Unit
from codex_browser.sources import registry
from codex_browser.sources.passages import describe
from codex_browser.sources.protocol import Arrangement, Driver, Listing, Outline, Source
from tests.support.library import found, indexed_homes
from tests.support.memory_source import AGENT
from tests.support.rollouts import Rollout


class NoteSource(Source):
    """An agent with no manager, whose session is a text file with one prompt."""

    sweeps = True

    def __init__(self, home):
        self.home = home

    def units(self):
        return Listing([self._unit(path) for path in Path(self.home.path).glob("*.txt")])

    def current(self, unit):
        return self._unit(Path(unit.path)) if os.path.exists(unit.path) else None

    def _unit(self, path):
        stat = path.stat()
        return Unit(path.stem, str(stat.st_mtime_ns), str(path), stat.st_size, stat.st_mtime)

    def peek(self, unit):
        return Outline(unit, unit.key)

    def scan(self, unit, earlier, found):
        entries = next(self.read(unit, [None]))
        passage = describe(Passage(0, None, 1, status="completed"), entries)
        found(passage, entries)
        return Outline(unit, unit.key, passages=[passage], complete=True)

    def arrange(self, own, find):
        (outline,) = own
        unit = outline.unit
        session = Session(unit.key, "", unit.modified, unit.modified, files=[unit.path])
        return Arrangement(session, [Turn(1, unit, [passage]) for passage in outline.passages])

    def read(self, unit, passages):
        return ([Message("prompt", Path(unit.path).read_text())] for _ in passages)


def test_an_agent_without_a_manager_has_pins_an_archive_and_copies(tmp_path, monkeypatch):
    driver = Driver(AGENT, list, lambda path: False, NoteSource)
    monkeypatch.setattr(registry, "DRIVERS", [*registry.DRIVERS, driver])
    folder = tmp_path / "notes"
    folder.mkdir()
    for name in ("walrus", "heron", "otter"):
        (folder / f"{name}.txt").write_text(f"Feed the {name}")
    browser = indexed_homes(registry.make_home(driver, str(folder)))

    pinned = operations.pin(browser, [browser.sessions["walrus"]], True)
    plan = operations.plan(browser, "archive", [browser.sessions["heron"]])
    assert not (pinned.failed or operations.carry_out(browser, plan).failed)
    for path in folder.iterdir():
        path.unlink()
    browser.update()
    states = {session.id: session.states for session in browser.sessions.values()}
    assert states == {"walrus": ["pinned", "kept"], "heron": ["archived", "kept"]}
    assert found(browser, "walrus") == ["Feed the walrus"]


def test_codex_without_a_database_gets_our_pin(cli, home_dir):
    rollout = Rollout(home_dir).turn("Design the cart")
    assert cli("pin", rollout.id, "--json").json["sessions"][0]["pinned"]
    assert cli("delete", "--query", "cart", "--yes", "--json").json["sessions"] == []
    assert not cli("unpin", rollout.id, "--json").json["sessions"][0]["pinned"]


@pytest.mark.parametrize("damage", [b"", b"not a database" * 100], ids=["emptied", "garbled"])
@pytest.mark.parametrize("name", ["state_5.sqlite", "sqlite/state_5.sqlite"])
@pytest.mark.parametrize("command", ["archive", "delete"])
def test_codex_pins_that_cannot_be_read_stop_a_query(cli, home_dir, command, name, damage):
    rollout = Rollout(home_dir).turn("Design the cart")
    (home_dir / name).parent.mkdir(exist_ok=True)
    (home_dir / name).write_bytes(damage)
    done = cli(command, "--query", "cart", "--yes", check=False)
    assert done.returncode and "Cannot tell whether it is pinned" in done.stderr
    assert rollout.path.exists()
