"""What is particular to Copilot CLI's sessions."""

import os
import sys

import pytest

from tests.support.file_recordings import append, install
from tests.support.screen import open_screen


@pytest.fixture
def truths(user_home):
    return install("copilot", "1.0.102", user_home)


def folder_of(user_home, truth):
    return user_home / ".copilot/session-state" / truth["id"]


def event(kind, **data):
    return {"type": kind, "data": data, "timestamp": "2027-01-01T09:00:00Z"}


@pytest.mark.parametrize("version", ["1.0.20", "1.0.102"])
def test_two_runs_count_once_whether_totals_are_cumulative_or_not(cli, user_home, version):
    plain = install("copilot", version, user_home)["plain"]
    for folder in (user_home / ".copilot/session-state").iterdir():
        if folder.name != plain["id"]:
            (folder / "events.jsonl").unlink(missing_ok=True)
    total = cli("stats", "--json").json["total"]
    assert (total["tokens"]["input"], total["tokens"]["output"]) == (9000 + 9137, 80)
    assert "gpt-4.1" in cli("stats", "--by", "model").stdout
    assert not total["unpriced_tokens"]


def test_an_edit_has_no_line_after_the_end_of_its_file(cli, truths):
    exported = cli("export", truths["coding"]["id"], "--detail", "full").stdout
    assert "@@ -1,2 +1,2 @@" in exported


def test_a_subagents_steps_show_in_its_parents_turn(cli, truths):
    exported = cli("export", truths["subagent-parent"]["id"], "--detail", "full").stdout
    assert "view /home/dev/projects/shop/cart.py" in exported


def test_a_rename_and_a_rewind_are_noticed(cli, user_home, truths):
    plain = truths["plain"]
    folder = folder_of(user_home, plain)
    assert cli("show", plain["id"], "--json").json["name"] is None
    (folder / "workspace.yaml").write_text("name: 2024\nuser_named: true\n")
    assert cli("show", plain["id"], "--json").json["name"] == "2024"
    events = folder / "events.jsonl"
    events.write_text(events.read_text().partition('{"type":"session.resume"')[0])
    append(events, event("user.message", content="Something else. " * 900))
    prompts = [turn["prompt"][:9] for turn in cli("show", plain["id"], "--json").json["turns"]]
    assert prompts == ["What does", "Something"]


def test_only_typed_words_are_prompts_in_an_early_file(cli, user_home):
    append(
        user_home / ".copilot/session-state/early-1.jsonl",
        event("session.start", sessionId="early-1", version=1),
        event("user.message", content="Fix it"),
        event("user.message", content="How to read PDFs", source="skill-pdf"),
        event("user.message", content="And quickly", delivery="steering"),
        event("assistant.message", content="Half done."),
        event("user.message", content="Go on", isAutopilotContinuation=True),
        event("assistant.message", content="Done."),
    )
    (turn,) = cli("show", "early-1", "--json").json["turns"]
    assert (turn["prompt"], turn["answer"], turn["status"]) == ("Fix it", "Done.", "completed")


@pytest.mark.skipif(sys.platform == "win32", reason="it sets a lock's time")
def test_a_lock_shows_a_wait_for_approval_unless_it_is_stale(cli, user_home, truths):
    killed = truths["killed"]
    lock = folder_of(user_home, killed) / f"inuse.{os.getpid()}.lock"
    for recorded in lock.parent.glob("inuse.*"):
        recorded.unlink()
    lock.touch()
    assert cli("show", killed["id"], "--json").json["state"] == "approval"
    assert cli("delete", killed["id"], "--yes", check=False).returncode != 0
    os.utime(lock, (1, 1))  # older than the process, so that was given the number later
    assert cli("show", killed["id"], "--json").json["state"] == "closed"


def test_a_resume_says_that_all_is_allowed(cli, user_home, truths):
    def said(label):
        return cli("resume", truths[label]["id"], "--no-launch").stderr

    assert "--allow-all" in said("plain")
    assert "--allow-all" not in said("killed")
    change = event("session.permissions_changed", allowAllPermissions=False)
    append(folder_of(user_home, truths["plain"]) / "events.jsonl", change)
    assert "--allow-all" not in said("plain")


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="its stand-in is a shell script")
async def test_the_screen_asks_before_it_resumes_with_all_allowed(user_home, monkeypatch):
    program = user_home / "bin/copilot"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\ntouch started\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    append(
        user_home / ".copilot/session-state/one/events.jsonl",
        event("session.start", context={"cwd": str(user_home)}),
        event("session.permissions_changed", allowAllPermissions=True),
        event("user.message", content="Fix it"),
    )
    async with open_screen() as screen:
        await screen.sees("Fix it")
        await screen.press("r")
        await screen.sees("--allow-all")
        await screen.press("escape")
    assert not (user_home / "started").exists()
