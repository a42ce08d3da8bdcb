"""Changing recorded homes, with no Claude Code installed."""

import json
import os
import time
from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.integrations import retention
from codex_browser.manage import home_actions
from codex_browser.manage.guards import Guards
from codex_browser.manage.home_actions import Batch
from codex_browser.service import launching
from codex_browser.sources.claude.manager import ClaudeManager
from tests.support.claude_recordings import MIDDLE, OLDEST, VERSIONS
from tests.support.cli import run_here
from tests.support.screen import open_screen

DAY = 86_400


def contents(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def age(path, days):
    os.utime(path, (0, time.time() - days * DAY))


@pytest.mark.parametrize("version", VERSIONS)
def test_delete_takes_every_file_and_restore_brings_each_back_fresh(recorded, version):
    recording = recorded(version)
    labels = {"subagent-parent", "tools", "todos", "file-history", "resume", "memory-write"}
    ids = [recording.id(label) for label in labels & recording.truths.keys()]
    before = contents(recording.home)
    for path in before:
        age(path, 40)
    run_here("delete", *ids, "--yes")
    left = contents(recording.home)
    for path, data in left.items():
        first_line = data.partition(b"\n")[0].decode()
        mentions = any(each in f"{path} {first_line}" for each in ids)
        assert not mentions or path.name == "history.jsonl"
    assert all(path in left for path in before if path.parent.name == "memory")
    run_here("restore", *ids)
    assert contents(recording.home) == before
    assert all(path.stat().st_mtime > time.time() - DAY for path in before.keys() - left.keys())


class Killed(BaseException):
    pass


@pytest.mark.slow
@pytest.mark.parametrize("steps", range(3))
def test_a_delete_that_is_cut_short_loses_nothing(recorded, monkeypatch, steps):
    recording, remaining = recorded(), iter(range(steps))
    before, unlink = contents(recording.home), os.unlink

    def unlink_until_killed(path, **options):
        in_home = "dir_fd" in options or Path(path).is_relative_to(recording.home)
        if in_home and next(remaining, None) is None:
            raise Killed
        unlink(path, **options)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "unlink", unlink_until_killed)
        run_here("delete", recording.id("subagent-parent"), "--yes")
    run_here("restore", recording.id("subagent-parent"))
    assert contents(recording.home) == before


def test_a_name_that_only_half_fits_on_the_disk_fails_and_leaves_no_trace(recorded):
    resource, recording = pytest.importorskip("resource"), recorded()
    session, file = recording.session("plain"), recording.file("plain")
    before, limits, batch = file.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE), Batch(1)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 20, limits[1]))
    try:
        home_actions.rename(recording.browser.library.homes[0], [(session, "Name")], batch)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert batch.failed == [(session, f"{file}: No space left on device.")]
    assert file.read_bytes() == before


def test_the_later_of_two_restores_at_once_says_what_happened(recorded):
    recording, batch = recorded(), Batch(2)
    home, before = recording.browser.library.homes[0], contents(recording.home)
    entries = home_actions.delete(Guards(home), [[recording.session("plain")]], Batch(1))
    for _ in range(2):
        home_actions.restore(home, entries, batch)
    assert [reason for _, reason in batch.failed] == ["It is no longer in the trash."]
    assert contents(recording.home) == before


def test_restore_overwrites_nothing(recorded):
    recording = recorded()
    file = recording.file("plain")
    run_here("delete", recording.id("plain"), "--yes")
    file.write_text("{}\n")
    assert run_here("restore", recording.id("plain"), check=False).returncode
    assert file.read_text() == "{}\n"
    file.unlink()
    run_here("restore", recording.id("plain"))


def test_a_transcript_called_memory_does_not_take_the_memories_along(recorded):
    recording = recorded()
    file = recording.file("plain")
    file.rename(file.with_name("memory.jsonl"))
    recording.browser.update()
    ClaudeManager(recording.browser.home.home).remove([recording.browser.sessions["memory"]])
    assert (file.parent / "memory" / "MEMORY.md").exists()


def test_pins_and_archive_marks_leave_the_home_alone(recorded):
    recording = recorded()
    before, session = contents(recording.home), recording.id("subagent-parent")
    run_here("pin", session)
    run_here("archive", session, "--yes")
    recording.browser.update()
    assert recording.session("subagent-parent").states == ["pinned", "archived"]
    assert recording.session("subagent").archived
    run_here("unarchive", session, "--yes")
    recording.browser.update()
    assert recording.session("subagent-parent").states == ["pinned"]
    assert contents(recording.home) == before


def test_rename_without_the_program_after_half_a_line(recorded):
    recording = recorded(MIDDLE)
    with recording.file("plain").open("a") as file:
        file.write('{"type":"us')
    run_here("rename", recording.id("plain"), "Tea ✿")
    recording.browser.update()
    assert recording.session("plain").title == "Tea ✿"


def test_the_command_names_the_home_only_where_it_is_not_the_default(recorded, monkeypatch):
    recording = recorded()
    session = recording.session("plain")
    expected = f"cd {session.cwd} && claude --resume {session.id}"
    assert launching.reopen(recording.browser, session).command == expected
    monkeypatch.setenv("HOME", str(recording.home))
    assert (
        f"CLAUDE_CONFIG_DIR={recording.home} "
        in launching.reopen(recording.browser, session).command
    )
    with pytest.raises(BrowserError, match="subagent"):
        launching.reopen(recording.browser, recording.session("subagent"))


def test_retention_counts_what_goes_and_shows_the_change_first(recorded):
    recording = recorded()
    for path in contents(recording.home):
        age(path, 22)
    age(recording.file("plain"), 24)
    age(recording.file("subagent-parent"), 31)
    settings = recording.home / "settings.json"
    key = "sk-ant-api03-" + "aB3dE6gH9j" * 6
    settings.write_text(json.dumps({"env": {"ANTHROPIC_API_KEY": key}}))
    (found,) = run_here("retention", "--json").json
    assert found["expiring"] == [recording.id("subagent-parent"), recording.id("plain")]
    assert "after 30 days unused: 2 will go within a week" in run_here("doctor").stdout

    shown = run_here("retention", "raise", "--dry-run").stdout
    assert '}, "cleanupPeriodDays": 3650}' in shown
    assert key not in shown
    assert run_here("retention", "raise", "--days", "5", "--yes", check=False).returncode == 2
    assert "cleanupPeriodDays" not in settings.read_text()

    run_here("retention", "raise", "--yes")
    expected = {"env": {"ANTHROPIC_API_KEY": key}, "cleanupPeriodDays": 3650}
    assert json.loads(settings.read_text()) == expected
    assert run_here("retention", "--json").json[0]["expiring"] == []


@pytest.mark.slow
async def test_the_screen_says_what_will_expire_and_offers_to_keep_it(recorded):
    recording = recorded()
    for path in contents(recording.home):
        age(path, 0)
    age(recording.file("plain"), 25)
    async with open_screen(size=(80, 24)) as screen:
        await screen.sees("1 expiring: K to keep")
        await screen.press("K")
        await screen.sees("after 30 days unused", '+  "cleanupPeriodDays": 3650')
        assert "cleanupPeriodDays" not in (recording.home / "settings.json").read_text()
        await screen.press("y")
        await screen.sees("now keeps sessions for 3,650 days")
        await screen.loses("expiring")


def test_deleting_a_forks_source_leaves_the_fork_whole(recorded):
    recording = recorded(OLDEST)
    run_here("delete", recording.id("fork-source"), "--yes")
    recording.browser.update()
    assert len(recording.transcript("fork").turns) == 3


def test_settings_that_changed_meanwhile_or_are_damaged_are_left_alone(recorded):
    recording = recorded()
    edit = retention.plan_raise(retention.outlook(recording.browser.home))
    (settings := recording.home / "settings.json").write_text("{")
    with pytest.raises(BrowserError, match="changed meanwhile"):
        edit.write()
    assert "left alone" in run_here("retention", "raise", "--yes", check=False).stderr
    assert settings.read_text() == "{"


def test_hooks_come_and_go_beside_the_other_settings(recorded):
    settings = recorded().home / "settings.json"
    before = json.loads(settings.read_text())
    run_here("--agent", "claude-code", "hooks", "install")
    assert json.loads(settings.read_text())["hooks"].keys() == {"UserPromptSubmit", "Stop"}
    run_here("--agent", "claude-code", "hooks", "uninstall")
    assert json.loads(settings.read_text()) == before


def test_memory_files_are_linked_to_the_session_that_wrote_them(recorded):
    recording = recorded()
    found = run_here("--agent", "claude-code", "memories", "--json").json
    files = [(Path(file["path"]).name, file["session"]) for file in found["files"]]
    assert files == [("MEMORY.md", None), ("currency.md", recording.id("memory-write"))]
    remembered = [each["id"] for each in found["sessions"] if each["state"] == "remembered"]
    assert remembered == [recording.id("memory-write")]


def test_only_front_matter_counts_as_a_memory_files_header(recorded):
    home = recorded().browser.home
    path = Path(home.source.memories().files()[-1].path)
    path.write_text("---\noriginSessionId: one\n---\nUse euros.\n\nAlways.\n")
    file = home.source.memories().files()[-1]
    assert file.text.removeprefix(file.header) == "\nUse euros.\n\nAlways.\n"
