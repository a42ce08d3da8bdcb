"""A chat as a JSONL transcript of OpenClaw, with its entry."""

import json
import os
from pathlib import Path

from codex_browser.demo.chat import OUTPUT_TOKENS, Answer, Change, Chat, Command, Prompt, Step
from codex_browser.demo.rollout_file import Json, append_line, milliseconds, timestamp, uuid7


def write(home: Path, chat: Chat, key: str) -> None:
    folder = home / "agents" / key.split(":")[1] / "sessions"
    folder.mkdir(parents=True, exist_ok=True)
    path, entries_path = folder / f"{chat.id}.jsonl", folder / "sessions.json"
    header = {"type": "session", "version": 3, "id": chat.id, "cwd": str(chat.project.path)}
    append_line(path, header | {"timestamp": timestamp(chat.started)})
    parent = None
    for step in chat.steps:
        for message in _messages(chat, step):
            record_id = uuid7(step.time, message["role"])
            record = {"type": "message", "id": record_id, "parentId": parent, "message": message}
            append_line(path, record | {"timestamp": timestamp(step.time)})
            parent = record_id
    os.utime(path, (chat.now.timestamp(), chat.now.timestamp()))
    entries = json.loads(entries_path.read_bytes()) if entries_path.exists() else {}
    entries[key] = {"sessionId": chat.id, "updatedAt": milliseconds(chat.now), "status": "done"}
    entries[key] |= {"label": chat.name, "contextTokens": 200_000}
    entries_path.write_text(json.dumps(entries, indent=2))


def _messages(chat: Chat, step: Step) -> list[Json]:
    match step.event:
        case Prompt(text):
            return [{"role": "user", "content": text}]
        case Answer(text):
            return [_reply(chat, step, {"type": "text", "text": text}, "stop")]
        case Command(line, output, code):
            details = {"status": "completed", "exitCode": code, "durationMs": 300}
            return _tool(chat, step, "exec", {"command": line}, output, details)
        case Change(path, old, new, _, patch):
            given = {"path": path, "oldText": old, "newText": new}
            said = f"Successfully replaced text in {path}."
            return _tool(chat, step, "edit", given, said, {"patch": patch})


def _reply(chat: Chat, step: Step, part: Json, stop_reason: str) -> Json:
    provider, _, model = chat.model.partition("/")
    usage = {"input": 1_100, "cacheRead": step.tokens, "output": OUTPUT_TOKENS}
    usage["totalTokens"] = sum(usage.values())
    reply: Json = {"role": "assistant", "content": [part], "provider": provider, "model": model}
    return reply | {"usage": usage, "stopReason": stop_reason}


def _tool(chat: Chat, step: Step, name: str, given: Json, said: str, details: Json) -> list[Json]:
    call = {"type": "toolCall", "id": step.id, "name": name, "arguments": given}
    result: Json = {"role": "toolResult", "toolCallId": step.id, "toolName": name}
    result |= {"content": [{"type": "text", "text": said}], "details": details, "isError": False}
    return [_reply(chat, step, call, "toolUse"), result]
