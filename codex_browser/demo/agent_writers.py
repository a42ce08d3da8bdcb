"""A short sample session, and how Claude Code, OpenCode and OpenClaw would each store it."""

import difflib
import json
import os
import re
import shlex
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path

from msgspec import Struct

from codex_browser.demo.codex_rollout import append_line, milliseconds, timestamp, uuid7
from codex_browser.demo.sample_project import Edit, Json, Project

OUTPUT_TOKENS = 210


class Prompt(Struct, frozen=True):
    text: str


class Answer(Struct, frozen=True):
    text: str


class Command(Struct, frozen=True):
    line: str
    output: str
    exit_code: int


class Change(Struct, frozen=True):
    path: str
    old: str
    new: str
    before: str  # the whole file
    patch: str


class Step(Struct, frozen=True):
    id: str
    time: datetime
    tokens: int  # in the context before it
    event: Prompt | Answer | Command | Change


class Chat:
    def __init__(self, project: Project, started: datetime, model: str, name: str = "") -> None:
        self.project = project
        self.started = started
        self.model = model
        self.name = name
        self.id = uuid7(started, project.path.name)
        self.steps: list[Step] = []
        self.now = started

    def ask(self, text: str) -> None:
        self._add(Prompt(text), seconds=70 if self.steps else 0)

    def answer(self, text: str) -> None:
        self._add(Answer(text), seconds=2 + len(text) / 70)

    def run(self, line: str, output: str = "", exit_code: int = 0) -> None:
        self._add(Command(line, output, exit_code))

    def edit(self, edit: Edit) -> None:
        before = self.project.read(edit.path)
        path = str(self.project.path / edit.path)
        self.project.replace(edit.path, edit.old, edit.new)
        versions = before.splitlines(True), self.project.read(edit.path).splitlines(True)
        patch = "".join(difflib.unified_diff(*versions, path, path))
        self._add(Change(path, edit.old, edit.new, before, patch))

    def commit(self, message: str) -> None:
        self.now += timedelta(seconds=4)
        output = self.project.commit(message, self.now)
        self._add(Command(f"git commit -am {shlex.quote(message)}", output, 0), seconds=0)

    def _add(self, event: Prompt | Answer | Command | Change, seconds: float = 4) -> None:
        self.now += timedelta(seconds=seconds)
        tokens = 14_000 + 1_150 * len(self.steps)
        self.steps.append(Step(uuid7(self.now, self.id), self.now, tokens, event))


_HUNK = re.compile(r"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@\n((?:[ +-].*\n)+)")


def write_claude(home: Path, chat: Chat) -> None:
    cwd = str(chat.project.path)
    path = home / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", cwd)[:200] / f"{chat.id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    (home / "settings.json").write_text('{"cleanupPeriodDays": 365}\n')
    shared = {"sessionId": chat.id, "cwd": cwd, "gitBranch": chat.project.branch}
    shared |= {"version": "2.1.358", "entrypoint": "cli"}
    parent = None
    for step in chat.steps:
        for record in _claude_records(chat, step):
            uuid = uuid7(step.time, record["type"])
            links = {"parentUuid": parent, "isSidechain": False, "uuid": uuid}
            append_line(path, links | record | shared | {"timestamp": timestamp(step.time)})
            parent = uuid
    if chat.name:
        append_line(path, {"type": "custom-title", "customTitle": chat.name, "sessionId": chat.id})
    os.utime(path, (chat.now.timestamp(), chat.now.timestamp()))


def _claude_records(chat: Chat, step: Step) -> list[Json]:
    match step.event:
        case Prompt(text):
            return [{"type": "user", "message": {"role": "user", "content": text}}]
        case Answer(text):
            return [_claude_reply(chat, step, {"type": "text", "text": text}, "end_turn")]
        case Command(line, output, 0):
            result = {"stdout": output, "stderr": "", "interrupted": False}
            return _claude_tool(chat, step, "Bash", {"command": line}, output, result)
        case Command(line, output, code):
            said = f"Exit code {code}\n{output}"
            return _claude_tool(chat, step, "Bash", {"command": line}, said, f"Error: {said}")
        case Change(path, old, new, before, patch):
            given = {"file_path": path, "old_string": old, "new_string": new}
            result = {"filePath": path, "oldString": old, "newString": new}
            result |= {"originalFile": before, "structuredPatch": _claude_hunks(patch)}
            said = f"The file {path} has been updated successfully."
            return _claude_tool(chat, step, "Edit", given, said, result)


def _claude_reply(chat: Chat, step: Step, part: Json, stop_reason: str) -> Json:
    usage = {"input_tokens": 7, "cache_creation_input_tokens": 1_100}
    usage |= {"cache_read_input_tokens": step.tokens, "output_tokens": OUTPUT_TOKENS}
    message: Json = {"id": f"msg_{step.id}", "role": "assistant", "model": chat.model}
    message |= {"content": [part], "stop_reason": stop_reason, "usage": usage}
    return {"type": "assistant", "message": message}


def _claude_tool(
    chat: Chat, step: Step, name: str, given: Json, said: str, result: object
) -> list[Json]:
    """Return the records of a call and its result. A failure's result is only text."""
    call_id = f"toolu_{step.id}"
    failed = isinstance(result, str)
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
    part = {"type": "tool_result", "tool_use_id": call_id, "content": said, "is_error": failed}
    return [
        _claude_reply(chat, step, call, "tool_use"),
        {"type": "user", "message": {"role": "user", "content": [part]}, "toolUseResult": result},
    ]


def _claude_hunks(patch: str) -> list[Json]:
    names = ("oldStart", "oldLines", "newStart", "newLines")
    return [
        {name: int(number or 1) for name, number in zip(names, numbers, strict=True)}
        | {"lines": lines.splitlines()}
        for *numbers, lines in _HUNK.findall(patch)
    ]


_OPENCODE_SCHEMA = """
CREATE TABLE IF NOT EXISTS session (id, project_id, directory, title, time_created, time_updated);
CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, time_created, time_updated, data);
"""


def write_opencode(home: Path, chat: Chat) -> None:
    home.mkdir(parents=True, exist_ok=True)
    session = _opencode_id("ses", chat.id)
    prompt = ""
    with closing(sqlite3.connect(home / "opencode.db")) as connection, connection:
        connection.executescript(_OPENCODE_SCHEMA)
        times = milliseconds(chat.started), milliseconds(chat.now)
        row = session, "global", str(chat.project.path), chat.name, *times
        connection.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?)", row)
        for step in chat.steps:
            message = _opencode_id("msg", step.id)
            time = milliseconds(step.time)
            if isinstance(step.event, Prompt):
                prompt = message
                info = {"role": "user", "time": {"created": time}}
            else:
                info = _opencode_reply(chat, step, prompt)
            connection.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?, ?)",
                (message, session, time, time, json.dumps(info)),
            )
            connection.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)",
                (
                    _opencode_id("prt", step.id),
                    message,
                    session,
                    time,
                    time,
                    json.dumps(_opencode_part(step)),
                ),
            )


def _opencode_id(kind: str, uuid: str) -> str:
    return f"{kind}_{uuid.replace('-', '')[:26]}"


def _opencode_reply(chat: Chat, step: Step, prompt: str) -> Json:
    provider, _, model = chat.model.partition("/")
    time = milliseconds(step.time)
    cwd = str(chat.project.path)
    cache = {"read": step.tokens, "write": 0}
    return {
        "role": "assistant",
        "parentID": prompt,
        "providerID": provider,
        "modelID": model,
        "path": {"cwd": cwd, "root": cwd},
        "time": {"created": time, "completed": time},
        "tokens": {"input": 1_100, "output": OUTPUT_TOKENS, "reasoning": 0, "cache": cache},
        "finish": "stop" if isinstance(step.event, Answer) else "tool-calls",
    }


def _opencode_part(step: Step) -> Json:
    match step.event:
        case Prompt(text) | Answer(text):
            return {"type": "text", "text": text}
        case Command(line, output, code):
            return _opencode_tool(step, "bash", {"command": line}, output, {"exit": code})
        case Change(path, old, new, _, patch):
            given = {"filePath": path, "oldString": old, "newString": new}
            metadata = {"diff": patch, "filediff": {"file": path, "patch": patch}}
            return _opencode_tool(step, "edit", given, "Edit applied successfully.", metadata)


def _opencode_tool(step: Step, name: str, given: Json, output: str, metadata: Json) -> Json:
    end = milliseconds(step.time)
    state: Json = {"status": "completed", "input": given, "output": output, "metadata": metadata}
    state["time"] = {"start": end - 300, "end": end}
    return {"type": "tool", "tool": name, "callID": _opencode_id("call", step.id), "state": state}


def write_openclaw(home: Path, chat: Chat, key: str) -> None:
    folder = home / "agents" / key.split(":")[1] / "sessions"
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{chat.id}.jsonl"
    entries_path = folder / "sessions.json"
    header = {"type": "session", "version": 3, "id": chat.id, "cwd": str(chat.project.path)}
    append_line(path, header | {"timestamp": timestamp(chat.started)})
    parent = None
    for step in chat.steps:
        for message in _openclaw_messages(chat, step):
            record_id = uuid7(step.time, message["role"])
            record = {"type": "message", "id": record_id, "parentId": parent, "message": message}
            append_line(path, record | {"timestamp": timestamp(step.time)})
            parent = record_id
    os.utime(path, (chat.now.timestamp(), chat.now.timestamp()))
    entries = json.loads(entries_path.read_bytes()) if entries_path.exists() else {}
    entries[key] = {"sessionId": chat.id, "updatedAt": milliseconds(chat.now), "status": "done"}
    entries[key] |= {"label": chat.name, "contextTokens": 200_000}
    entries_path.write_text(json.dumps(entries, indent=2))


def _openclaw_messages(chat: Chat, step: Step) -> list[Json]:
    match step.event:
        case Prompt(text):
            return [{"role": "user", "content": text}]
        case Answer(text):
            return [_openclaw_reply(chat, step, {"type": "text", "text": text}, "stop")]
        case Command(line, output, code):
            details = {"status": "completed", "exitCode": code, "durationMs": 300}
            return _openclaw_tool(chat, step, "exec", {"command": line}, output, details)
        case Change(path, old, new, _, patch):
            given = {"path": path, "oldText": old, "newText": new}
            said = f"Successfully replaced text in {path}."
            return _openclaw_tool(chat, step, "edit", given, said, {"patch": patch})


def _openclaw_reply(chat: Chat, step: Step, part: Json, stop_reason: str) -> Json:
    provider, _, model = chat.model.partition("/")
    usage = {"input": 1_100, "cacheRead": step.tokens, "output": OUTPUT_TOKENS}
    usage["totalTokens"] = sum(usage.values())
    reply: Json = {"role": "assistant", "content": [part], "provider": provider, "model": model}
    return reply | {"usage": usage, "stopReason": stop_reason}


def _openclaw_tool(
    chat: Chat, step: Step, name: str, given: Json, said: str, details: Json
) -> list[Json]:
    call = {"type": "toolCall", "id": step.id, "name": name, "arguments": given}
    result: Json = {"role": "toolResult", "toolCallId": step.id, "toolName": name}
    result |= {"content": [{"type": "text", "text": said}], "details": details, "isError": False}
    return [_openclaw_reply(chat, step, call, "toolUse"), result]
