"""Jobs on the screen, with a stand-in for the agent."""

import pytest
from msgspec.structs import replace

from codex_browser.jobs import control, store
from codex_browser.jobs.listing import JobSummary
from codex_browser.ui import list_feed
from codex_browser.ui.alerts import Alerts
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, CHECK, FIX, PLAN, WORKED, StandIn
from tests.support.real_codex import FILES
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen


@pytest.mark.slow
async def test_a_job_is_started_grouped_approved_and_read(home_dir, tmp_path, monkeypatch):
    agent, repo = StandIn(tmp_path, monkeypatch), make_repo(tmp_path / "shop", FILES)
    agent.script(PLAN, PLAN, (FIX, WORKED), AGREED)
    written = []
    monkeypatch.setattr(Alerts, "_write", lambda _, sequence: written.append(sequence))
    Rollout(home_dir).turn("Something else.")
    research = Rollout(home_dir).turn("Research: Fix the total.").id
    async with open_screen(size=(100, 24), codex="/bin/sh") as screen:
        await screen.press("B")
        await screen.sees("Start a job")
        task, directory, check = screen.app.screen.query("Input")
        task.value, directory.value, check.value = "Fix the total.", str(repo), CHECK
        await screen.press("enter")
        await screen.sees("has started", "Needs you", "job shop · research", "approve")
        await screen.press("g")
        await screen.sees("Approve this plan?", "1. Multiply by the quantity")
        alert, title = written
        assert "A job needs approval: Fix the total." in alert and "(1) codex-browser" in title
        (job,) = control.list_jobs()
        store.save(replace(job, steps=(replace(job.steps[0], session=research),)))
        await screen.sees("└ Research: Fix")
        assert screen.titles.count("Research: Fix the total.") == 1

        await screen.press("enter")
        await screen.sees("1. Multiply by the quantity", "a approve")
        page = screen.app.screen
        await screen.press("d")
        await screen.sees("Send the plan back?")
        await screen.press("n", "o", "enter")
        await screen.until(lambda: screen.text.count("complete") == 2)
        await screen.sees("a approve")
        await screen.until(lambda: not page._flow)
        assert "The reason: no" in agent.prompt(2)
        await screen.press("a")
        await screen.sees("the verifier agrees", "To take the work", "D remove")
        await screen.until(lambda: not page._flow)
        await screen.press("2")
        await screen.sees("It multiplies")
        await screen.press("3")
        await screen.sees("cart.py", "# price * qty")
        await screen.until(lambda: not page._flow)
        await screen.press("escape")
        await screen.loses("Needs you")
        await screen.sees("Finished", "ready to merge", "└ Research: Fix", "X dismiss")
        git(repo, "merge", "--ff-only", control.status(job.id).branch)
        await screen.loses("Finished")

        agent.script(PLAN)
        await screen.press("h")
        await screen.sees("This is a job.")
        await screen.press("j", "h")
        await screen.sees("Hand off this work?")
        await screen.press("right", "right", "enter")
        await screen.sees("Start a job")
        list(screen.app.screen.query("Input"))[1].value = str(repo)
        await screen.press("enter")
        await screen.sees("Needs you", "approve")
        assert "From earlier work: handoff" in agent.prompt(5)


@pytest.mark.slow
async def test_a_new_job_is_not_offered_the_worktree_of_another(home_dir, user_home, monkeypatch):
    agent, repo = StandIn(user_home, monkeypatch), make_repo(user_home / "shop", FILES)
    agent.script(PLAN)
    job = agent.job(repo)
    research = Rollout(home_dir, cwd=store.worktree(job.id)).turn("Research: Fix the total.").id
    store.save(replace(job, steps=(replace(job.steps[0], session=research),)))
    async with open_screen() as screen:
        await screen.sees("└ Research: Fix")
        await screen.press("B")
        await screen.sees("Repository  ~/shop ")


@pytest.mark.slow
async def test_an_ended_job_is_removed_from_its_page(tmp_path, monkeypatch):
    agent, repo = StandIn(tmp_path, monkeypatch), make_repo(tmp_path / "shop", FILES)
    agent.script(PLAN)
    agent.job(repo)
    async with open_screen() as screen:
        await screen.sees("Needs you")
        await screen.press("enter", "x")
        await screen.sees("End this job?")
        await screen.press("y")
        await screen.sees("D remove")
        await screen.until(lambda: not getattr(screen.app.screen, "_flow", True))
        await screen.press("D")
        await screen.sees("Remove this job?")
        await screen.press("y")
        await screen.sees("Removed job")
        await screen.until(lambda: screen.app.screen is screen.main)
    assert control.list_jobs() == []


@pytest.mark.slow
async def test_a_diff_is_approved_and_removal_names_what_is_lost(tmp_path, monkeypatch):
    agent = StandIn(tmp_path, monkeypatch)
    repo = make_repo(tmp_path / "shop", {"check.sh": "false\n", ".gitignore": "notes.txt\n"})
    agent.script(PLAN, ("echo true > check.sh; touch notes.txt", WORKED), AGREED)
    agent.job(repo, checks=["sh check.sh"], preapproved=True)
    async with open_screen() as screen:
        await screen.sees("Needs you")
        await screen.press("enter")
        await screen.sees("changed what a check runs", "check.sh (changed)", "notes.txt (ignored)")
        page = screen.app.screen
        await screen.press("a")
        await screen.sees("D remove")
        await screen.until(lambda: not page._flow)
        await screen.press("D")
        await screen.sees("is deleted too")
        await screen.press("y")
        await screen.sees("Removed job")
    assert control.list_jobs() == []


async def test_a_job_that_is_over_has_its_sessions_folded(home_dir, monkeypatch):
    steps = ["Research it.", "Implement it.", "Verify it."]
    ids = [Rollout(home_dir).turn(step).id for step in steps]
    job = JobSummary("a", "Fix the total", "shop", "done", "verify", ids, 0, seen=True)
    monkeypatch.setattr(list_feed, "job_summaries", lambda: [job])
    async with open_screen() as screen:
        await screen.sees("Fix the total", "└ 3 sessions ▸")
        await screen.press("j", "enter")
        await screen.until(lambda: sorted(screen.titles) == sorted(steps))
        await screen.press("k", "left")
        await screen.sees("└ 3 sessions ▸")
