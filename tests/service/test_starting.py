"""`new`, and comparing two attempts with `changes --against`."""

import json
import os
import shlex
import shutil
import time

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.demo.sample_history import sample_homes
from codex_browser.service import starting
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope
from tests.support.git import git, make_repo
from tests.support.library import indexed, transcript_of
from tests.support.real_codex import FIX_CART, add_file, patch, run
from tests.support.rollouts import Rollout


@pytest.fixture
def repo(user_home):
    files = {"src/a.txt": "a\n", ".gitignore": ".codex\n.claude\n"}
    return make_repo(user_home / "projects" / "app", files)


def words_of(printed):
    return shlex.split(printed["command"])


@pytest.mark.parametrize(
    ("agent", "prompt", "given"),
    [
        ("codex", "--yolo", "--yolo"),
        ("codex", "!rm -r .", "\\!rm -r ."),
        ("codex", "one\x1b[2J\ntwo", "one␛[2J\ntwo"),
        ("claude-code", "--dangerously-skip-permissions now", "--dangerously-skip-permissions now"),
        ("claude-code", "update", "update "),
        ("claude-code", "/clear @.env", "\\/clear \\@.env"),
    ],
)
def test_the_first_prompt_is_only_text(cli, repo, agent, prompt, given):
    printed = cli("new", "--agent", agent, "--no-launch", "--json", "--", prompt, cwd=repo).json
    assert words_of(printed)[-2:] == ["--", given]
    assert (printed["cwd"], printed["exit_code"]) == (str(repo), None)


def test_a_worktree_gets_the_restrictions_of_the_checkout(cli, repo):
    (repo / ".claude").mkdir()
    rules = json.dumps({"permissions": {"deny": ["Read(~/projects/app/secrets/**)"]}})
    (repo / ".claude/settings.local.json").write_text(rules)
    (repo / "src/a.txt").write_text("not committed\n")
    options = ("--agent", "claude-code", "--repo", repo / "src", "--no-launch", "--json")
    printed = cli("new", "Go.", "--worktree", "fix/vat", *options).json
    worktree = repo.with_name("app-fix-vat")
    assert printed["cwd"] == str(worktree / "src")
    assert git(worktree, "branch", "--show-current") == "fix/vat"
    assert git(worktree, "status", "--short") == ""
    assert (worktree / ".claude/settings.local.json").read_text() == rules
    assert f"{worktree}/secrets/**" in printed["command"]
    assert (repo / "src/a.txt").read_text() == "not committed\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "reason"),
    [
        (["--worktree=main"], "a branch main already"),
        (["--worktree=../out"], "cannot name a worktree"),
        (["--worktree=--force"], "cannot name a worktree"),
        (["--worktree=HEAD"], "cannot name a worktree"),
        (["--worktree=a b"], "cannot name a worktree"),
        (["--worktree=x", "--repo=~"], "not in a git repository"),
        (["--repo=gone"], "There is no directory"),
        (["--worktree=x", "--agent=openclaw"], "OpenClaw"),
        (["--worktree=x", "x" * 200_000], "over 100 kB"),
    ],
)
def test_a_refused_start_leaves_nothing(cli, repo, options, reason):
    refused = cli("new", "--no-launch", *options, cwd=repo, check=False)
    assert (refused.returncode, reason in refused.stderr) == (1, True), refused.stderr
    assert list(repo.parent.iterdir()) == [repo]
    assert git(repo, "branch", "--format=%(refname:short)") == "main"


def test_a_folder_that_exists_is_not_taken_for_the_worktree(cli, repo):
    repo.with_name("app-x").mkdir()
    refused = cli("new", "--no-launch", "--worktree=x", cwd=repo, check=False)
    assert "app-x already exists" in refused.stderr


def test_a_check_before_the_last_edits_is_not_called_passed(cli, repo, home_dir):
    head = git(repo, "rev-parse", "HEAD")
    ids = []
    for name in ("one.py", "two.py"):
        session = Rollout(home_dir, cwd=repo, commit=head)
        session.turn("Test.", commands=[("pytest", "1 passed")])
        ids.append(session.turn("Add.", patches={name: "pass\n"}).id)
    first, _ = cli("changes", ids[0], "--against", ids[1], "--json").json["sessions"]
    assert first["check"]["result"] == "passed before its last edits"


def test_no_worktree_is_made_for_an_agent_that_is_not_installed(cli, repo):
    assert "was not found" in cli("new", "--worktree=x", cwd=repo, check=False).stderr
    assert list(repo.parent.iterdir()) == [repo]


def test_the_demo_offers_no_agent_that_is_installed(tmp_path, monkeypatch):
    (tmp_path / "gemini").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    assert [agent.name for agent in starting.agents(indexed())] == ["gemini"]
    with pytest.raises(BrowserError, match="The demo opens no agent"):
        starting.agents(Browser(Scope(sample_homes(tmp_path / "demo"))))


def test_a_second_attempt_starts_before_the_turn_and_is_compared_with_the_first(cli, codex):
    first = codex.start()
    first.turn("Add notes.", add_file("NOTES.md", "Notes\n"))
    first.turn("Fix the total.\nMind the quantity.", patch(FIX_CART), run("pytest --no-such"))
    first.close()

    browser = indexed()
    past = starting.PastTurn(transcript_of(browser, first.id), 2)
    assert past.prompt() == "Fix the total.\nMind the quantity."
    assert starting.recent_repositories(browser)[0] == str(codex.repo)
    name = starting.suggested_worktree(past, str(codex.repo))
    wanted = starting.NewSession("codex", str(codex.repo), past.prompt(), name)
    launch = starting.prepare(browser, wanted, past=past, only_shown=True)
    worktree = codex.repo.with_name("shop-attempt-2")
    assert launch.directory == str(worktree)
    assert git(worktree, "status", "--short") == "?? NOTES.md"
    assert starting.suggested_worktree(past, str(codex.repo)) == "attempt-3"

    second = codex.start(cwd=worktree)
    second.turn(past.prompt(), patch(FIX_CART.replace("price * qty", "qty * price")), run(">made"))
    second.close()
    time.sleep(0.05)  # a file's time is coarser than the session's
    (worktree / "later.txt").write_text("Not the session's.\n")
    compared = cli("changes", first.id, "--against", second.id, "--json").json
    cart, made_by_shell = compared["net"]
    assert (made_by_shell["path"], made_by_shell["status"]) == ("made", "A")
    assert "-    return sum(price * qty" in cart["diff"]
    assert "+    return sum(qty * price" in cart["diff"]
    failed = {"result": "failed", "command": "pytest --no-such"}
    assert [session["check"] for session in compared["sessions"]] == [failed, None]
    assert [session["net_added"] for session in compared["sessions"]] == [2, 1]
    assert not any("share a checkout" in note for note in compared["notes"])

    (worktree.parent / "to-second.patch").write_text(
        cli("changes", first.id, "--against", second.id, "--patch").stdout
    )
    codex.git("apply", "../to-second.patch")
    assert (codex.repo / "cart.py").read_text() == (worktree / "cart.py").read_text()
    assert "twice" in cli("changes", first.id, "--against", first.id, check=False).stderr
