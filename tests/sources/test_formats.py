"""A change in an agent's format is never silent."""

import sqlite3
from contextlib import closing

import pytest

from codex_browser.sources import registry
from codex_browser.ui.session_list import _format_change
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


@pytest.mark.slow
async def test_a_newer_version_of_a_session_is_named_on_screen(user_home):
    header = {"type": "session", "version": 4, "id": SESSION_ID, "timestamp": STAMP}
    append(user_home / ".pi/agent/sessions/--shop--/one.jsonl", header)
    async with open_screen() as screen:
        await screen.sees("new Pi format: see doctor", "version 4")


@pytest.mark.parametrize(("width", "named"), [(60, "new Codex, Pi formats"), (30, "2 new formats")])
def test_the_status_line_leaves_out_no_agent_whose_format_changed(width, named):
    assert _format_change(["Codex", "Pi"], "bad", width).plain == f"{named}: see doctor"


SAID = {"role": "user", "content": [{"type": "text", "text": "Fix it"}]}
TREE = [{"type": "session", "version": 3, "id": SESSION_ID}, {"type": "message", "message": SAID}]
# By agent: where a session lies, and its first records.
SESSIONS = {
    "codex": (
        f".codex/sessions/2026/03/02/rollout-2026-03-02T09-00-00-{SESSION_ID}.jsonl",
        {"type": "session_meta", "payload": {"id": SESSION_ID, "timestamp": STAMP}},
        {"type": "event_msg", "payload": {"type": "user_message", "message": "Fix it"}},
    ),
    "claude-code": (
        f".claude/projects/-shop/{SESSION_ID}.jsonl",
        {"type": "user", "uuid": "one", "sessionId": SESSION_ID, "message": SAID},
    ),
    "openclaw": (f".openclaw/agents/main/sessions/{SESSION_ID}.jsonl", *TREE),
    "copilot": (
        ".copilot/session-state/one/events.jsonl",
        {"type": "user.message", "data": {"content": "Fix it"}},
    ),
    "gemini": (
        ".gemini/tmp/shop/chats/session-1.jsonl",
        {"sessionId": "one"},
        {"type": "user", "id": "one", "content": "Fix it"},
    ),
    "pi": (f".pi/agent/sessions/--shop--/{SESSION_ID}.jsonl", *TREE),
}


@pytest.mark.slow
@pytest.mark.parametrize("agent", SESSIONS)
async def test_unknown_records_are_named(cli, user_home, agent):
    name, *records = SESSIONS[agent]
    records.append({"type": "utterance", "uuid": "two", "payload": {}})
    append(user_home / name, *(record | {"timestamp": STAMP} for record in records))
    assert report_of(cli, agent)["unknown_records"] == {"utterance": 1}
    assert "“utterance” in 1 session" in cli("doctor").stdout
    title = registry.driver_named(agent).agent.title
    async with open_screen() as screen:
        await screen.sees(f"new {title} format: see doctor", "unknown records")
