"""A chat as rows of OpenCode's database, with only the columns that are read."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from codex_browser.demo.chat import OUTPUT_TOKENS, Answer, Change, Chat, Command, Prompt, Step
from codex_browser.demo.rollout_file import Json, milliseconds

_SCHEMA = """
CREATE TABLE IF NOT EXISTS session (id, project_id, directory, title, time_created, time_updated);
CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data);
CREATE TABLE IF NOT EXISTS part (id, message_id, session_id, time_created, time_updated, data);
"""


def write(home: Path, chat: Chat) -> None:
    home.mkdir(parents=True, exist_ok=True)
    session, prompt = _id("ses", chat.id), ""
    with closing(sqlite3.connect(home / "opencode.db")) as connection, connection:
        connection.executescript(_SCHEMA)
        times = milliseconds(chat.started), milliseconds(chat.now)
        row = session, "global", str(chat.project.path), chat.name, *times
        connection.execute("INSERT INTO session VALUES (?, ?, ?, ?, ?, ?)", row)
        for step in chat.steps:
            message, time = _id("msg", step.id), milliseconds(step.time)
            if isinstance(step.event, Prompt):
                prompt, info = message, {"role": "user", "time": {"created": time}}
            else:
                info = _reply(chat, step, prompt)
            connection.execute(
                "INSERT INTO message VALUES (?, ?, ?, ?, ?)",
                (message, session, time, time, json.dumps(info)),
            )
            connection.execute(
                "INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)",
                (_id("prt", step.id), message, session, time, time, json.dumps(_part(step))),
            )


def _id(kind: str, uuid: str) -> str:
    return f"{kind}_{uuid.replace('-', '')[:26]}"


def _reply(chat: Chat, step: Step, prompt: str) -> Json:
    provider, _, model = chat.model.partition("/")
    time, cwd = milliseconds(step.time), str(chat.project.path)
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


def _part(step: Step) -> Json:
    match step.event:
        case Prompt(text) | Answer(text):
            return {"type": "text", "text": text}
        case Command(line, output, code):
            return _tool(step, "bash", {"command": line}, output, {"exit": code})
        case Change(path, old, new, _, patch):
            given = {"filePath": path, "oldString": old, "newString": new}
            metadata = {"diff": patch, "filediff": {"file": path, "patch": patch}}
            return _tool(step, "edit", given, "Edit applied successfully.", metadata)


def _tool(step: Step, name: str, given: Json, output: str, metadata: Json) -> Json:
    end = milliseconds(step.time)
    state: Json = {"status": "completed", "input": given, "output": output, "metadata": metadata}
    state["time"] = {"start": end - 300, "end": end}
    return {"type": "tool", "tool": name, "callID": _id("call", step.id), "state": state}
