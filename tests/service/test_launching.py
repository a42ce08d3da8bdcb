"""What stands between a session and its agent, whichever agent that is."""

import os
from contextlib import contextmanager
from pathlib import Path

import pytest
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.handoffs import reminders, workflow
from codex_browser.integrations import agent_memories, hook_runner, hooks
from codex_browser.model import Presence
from codex_browser.service import browser as browser_module
from codex_browser.service import launching
from codex_browser.sources.abilities import Launcher
from codex_browser.sources.agent_command import Launch, MissingDirectoryError
from codex_browser.sources.hooks import Event
from codex_browser.sources.protocol import UnableError
from tests.support.git import git, make_repo
from tests.support.library import indexed, indexed_homes, transcript_of
from tests.support.memory_source import MemorySource, chat


class ParrotLauncher(Launcher):
    def __init__(self, home):
        self.home, self.forks = home, []

    def resume(self, session, directory, arguments):
        return Launch(self.home, directory or session.cwd, [session.id, *arguments])

    def fork(self, transcript, last, directory, arguments):
        self.forks.append((last and last.number, directory))
        return "copy"

    def start(self, directory, prompt, read_only):
        return Launch(self.home, directory, [prompt] if prompt else [])


class Parrot(MemorySource):
    """Its program is `true`, which every machine has."""

    def __init__(self, home):
        super().__init__(replace(home, program="true"))
        self.opener, self.live_ids, self.unarchived = ParrotLauncher(self.home), [], []

    def launcher(self):
        return self.opener

    def live(self, sessions):
        return dict.fromkeys(self.live_ids, Presence())

    @contextmanager
    def manager(self):
        yield self

    def set_archived(self, family, archived):
        self.unarchived += [session.id for session in family if not archived]

    def lose_program(self):
        self.home = self.opener.home = replace(self.home, program="no-such-parrot")


@pytest.fixture
def parrot(tmp_path):
    return Parrot.at(tmp_path / "parrot")


@pytest.fixture
def opened(monkeypatch, tmp_path):
    """A browser on a source that has one session of two turns, and that session's transcript."""

    def open_with(source, **fields):
        source.put("one", chat("First."), chat("Second."), **{"cwd": str(tmp_path)} | fields)
        monkeypatch.setattr(browser_module, "open_source", lambda home: source)
        browser = indexed_homes(source.home)
        return browser, transcript_of(browser, "one")

    return open_with


def test_a_live_session_is_resumed_only_when_that_is_insisted_on(parrot, opened):
    parrot.live_ids = ["one"]
    browser, transcript = opened(parrot)
    with pytest.raises(launching.LiveError, match="Another Parrot"):
        launching.prepare_resume(browser, transcript.session)
    launching.prepare_resume(browser, transcript.session, anyway=True)
    assert launching.reopen(browser, transcript.session, None, ["-x"]).arguments == ["one", "-x"]


def test_an_archived_session_is_unarchived_only_on_request(parrot, opened):
    browser, transcript = opened(parrot, archived=True)
    with pytest.raises(launching.ArchivedError):
        launching.prepare_resume(browser, transcript.session)
    assert parrot.unarchived == []
    launching.prepare_resume(browser, transcript.session, unarchiving=True)
    assert parrot.unarchived == ["one"]


@pytest.mark.parametrize("resumable", [True, False])
def test_nothing_is_unarchived_for_a_resume_that_cannot_happen(parrot, opened, resumable):
    parrot.lose_program()
    browser, transcript = opened(parrot, archived=True, resumable=resumable)
    with pytest.raises(BrowserError, match="was not found" if resumable else "Hand it off"):
        launching.prepare_resume(browser, transcript.session, unarchiving=True)
    assert parrot.unarchived == []


def test_what_the_launcher_refuses_stays_archived(parrot, opened, monkeypatch):
    def refuse(*_):
        raise BrowserError("Not that one.")

    browser, transcript = opened(parrot, archived=True)
    monkeypatch.setattr(parrot.opener, "resume", refuse)
    with pytest.raises(BrowserError, match="Not that one"):
        launching.unarchive(browser, transcript.session)
    assert parrot.unarchived == []


def test_a_directory_that_is_gone_can_be_replaced(parrot, opened, tmp_path):
    browser, transcript = opened(parrot, cwd=str(tmp_path / "gone"))
    with pytest.raises(MissingDirectoryError):
        launching.reopen(browser, transcript.session).run()
    elsewhere = launching.reopen(browser, transcript.session, "~")
    assert (elsewhere.directory, elsewhere.run()) == (os.environ["HOME"], 0)


def test_a_fork_needs_a_turn_that_is_there_and_was_not_undone(parrot, opened):
    browser, transcript = opened(parrot)
    transcript.turns = [transcript.turns[0], transcript.turns[1]._replace(undone=True)]
    for turn, reason in ((0, "no turn 0"), (3, "no turn 3"), (2, "undone, so Parrot")):
        with pytest.raises(BrowserError, match=reason):
            launching.fork(browser, transcript, turn)
    assert launching.fork(browser, transcript, 1) == "copy"
    assert parrot.opener.forks == [(1, None)]


@pytest.fixture
def in_repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "a\n"})
    return {"cwd": str(repo), "commit": git(repo, "rev-parse", "HEAD")}


def test_a_rewind_forks_into_its_worktree_but_turn_0_starts_afresh(parrot, opened, in_repo):
    browser, transcript = opened(parrot, **in_repo)
    for turn, words in ((1, ["copy", "-x"]), (0, ["-x"])):
        to = f"{in_repo['cwd']}-{turn}"
        made = launching.rewind(browser, transcript, turn, to)
        launch = launching.open_rewound(browser, transcript.session, made, ["-x"])
        assert (launch.directory, launch.arguments) == (to, words)
    assert parrot.opener.forks == [(1, f"{in_repo['cwd']}-1")]


def test_without_the_program_only_the_code_is_rewound(parrot, opened, in_repo, tmp_path):
    parrot.lose_program()
    browser, transcript = opened(parrot, **in_repo)
    to = tmp_path / "back"
    with pytest.raises(launching.NoProgramError):
        launching.rewind(browser, transcript, 1, str(to))
    assert not to.exists()
    assert launching.rewind(browser, transcript, 1, str(to), with_chat=False).fork is None
    assert (to / "a.txt").exists()


def test_an_absent_ability_is_named(opened, tmp_path):
    browser, transcript = opened(MemorySource.at(tmp_path / "plain"))
    attempts = {
        "open sessions": lambda: launching.reopen(browser, transcript.session),
        "install hooks": lambda: hooks.plan_install(browser.home.source, []),
        "read memories": lambda: agent_memories.survey(browser.home),
    }
    for what, attempt in attempts.items():
        with pytest.raises(UnableError, match=f"cannot {what} for Parrot"):
            attempt()


def test_another_agents_handoff_goes_into_the_codex_homes_vault(parrot, opened):
    vault = Path(indexed().home.home.data, "vault")
    browser, transcript = opened(parrot)
    path = workflow.keep(browser, transcript.session, workflow.current(browser, transcript))
    assert path.is_relative_to(vault)
    assert workflow.keep(browser, transcript.session, workflow.current(browser, transcript)) == path
    (prompt,) = workflow.fresh_session(browser, transcript.session, path, verify=False).arguments
    assert "Second." in prompt
    parrot.remove("one")
    browser.update()
    assert workflow.latest_handoff(browser, "one") == (path, None)


@pytest.mark.parametrize(
    ("name", "limit", "expired"),
    [("UserPromptSubmit", 2, True), ("UserPromptSubmit", 3, False), ("SessionStart", 2, False)],
)
def test_a_lease_counts_the_turn_that_starts(parrot, name, limit, expired):
    parrot.put("one", chat("First."), chat("Second."))
    event = Event(name, "one", None, None, None, subagent=None)
    assert ("has expired" in reminders.lease(parrot, event, limit, 0)) == expired


def test_an_unknown_hook_is_neither_installed_nor_run(home_dir):
    with pytest.raises(UsageError, match="no hook “typo”"):
        hooks.plan_install(indexed().home.source, ["typo"])
    with pytest.raises(BrowserError, match="no such hook"):
        hook_runner.run("typo", str(home_dir), [], Event("Stop", "s", "t", "/", None, False))
