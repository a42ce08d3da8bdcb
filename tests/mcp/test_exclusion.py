"""What `mcp_exclude` keeps out, however it is spelled and wherever a session went."""

import json
import shlex
import shutil

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.mcp.history import History
from codex_browser.service.scope import ScopeRequest, find_scope
from tests.support.git import git, make_repo
from tests.support.moving import DATA
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow


@pytest.fixture
def payroll(user_home):
    repo = make_repo(user_home / "clients/payroll", {"README.md": "# Payroll\n"})
    git(repo, "remote", "add", "origin", "git@example.com:acme/salaries.git")
    return repo


@pytest.fixture
def control(user_home, home_dir):
    """The id of a session that nothing keeps out."""
    shop = make_repo(user_home / "shop", {"payroll/a.py": "1\n"})
    return Rollout(home_dir, cwd=shop).turn("Hello.", patches={"payroll/b.py": "2\n"}).id


@pytest.fixture
def served(user_home):
    def served(settings):
        path = user_home / ".config/codex-browser/config.toml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(settings)
        history = History(lambda: find_scope(ScopeRequest()), str(user_home))
        history.refresh()
        return set(history.browser.sessions)

    return served


def test_every_clear_spelling_keeps_the_repository_out(payroll, control, served, home_dir):
    session = Rollout(home_dir, cwd=payroll).turn("The salaries.")
    assert served("") == {session.id, control}
    spellings = [
        "~/clients/*", "~/clients/**", "~/clients/", "$HOME/clients", "${HOME}/clients/pay*",
        "~/c*/payroll/.git", "~/Clients", "clients/*", "clients/payroll/", "**/payroll/**",
        " payroll ", "pay*", "acme", "acme/*", "example.com/acme/*", "repo:salaries",
        "git@example.com:acme/salaries.git", "ssh://git@example.com:22/acme/salaries",
        "https://example.com/acme/salaries/tree/main", f"file://{payroll}", "../../clients",
    ]  # fmt: skip
    void = [each for each in spellings if served(f"mcp_exclude = ['{each}']") != {control}]
    assert void == []


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("[jobs]\nmcp_exclude = ['payroll']", "jobs.mcp_exclude keeps nothing out"),
        ("[keys]\nmcp_exclude = ['payroll']", "keys.mcp_exclude"),
        ("[jobs.projects.a]\nmcp-exclude = 'payroll'", "jobs.projects.a.mcp-exclude"),
        ("mcp_exclude = ['$CLIENTS/payroll']", "not known here"),
        ("mcp_exclude = ['~nobody-at-all/payroll']", "not known here"),
        ("mcp_exclude = 'billing, payroll'", "quotes of its own"),
        ("mcp_exclude = ['.']", "its full path"),
    ],
)
def test_an_entry_that_cannot_be_applied_stops_the_server_alone(
    control, served, cli, settings, cause
):
    with pytest.raises(BrowserError, match=cause):
        served(settings)
    assert [session["id"] for session in cli("list", "--json").json] == [control]
    assert cause in cli("doctor").stdout


def test_doctor_says_what_each_entry_keeps_out(payroll, control, served, home_dir, cli):
    Rollout(home_dir, cwd=payroll).turn("The salaries.")
    served("mcp_exclude = ['~/clients/*', 'paryoll']")
    report = cli("doctor", "--json").json
    assert report["mcp_exclude"] == [
        {"entry": "~/clients/*", "sessions": 1, "repositories": ["example.com/acme/salaries"]},
        {"entry": "paryoll", "sessions": 0, "repositories": []},
    ]
    assert "“paryoll” in mcp_exclude keeps nothing out" in report["problems"][0]
    assert "“~/clients/*” keeps out 1 session" in cli("doctor").stdout


@pytest.mark.parametrize("entry", ["payroll", "~/clients", "acme/salaries"])
def test_it_holds_once_a_worktree_and_the_index_are_gone(
    payroll, control, served, user_home, home_dir, entry
):
    git(payroll, "worktree", "add", "--detach", user_home / "tree")
    Rollout(home_dir, cwd=user_home / "tree", branch=None).turn("The salaries.")
    assert len(served("")) == 2
    git(payroll, "worktree", "remove", user_home / "tree")
    shutil.rmtree(user_home / ".cache")
    assert served(f"mcp_exclude = ['{entry}']") == {control}


def test_it_holds_for_worktrees_that_were_removed_unseen(
    payroll, control, served, user_home, home_dir
):
    git(payroll, "worktree", "add", "--detach", user_home / "unpruned")
    shutil.rmtree(user_home / "unpruned")
    git(payroll, "branch", "fix/rounding")
    Rollout(home_dir, cwd=user_home / "unpruned/src").turn("Still listed.")
    Rollout(home_dir, cwd=user_home / "a", branch="fix/rounding").turn("On its branch.")
    Rollout(home_dir, cwd=user_home / "b", commit=git(payroll, "rev-parse", "HEAD")).turn("At it.")
    Rollout(home_dir, cwd=f"{payroll}-fix").turn("Beside it.")
    unrelated = Rollout(home_dir, cwd=user_home / "c", commit="a" * 40).turn("Elsewhere.")
    assert served("mcp_exclude = ['~/clients/payroll']") == {control, unrelated.id}


def test_a_session_that_went_there_in_its_last_turn_is_kept_out(
    payroll, control, served, user_home, home_dir
):
    def started(cwd=user_home / "shop"):
        return Rollout(home_dir, cwd=cwd).turn("Hello.")

    for command in ("cd ../clients/payroll && ls", "cat ~/clients/payroll/README.md"):
        started().turn("Look.", commands=[(command, "", 0)])
    started(user_home).turn("Look.", commands=[("git -C clients/payroll log", "", 0)])
    started(user_home).turn("Edit.", patches={"clients/payroll/a.py": "1\n"})
    arguments = json.dumps({"cmd": "ls", "workdir": str(payroll)})
    started().response("function_call", name="exec_command", arguments=arguments, call_id="a")

    transcript = user_home / ".claude/projects/-shop/5f0c1d2e-0000-4000-8000-000000000001.jsonl"
    transcript.parent.mkdir(parents=True)
    records = [
        {"type": "user", "uuid": "1", "cwd": "/shop", "message": {"content": "Look."}},
        {"type": "assistant", "uuid": "2", "parentUuid": "1", "cwd": str(payroll), "message": {}},
    ]
    common = {"sessionId": transcript.stem, "timestamp": "2026-03-02T09:00:00.000Z"}
    transcript.write_text("".join(f"{json.dumps(record | common)}\n" for record in records))

    assert len(served("")) == 7
    assert served("mcp_exclude = ['payroll']") == {control}


def test_successors_by_handoff_are_kept_out(payroll, control, served, user_home, home_dir, cli):
    shop = user_home / "shop"
    own = Rollout(home_dir, cwd=payroll).turn("The salaries.")
    visitor = Rollout(home_dir, cwd=shop).turn("Look.", commands=[(f"cd {payroll}", "", 0)])
    for source in (own, visitor):
        for _ in range(2):
            cli("handoff", source.id)
            command = cli("handoff", "start", source.id, "--no-launch", "--json").json["command"]
            source = Rollout(home_dir, cwd=shop).turn(shlex.split(command)[-1])
    assert len(served("")) == 7
    assert served("mcp_exclude = ['payroll']") == {control}


def test_a_worktree_is_kept_out_if_git_cannot_rule_it_out(
    payroll, control, served, user_home, home_dir
):
    Rollout(home_dir, cwd=user_home / "gone", commit="a" * 40).turn("Elsewhere, perhaps.")
    with (payroll / ".git/config").open("a") as config:
        config.write("[not closed\n")
    assert served("mcp_exclude = ['~/clients/payroll']") == {control}


def test_a_visit_to_a_clone_that_has_moved_is_kept_out(
    payroll, control, served, user_home, home_dir, cli
):
    Rollout(home_dir, cwd=user_home / "shop").turn("Look.", commands=[("cd /old/copy", "", 0)])
    cli("moved", "/old/copy", shutil.copytree(payroll, user_home / "copy"))
    assert served("mcp_exclude = ['~/clients/payroll']") == {control}
    (user_home / DATA / "moves.json").write_text("{")
    with pytest.raises(BrowserError, match=r"moves\.json is damaged"):
        served("mcp_exclude = ['~/clients/payroll']")
