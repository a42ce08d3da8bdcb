"""Who spoke in OpenClaw's transcripts, and what it writes down more than once."""

import json
import uuid

import pytest

from codex_browser.model import Message, ToolCall, answer_of
from tests.support.library import indexed, transcript_of


class Transcript:
    def __init__(self, user_home):
        self.id = str(uuid.uuid4())
        self.home = user_home / ".openclaw"
        self.folder = self.home / "agents/main/sessions"
        self.folder.mkdir(parents=True)
        self.records = []
        self.write({"type": "session", "id": self.id, "cwd": "/nowhere/desk"})
        self.set_entry()

    def set_entry(self, **fields):
        entries = {"agent:main:main": {"sessionId": self.id, **fields}}
        (self.folder / "sessions.json").write_text(json.dumps(entries))

    def write(self, record):
        record["timestamp"] = f"2026-05-04T12:{len(self.records):02}:00.000Z"
        with (self.folder / f"{self.id}.jsonl").open("a") as file:
            file.write(json.dumps(record) + "\n")

    def append(self, message, parent=None):
        parent = parent or (self.records[-1]["id"] if self.records else None)
        record_id = f"r{len(self.records)}"
        record = {"type": "message", "id": record_id, "parentId": parent, "message": message}
        self.records.append(record)
        self.write(record)

    def say(self, role, content, parent=None, **fields):
        message = {"role": role, "content": content, "timestamp": len(self.records), **fields}
        self.append(message, parent)

    def reply(self, content, stop="stop"):
        usage = {"input": 1000, "output": 100}
        self.say("assistant", content, model="m", stopReason=stop, usage=usage)

    def call(self, name, arguments, output, **fields):
        call_id = f"c{len(self.records)}"
        self.reply([{"type": "toolCall", "id": call_id, "name": name, "arguments": arguments}], "")
        self.say("toolResult", output, toolCallId=call_id, toolName=name, **fields)

    def shorten(self, position):
        """Append everything from a tool result on again, as OpenClaw does to cut that short."""
        result, *rest = self.records[position:]
        self.append(result["message"] | {"content": "[truncated]"}, result["parentId"])
        for record in rest:
            self.append(record["message"])

    @property
    def session(self):
        return indexed(self.home).sessions[self.id]

    @property
    def turns(self):
        return list(transcript_of(indexed(self.home), self.id).read())


@pytest.fixture
def transcript(user_home):
    return Transcript(user_home)


@pytest.mark.parametrize(
    ("words", "origin", "role"),
    [
        ("Read HEARTBEAT.md if it exists (workspace context).", None, "scheduled"),
        ("[OpenClaw heartbeat poll]", None, "scheduled"),
        ("Pre-compaction memory flush. Store what matters.", None, "scheduled"),
        ("[cron:1b2c Digest] Sum up the mail.", None, "scheduled"),
        ("System: [09:00] Pills\n\nA scheduled reminder has been triggered.", None, "scheduled"),
        ("Look.\nCurrent time: Monday, May 4th, 2026 — 12:00 (Europe/Oslo)", None, "scheduled"),
        ("Look around.", "internal_system", "scheduled"),
        ("Is the build green?", "inter_session", "mail"),
        ('A subagent task "lint" just completed successfully.', None, "mail"),
        ("Read HEARTBEAT.md and shorten it.", None, "prompt"),
    ],
)
def test_only_the_persons_words_are_a_prompt(transcript, words, origin, role):
    transcript.say("user", words, provenance={"kind": origin})
    transcript.reply("HEARTBEAT_OK")
    transcript.say("user", "Book a table")
    transcript.reply("Booked.")
    (_, entries), _ = transcript.turns
    assert (entries[0].role, entries[0].text) == (role, words)
    assert transcript.session.title == (words if role == "prompt" else "Book a table")


@pytest.mark.parametrize(
    ("action", "failed", "answer"),
    [("send", False, "Under the pot."), ("send", True, None), ("search", False, None)],
)
def test_what_the_message_tool_sent_is_the_answer(transcript, action, failed, answer):
    transcript.say("user", "Where is the key?")
    arguments = {"action": action, "message": "Under the pot."}
    transcript.call("message", arguments, "{}", isError=failed)
    transcript.reply("NO_REPLY")
    ((_, entries),) = transcript.turns
    assert answer_of(entries) == answer


@pytest.mark.parametrize(
    "entry",
    [
        {"cliSessionBindings": {"claude-cli": {"sessionId": "inner"}}},
        {"cliSessionIds": {"claude-cli": "inner"}},
        {"claudeCliSessionId": "inner"},
    ],
)
def test_a_session_stands_for_the_one_that_ran_its_turns(transcript, entry):
    transcript.say("user", "Book a table")
    transcript.set_entry(**entry)
    assert list(transcript.session.stands_for) == ["inner"]


def test_records_that_are_appended_again_show_and_count_once(transcript):
    transcript.say("user", "Read the log")
    transcript.call("exec", {"command": "cat log"}, "the whole log")
    transcript.reply("It is long.")
    transcript.say("user", "Again")
    transcript.reply("Still long.")
    before = transcript.turns
    transcript.shorten(2)
    assert [entries for _, entries in transcript.turns] == [entries for _, entries in before]
    transcript.say("user", "Again")
    transcript.shorten(6)
    transcript.reply("No shorter.")
    turns = transcript.turns
    assert [(turn.headline, turn.undone, turn.status) for turn, _ in turns] == [
        ("Read the log", False, "completed"),
        ("Again", False, "completed"),
        ("Again", False, "completed"),
    ]
    entries = [entry for _, entries in turns for entry in entries]
    assert [entry.output for entry in entries if isinstance(entry, ToolCall)] == ["the whole log"]
    assert sum(isinstance(entry, Message) for entry in entries) == 6
    assert transcript.session.usage[0].input == 4000


def test_a_rewind_to_a_copy_undoes_the_turns_after_its_original(transcript):
    transcript.say("user", "Read the log")
    transcript.call("exec", {"command": "cat log"}, "the whole log")
    transcript.reply("It is long.")
    transcript.say("user", "Delete it")
    transcript.reply("Deleted.")
    transcript.shorten(2)
    transcript.say("user", "Delete it", parent="r7")
    assert [turn.undone for turn, _ in transcript.turns] == [False, True, False]
