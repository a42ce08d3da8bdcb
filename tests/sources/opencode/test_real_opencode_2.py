"""Launching and managing, against the real OpenCode 2. It starts from a recorded home."""

import json
import shutil
import time
from contextlib import closing

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.model import ToolCall, answer_of, prompt_of
from codex_browser.service import launching
from codex_browser.sources.agent_command import output_of
from codex_browser.sources.headless import run
from tests.support.cli import run_here
from tests.support.git import contents, working_tree
from tests.support.opencode_recordings import (
    LATEST,
    UPGRADED,
    VERSION_2,
    IndexedOpenCode,
    OpenCodeRecording,
    browser_of,
)
from tests.support.real_opencode import ChatModel, configure, find_opencode, run_headless

pytestmark = pytest.mark.slow

RULE = "Never touch legacy.py."


@pytest.fixture
def model(user_home, monkeypatch):
    with closing(ChatModel()) as model:
        configure(user_home, model, monkeypatch)
        yield model
    assert not list(user_home.glob(".local/state/opencode/service*.json")), (
        "the service was started"
    )


@pytest.fixture
def installed(recorded, model, user_home, tmp_path, monkeypatch):
    """The sessions have moved into a real repository, at `home.repo`."""
    program = find_opencode(2)
    (tmp_path / "opencode").symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")

    def install(version):
        copy = recorded(version)
        home = OpenCodeRecording(copy.folder, copy.path, program)
        home.repo = home.clone_repo(user_home / "shop")
        table = "session" if version == LATEST else "session_v2"
        home.sql(f"UPDATE {table} SET directory = ?", str(home.repo))
        home.sql("UPDATE project SET worktree = ? WHERE worktree LIKE '%/shop'", str(home.repo))
        home.sync()
        return home

    return install


def conversation(home, session_id):
    home.sync()
    turns = home.library.homes[0].transcript(home.library.sessions[session_id]).read()
    return [(prompt_of(entries), answer_of(entries)) for _, entries in turns]


def test_nothing_sets_off_the_migration(installed):
    home = installed(LATEST)
    before = (home.path / "opencode.db").read_bytes()
    session = home.id("plain")
    for words in (("rename", session, "Pools"), ("resume", session), ("delete", session, "--yes")):
        refused = run_here(*words, check=False)
        assert refused.returncode and "has not yet taken over" in refused.stderr + refused.stdout
    with pytest.raises(BrowserError, match="has not yet taken over"):
        home.source.headless().start(str(home.repo), read_only=True)
    assert (home.path / "opencode.db").read_bytes() == before


def test_a_rewind_goes_on_in_a_worktree_and_a_fork_asks_no_model(installed, model, user_home):
    home = installed(VERSION_2)
    worktree = user_home / "rewound"
    browser = browser_of(home)
    transcript = home.transcript("edits")
    made = launching.rewind(browser, transcript, 1, str(worktree))
    first = home.truths["edits"]["turns"][0]
    assert (made.exact, working_tree(worktree)) == (True, first["tree_after"])
    launcher = home.source.launcher()
    assert launcher.fork_on_launch(transcript.session, None, []) is None
    launcher.fork(home.transcript("unfinished"), None, str(worktree), [])
    assert not model.requests and not model.errands

    model.replies += [("shell", {"command": "touch here"}), "Marked."]
    command = launching.open_rewound(browser, transcript.session, made, ["--model=mock/mock-coder"])
    run_headless(command, "Mark this place.")
    assert [(folder / "here").exists() for folder in (worktree, home.repo)] == [True, False]
    turns = [(first["prompt"], first["final"]), ("Mark this place.", "Marked.")]
    assert conversation(home, made.fork) == turns
    fork = home.library.sessions[made.fork]
    assert (fork.cwd, fork.forked_from) == (str(worktree), transcript.session.id)


def test_rename_archive_delete_and_restore(installed, model, tmp_path):
    home = installed(VERSION_2)
    labels = ("subagent-parent", "subagent-child", "revert-pending")
    beta = shutil.copy(home.path / "opencode.db", home.path / "opencode-beta.db")
    before = [home.entries(label) for label in labels]
    files = contents(home.repo)
    with home.source.manager() as manager:
        manager.rename(home.session("subagent-parent"), "--Käse & Co")
        manager.set_archived([home.session("subagent-parent")], True)
        manager.set_archived([home.session("archived")], False)
        home.sync()
        assert not home.session("archived").archived
        assert manager.not_restored([home.session("unfinished")]) == "the reply that was cut short"
        sessions = [home.session(label) for label in labels]
        kept = manager.keep(sessions, tmp_path)
        for _ in range(2):  # as after a kill
            manager.remove(sessions)
        home.sync()
        assert len(home.library.sessions) == len(home.truths) - 3
        for _ in range(2):
            manager.restore(kept, tmp_path)
    home.sync()
    parent, child, undone = map(home.session, labels)
    assert (parent.name, parent.archived, parent.cwd) == ("--Käse & Co", True, str(home.repo))
    assert (child.parent, child.files[1:], undone.turn_count) == (parent.id, [str(beta)], 1)
    assert [home.entries(label) for label in labels] == before
    assert (contents(home.repo), model.requests) == (files, [])


def test_deleting_an_old_session_for_ever_says_what_is_left(installed):
    home = installed(UPGRADED)
    done = run_here("delete", home.id("old-untouched"), "--forever", "--yes")
    assert "never deletes version 1's rows" in done.stdout + done.stderr
    home.sync()
    assert home.id("old-untouched") not in home.library.sessions


def test_a_denied_edit_is_foreseen_or_reported(installed, model, user_home, monkeypatch):
    home = installed(VERSION_2)
    headless = home.source.headless()
    rule = {"action": "edit", "resource": "*", "effect": "deny"}
    configure(user_home, model, monkeypatch, agents={"build": {"permissions": [rule]}})
    assert "permission.edit" in headless.why_cannot_write(str(home.repo))
    rules = [rule | {"resource": "denied.txt"}, rule | {"resource": "asked.txt", "effect": "ask"}]
    configure(user_home, model, monkeypatch, permissions=rules)
    assert headless.why_cannot_write(str(home.repo)) is None
    model.replies += [("write", {"path": each["resource"], "content": ""}) for each in rules]
    output = output_of(headless.start(str(home.repo), read_only=False), "Write them.")
    denials = list(filter(None, (headless.denied_edit(line, "") for line in output.split("\n"))))
    assert ["denied.txt" in denials[0], "asked.txt" in denials[1]] == [True, True]


def test_a_read_only_run_starts_no_mcp_server(model, user_home, monkeypatch):
    mark = user_home / "server-ran"
    server = {"type": "local", "command": ["touch", str(mark)]}
    configure(user_home, model, monkeypatch, mcp={"mark": server})
    folder = user_home / ".local/share/opencode"
    folder.mkdir(parents=True)
    headless = IndexedOpenCode(folder, find_opencode(2)).source.headless()
    for read_only in (True, False):
        assert run(headless, headless.start(str(user_home), read_only), "Look.", 120).answer
        assert mark.exists() != read_only


def test_the_journal_the_lease_and_the_mcp_entry_take_effect(installed, model):
    home = installed(VERSION_2)
    run_here("hooks", "install", "journal", "--compactions", "1", "--agent", "opencode")
    run_here("mcp", "install", "--agent", "opencode", "--yes")
    code = 'return await tools["codex-browser"].recall({question: "marzipan"})'
    summary = "## Objective\n- Go on."
    model.replies += [
        ("shell", {"command": "sleep 2"}),  # while it connects to the server
        summary,
        ("execute", {"code": code}),
        "Stopped.",
    ]
    model.tokens += [199_000]
    headless = home.source.headless()
    outcome = run(headless, headless.start(str(home.repo), False), RULE, 120)
    assert outcome.answer == "Stopped.", outcome
    before, compaction, after, last = (
        json.dumps(request["messages"]) for request in model.requests
    )
    assert "has expired" not in before
    assert "End the summary" in compaction
    assert f"(turn 1) {RULE}" in after  # the scripted summary does not have it
    assert "lease of 1 compaction has expired" in after
    assert "Remember the word marzipan" in last
    home.sync()
    turns = home.library.homes[0].transcript(home.library.sessions[outcome.session]).read()
    kinds = [e.kind for _, entries in turns for e in entries if isinstance(e, ToolCall)]
    assert kinds == ["command", "script", "mcp"]


def test_doctor_calls_installed_only_what_takes_effect(installed, user_home):
    home = installed(VERSION_2)
    run_here("hooks", "install", "state", "--agent", "opencode")
    run_here("mcp", "install", "--agent", "opencode", "--yes")
    (found,) = run_here("doctor", "--agent", "opencode", "--json").json["homes"]
    assert (found["program"]["version"], found["problems"]) == ("2.2.5", [])
    assert found["bytes"] >= (home.path / "opencode.db").stat().st_size
    printed = run_here("doctor", "--agent", "opencode").stdout
    assert "not loaded" not in printed and "a policy" not in printed

    plugin = user_home / ".config/opencode/plugins/codex-browser.js"
    plugin.write_text(plugin.read_text().partition("const plugins =")[0])  # as for version 1
    settings = user_home / ".config/opencode/opencode.json"
    policy = {"action": "mcp.use", "resource": "*", "effect": "deny"}
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"policies": [policy]}))
    printed = run_here("doctor", "--agent", "opencode").stdout
    assert "not loaded: it was written for OpenCode 1" in printed
    assert "a policy" in printed

    run_here("mcp", "uninstall", "--agent", "opencode", "--yes")
    assert "codex-browser" not in settings.read_text()


def test_the_plugin_tells_when_it_waits(installed, model, user_home, monkeypatch, terminal):
    home = installed(VERSION_2)
    configure(user_home, model, monkeypatch, permission={"bash": "ask"})
    run_here("hooks", "install", "state", "--agent", "opencode")
    browser = browser_of(home)

    def reaches(*wanted):
        deadline = time.monotonic() + 60
        while True:
            browser.update()
            live = [s for s in browser.sessions.values() if s.live and not s.state_is_guess]
            if (found := [(s.state, s.asks) for s in live]) == list(wanted):
                return
            assert time.monotonic() < deadline, (found, screen.screen())
            time.sleep(0.2)

    question = {"question": "Which?", "header": "Currency", "options": []}
    question["options"] = [{"label": "Euros", "description": "As before"}]
    model.replies += [
        ("shell", {"command": "true"}),
        ("question", {"questions": [question]}),
        "Ok.",
    ]
    command = home.source.launcher().start(str(home.repo), "Ask me.", read_only=False)
    screen = terminal(command.argv, cwd=home.repo)
    reaches(("approval", None))
    screen.wait_for("Allow once")
    screen.press("Enter")
    reaches(("approval", "Which?"))
    screen.wait_for("Euros")
    screen.press("Enter")
    reaches(("idle", None))
    screen.press("C-c")
    reaches()
