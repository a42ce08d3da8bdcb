"""Starting from a handoff: it is current, has the person's edits, and has no secret."""

import os
import shlex
from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.handoffs import workflow
from codex_browser.handoffs.handoff_file import handoff_in, parse
from codex_browser.ui.controllers.base_controller import Controller
from tests.support.cli import run_here
from tests.support.library import indexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow

KEY = "ghp_" + "a1b2c3d4e5f6" * 3


@pytest.fixture
def rollout(home_dir, tmp_path):
    session = Rollout(home_dir, cwd=tmp_path)
    session.turn("Clean the database. Keep the API. Use one query.", "I chose SQL.")
    return session.turn("Go on.", "Next, drop the orders table.", [("pytest", "", 0)])


@pytest.fixture
def saved(rollout):
    return Path(run_here("handoff", rollout.id, "--json").json["path"])


def edit(path, old, new, rollout):
    """Edit a handoff right after the session's last record."""
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, (rollout.now.timestamp(), rollout.now.timestamp()))


def prompt_from(reference, verb="start"):
    command = run_here("handoff", verb, reference, "--no-launch", "--json").json["command"]
    return shlex.split(command)[-1]


def withdraw(rollout):
    rollout.turn("Stop. Never drop the orders table.", "Understood. Next, archive it instead.")


@pytest.mark.parametrize("verb", ["start", "verify"])
def test_a_session_without_a_handoff_gets_one(rollout, verb):
    for _ in range(2):
        assert "checks_to_run:\n- pytest" in prompt_from(rollout.id, verb)
    assert len(run_here("handoff", "list", "--json").json) == 1


@pytest.mark.parametrize("by_file", [False, True])
@pytest.mark.parametrize("has_origin", [True, False], ids=["ours", "first release"])
def test_it_has_the_later_turns_and_the_edits(rollout, saved, by_file, has_origin):
    edit(saved, "- Keep the API.\n", "- Keep the API.\n- Ask Ops first.  # by phone\n", rollout)
    edit(saved, "format: 1\n", "format: 1\nticket: SHOP-12\n", rollout)
    if not has_origin:
        saved.with_suffix(".origin").unlink()
        edit(saved, "updated_at: '", "updated_at: '2026-03-02T09:00:00Z'\nsaved_at: '", rollout)
    before = saved.read_bytes()
    withdraw(rollout)

    prompt = prompt_from(saved if by_file else rollout.id)
    record = handoff_in(prompt)
    assert record["next_action"] == "Next, archive it instead."
    assert record["constraints"] == [
        "Keep the API.", "Ask Ops first.", "Use one query.", "Stop. Never drop the orders table.",
    ]  # fmt: skip
    assert record["ticket"] == "SHOP-12"
    assert "# by phone" in prompt
    assert "Next, drop the orders table" not in prompt
    assert saved.read_bytes() == before


def test_edits_and_deletions_outlast_several_turns(rollout, saved):
    edit(saved, "- Use one query.\n", "- Use two queries.\n", rollout)
    for rule in ("Never lock the table.", "Always log."):
        rollout.turn(rule)
        record = handoff_in(prompt_from(rollout.id))
    assert record["constraints"] == [
        "Keep the API.", "Use two queries.", "Never lock the table.", "Always log.",
    ]  # fmt: skip


@pytest.mark.parametrize("is_edited_last", [False, True])
def test_an_edited_order_stands_only_if_it_came_after_the_last_turn(rollout, saved, is_edited_last):
    edit(saved, "Next, drop the orders table.", "Truncate it.", rollout)
    withdraw(rollout)
    if is_edited_last:
        saved.touch()
    record = handoff_in(prompt_from(rollout.id))
    assert (record["next_action"] == "Truncate it.") == is_edited_last
    assert ("Truncate it." in str(record.get("open_questions"))) != is_edited_last


def test_a_current_handoff_is_used_as_it_is_and_a_later_decision_is_added(rollout, saved):
    assert saved.read_text().strip() in prompt_from(rollout.id)
    assert len(run_here("handoff", "list", "--json").json) == 1
    run_here("handoff", "decision", rollout.id, "Orders stay for ten years")
    for _ in range(2):
        assert "Orders stay for ten years" in prompt_from(rollout.id)
    assert len(run_here("handoff", "list", "--json").json) == 2


def test_a_verifier_starts_from_a_current_one_too(rollout, saved):
    withdraw(rollout)
    assert "Never drop the orders table" in prompt_from(rollout.id, "verify")


def test_notes_and_edits_are_masked_in_the_prompt_and_in_file_names(rollout):
    note = Path(run_here("handoff", "decision", rollout.id, f"Use {KEY}", "--json").json["path"])
    assert note.name.endswith("Z-use-ghp_-masked.md")
    # As the first release named it.
    note.with_name(f"2026-01-01T00-00-00Z-try-{KEY}.md").write_text(f"Try {KEY}\n")
    (note.parents[1] / "brief.md").write_text(f"Deploy with {KEY}\n")
    saved = Path(run_here("handoff", rollout.id, "--json").json["path"])
    assert KEY[4:20] not in saved.read_text()
    edit(saved, "Keep the API.", f"Keep {KEY}.", rollout)
    prompt = prompt_from(rollout.id)
    assert KEY[4:20] not in prompt
    for words in ("Use", "Try", "Deploy with", "Keep"):
        assert f"{words} ghp_[masked]" in prompt


async def test_the_key_for_a_fresh_session_starts_from_a_current_handoff(
    rollout, saved, home_dir, monkeypatch
):
    started = []

    async def open_agent(controller, make):
        started.append(make().arguments[-1])
        controller.screen.tell("Started")

    monkeypatch.setattr(Controller, "open_agent", open_agent)
    monkeypatch.setattr(workflow, "successors", lambda browser, session: [])
    edit(saved, "Use one query.", "Use no cursor.", rollout)
    withdraw(rollout)
    async with open_screen(home_dir) as ui:
        await ui.loaded()
        await ui.press("H")
        await ui.sees("Started")
    record = handoff_in(started[0])
    assert record["next_action"] == "Next, archive it instead."
    assert "Use no cursor." in record["constraints"]


def test_edits_outlast_what_the_agent_fills_in(rollout):
    browser = indexed()
    transcript = browser.transcript(browser.sessions[rollout.id])
    drafted = workflow.current(browser, transcript)
    edited = workflow.Handoff(drafted.text.replace("one query", "no cursor"), drafted.origin)
    filled = workflow.draft(browser, transcript, written={"next_action": "Back it up."})
    record = parse(workflow.with_edits(browser, transcript, edited, filled), "It")
    assert record["next_action"] == "Back it up."
    assert record["constraints"] == ["Keep the API.", "Use no cursor."]


def test_a_file_from_another_vault_keeps_its_brief_and_an_edited_directory(rollout, tmp_path):
    vault = ("--vault", tmp_path / "vault", "--json")
    Path(run_here("handoff", "brief", rollout.id, *vault).json["path"]).write_text("Whole cents.")
    saved = Path(run_here("handoff", rollout.id, *vault).json["path"])
    (tmp_path / "moved").mkdir()
    edit(saved, f"cwd: {tmp_path}", f"cwd: {tmp_path}/moved", rollout)
    withdraw(rollout)
    started = run_here("handoff", "start", saved, "--no-launch", "--json").json
    assert "Whole cents." in started["command"]
    assert "Never drop the orders table" in started["command"]
    assert started["cwd"] == f"{tmp_path}/moved"


def test_a_job_is_given_a_current_handoff(rollout, saved, tmp_path, monkeypatch, cli):
    requests = []

    def start(request, homes):
        requests.append(request)
        raise BrowserError("No agent is run here.")

    monkeypatch.setattr("codex_browser.cli.jobs.control.start", start)
    withdraw(rollout)
    cli("job", "start", "Go on.", "--repo", tmp_path, "--handoff", saved, check=False)
    assert "Never drop the orders table" in requests[0].handoff.read_text()
