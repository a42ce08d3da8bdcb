"""A change in an agent's format is never silent."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.file_recordings import append
from tests.support.screen import open_screen

STAMP = "2026-03-02T09:00:00Z"
SESSION_ID = "01a2c370-0000-7000-8000-000000000001"


def report_of(cli, agent):
    (report,) = [each for each in cli("doctor", "--json").json["homes"] if each["agent"] == agent]
    return report


@pytest.mark.parametrize(
    ("agent", "name"),
    [
        ("codex", ".codex/sessions/2027/01/01/rollout-1.pb"),
        ("claude-code", ".claude/projects/-shop/sessions.db"),
        ("openclaw", ".openclaw/agents/main/sessions/sessions.sqlite"),
        ("copilot", ".copilot/session-state/one/events.db"),
        ("gemini", ".gemini/tmp/shop/chats/session-1.pb"),
        ("pi", ".pi/agent/sessions/--shop--/sessions.sqlite"),
    ],
)
def test_a_store_that_we_do_not_read_is_named(cli, user_home, agent, name):
    append(user_home / name, {})
    (problem,) = report_of(cli, agent)["unreadable"]
    assert problem.startswith(f"{user_home / name} is in a newer format")
    assert "newer format" in cli("list").stderr


def test_a_newer_schema_of_openclaw_is_named(cli, user_home):
    path = user_home / ".openclaw/agents/main/agent/openclaw-agent.sqlite"
    path.parent.mkdir(parents=True)
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    assert "newer format" in report_of(cli, "openclaw")["unreadable"][0]


async def test_a_newer_version_of_a_session_is_named_on_screen(user_home):
    header = {"type": "session", "version": 4, "id": SESSION_ID, "timestamp": STAMP}
    append(user_home / ".pi/agent/sessions/--shop--/one.jsonl", header)
    async with open_screen() as screen:
        await screen.sees("new Pi format: see doctor", "version 4")


async def test_unknown_records_are_named(cli, user_home):
    append(
        user_home / ".copilot/session-state/one/events.jsonl",
        {"type": "user.message", "data": {"content": "Fix it"}, "timestamp": STAMP},
        {"type": "assistant.utterance", "data": {}, "timestamp": STAMP},
    )
    assert report_of(cli, "copilot")["unknown_records"] == {"assistant.utterance": 1}
    assert "“assistant.utterance” in 1 session" in cli("doctor").stdout
    async with open_screen() as screen:
        await screen.sees("new Copilot CLI format: see doctor", "unknown records")
