"""Our commands against the real Claude Code."""

import os
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest

from codex_browser.service import launching
from tests.support.claude_recordings import browse
from tests.support.cli import run_here
from tests.support.mock_anthropic import refuse, say, use
from tests.support.real_claude import TIMEOUT, Claude


@pytest.fixture
def claude(user_home, monkeypatch):
    with closing(Claude(user_home, monkeypatch)) as installation:
        yield installation


def shown(session):
    return run_here("show", session, "--json").json


def prompts(session):
    return [(turn["prompt"], turn["inherited"]) for turn in shown(session)["turns"]]


def test_resume_fork_and_rename(claude):
    session = claude.turn(None, "Remember the walrus.")
    run_here("resume", session, "--", "-p", "Which animal?")
    assert "walrus" in claude.last_request
    assert prompts(session) == [("Remember the walrus.", False), ("Which animal?", False)]

    run_here("fork", session, "--", "-p", "And in the fork?")
    (fork,) = [each for each in browse(claude.home).sessions.values() if each.id != session]
    assert fork.forked_from == session
    assert [inherited for _, inherited in prompts(fork.id)] == [True, True, False]

    requests = len(claude.model.requests)
    run_here("rename", session, "--", '--Sea "life" ✿')
    assert (shown(session)["name"], len(prompts(session))) == ('--Sea "life" ✿', 2)
    assert list(claude.home.glob(f"projects/*/{session}/custom-title.json"))  # only it makes that
    assert len(claude.model.requests) == requests


def test_rewind_of_chat_and_code_to_before_a_compaction(claude, tmp_path):
    cart = str(claude.repo / "cart.py")
    edit = use("Edit", file_path=cart, old_string="sum(", new_string="max(")
    session = claude.turn(None, "Take the largest.", use("Read", file_path=cart), edit)
    notes = use("Write", file_path=str(claude.repo / "notes.txt"), content="later\n")
    claude.turn(session, "Write the notes.", notes)
    claude.run("--resume", session, "/compact")
    claude.turn(session, "Go on after the summary.")
    original = Path(shown(session)["files"][0]).read_bytes()

    browser, worktree = browse(claude.home), tmp_path / "rewound"
    made = launching.rewind(browser, browser.transcript(browser.resolve(session)), 1, str(worktree))
    assert (worktree / "cart.py").read_text() == "def total(items):\n\treturn max(items)\n"
    assert not (worktree / "notes.txt").exists()
    assert not made.exact
    assert Path(shown(session)["files"][0]).read_bytes() == original

    run_here("resume", made.fork, "--", "-p", "Try again.")
    assert "Take the largest." in claude.last_request
    assert "Write the notes." not in claude.last_request
    assert prompts(made.fork) == [("Take the largest.", True), ("Try again.", False)]
    assert (shown(made.fork)["cwd"], shown(made.fork)["forked_from"]) == (str(worktree), session)
    turns = run_here("changes", made.fork, "--json").json["turns"]
    assert [[file["path"] for file in turn["files"]] for turn in turns] == [["cart.py"], []]


def test_what_is_restored_resumes_and_is_not_swept(claude):
    session, forgotten = claude.turn(None, "Remember the walrus."), claude.turn(None, "Forget me.")
    files = {each: Path(shown(each)["files"][0]) for each in (session, forgotten)}
    for file in files.values():
        os.utime(file, (0, time.time() - 40 * 86_400))
    run_here("delete", session, "--yes")
    assert not list(claude.home.rglob(f"*{session}*"))
    run_here("restore", session)

    def after_the_sweep():
        deadline = time.monotonic() + 30
        while files[forgotten].exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        return say("Swept.")

    (claude.home / ".last-cleanup").unlink(missing_ok=True)
    claude.turn(None, "Wait a little.", after_the_sweep)
    assert not files[forgotten].exists()
    claude.turn(session, "Which animal?")
    assert "walrus" in claude.last_request


def test_a_pinned_session_outlives_the_sweep_and_resumes_and_forks(claude):
    session = claude.turn(None, "Remember the walrus.", use("Bash", command="seq 100000"))
    file = Path(shown(session)["files"][0])
    (output,) = file.with_suffix("").glob("tool-results/*")
    run_here("pin", session)

    def sweep():
        for path in (file, *file.with_suffix("").rglob("*")):
            os.utime(path, (0, time.time() - 40 * 86_400))

        def wait():
            deadline = time.monotonic() + 30
            while (file.exists() or output.exists()) and time.monotonic() < deadline:
                time.sleep(0.1)
            return say("Swept.")

        (claude.home / ".last-cleanup").unlink(missing_ok=True)
        claude.turn(None, "Wait a little.", wait)
        assert shown(session)["kept"]

    sweep()
    run_here("resume", session, "--", "-p", "Which animal?")
    assert "walrus" in claude.last_request
    assert output.exists()
    sweep()
    fork = run_here("fork", session, "--turn", "2", "--no-launch").stdout.strip()
    assert prompts(fork) == [("Remember the walrus.", True), ("Which animal?", True)]


def test_a_running_session_is_live_and_is_not_deleted(claude):
    session, seen = claude.turn(None, "Start."), {}
    browser = browse(claude.home)

    def look():
        browser.update()
        seen["presence"] = browser.sessions[session].presence
        seen["delete"] = run_here("delete", session, "--yes", check=False)
        return say("Looked.")

    claude.turn(session, "Go on.", look)
    assert (seen["presence"].state, seen["presence"].certain) == ("working", True)
    assert seen["delete"].returncode
    assert shown(session)["live"] is False


def test_hooks_make_the_timeline_exact_and_remind_the_model(claude):
    run_here("--agent", "claude-code", "hooks", "install", "checkpoint", "journal", "--turns", "2")
    session = claude.turn(None, "Make a file.", use("Bash", command="echo one > made.txt"))
    first = claude.last_request
    (claude.repo / "mine.txt").write_text("by hand\n")
    claude.turn(session, "Change it.", use("Bash", command="echo two >> made.txt"))
    assert "lease" not in claude.last_request  # the turn that starts is not counted twice
    changes = run_here("changes", session, "--json").json
    turns = [(t["exact"], [(f["path"], f["status"]) for f in t["files"]]) for t in changes["turns"]]
    assert turns == [(True, [("made.txt", "A")]), (True, [("made.txt", "M")])]
    assert [file["path"] for file in changes["between_turns"][0]["files"]] == ["mine.txt"]

    claude.run("--resume", session, "/compact")
    claude.turn(session, "What did I ask?")
    assert "Make a file." in claude.last_request  # the scripted summary does not have it
    assert "handoff" not in first
    assert "handoff" in claude.last_request
    status = run_here("--agent", "claude-code", "hooks", "status", "--json").json
    assert status["last_error"] is None


def test_a_read_only_start_cannot_write(claude):
    launcher = browse(claude.home).home.source.launcher()
    launch = launcher.start(str(claude.repo), "--Look around.", read_only=True)
    claude.model.script.append(use("Bash", command="touch made.txt"))
    subprocess.run(
        [launch.argv[0], "-p", *launch.argv[1:]], cwd=launch.directory, env=launch.environment,
        stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT,
    )  # fmt: skip
    offered = {tool["name"] for tool in claude.model.requests[0]["tools"]}
    assert offered - {"DeferredToolPlaceholder"} == {"Read", "Grep", "Glob"}
    assert "--Look around." in claude.last_request
    assert not (claude.repo / "made.txt").exists()


def test_a_turn_that_ends_in_an_error_gets_its_closing_checkpoint(claude):
    run_here("--agent", "claude-code", "hooks", "install", "checkpoint")
    session = claude.turn(None, "Say hello.")
    claude.model.script.extend([use("Bash", command="echo one > made.txt"), refuse(400, "No.")])
    command = ["claude", "-p", "--resume", session, "Make a file."]
    subprocess.run(command, cwd=claude.repo, stdin=subprocess.DEVNULL, timeout=TIMEOUT)
    failed = run_here("changes", session, "--json").json["turns"][1]
    assert [file["path"] for file in failed["files"]] == ["made.txt"]
    assert failed["exact"]
