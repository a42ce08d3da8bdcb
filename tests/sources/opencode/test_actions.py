"""Launching, managing and presence, as far as they need no OpenCode."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.manage.erasure import record_path
from codex_browser.manage.guards import Guards
from codex_browser.manage.planning import make_plan
from codex_browser.sources.opencode.permissions import restrictions
from tests.support.cli import run_here
from tests.support.git import contents
from tests.support.opencode_recordings import JSON_FILES, LATEST, IndexedOpenCode


def test_commands(recorded):
    home = recorded(LATEST)
    launcher, session = home.source.launcher(), home.session("plain")
    resume = f"cd /home/dev/projects/shop && opencode --session {session.id}"
    assert launcher.resume(session, None, ["--mini"]).command == f"{resume} --mini"
    assert launcher.fork_on_launch(session, None, []).command == f"{resume} --fork"
    assert launcher.fork_on_launch(session, "/elsewhere", []) is None
    assert launcher.start("/here", "--auto", read_only=False).arguments == ["--prompt=--auto"]
    with pytest.raises(BrowserError, match="only in its own directory"):
        launcher.resume(session, "/elsewhere", [])


def test_opencode_is_pointed_at_another_home_and_database(recorded, tmp_path):
    usual = recorded(LATEST)
    (tmp_path / "backup").mkdir()
    shutil.copy(usual.path / "opencode.db", tmp_path / "backup/opencode-beta.db")
    home = IndexedOpenCode(tmp_path / "backup")
    home.sync()
    session = home.library.sessions[usual.id("plain")]
    variables = home.source.launcher().resume(session, None, []).variables
    assert os.path.samefile(f"{variables['XDG_DATA_HOME']}/opencode", home.path)
    assert variables["OPENCODE_DB"] == str(home.path / "opencode-beta.db")


def test_json_files_are_deleted_and_restored_whole(recorded, tmp_path):
    home, folder = recorded(JSON_FILES), tmp_path / "entry"
    before = contents(home.path)
    family = [home.session(label) for label in ("subagent-parent", "subagent-child", "todos")]
    with home.source.manager() as manager:
        kept = manager.keep(family, folder)
        manager.remove(family)
        assert contents(home.path) | contents(folder) == before
        left = contents(home.path / "storage")
        assert not [name for name, (data, _) in left.items() if family[1].id.encode() in data]
        with pytest.raises(BrowserError, match="no longer"):  # as a second instance would try
            manager.keep(family, tmp_path / "again")
        for _ in range(2):  # as after a kill
            manager.restore(kept, folder)
    assert contents(home.path) == before


def test_a_fork_needs_nothing_of_its_source(recorded):
    home = recorded(LATEST)
    plan = make_plan(Guards(home.library.homes[0]), "delete", [home.session("fork-source")])
    assert (len(plan.families), plan.forks, plan.refused, plan.notes) == (1, [], [], [])


@pytest.mark.parametrize(("version", "is_lost"), [(LATEST, True), (JSON_FILES, False)])
def test_a_delete_says_beforehand_that_to_dos_will_not_come_back(recorded, version, is_lost):
    asked = run_here("delete", recorded(version).id("todos"), check=False)
    assert asked.returncode == 2
    assert ("A restore will not bring back OpenCode's list of to-dos" in asked.stderr) == is_lost


def test_a_new_fork_in_json_files_is_opened_in_its_own_directory(recorded):
    home = recorded(JSON_FILES)
    fork = home.session("plain")._replace(id=home.id("subdirectory"))
    directory = home.truths["subdirectory"]["cwd"]
    assert home.source.launcher().resume(fork, directory, []).directory == directory


def test_pins_and_the_archive_of_json_files_are_ours(recorded):
    home = recorded(JSON_FILES)
    session = home.session("plain")
    for commands, marked in ((("pin", "archive"), True), (("unpin", "unarchive"), False)):
        for command in commands:
            run_here(command, session.id, "--home", home.path)
        home.sync()
        assert (home.session("plain").pinned, home.session("plain").archived) == (marked, marked)
    assert contents(home.path) == contents(home.folder / "home")


def test_a_server_that_does_not_start_says_why(recorded, tmp_path):
    program = tmp_path / "opencode"
    program.write_text("#!/bin/sh\necho 'Bad settings' >&2\nexit 1\n")
    program.chmod(0o755)
    usual = recorded(LATEST)
    source = IndexedOpenCode(usual.path, str(program)).source
    with source.manager() as manager, pytest.raises(BrowserError, match="Bad settings"):
        manager.rename(usual.session("plain"), "Pools")


@contextmanager
def running(home, folder, *arguments):
    """A process by OpenCode's name that has the home's log open."""
    program = folder / "opencode"
    program.write_text('#!/bin/sh\nexec 3>>"$LOG"\necho ready\nread line\n')
    program.chmod(0o755)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = {"LOG": str(home / "opencode.log")}
    with subprocess.Popen([program, *arguments], cwd=folder, env=env, **pipes) as process:
        process.stdout.readline()
        yield


def live(home):
    fresh = IndexedOpenCode(home.path)
    fresh.sync()
    sessions = fresh.library.sessions
    assert all(each.badges["live"] == "probably live" for each in sessions.values() if each.live)
    return [label for label in home.truths if sessions[home.id(label)].live]


@pytest.mark.slow
def test_a_session_is_probably_live_while_an_opencode_of_its_home_names_it(recorded, tmp_path):
    home = recorded(LATEST)
    with running(home.path, tmp_path, "--session", home.id("plain")):
        assert live(home) == ["plain"]
    assert live(home) == []
    with running(tmp_path, tmp_path, "--session", home.id("plain")):
        assert live(home) == []


@pytest.mark.slow
def test_a_killed_turn_is_not_live_but_one_written_since_the_start_is(recorded, tmp_path):
    home = recorded(LATEST)

    def move_to(milliseconds):
        home.sql("UPDATE session SET time_created = 1")
        home.sql(
            "UPDATE message SET time_updated = ?1, data = json_replace(data, '$.time.created', ?1, "
            "'$.time.completed', ?1)",
            milliseconds,
        )
        home.sql("UPDATE event_sequence SET seq = seq + 1")

    with running(home.path, tmp_path, "serve"):
        move_to(1_000_000_000_000)
        assert live(home) == []
        move_to(4_000_000_000_000)
        assert live(home) == ["unfinished"]


@pytest.mark.parametrize("through_the_trash", [False, True])
def test_deleting_for_ever_finishes(recorded, through_the_trash):
    home = recorded(JSON_FILES)
    doomed, options = home.id("plain"), ("--home", home.path, "--yes")
    if through_the_trash:
        run_here("delete", doomed, *options)
    run_here("delete", doomed, "--forever", *options)
    assert not record_path(home.source.home).exists()
    assert doomed not in run_here("list", "--all", "--json", "--home", home.path).stdout


@pytest.mark.parametrize(
    "level", [".config/opencode/config.json", ".opencode/opencode.json", "OPENCODE_CONFIG_CONTENT"]
)
def test_reading_only_keeps_the_bans_of_every_level(level, user_home, tmp_path, monkeypatch):
    rules = json.dumps({"permission": {"read": {"*.pem": "deny"}}})
    if level.isupper():
        monkeypatch.setenv(level, rules)
    else:
        (user_home / level).parent.mkdir(parents=True, exist_ok=True)
        (user_home / level).write_text(rules, "utf-8-sig")
    added = restrictions(str(tmp_path), read_only=True)
    given = json.loads(added.variables["OPENCODE_CONFIG_CONTENT"])
    assert given["agent"][added.options[-1]]["permission"]["read"]["*.pem"] == "deny"


@pytest.mark.slow
def test_a_session_in_a_subfolder_is_of_its_repository(recorded, tmp_path):
    home, inside = recorded(LATEST), tmp_path / "store/src"
    inside.mkdir(parents=True)
    subprocess.run(["git", "init", "--quiet", inside.parent], check=True)
    home.sql("UPDATE session SET directory = ? WHERE id = ?", str(inside), home.id("plain"))
    home.sync()
    assert home.session("plain").repo == "store"
