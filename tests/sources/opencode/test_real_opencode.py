"""Launching and managing, against the real OpenCode. It starts from a recorded home."""

from contextlib import closing
from pathlib import Path

import pytest

from codex_browser.errors import BrowserError
from codex_browser.model import answer_of, prompt_of
from tests.support.git import contents, git
from tests.support.opencode_recordings import EARLY_DATABASE, LATEST, OpenCodeRecording
from tests.support.real_opencode import ChatModel, configure, find_opencode, run_headless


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


def test_a_fork_at_a_turn_resumes_in_another_directory(installed, model, user_home):
    home, elsewhere = installed(LATEST), user_home / "elsewhere"
    git(home.repo, "worktree", "add", "-q", str(elsewhere))
    launcher, transcript = home.source.launcher(), home.transcript("fork-source")
    fork_id = launcher.fork(transcript, transcript.turn(1), str(elsewhere), [])
    home.sync()
    fork = home.library.sessions[fork_id]
    assert (fork.cwd, fork.forked_from) == (str(elsewhere), home.id("fork-source"))
    model.replies += [("bash", {"command": "touch here", "description": "Mark"}), "Marked."]
    run_headless(launcher.resume(fork, None, []), "Mark this place.")
    assert model.prompts() == ["Name a database.", "Mark this place."]
    assert model.requests[-1]["model"] == "mock-coder"  # the session's, not the default
    assert [(folder / "here").exists() for folder in (elsewhere, home.repo)] == [True, False]
    assert conversation(home, fork_id)[-1] == ("Mark this place.", "Marked.")
    assert len(conversation(home, home.id("fork-source"))) == 2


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


@pytest.mark.parametrize("version", [EARLY_DATABASE, LATEST])
def test_rename_archive_delete_and_restore(installed, tmp_path, version):
    home, labels = installed(version), ("subagent-parent", "subagent-child")
    before = [home.entries(label) for label in labels]
    with home.source.manager() as manager:
        manager.rename(home.session("subagent-parent"), "--Käse & Co")
        manager.set_archived([home.session("subagent-parent")], True)
        manager.set_archived([home.session("archived")], False)
        home.sync()
        assert not home.session("archived").archived
        family = [home.session(label) for label in labels]
        kept = manager.keep(family, tmp_path)
        for _ in range(2):  # as after a kill
            manager.remove(family)
        home.sync()
        assert not {session.id for session in family} & home.library.sessions.keys()
        manager.restore(kept, tmp_path)
        if version == LATEST:
            with pytest.raises(BrowserError, match="could not be undone"):
                manager.keep([home.session("second-engine")], tmp_path)
    home.sync()
    parent, child = map(home.session, labels)
    assert (parent.name, parent.archived, parent.cwd) == ("--Käse & Co", True, str(home.repo))
    assert child.parent == parent.id
    assert [home.entries(label) for label in labels] == before


def test_a_session_whose_directory_is_gone_is_restored_as_it_was(installed, tmp_path):
    home = installed(LATEST)
    home.sql("UPDATE session SET directory = directory || '-gone/below'")
    home.sync()
    session = home.session("revert-pending")
    with home.source.manager() as manager:
        kept = manager.keep([session], tmp_path)
        manager.remove([session])
        manager.restore(kept, tmp_path)
    home.sync()
    assert home.session("revert-pending").cwd == session.cwd
    assert [turn.undone for turn in home.transcript("revert-pending").turns] == [False, True]
    assert not Path(session.cwd).parent.exists()
