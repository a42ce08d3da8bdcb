"""Launching and managing, against the real OpenCode. It starts from a recorded home."""

import os
import signal
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.changes.timeline import open_timeline
from codex_browser.integrations import hooks
from codex_browser.manage import operations
from codex_browser.model import answer_of, prompt_of
from codex_browser.service import launching
from tests.support.cli import run_here
from tests.support.git import contents, working_tree
from tests.support.opencode_recordings import LATEST, OpenCodeRecording, browser_of
from tests.support.real_opencode import ChatModel, configure, find_opencode, run_headless
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow


@pytest.fixture
def model(user_home, monkeypatch):
    with closing(ChatModel()) as model:
        configure(user_home, model, monkeypatch)
        yield model


@pytest.fixture
def installed(recorded, model, user_home):
    """The sessions have moved into a real repository, at `home.repo`."""
    program = find_opencode()

    def install(version):
        copy = recorded(version)
        home = OpenCodeRecording(copy.folder, copy.path, program)
        home.repo = home.clone_repo(user_home / "shop")
        home.sql("UPDATE session SET directory = ?", str(home.repo))
        home.sql("UPDATE project SET worktree = ? WHERE worktree LIKE '%/shop'", str(home.repo))
        home.sync()
        return home

    return install


def conversation(home, session_id):
    home.sync()
    turns = home.library.homes[0].transcript(home.library.sessions[session_id]).read()
    return [(prompt_of(entries), answer_of(entries)) for _, entries in turns]


def test_a_rewind_goes_on_in_a_worktree(installed, model, user_home):
    home, worktree = installed(LATEST), user_home / "rewound"
    browser, transcript = browser_of(home), home.transcript("shell-edit")
    made = launching.rewind(browser, transcript, 1, str(worktree))
    first, _ = home.truths["shell-edit"]["turns"]
    assert (made.exact, working_tree(worktree)) == (True, first["tree_after"])

    model.replies += [("bash", {"command": "touch here", "description": "Mark"}), "Marked."]
    run_headless(launching.open_rewound(browser, transcript.session, made), "Mark this place.")
    assert model.prompts() == [first["prompt"], "Mark this place."]
    assert model.requests[-1]["model"] == "mock-coder"  # the session's, not the default
    assert [(folder / "here").exists() for folder in (worktree, home.repo)] == [True, False]
    assert conversation(home, made.fork)[-1] == ("Mark this place.", "Marked.")
    assert len(conversation(home, transcript.session.id)) == 2

    fork = home.library.sessions[made.fork]
    assert (fork.cwd, fork.forked_from) == (str(worktree), transcript.session.id)
    with open_timeline(home.library, home.library.homes[0].transcript(fork)) as timeline:
        assert [step.exact for step in timeline.steps] == [True, True]
        assert [file.path for file in timeline.steps[1].files] == ["here"]


def test_a_fork_leaves_undone_turns_out_and_needs_no_old_directory(installed):
    home = installed(LATEST)
    home.sql("UPDATE session SET directory = directory || '-gone'")
    home.sync()
    launcher, transcript = home.source.launcher(), home.transcript("revert-pending")
    assert launcher.fork_on_launch(transcript.session, None, []) is None
    fork_id = launcher.fork(transcript, None, str(home.repo), [])
    assert conversation(home, fork_id) == [("Write a changelog.", "Written.")]
    assert home.library.sessions[fork_id].cwd == str(home.repo)


def test_a_read_only_start_cannot_write_whatever_the_settings_allow(
    installed, model, user_home, monkeypatch
):
    home = installed(LATEST)
    allowed = {"*": "allow", "edit": "allow", "bash": "allow", "read": {"*tax.py": "deny"}}
    configure(
        user_home, model, monkeypatch, permission=allowed, agent={"build": {"permission": allowed}}
    )
    before = contents(home.repo)
    model.replies += [
        ("bash", {"command": "touch made", "description": "Write"}),
        ("write", {"filePath": str(home.repo / "README.md"), "content": "Changed."}),
        ("read", {"filePath": str(home.repo / "shop/tax.py")}),
        ("read", {"filePath": str(home.repo / "README.md")}),
        "Done.",
    ]
    run_headless(home.source.launcher().start(str(home.repo), "", read_only=True), "Look.")
    assert {tool["function"]["name"] for tool in model.requests[0]["tools"]} == {
        "read",
        "grep",
        "glob",
    }
    seen = str(model.requests[-1]["messages"])
    assert "A tiny shop." in seen
    assert "RATE" not in seen
    assert contents(home.repo) == before


def test_rename_archive_delete_and_restore(installed, tmp_path):
    home, labels = installed(LATEST), ("subagent-parent", "subagent-child", "revert-pending")
    gone = home.repo.with_name("gone")
    home.sql("UPDATE session SET directory = ? WHERE id = ?", f"{gone}/below", home.id(labels[2]))
    before = [home.entries(label) for label in labels]
    with home.source.manager() as manager:
        manager.rename(home.session("subagent-parent"), "--Käse & Co")
        manager.set_archived([home.session("subagent-parent")], True)
        manager.set_archived([home.session("archived")], False)
        home.sync()
        assert not home.session("archived").archived
        with pytest.raises(BrowserError, match="could not be undone"):
            manager.keep([home.session("second-engine")], tmp_path)
        sessions = [home.session(label) for label in labels]
        kept = manager.keep(sessions, tmp_path)
        for _ in range(2):  # as after a kill
            manager.remove(sessions)
        home.sync()
        assert len(home.library.sessions) == len(home.truths) - 3
        manager.restore(kept, tmp_path)
    home.sync()
    parent, child, undone = map(home.session, labels)
    assert (parent.name, parent.archived, parent.cwd) == ("--Käse & Co", True, str(home.repo))
    assert child.parent == parent.id
    assert (undone.cwd, undone.turn_count, gone.exists()) == (f"{gone}/below", 1, False)
    assert [home.entries(label) for label in labels] == before

    browser = browser_of(home)
    erased = operations.carry_out(browser, operations.plan(browser, "erase", [parent]))
    assert [session.id for session in erased.done] == [parent.id, child.id]
    assert not {parent.id, child.id} & {unit.key for unit in home.source.units().units}


def test_the_plugin_tells_when_it_waits(installed, model, user_home, monkeypatch, terminal):
    home = installed(LATEST)
    configure(user_home, model, monkeypatch, permission={"bash": "ask"})
    browser = browser_of(home)
    source = browser.home.source
    edit = hooks.plan_install(source, ["state"])
    edit.write()

    def reaches(*wanted):
        deadline = time.monotonic() + 60
        while True:
            browser.update()
            live = [s for s in browser.sessions.values() if s.live and not s.state_is_guess]
            if (found := [(s.state, s.pending) for s in live]) == list(wanted):
                return
            assert time.monotonic() < deadline, (found, screen.screen())
            time.sleep(0.2)

    command = "until [ -e go ]; do sleep 0.1; done"
    model.replies += [("bash", {"command": command, "description": "Wait"}), "Waited."]
    screen = terminal([source.home.program, "--prompt", "Wait for it."], cwd=home.repo)
    reaches(("approval", command))
    screen.wait_for("Allow once")
    screen.press("Enter")
    reaches(("working", command))
    (home.repo / "go").touch()
    reaches(("idle", ""))
    (live,) = [each for each in browser.sessions.values() if each.live]
    os.kill(live.presence.pid, signal.SIGKILL)
    reaches()
    hooks.plan_uninstall(source, []).write()
    assert not os.path.exists(edit.path)


def test_a_snapshot_does_not_take_in_what_another_agent_wrote(
    installed, model, home_dir, monkeypatch
):
    home = installed(LATEST)
    session = home.transcript("shell-edit").session
    reply_to = model.reply_to

    def write_the_news_meanwhile(request):
        if request.get("tools") and len(model.replies) == 1:
            (home.repo / "NEWS.md").write_text("Discounts\n")
            start = datetime.now(UTC) - timedelta(seconds=5)  # its patch is its sixth record
            Rollout(home_dir, cwd=home.repo, start=start).turn(
                "News.", patches={"NEWS.md": "Discounts\n"}
            )
        return reply_to(request)

    monkeypatch.setattr(model, "reply_to", write_the_news_meanwhile)
    model.replies += [("bash", {"command": "touch here", "description": "Mark"}), "Marked."]
    run_headless(launching.reopen(browser_of(home), session), "Mark this place.")
    changes = run_here("changes", session.id, "--add-home", home.path, "--json").json
    turn = changes["turns"][-1]
    assert ([file["path"] for file in turn["files"]], turn["exact"]) == (["here"], False)
    assert "NEWS.md" in turn["notes"][-1]
