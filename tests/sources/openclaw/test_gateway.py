"""What is asked of OpenClaw. A script stands in for it, with answers that 2026.9.6 gave."""

import json
import os
import shutil

import pytest

from codex_browser.base import wsl
from codex_browser.base.errors import BrowserError
from codex_browser.manage import operations
from codex_browser.service import launching
from tests.support.library import indexed
from tests.support.openclaw_recordings import DATABASE, FILES

PROGRAM = """#!/bin/sh
printf '%s %s\\n' "$3" "$5" >> "$0.calls"
cat "$0.answer"
! grep -q '"ok": false' "$0.answer"
"""
UNREACHABLE = "Gateway not reachable at ws://127.0.0.1:18789 (ECONNREFUSED)."


class Program:
    def __init__(self, path):
        self._answer, self._calls = path.with_suffix(".answer"), path.with_suffix(".calls")
        path.write_text(PROGRAM)
        path.chmod(0o700)
        self._calls.touch()
        self.answers(ok=True)

    def answers(self, **answer):
        self._answer.write_text(json.dumps(answer, indent=2))

    @property
    def calls(self):
        lines = (line.split(" ", 1) for line in self._calls.read_text().splitlines())
        return [(method, json.loads(parameters)) for method, parameters in lines]


@pytest.fixture
def program(tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    return Program(tmp_path / "bin/openclaw")


def act(recording, action, label):
    """Returns why it failed, if it did."""
    plan = operations.plan(recording.browser, action, [recording.session(label)])
    return "".join(reason for _, reason in operations.carry_out(recording.browser, plan).failed)


def test_a_change_names_the_key_and_the_session_that_it_should_point_to(recorded, program):
    recording = recorded(DATABASE)
    assert not operations.rename(recording.browser, [recording.session("coding")], '--a "b"').failed
    assert not act(recording, "unarchive", "archived")
    assert program.calls == [
        ("sessions.patch", {"key": key, "expectedSessionId": recording.id(label), **change})
        for key, label, change in [
            ("agent:main:coding", "coding", {"label": '--a "b"'}),
            ("agent:main:archived", "archived", {"archived": False}),
        ]
    ]


def test_without_a_gateway_the_message_says_how_to_start_one(recorded, program):
    recording = recorded(DATABASE)
    program.answers(ok=False, error={"type": "gateway_transport_error", "message": UNREACHABLE})
    assert "`openclaw gateway start`" in act(recording, "archive", "coding")
    assert "Gateway is not running" in act(recording, "erase", "coding")


def test_a_refused_delete_removes_nothing(recorded, program):
    recording = recorded(FILES)
    program.answers(ok=False, error={"message": "No."})
    assert act(recording, "erase", "delegating") == "OpenClaw refused: No."
    assert len(program.calls) == 1
    assert recording.file("delegating").exists() and recording.file("subagent").exists()


def test_a_home_on_a_windows_drive_is_not_deleted_from(recorded, program, monkeypatch):
    recording = recorded(FILES)
    monkeypatch.setattr(wsl, "is_on_windows", lambda path: True)
    for label in ("delegating", "deleted"):  # through the Gateway, and by ourselves
        assert "Cannot tell whether OpenClaw on Windows" in act(recording, "erase", label)
        assert recording.file(label).exists()
    assert program.calls == []


def test_a_delete_is_refused_unless_it_is_for_ever(recorded, program):
    recording = recorded(FILES)
    assert "for ever" in act(recording, "delete", "deleted")
    path = recording.file("deleted")
    assert not act(recording, "erase", "deleted")
    assert not path.exists() and recording.id("deleted") not in recording.sessions
    assert program.calls == []


def test_the_key_of_an_old_window_is_never_used_for_it(recorded, program):
    recording = recorded(DATABASE)
    old = recording.session("before-rewind")
    assert operations.rename(recording.browser, [old], "Old").failed
    assert act(recording, "erase", "before-rewind")
    assert act(recording, "unarchive", "before-rewind")
    with pytest.raises(BrowserError, match="no longer reach"):
        launching.reopen(recording.browser, old)
    assert program.calls == []


def test_pins_and_an_older_versions_archive_need_no_openclaw(recorded):
    recording = recorded(FILES)
    assert not operations.pin(recording.browser, [recording.session("coding")], True).failed
    assert not act(recording, "archive", "trouble")
    assert recording.session("coding").pinned and recording.session("trouble").archived
    assert not act(recording, "unarchive", "trouble")
    assert not recording.session("trouble").archived


def test_a_fork_is_made_before_the_next_prompt_that_was_not_rewound(recorded, program):
    recording = recorded(DATABASE)
    transcript = recording.transcript("rewound")
    program.answers(sessionKey=recording.truths["fork"]["key"])
    assert launching.fork(recording.browser, transcript, 1) == recording.id("fork")
    program.answers(key=recording.truths["fork"]["key"])
    assert launching.fork(recording.browser, transcript) == recording.id("fork")
    key = "agent:main:rewound"
    assert program.calls == [
        ("sessions.fork", {"sessionKey": key, "entryId": transcript.turn(3).id}),
        ("sessions.create", {"agentId": "main", "parentSessionKey": key, "fork": True}),
    ]


def test_a_resume_goes_to_the_gateway_of_its_own_state_folder(recorded, tmp_path, monkeypatch):
    recording = recorded(DATABASE)
    launch = launching.reopen(recording.browser, recording.session("coding"))
    assert launch.command.endswith("&& openclaw tui --session agent:main:coding")
    with pytest.raises(BrowserError, match="own workspace"):
        launching.reopen(recording.browser, recording.session("coding"), str(tmp_path))

    monkeypatch.setenv("OPENCLAW_CONFIG_PATH", str(recording.home / "openclaw.json"))
    other = indexed(shutil.copytree(recording.home, tmp_path / "other"))
    environment = launching.reopen(other, other.resolve(recording.id("coding"))).environment
    assert environment["OPENCLAW_STATE_DIR"] == str(tmp_path / "other")
    assert "OPENCLAW_CONFIG_PATH" not in environment
