"""A chat as a transcript of Claude Code."""

import os
import re
from pathlib import Path

from codex_browser.demo.chat import OUTPUT_TOKENS, Answer, Change, Chat, Command, Prompt, Step
from codex_browser.demo.rollout_file import Json, append_line, timestamp, uuid7

_HUNK = re.compile(r"(?m)^@@ -(\d+),?(\d*) \+(\d+),?(\d*) @@\n((?:[ +-].*\n)+)")


def write(home: Path, chat: Chat) -> None:
    cwd = str(chat.project.path)
    path = home / "projects" / re.sub(r"[^a-zA-Z0-9]", "-", cwd)[:200] / f"{chat.id}.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    (home / "settings.json").write_text('{"cleanupPeriodDays": 365}\n')
    shared = {"sessionId": chat.id, "cwd": cwd, "gitBranch": chat.project.branch}
    shared |= {"version": "2.1.358", "entrypoint": "cli"}
    parent = None
    for step in chat.steps:
        for record in _records(chat, step):
            uuid = uuid7(step.time, record["type"])
            links = {"parentUuid": parent, "isSidechain": False, "uuid": uuid}
            append_line(path, links | record | shared | {"timestamp": timestamp(step.time)})
            parent = uuid
    if chat.name:
        append_line(path, {"type": "custom-title", "customTitle": chat.name, "sessionId": chat.id})
    os.utime(path, (chat.now.timestamp(), chat.now.timestamp()))


def _records(chat: Chat, step: Step) -> list[Json]:
    match step.event:
        case Prompt(text):
            return [{"type": "user", "message": {"role": "user", "content": text}}]
        case Answer(text):
            return [_reply(chat, step, {"type": "text", "text": text}, "end_turn")]
        case Command(line, output, 0):
            result = {"stdout": output, "stderr": "", "interrupted": False}
            return _tool(chat, step, "Bash", {"command": line}, output, result)
        case Command(line, output, code):
            said = f"Exit code {code}\n{output}"
            return _tool(chat, step, "Bash", {"command": line}, said, f"Error: {said}")
        case Change(path, old, new, before, patch):
            given = {"file_path": path, "old_string": old, "new_string": new}
            result = {"filePath": path, "oldString": old, "newString": new}
            result |= {"originalFile": before, "structuredPatch": _hunks(patch)}
            said = f"The file {path} has been updated successfully."
            return _tool(chat, step, "Edit", given, said, result)


def _reply(chat: Chat, step: Step, part: Json, stop_reason: str) -> Json:
    usage = {"input_tokens": 7, "cache_creation_input_tokens": 1_100}
    usage |= {"cache_read_input_tokens": step.tokens, "output_tokens": OUTPUT_TOKENS}
    message: Json = {"id": f"msg_{step.id}", "role": "assistant", "model": chat.model}
    message |= {"content": [part], "stop_reason": stop_reason, "usage": usage}
    return {"type": "assistant", "message": message}


def _tool(chat: Chat, step: Step, name: str, given: Json, said: str, result: object) -> list[Json]:
    """The result of a failure is only text."""
    call_id, failed = f"toolu_{step.id}", isinstance(result, str)
    call = {"type": "tool_use", "id": call_id, "name": name, "input": given}
    part = {"type": "tool_result", "tool_use_id": call_id, "content": said, "is_error": failed}
    return [
        _reply(chat, step, call, "tool_use"),
        {"type": "user", "message": {"role": "user", "content": [part]}, "toolUseResult": result},
    ]


def _hunks(patch: str) -> list[Json]:
    names = ("oldStart", "oldLines", "newStart", "newLines")
    return [
        {name: int(number or 1) for name, number in zip(names, numbers, strict=True)}
        | {"lines": lines.splitlines()}
        for *numbers, lines in _HUNK.findall(patch)
    ]
