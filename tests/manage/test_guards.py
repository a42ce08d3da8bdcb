"""The guards, which are the same for every agent, and actions over several homes."""

import pytest

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.cli.main import main
from codex_browser.manage import disk_usage, operations, selection
from codex_browser.model import Presence
from codex_browser.service.doctor import Doctor
from codex_browser.service.scope import Scope
from codex_browser.sources import registry
from codex_browser.sources.protocol import Driver, Labels
from tests.support.library import indexed_homes
from tests.support.memory_source import AGENT, ManagedSource, MemoryManager, MemorySource, chat
from tests.support.rollouts import Rollout


@pytest.fixture
def add_home(tmp_path, monkeypatch):
    sources = {}
    driver = Driver(AGENT, lambda: list(sources), sources.__contains__, lambda h: sources[h.path])
    monkeypatch.setattr(registry, "DRIVERS", [*registry.DRIVERS, driver])

    def add(name, kind=ManagedSource):
        (tmp_path / name).mkdir()
        source = kind(registry.make_home(driver, str(tmp_path / name)))
        sources[source.home.path] = source
        return source

    return add


@pytest.fixture
def parrot(add_home):
    source = add_home("parrot")
    source.put("root", chat("Nightly root."))
    source.put("helper", chat("Help."), parent="root")
    source.put("fork", chat("Another way."), forked_from="root")
    source.put("loner", chat("Nightly loner."))
    return source


def ids(sessions):
    return [session.id for session in sessions]


def held(source):
    return {unit.key for unit in source.units().units}


def planned(source, action, *references, **options):
    browser = indexed_homes(source.home)
    return browser, operations.plan(
        browser, action, selection.named(browser, references), **options
    )


def act(source, action, *references, **options):
    return operations.carry_out(*planned(source, action, *references, **options))


def undo(outcome):
    return outcome.undo(lambda *_: None)


@pytest.mark.parametrize("action", ["delete", "erase"])
def test_a_fork_keeps_its_source_or_goes_first(parrot, action):
    _, plan = planned(parrot, action, "root")
    assert (plan.sessions, ids(plan.forks)) == ([], ["fork"])
    assert "A fork still needs" in plan.refused[0][1]
    assert ids(act(parrot, action, "root", with_forks=True).done) == ["fork", "root", "helper"]
    assert held(parrot) == {"loner"}


@pytest.mark.parametrize("pinned", ["root", "helper", "fork"])
def test_a_bulk_action_leaves_a_pin_and_whatever_goes_with_it(parrot, pinned):
    parrot.pinned.add(pinned)
    outcome = act(parrot, "erase", "root", "loner", with_forks=True, bulk=True)
    assert held(parrot) == {"root", "helper", "fork"}
    assert "Skipping 1 pinned session" in outcome.notes[0]


@pytest.mark.parametrize(
    ("labels", "why"),
    [(Labels(pinned={"loner"}), "pinned meanwhile"), (Labels(problems=["Lost."]), "Cannot tell")],
)
def test_pins_are_read_again_when_a_bulk_action_is_confirmed(parrot, labels, why):
    browser, plan = planned(parrot, "erase", "loner", bulk=True)
    parrot.labels = lambda: labels
    assert why in operations.carry_out(browser, plan).failed[0][1]
    assert "loner" in held(parrot)


@pytest.mark.parametrize(("certain", "said"), [(True, "has"), (False, "probably has")])
def test_an_open_subagent_holds_its_family(parrot, certain, said):
    browser, early = planned(parrot, "archive", "root")
    parrot.open["helper"] = Presence(certain=certain)
    for outcome in (operations.carry_out(browser, early), act(parrot, "archive", "root")):
        assert outcome.failed[0][1] == f"Parrot {said} it open. Quit that Parrot first."
    assert parrot.archived == set()


def test_a_short_id_chooses_nothing_to_change(parrot):
    with pytest.raises(UsageError, match="at least 4"):
        planned(parrot, "delete", "lo")
    act(parrot, "delete", "loner")
    assert disk_usage.only_in_trash(indexed_homes(parrot.home), ["lo"]) == []


def test_a_query_is_refused_when_it_is_empty_or_the_index_is_old(parrot):
    browser = indexed_homes(parrot.home)
    assert set(ids(selection.matching(browser, "nightly").sessions)) == {"root", "loner"}
    with pytest.raises(UsageError, match="every session"):
        selection.matching(browser, " ")
    browser.outdated.add(parrot.home.path)
    with pytest.raises(BrowserError, match="current index"):
        selection.matching(browser, "nightly")


def test_every_action_but_erasing_can_be_undone(parrot):
    browser = indexed_homes(parrot.home)
    loner = selection.named(browser, ["loner"])
    undo(operations.rename(browser, loner, "Polly"))
    undo(operations.pin(browser, loner, True))
    assert ids(undo(act(parrot, "archive", "root")).done) == ["root", "helper"]
    assert (parrot.names, parrot.pinned, parrot.archived) == (
        {"loner": "Nightly loner."},
        set(),
        set(),
    )
    restored = undo(act(parrot, "delete", "loner"))
    assert "loner" in held(parrot)
    undo(restored)
    assert "loner" not in held(parrot)
    assert act(parrot, "erase", "fork").undo is None


def test_a_fork_in_the_trash_keeps_its_source_and_brings_it_back(parrot):
    act(parrot, "delete", "fork")
    assert "A fork in the trash" in act(parrot, "erase", "root").failed[0][1]
    act(parrot, "delete", "root")
    browser = indexed_homes(parrot.home)
    assert operations.purge(browser, disk_usage.named(browser, ["root"])).done == []
    restored = operations.restore(browser, disk_usage.named(browser, ["fork"]))
    assert ids(restored.done) == ["root", "helper", "fork"]


@pytest.mark.parametrize("removed", [[], ["helper"]])
def test_a_failed_delete_keeps_its_copy_only_if_something_went(parrot, monkeypatch, removed):
    def fail(manager, family):
        for each in removed:
            parrot.remove(each)
        raise BrowserError("No.")

    parrot.remove("fork")
    monkeypatch.setattr(MemoryManager, "remove", fail)
    assert act(parrot, "delete", "root").failed[0][1] == "No."
    assert len(disk_usage.contents(indexed_homes(parrot.home)).entries) == len(removed)


def test_each_home_acts_for_itself_and_one_that_cannot_says_why(parrot, add_home):
    other, mute = add_home("other"), add_home("mute", MemorySource)
    other.put("loner", chat("Nightly loner."), chat("The fuller copy."))
    mute.put("silent", chat("Hush."))
    browser = indexed_homes(parrot.home, other.home, mute.home)
    sessions = selection.named(browser, ["silent", "loner", "fork"])
    renamed = operations.rename(browser, sessions, "Polly")
    deleted = operations.carry_out(browser, operations.plan(browser, "delete", sessions))
    for outcome in (renamed, deleted):
        assert [why for _, why in outcome.failed] == [
            "codex-browser cannot change sessions for Parrot."
        ]
    assert (other.names, parrot.names) == ({"loner": "Polly"}, {"fork": "Polly"})
    assert (held(other), held(parrot)) == (set(), {"root", "helper", "loner"})


def test_a_query_keeps_to_the_usual_home_and_an_id_reaches_any(parrot, home_dir):
    rollout = Rollout(home_dir).turn("Nightly loner too.")
    assert main(["delete", "--query", "loner", "--yes"]) == 0
    assert (rollout.path.exists(), "loner" in held(parrot)) == (False, True)
    assert main(["delete", "loner", "--yes"]) == 0
    assert main(["trash", "--empty", "--yes", "--agent", "codex"]) == 0
    assert "loner" not in held(parrot)
    assert main(["restore", "loner"]) == 0
    assert "loner" in held(parrot)
    assert main(["delete", "--query", "agent:parrot loner", "--yes"]) == 0
    assert "loner" not in held(parrot)


def test_the_doctor_covers_every_home_with_the_first_at_the_top(parrot, home_dir):
    Rollout(home_dir).turn("Hello.")
    act(parrot, "delete", "loner")
    doctor = Doctor(Scope([registry.make_home(registry.DRIVERS[0], str(home_dir)), parrot.home]))
    report = doctor.examine().as_json()
    assert (report["home"], report["sessions"], report["trash"]["sessions"]) == (
        str(home_dir),
        1,
        0,
    )
    assert [(home["agent"], home["sessions"]) for home in report["homes"]] == [
        ("codex", 1),
        ("parrot", 3),
    ]
    assert "`restore loner`" in doctor.explain("loner")
    assert f"It is in {parrot.home.path}." in doctor.explain("root")
