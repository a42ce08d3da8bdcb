"""The state machine and what surrounds it, with a stand-in for the agent."""

import json
import shutil
import stat
from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.jobs import control, store
from codex_browser.jobs.machine import WrongStateError
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, CHECK, FIX, OBJECTED, PLAN, WORKED, StandIn, write_settings
from tests.support.moving import DATA, become, carry
from tests.support.real_codex import FILES
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow


@pytest.fixture
def agent(tmp_path, monkeypatch):
    return StandIn(tmp_path, monkeypatch)


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "shop", FILES)


def results(job):
    return [step.result for step in control.status(job.id).steps]


def test_a_denied_plan_is_made_again_and_a_stale_answer_does_nothing(agent, repo):
    agent.script(PLAN, PLAN.replace("Multiply", "Scale"), (FIX, WORKED), AGREED)
    job = agent.job(repo)
    assert job.plan_text == "1. Multiply by the quantity\n2. Run the check"
    run_here("job", "deny", job.id, "Keep the signature.", "--approval", job.approval)
    assert "Keep the signature." in agent.prompt(2)
    with pytest.raises(WrongStateError, match="newer plan"):
        control.approve(job.id, job.approval)
    second = control.status(job.id)
    control.approve(job.id, second.approval)
    with pytest.raises(WrongStateError, match="it is done"):
        control.deny(job.id, "Too late.", second.approval)
    assert agent.read_only == [True, True, False, True]
    assert "Scale by" in agent.prompt(3)
    assert "Keep the signature." in agent.prompt(4)


def test_a_session_is_named_after_its_phase_and_task(agent, repo, home_dir):
    agent.script(PLAN)
    agent.job(repo)
    Rollout(home_dir).turn(agent.prompt(1))
    assert [each["title"] for each in run_here("list", "--json").json] == [
        "Research: Fix the total."
    ]


def test_an_ended_job_is_removed_and_its_branch_keeps_all_the_work(agent, repo):
    agent.script(PLAN)
    job = agent.job(repo)
    assert "Cancel it first" in run_here("job", "remove", job.id, "--yes", check=False).stderr
    control.cancel(job.id)
    Path(store.worktree(job.id), "notes.txt").write_text("mine")
    assert "add --yes" in run_here("job", "remove", job.id, check=False).stderr
    run_here("job", "remove", job.id, "--yes")
    assert not store.folder(job.id).exists() and job.id not in git(repo, "worktree", "list")
    assert git(repo, "show", f"{job.branch}:notes.txt") == "mine"


def test_removal_keeps_the_only_copy_of_the_work(agent, repo):
    agent.script(PLAN)
    job = control.cancel(agent.job(repo).id)
    shutil.rmtree(repo)
    with pytest.raises(BrowserError, match="delete that folder"):
        control.remove(job.id)
    shutil.rmtree(store.worktree(job.id))
    control.remove(job.id)
    assert control.list_jobs() == []


def test_the_verifier_alone_can_send_work_back(agent, repo):
    agent.script(PLAN, (FIX, WORKED), OBJECTED, WORKED, AGREED)
    job = agent.job(repo, preapproved=True, checks=[CHECK, "touch litter; echo checked >&2"])
    assert (job.state, job.repairs) == ("done", 1)
    assert "No rounding" in agent.prompt(4)
    assert "checked" in control.report(job)
    assert "litter" not in control.diff(job)


def test_a_phase_stays_open_until_its_handoff_is_usable(agent, repo):
    write_settings('[jobs]\nmax_phase_steps = 3\nrequired_handoff_fields = ["facts"]')
    agent.script("Done.", "```yaml\nfacts: [a\n```", "```yaml\nnext_action: Edit\n```")
    job = agent.job(repo, preapproved=True)
    assert (job.state, job.handoff) == ("stopped", None)
    assert "research has had 3 sessions" in job.reason and "not usable. facts" in job.reason
    assert "no ```yaml block" in agent.prompt(2)
    assert "not valid YAML" in agent.prompt(3)

    write_settings("")
    agent.script(PLAN, WORKED.replace("yes", "no"), (FIX, WORKED), "Looks good!", AGREED)
    control.resume(job.id)
    assert results(job)[3:] == ["complete", "incomplete", "complete", "incomplete", "passed"]


def test_at_the_time_limit_the_worker_writes_its_handoff_and_the_job_stops(agent, repo):
    agent.script(PLAN, (f"{FIX}; sleep 60", WORKED), "```yaml\nnext_action: Round it\n```")
    job = agent.job(repo)
    write_settings("[jobs]\nmax_minutes = 0.015")
    job = control.status(control.approve(job.id).id)
    assert (job.state, job.phase) == ("stopped", "implementation")
    assert "max_minutes" in job.reason
    assert "Round it" in store.read(job.id, job.handoff)
    assert "+# price * qty" in control.diff(job)


def test_a_worker_that_leaves_the_branch_gets_nothing_committed(agent, repo):
    git(repo, "branch", "mine")
    agent.script(PLAN, (f"git switch -q mine; {FIX}", WORKED))
    job = agent.job(repo, preapproved=True)
    assert (job.state, "no longer on the branch" in job.reason) == ("failed", True)
    assert git(repo, "rev-parse", "mine") == git(repo, "rev-parse", "main")


def test_a_removed_worktree_is_made_again_and_git_needs_no_identity(agent, repo, user_home):
    (user_home / ".gitconfig").unlink()
    agent.script(PLAN, (FIX, WORKED), AGREED)
    job = agent.job(repo)
    shutil.rmtree(store.worktree(job.id))
    assert control.status(control.approve(job.id).id).state == "done"


def test_secrets_reach_neither_a_model_nor_a_report(agent, repo):
    agent.script(PLAN, ("echo PASSWORD=hunter2222 > .env", WORKED), AGREED)
    job = agent.job(repo, preapproved=True, checks=["cat .env"])
    assert "+PASSWORD=" in agent.prompt(3)
    assert "hunter2222" not in agent.prompt(3) + control.report(job)


def test_a_router_starts_by_name_once_and_keeps_its_notes_in_the_job(agent, repo):
    write_settings(f'[jobs.projects.shop]\npath = "{repo}"\nchecks = ["true"]')
    agent.script(PLAN)
    words = "job", "start", "--codex", "/bin/sh", "--json", "--key=7:1", "--origin=chat=7"
    first, again = (run_here(*words, "--project=shop", "--", "--help").json for _ in range(2))
    assert first["job_id"] == again["job_id"]
    assert (again["task"], again["checks"], again["origin"]) == ("--help", ["true"], {"chat": "7"})
    assert (
        run_here("job", "sent", again["job_id"], again["notice"], "--json").json["notice"] is None
    )
    assert control.cancel(again["job_id"]).notice == "cancelled-2"
    assert control.project_at(str(repo)) == "shop"


def test_earlier_work_goes_into_the_brief(agent, repo, tmp_path):
    handoff = tmp_path / "vault/shop/handoffs/one.yaml"
    handoff.parent.mkdir(parents=True)
    handoff.write_text("constraints: [Keep prices in cents]\n")
    (handoff.parents[1] / "brief.md").write_text("No new dependency.")
    agent.script(PLAN)
    agent.job(repo, handoff=handoff)
    assert "Keep prices in cents" in agent.prompt(1)
    assert "No new dependency." in agent.prompt(1)


def test_what_cannot_work_is_refused_before_anything_is_made(agent, repo, tmp_path):
    def refusal(where=repo, **request):
        with pytest.raises(BrowserError) as raised:
            agent.job(where, **request)
        return str(raised.value)

    assert "needs a task" in refusal(task=" ")
    assert "20,000" in refusal(task="x" * 20_001)
    assert "always pass" in refusal(checks=[""])
    assert "not in a git repository" in refusal(tmp_path)
    assert "no project “../shop”" in refusal(None, project="../shop")
    assert "Claude Code was not found" in refusal(agent="claude-code")
    agent.refusal = "It may only read."
    assert refusal() == "It may only read. A job adds no permission."
    write_settings('[jobs.agents]\nverification = "opencode"')
    assert "OpenCode was not found" in refusal()
    for line in ("max_running = 0", "max_minutes = true", "steps = 1", "projects.a.checks = []"):
        write_settings(f"[jobs]\n{line}")
        assert "config.toml: jobs" in refusal()
    assert run_here("job", "--json").json == []
    assert "no job" in run_here("job", "status", "../..", check=False).stderr
    assert not store.root().exists()
    assert git(repo, "branch", "--list", "job-*") == ""


def test_state_is_private_and_one_damaged_job_hides_no_other(agent, repo):
    agent.script(PLAN, PLAN)
    good, bad = agent.job(repo), agent.job(repo)
    for path in (store.root(), *store.folder(good.id).glob("[!w]*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
    for text, complaint in (("{", "is damaged"), (json.dumps({"format": 2}), "newer release")):
        (store.folder(bad.id) / "job.json").write_text(text)
        listed = run_here("job", "list", "--json")
        assert [each["job_id"] for each in listed.json] == [good.id]
        assert complaint in listed.stderr


def test_format_1_opens_whole(user_home):
    stored = Path(__file__).parents[1] / "data/format-1/jobs"
    shutil.copytree(stored, user_home / ".local/share/codex-browser/jobs")
    (job,) = control.list_jobs()
    before = json.loads((stored / job.id / "job.json").read_text())
    store.save(job)
    after = json.loads(store.read(job.id, "job.json")) | {"updated_at": before["updated_at"]}
    assert before.items() <= after.items()
    assert "No rounding" in control.report(job)
    run_here("handoff", "check", control.job_json(job)["handoff"])


@pytest.mark.parametrize("to", ["another folder", "a new machine", "another user"])
def test_a_job_goes_on_where_its_repository_has_moved(
    agent, repo, user_home, tmp_path, monkeypatch, to
):
    agent.script(PLAN, (FIX, WORKED), AGREED)
    job = agent.job(repo)
    Path(store.worktree(job.id), "notes.txt").write_text("mine")
    new = tmp_path / "new"
    if to == "another folder":
        run_here("moved", repo, moved := repo.rename(new))
    else:
        carry(user_home, new, "shop", ".codex", DATA)
        if to == "a new machine":
            shutil.rmtree(user_home)
        become(monkeypatch, new)
        run_here("moved", user_home, new)
        moved = new / "shop"
        assert control.status(job.id).roles["research"].home == str(new / ".codex")

    done = control.status(control.approve(job.id).id)
    assert (done.state, done.repo) == ("done", str(moved))
    assert "+# price * qty" in control.diff(done)
    run_here("job", "remove", job.id, "--yes")
    assert git(moved, "show", f"{job.branch}:notes.txt") == "mine"
    assert job.id not in git(moved, "worktree", "list")
    if to == "another user":
        assert git(repo, "rev-parse", job.branch) == job.base
        assert str(new) not in git(repo, "worktree", "list")
