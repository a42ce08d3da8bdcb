"""A `tool` part as a tool call."""

import os
import re
from contextlib import suppress

import orjson

from codex_browser.base.ids import valid_id
from codex_browser.model import CallKind, CallStatus, FileChange, PlanStep, ToolCall
from codex_browser.sources.opencode.diffs import file_change
from codex_browser.sources.opencode.stored import error_text, objects
from codex_browser.sources.patches import replacement_hunk
from codex_browser.sources.records import MAX_RECORD_BYTES, Json, integer, mapping, seconds, text

_EDITORS = ("edit", "write", "apply_patch")
_WEB_TOOLS = ("webfetch", "websearch", "codesearch")
_MAIN_ARGUMENTS = ("pattern", "filePath", "path", "url", "query", "name")
_REFUSALS = ("The user rejected permission", "The user dismissed this question")
_ABORTED = "Tool execution aborted"
_ABORTED_COMMAND = "User aborted the command"


def tool_call(part: Json, home: str, cwd: str, by_user: bool) -> ToolCall:
    name, state = text(part.get("tool")), mapping(part.get("state"))
    given, metadata = mapping(state.get("input")), mapping(state.get("metadata"))
    times = mapping(state.get("time"))
    began, ended = seconds(times.get("start")), seconds(times.get("end"))
    call = ToolCall(
        "other",
        name,
        _status(state),
        output=_spilled(home, metadata) or _output(state),
        duration=ended - began if began and ended else None,
        time=began,
        by_user=by_user,
    )
    if name == "bash":
        return _command(call, text(given.get("command")), metadata, text(state.get("output")))
    if name in _EDITORS and (changes := _changes(name, given, metadata, cwd)):
        return call._replace(kind="patch", changes=changes)
    if name == "todowrite":
        todos = objects(given.get("todos"))
        steps = [PlanStep(text(todo.get("content")), text(todo.get("status"))) for todo in todos]
        # Its output only repeats the list.
        output = "" if call.status == "ok" else call.output
        return call._replace(kind="plan", title="Plan", steps=steps, output=output)
    if name == "task":
        return call._replace(
            kind="agent",
            title=f"task {text(given.get('description'))}".strip(),
            input=text(given.get("prompt")),
            agent=valid_id(metadata.get("sessionId")),
        )
    main = next(filter(None, (text(given.get(key)) for key in _MAIN_ARGUMENTS)), "")
    arguments = orjson.dumps(given).decode() if given else ""
    return call._replace(kind=_kind(name), title=f"{name} {main}".strip(), input=arguments)


def was_refused(part: Json) -> bool:
    error = error_text(mapping(part.get("state")).get("error"))
    return any(refusal in error for refusal in _REFUSALS)


def _kind(name: str) -> CallKind:
    if name in _WEB_TOOLS:
        return "web"
    if name in _EDITORS:
        return "patch"
    # An MCP server's tools are named `<server>_<tool>`.
    return "mcp" if "_" in name and not name.startswith("plan_") else "other"


def _status(state: Json) -> CallStatus:
    if state.get("status") == "completed":
        return "ok"
    if state.get("status") != "error":
        return "unfinished"
    error = error_text(state.get("error"))
    return "interrupted" if any(sign in error for sign in (*_REFUSALS, _ABORTED)) else "failed"


def _output(state: Json) -> str:
    printed = text(state.get("output")) or text(mapping(state.get("metadata")).get("output"))
    return "\n".join(filter(None, [printed, error_text(state.get("error"))]))


def _spilled(home: str, metadata: Json) -> str:
    """The whole of a long output, for the week that OpenCode keeps it."""
    name = re.split(r"[\\/]", text(metadata.get("outputPath")))[-1]
    path = os.path.join(home, "tool-output", name)
    with suppress(OSError):
        if valid_id(name) and os.path.getsize(path) <= MAX_RECORD_BYTES:
            with open(path, "rb") as file:
                return file.read().decode(errors="replace")
    return ""


def _command(call: ToolCall, command: str, metadata: Json, stored_output: str) -> ToolCall:
    """OpenCode calls a command completed however it ended."""
    status, code = call.status, integer(metadata.get("exit"))
    if status == "ok" and code is None and "exit" in metadata:  # it was killed
        status = "interrupted" if _ABORTED_COMMAND in stored_output else "failed"
    elif code:
        status = "failed"
    return call._replace(kind="command", title=command or call.title, status=status, exit_code=code)


def _changes(name: str, given: Json, metadata: Json, cwd: str) -> list[FileChange]:
    if name == "apply_patch":
        return [_patched(each) for each in objects(metadata.get("files")) if each.get("filePath")]
    if not (path := text(given.get("filePath")) or text(given.get("path"))):
        return []
    path = os.path.join(cwd, path)
    if name == "write":
        return [FileChange(path, "A", text(given.get("content")))]
    old, new = text(given.get("oldString")), text(given.get("newString"))
    if not old:
        return [FileChange(path, "A", new)]
    if metadata.get("diff"):
        return [file_change(path, "update", metadata)]
    return [FileChange(path, "M", replacement_hunk(old, new))]


def _patched(record: Json) -> FileChange:
    path, kind = text(record["filePath"]), text(record.get("type"))
    if moved := text(record.get("movePath")):
        return file_change(moved, kind, record, path)
    return file_change(path, kind, record)
