"""Whole jobs: the detached runner, the real Codex and a scripted model."""

import os
import threading
import time

import psutil
import pytest

from codex_browser.jobs import control, store
from tests.support import real_codex
from tests.support.cli import run_here
from tests.support.jobs import AGREED, CHECK, PLAN, WORKED, write_settings
from tests.support.mock_model import Reply, message


@pytest.fixture
def start(codex):
    def start(*options, check=CHECK):
        words = "Fix the total.", "--repo", codex.repo, "--check", check, "--codex", codex.binary
        return job("start", *words, *options)

    yield start
    for each in control.list_jobs():
        if each.state == "running":
            control.cancel(each.id)


def job(*words):
    return run_here("job", *words, "--json", check=False).json


def says(text):
    return Reply([message(text)])


class Stall:
    """A model that does not answer until it is released."""

    def __init__(self):
        self.asked, self.released = threading.Event(), threading.Event()

    def __call__(self, request):
        self.asked.set()
        self.released.wait(60)
        return []


def until(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def processes_in(job_id):
    """By their directory, which is not how the runner finds them."""
    found = []
    # A confined check sees its checkout at the repository's path.
    folders = (str(store.folder(job_id)), store.load(job_id).repo)
    for process in psutil.process_iter(["name", "cwd"]):
        if (process.info["cwd"] or "").startswith(folders):
            found.append(process)
    return found


def checkout(codex):
    files = {path: path.read_bytes() for path in codex.repo.glob("*.*") if path.is_file()}
    return (
        files,
        (codex.repo / ".git/index").read_bytes(),
        codex.git("log", "--format=%H %S", "HEAD"),
    )


@pytest.mark.sandboxed
def test_from_request_to_done(codex, start):
    (codex.repo / "README.md").write_text("Not committed yet.\n")
    before, scribble = checkout(codex), Reply(real_codex.run("touch scribble"))
    codex.model.script(scribble, says(PLAN))
    started = start()
    assert (started["state"], started["phase"]) == ("running", "research")
    waiting = job("status", started["job_id"], "--wait")
    assert (waiting["state"], len(codex.model.requests)) == ("waiting", 2)

    fix = Reply(real_codex.patch(real_codex.FIX_CART))
    codex.model.script(fix, says(WORKED), scribble, says(AGREED))
    done = job("approve", started["job_id"], "--wait")
    assert done["state"] == "done", done["reason"]
    assert "price * qty" in codex.git("show", f"{done['branch']}:cart.py")
    assert not os.path.exists(f"{done['worktree']}/scribble")
    assert checkout(codex) == before
    assert sorted(done["sessions"]) == sorted(
        each["id"] for each in run_here("list", "--all", "--json").json
    )
    assert len(done["sessions"]) == 3
    for handoff in store.folder(done["job_id"]).glob("handoffs/*"):
        run_here("handoff", "check", handoff)

    worker, verifier = codex.model.requests[2].text, codex.model.requests[4].text
    assert "total() ignores qty" in worker
    assert "I have read it." not in worker
    assert "+    return sum(price * qty" in verifier
    assert f"`{CHECK}` passed" in verifier
    assert "trust me" not in verifier
    assert "Verify it" not in verifier


def test_a_false_claim_of_success_is_stopped_after_two_repairs(codex, start):
    codex.model.script(says(PLAN), *[says(WORKED), says(AGREED)] * 3)
    stopped = start("--yes", "--wait")
    assert (stopped["state"], len(stopped["sessions"])) == ("stopped", 7)
    assert "after 2 repairs" in stopped["reason"]
    assert f"`{CHECK}` failed with status 1" in codex.model.requests[3].text


def test_a_kill_in_each_phase_and_the_resume(codex, start, tmp_path):
    def sleeper():
        return [each for each in processes_in(job_id) if each.info["name"] == "sleep"]

    def stop_by(kill, phase, reason):
        kill()
        until(lambda: not processes_in(job_id))
        stopped = job("status", job_id, "--wait")
        assert (stopped["state"], stopped["phase"]) == ("stopped", phase)
        assert reason in stopped["reason"]

    def runners():
        """The one that clears up, and then the one that works."""
        found = [
            each for each in processes_in(job_id) if each.info["cwd"] == str(store.folder(job_id))
        ]
        return sorted(found, key=lambda each: each.parent() in found)

    # The agent, while it waits for the model
    codex.model.script(Reply(stall := Stall()))
    gate = tmp_path / "gate"
    job_id = start("--yes", check=f"test -e {gate} || sleep 600; {CHECK}")["job_id"]
    assert stall.asked.wait(60)
    assert "it is running" in run_here("job", "resume", job_id, check=False).stderr
    stop_by(runners()[1].children()[0].kill, "research", "Codex failed")
    stall.released.set()

    # The runner, while the agent's command runs
    fix = Reply(real_codex.patch(real_codex.FIX_CART))
    codex.model.script(says(PLAN), fix, Reply(real_codex.run("sleep 600")))
    job("resume", job_id)
    until(sleeper)
    stop_by(runners()[1].kill, "implementation", "runner was killed")

    # Both of the runner's processes, while a check runs
    def kill_both():
        for each in runners():
            each.kill()
        until(lambda: control.status(job_id).state != "running")

    codex.model.script(says(WORKED))
    job("resume", job_id)
    until(sleeper)
    assert "total() ignores qty" in codex.model.requests[-1].text
    stop_by(kill_both, "verification", "runner was killed")

    gate.touch()
    codex.model.script(says(AGREED))
    done = job("resume", job_id, "--wait")
    assert [step["result"] for step in done["steps"]] == [
        *["cut short", "complete"] * 2,
        *["cut short", "passed"],
    ]


def test_a_queue_a_cancel_and_a_rate_limit(codex, start):
    write_settings("[jobs]\nmax_running = 1")
    codex.model.script(Reply(stall := Stall()))
    codex.model.script(Reply([], error="Slow down.", status=429))
    first = start()["job_id"]
    assert stall.asked.wait(60)
    second = start()["job_id"]
    until(lambda: "queued" in control.status(second).reason)
    assert job("cancel", first)["state"] == "cancelled"
    assert processes_in(first) == []
    stall.released.set()
    assert "Codex hit a rate limit" in job("status", second, "--wait")["reason"]
