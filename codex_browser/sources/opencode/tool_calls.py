"""OpenCode's tool calls, with their results and the files that they changed."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base.ids import valid_id
from codex_browser.model import CallStatus, FileChange, ToolCall
from codex_browser.model.entries import hunks_in
from codex_browser.sources.file_changes import absolute, lines_with_ends, unified_hunks
from codex_browser.sources.json_values import (
    MAX_RECORD_BYTES,
    Json,
    integer,
    mapping,
    objects,
    seconds,
    sequence,
    text,
)
from codex_browser.sources.tools import MCP_PREFIX, tool_call

_REFUSALS = ("The user rejected permission", "The user declined", "The user dismissed")
_ABORTS = ("Tool execution aborted", "Tool execution interrupted")
_ABORTED_COMMAND = "User aborted the command"
_OWN_PREFIXES = ("plan_", "experimental_")
_SAVED_OUTPUT = re.compile(r"full output saved to .*[\\/]shell[\\/](\w+)[\\/](\w+\.out)\]$", re.M)
_NESTED_STATUSES: dict[str, CallStatus] = {"completed": "ok", "error": "failed"}


def state_of_content(content: Json) -> Json:
    """Return the state of a tool in a typed message, in the form that a `tool` part has."""
    state = mapping(content.get("state"))
    times = mapping(content.get("time"))
    metadata = mapping(state.get("metadata") or state.get("structured"))
    if paths := sequence(state.get("outputPaths")):
        metadata = metadata | {"outputPath": paths[0]}
    texts = [text(block.get("text")) for block in objects(state.get("content"))]
    if texts[1:] and texts[-1] == f"Exited with code {metadata.get('exit')}":
        texts.pop()
    return state | {
        "output": "\n".join(filter(None, texts)),
        "metadata": metadata,
        "time": {"start": times.get("ran") or times.get("created"), "end": times.get("completed")},
    }


def call_with_result(name: str, state: Json, home: str, cwd: str | None) -> ToolCall:
    """Return a tool's call as far as it has got. OpenCode keeps the result in the same record."""
    given = mapping(state.get("input"))
    metadata = mapping(state.get("metadata"))
    call = tool_call(name, given, cwd)
    if call.kind == "other" and "_" in name and not name.startswith(_OWN_PREFIXES):
        server, _, tool = name.partition("_")
        call = _mcp_call(server, tool, given)
    times = mapping(state.get("time"))
    began = seconds(times.get("start"))
    ended = seconds(times.get("end"))
    call = call._replace(
        status=_status(state),
        output=_whole_output(home, state) or _stored_output(state),
        duration=ended - began if began and ended else None,
        time=began,
    )
    if call.kind == "command":
        return _with_exit_code(call, state, cwd)
    if call.kind == "patch":
        return call._replace(changes=_applied_changes(call.changes, metadata, cwd))
    if call.kind == "plan" and call.status == "ok":  # its output only repeats the list
        return call._replace(output="")
    if call.kind == "agent":
        return call._replace(agent=valid_id(metadata.get("sessionId") or metadata.get("sessionID")))
    if name == "execute" and (code := text(given.get("code"))):
        return call._replace(kind="script", title=name, input=code)
    return call


def nested_calls(state: Json) -> list[ToolCall]:
    """Return the MCP calls that the code of an `execute` made. Their results are not kept."""
    calls = []
    for record in objects(mapping(state.get("metadata")).get("toolCalls")):
        server, _, tool = text(record.get("tool")).partition(".")
        status = _NESTED_STATUSES.get(text(record.get("status")), "interrupted")
        call = _mcp_call(server, tool, mapping(record.get("input")))
        calls.append(call._replace(status=status, nested=True))
    return calls


def user_command(message: Json) -> ToolCall:
    """Return the command of a `shell` message, which the person typed after a `!`."""
    exit_code = integer(message.get("exit"))
    status: CallStatus = "ok" if exit_code == 0 else "failed"
    if message.get("status") == "running":
        status = "unfinished"
    elif message.get("status") == "killed":
        status = "interrupted"
    output = text(mapping(message.get("output")).get("output"))
    command = text(message.get("command"))
    return ToolCall("command", command, status, output=output, exit_code=exit_code, by_user=True)


def was_refused(state: Json) -> bool:
    error = error_text(state.get("error"))
    return any(refusal in error for refusal in _REFUSALS)


def error_text(error: object) -> str:
    """Return the words of an error, which is a text or an object."""
    fields = mapping(error)
    message = mapping(fields.get("data")).get("message") or fields.get("message")
    return text(error) or text(message) or text(fields.get("name"))


def _mcp_call(server: str, tool: str, given: Json) -> ToolCall:
    return tool_call(f"{MCP_PREFIX}{server}__{tool}", given, None)


def _status(state: Json) -> CallStatus:
    if state.get("status") == "completed":
        return "ok"
    if state.get("status") != "error":
        return "unfinished"
    error = error_text(state.get("error"))
    if was_refused(state) or any(sign in error for sign in _ABORTS):
        return "interrupted"
    return "interrupted" if mapping(state.get("error")).get("type") == "aborted" else "failed"


def _stored_output(state: Json) -> str:
    printed = text(state.get("output")) or text(mapping(state.get("metadata")).get("output"))
    return "\n".join(filter(None, [printed, error_text(state.get("error"))]))


def _whole_output(home: str, state: Json) -> str:
    """Return a long output from its own file, for the week that OpenCode keeps that."""
    metadata = mapping(state.get("metadata"))
    name = re.split(r"[\\/]", text(metadata.get("outputPath")))[-1]
    if valid_id(name):
        path = os.path.join(home, "tool-output", name)
    elif metadata.get("truncated") and (saved := _SAVED_OUTPUT.findall(text(state.get("output")))):
        path = os.path.join(home, "shell", *saved[-1])
    else:
        return ""
    with suppress(OSError), open(path, "rb") as file:
        if os.fstat(file.fileno()).st_size <= MAX_RECORD_BYTES:
            return file.read().decode(errors="replace")
    return ""


def _with_exit_code(call: ToolCall, state: Json, cwd: str | None) -> ToolCall:
    """Return a command with its true status. OpenCode calls it completed however it ended."""
    metadata = mapping(state.get("metadata"))
    exit_code = integer(metadata.get("exit"))
    was_killed = "exit" in metadata or "signal" in metadata or metadata.get("timeout")
    status = call.status
    if exit_code:
        status = "failed"
    elif status == "ok" and exit_code is None and was_killed:
        status = "interrupted" if _ABORTED_COMMAND in text(state.get("output")) else "failed"
    elif status == "ok" and metadata.get("status") == "running":  # it went to the background
        status = "unfinished"
    workdir = text(mapping(state.get("input")).get("workdir"))
    directory = absolute(workdir, cwd) if workdir else None
    return call._replace(status=status, exit_code=exit_code, directory=directory)


def _applied_changes(
    asked: Sequence[FileChange], metadata: Json, cwd: str | None
) -> Sequence[FileChange]:
    """Return what a tool says that it changed, which is more exact than what it was asked."""
    records = objects(metadata.get("files"))
    if not records:
        if metadata.get("diff") and [change.status for change in asked] == ["M"]:
            return [_file_change(asked[0].path, "update", metadata)]
        return asked
    changes = []
    for index, record in enumerate(records):
        kind = text(record.get("type") or record.get("status"))
        path = text(record.get("filePath"))
        old_path = None
        if moved_to := text(record.get("movePath")):
            old_path = path
            path = moved_to
        elif not path and len(asked) == len(records):  # version 2 names no move
            old_path = asked[index].old_path
            path = asked[index].path
        elif not path:
            path = absolute(text(record.get("file")), cwd)
        changes.append(_file_change(path, kind, record, old_path))
    return changes


def summarised_change(record: Json) -> FileChange:
    """Return a change from a turn's summary, where a patch has the whole file as its context."""
    change = _file_change(text(record.get("file")), text(record.get("status")), record)
    if change.status == "M" and change.text.startswith("@@ -1,") and "\n@@" not in change.text:
        hunks = unified_hunks(_side(change.text, "-"), _side(change.text, "+"))
        return change._replace(text=hunks)
    return change


def _file_change(path: str, kind: str, record: Json, old_path: str | None = None) -> FileChange:
    """Return a change from a patch, or in older versions from the text before and after."""
    hunks = hunks_in(text(record.get("patch")) or text(record.get("diff")))
    before = text(record.get("before"))
    after = text(record.get("after"))
    if kind in ("add", "added"):
        return FileChange(path, "A", after or _side(hunks, "+"))
    if kind in ("delete", "deleted"):
        return FileChange(path, "D", before or _side(hunks, "-"))
    hunks = hunks or unified_hunks(before, after)
    return FileChange(path, "R" if old_path else "M", hunks, old_path)


def _side(hunks: str, sign: str) -> str:
    """Return the text that hunks cover: with "-" as it was, and with "+" as it became."""
    content = re.sub(r"\n\\ No newline.*\n?", "\0\n", hunks)
    lines = (line[1:] for line in lines_with_ends(content) if line[0] in (sign, " "))
    return "".join(lines).replace("\0\n", "")
