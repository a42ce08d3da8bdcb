"""Live sessions on the screen: their states, their order, and how the person hears of them."""

import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime

import pytest

from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.handoffs.handoff_file import opening_prompt
from codex_browser.jobs.listing import JobSummary, NewlyPaused
from codex_browser.model import Presence, Session
from codex_browser.service.attention import NewlyWaiting
from codex_browser.service.listing import Listing, ListRequest
from codex_browser.sources import presence
from codex_browser.ui.alerts import Alerts
from codex_browser.ui.list_rows import Folding, rows_of
from tests.support.cli import PROGRAM, run_here
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen
from tests.support.stand_in import StandIn


@pytest.fixture
def opened(home_dir):
    with ExitStack() as cleanup:
        yield lambda: cleanup.enter_context(
            closing(StandIn(Rollout(home_dir, start=datetime.now(UTC))))
        )


@pytest.fixture
def written(monkeypatch):
    sequences = []
    monkeypatch.setattr(Alerts, "_write", lambda _, sequence: sequences.append(sequence))
    return sequences


def now(rollout):
    """Its next records are of this moment."""
    rollout.now = datetime.now(UTC)
    return rollout


def session(name, state=None, since=0, **fields):
    present = state and Presence(state, since)
    return Session(name, name, 0, 0, presence=present, turn_count=1, **fields)


def outline(*sessions, sort="activity"):
    rows = rows_of(Listing(ListRequest(sort=sort), matching=sessions), Folding())
    return [f"{row.branch}{row.label or row.key}" for row in rows]


@pytest.mark.slow
async def test_from_working_to_a_crash(opened, home_dir, written, monkeypatch):
    monkeypatch.setattr(presence, "APPROVAL_GUESS_SECONDS", 0)
    Rollout(home_dir).turn("Old work.", patches={"a.py": "x\ny\n"})
    codex = opened()
    codex.rollout.turn("Use PASSWORD=hunter2222 \x1b]0;x\x07\x9c here.").turn("Ship.", None)
    async with open_screen(size=(140, 30)) as ui:
        await ui.sees("Working", "Earlier", "● working", "working on Ship.", "+2 −0")
        assert written == []

        now(codex.rollout)
        codex.ask("make deploy")
        await ui.sees("Needs you", "approve?", "probably waiting: make deploy", "I install hook")
        alert, title = written
        assert alert.startswith("\a\x1b]9;Codex probably needs approval: Use PASSWORD=")
        assert "hunter2222" not in alert
        assert alert.removeprefix("\a\x1b").removesuffix("\x1b\\").isprintable()
        assert "(1) codex-browser" in title
        await ui.press("I")
        await ui.sees("Install the state hook?")
        await ui.press("y")
        await ui.sees("Installed.")
        assert "PermissionRequest" in (home_dir / "hooks.json").read_text()

        codex.fire("PermissionRequest")
        await ui.sees("◆ needs approval", "  make deploy")
        assert sum("\a" in each for each in written) == 1  # it is the same wait
        (found,) = run_here("search", "is:waiting", "--json").json
        assert (found["state"], found["state_guessed"]) == ("approval", False)

        codex.start("head -n 1")  # it was allowed
        await ui.sees("Working", "runs make deploy")
        codex.start("")
        codex.close()
        await ui.loses("Working")
        assert "Earlier" not in ui.text
    states = {(s["state"], s["state_since"]) for s in run_here("list", "--json").json}
    assert states == {("closed", None)}


@pytest.mark.slow
async def test_resume_sees_an_agent_that_the_list_has_not(home_dir, fake_codex, monkeypatch):
    rollout = Rollout(home_dir).turn("Count the herons.")
    async with open_screen(codex=fake_codex) as ui:
        await ui.loaded()
        monkeypatch.setattr(IndexedHome, "refresh", lambda _: None)
        with closing(StandIn(rollout)):
            await ui.press("r")
            await ui.sees("Codex has this session open")


@pytest.mark.slow
async def test_resume_sees_that_an_agent_left_before_the_list_does(
    home_dir, fake_codex, monkeypatch
):
    codex = StandIn(Rollout(home_dir, cwd="/no/such/project").turn("Count the herons."))
    async with open_screen(codex=fake_codex) as ui:
        with closing(codex):
            await ui.sees("Finished")
            monkeypatch.setattr(IndexedHome, "refresh", lambda _: None)
        await ui.press("r")
        await ui.sees("/no/such/project is gone")


@pytest.mark.slow
async def test_finished_is_emptied_by_reading_or_dismissing_until_the_next_turn(opened):
    herons = opened().rollout.turn("Count the herons.")
    opened().rollout.turn("Count the ibises.")
    async with open_screen() as ui:
        await ui.sees("Finished", "X dismiss")
        await ui.loaded()
        assert run_here("status").stdout == "2 finished\n"  # a preview does not count
        await ui.press("X", "enter", "escape")
        await ui.loses("Finished")
        assert run_here("status", "--json").json["finished"] == 0
        assert len(run_here("search", "is:waiting", "--json").json) == 2
        now(herons).turn("And the storks.")
        await ui.sees("Finished")


@pytest.mark.slow
async def test_a_question_is_in_its_row_and_cannot_be_dismissed(opened):
    rollout = opened().rollout.turn("Add VAT.", answer=None)
    rollout.limits((62, 300, int(time.time()) + 600), (99, 10_080, int(time.time()) - 1))
    question = '{"questions": [{"question": "Round per line?"}]}'
    rollout.response("function_call", name="request_user_input", arguments=question, call_id="c")
    async with open_screen(size=(80, 24)) as ui:
        await ui.sees("Needs you", "? Add VAT.", "asks", "Round per line?", "codex 5h 62% · 1 sess")
        await ui.press("X")
        await ui.sees("It stays here until you answer it.", "Needs you")


@pytest.mark.slow
async def test_a_setting_keeps_it_quiet(opened, user_home, written):
    (user_home / ".config/codex-browser").mkdir(parents=True)
    (user_home / ".config/codex-browser/config.toml").write_text("notify = false\n")
    async with open_screen() as ui:
        opened().rollout.turn("Count the herons.")
        await ui.sees("Finished", "◇ finished")
    assert written == []


def test_a_turn_that_a_crash_left_open_is_not_work_after_a_resume(home_dir):
    with closing(StandIn(Rollout(home_dir).turn("Cut short.", answer=None))):
        (found,) = run_here("list", "--json").json
    assert found["state"] == "idle"
    assert time.time() - datetime.fromisoformat(found["state_since"]).timestamp() < 60


def test_an_approval_is_first_and_a_fork_stays_under_its_source():
    sessions = [
        session("busy", "working", 5),
        session("helper", "idle", parent="busy"),
        session("asking", "approval", 12, parent="busy"),
        session("just done", "idle", 10),
        session("done", "idle", 9, forked_from="source"),
        session("grandchild", forked_from="child"),
        session("child", handed_from="old"),
        session("old"),
        session("source", pinned=True),
    ]
    assert outline(*sessions) == [
        "Needs you", "asking",
        "Finished", "source", "└done", "just done",
        "Working", "busy", "└1 subagent",
        "Earlier", "old", "└child", "  └grandchild",
    ]  # fmt: skip
    assert "Working" not in outline(*sessions, sort="size")
    assert outline(session("old")) == ["old"]


def test_a_job_is_told_when_it_pauses_and_counts_until_it_is_removed():
    arrivals = NewlyPaused(started_at=100)

    def told(state, at):
        return bool(arrivals.among([JobSummary("a", "Fix", "shop", state, "research", (), at)]))

    assert [told("waiting", 99), told("running", 101), told("stopped", 102)] == [False, False, True]
    assert arrivals.waiting == 1
    assert [told("stopped", 103), told("done", 104), told("cancelled", 105)] == [False, True, False]
    assert told("failed", 106)
    assert (arrivals.among([]), arrivals.waiting) == ([], 0)


def test_each_wait_is_told_once_and_those_from_before_are_not():
    arrivals = NewlyWaiting(started_at=100)
    old, quick = session("old", "idle", 50, turn_since=50), session("new", "idle", turn_since=101)
    assert arrivals.among([old, quick]) == [quick]
    assert arrivals.among([old, quick]) == []
    again = session("old", "idle", 120)
    assert arrivals.among([again]) == [again]


def test_a_fresh_start_is_titled_by_its_task_and_knows_its_source(home_dir):
    source = Rollout(home_dir).turn("Fix the pool.")
    prompt = opening_prompt("Fix the pool.", f"source:\n  session: {source.id}", {}, verify=False)
    Rollout(home_dir, start=datetime.now(UTC)).turn(prompt)
    assert run_here("list", "--json").json[0]["title"] == "Continue: Fix the pool."


def test_resume_last_takes_the_latest_here(home_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "No session was held here" in run_here("resume", "--last", check=False).stderr
    Rollout(home_dir, cwd=tmp_path).turn("Older.")
    latest = Rollout(home_dir, cwd=tmp_path).turn("Newer.").turn("And more.")
    Rollout(home_dir, start=datetime.now(UTC)).turn("Elsewhere.")
    Rollout(home_dir, cwd=tmp_path, start=datetime.now(UTC), source="exec").turn("A script.")
    printed = run_here("resume", "--last", "--no-launch", "--json", "--", "-p", "work").json
    assert (printed["id"], printed["command"].endswith("-p work")) == (latest.id, True)
    for words in (["resume"], ["resume", latest.id, "--last"]):
        assert run_here(*words, check=False).returncode == 2


def test_in_tmux_an_agent_gets_a_window_and_the_cursor_follows_its_fork(
    home_dir, tmp_path, terminal, fake_codex
):
    directory = tmp_path / "#(touch made) #{pane_id} $(touch made);"
    directory.mkdir()
    rollout = Rollout(home_dir, cwd=directory).turn("heron").rename("Herons")
    argv = ["env", f"CODEX_HOME={home_dir}", *PROGRAM, "--codex", fake_codex]
    screen = terminal(argv, sees_tmux=True, env={"CODEX_HOME": str(tmp_path)})
    screen.wait_for("turn 1/1")
    browser = screen.ask("pane_id")
    screen.press("f")
    screen.wait_for("fake Codex is here")
    assert screen.ask("pane_id") != browser
    called = fake_codex.with_suffix(".log").read_text().splitlines()
    assert called[:4] == [str(directory), str(home_dir), "fork", rollout.id]
    assert not list(tmp_path.rglob("made"))
    fork = Rollout(home_dir, cwd=directory, start=datetime.now(UTC), forked_from_id=rollout.id)
    fork.turn("Try ibises.").turn("And storks.").rename("Herons")
    screen.press("3", "Enter")
    screen.wait_for("Codex ended with status 3")
    screen.press("Enter")
    screen.wait_for("▎  └ fork Try ibises.")
