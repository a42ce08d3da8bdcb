"""A tool call, from the model's request and from the result that answers it."""

import re
import shlex
from contextlib import suppress

import orjson

from codex_browser.model import CallKind, CallStatus, FileChange, PlanStep, ToolCall
from codex_browser.model.entries import hunks_in
from codex_browser.sources.openclaw.messages import images_of, text_of
from codex_browser.sources.patches import absolute, parse_patch, replacement_hunk
from codex_browser.sources.records import Json, integer, mapping, text

_HARNESS_SHELL = "bash"
_KINDS: dict[str, CallKind] = {
    "web_search": "web", "web_fetch": "web", "browser": "web", "image": "image",
    "view_image": "image", "sessions_spawn": "agent", "sessions_send": "agent",
}  # fmt: skip
_MAIN_ARGUMENTS = ("path", "file_path", "query", "url", "label", "task", "action", "name")
_EXIT_NOTE = re.compile(r"(?<!\n)\n*+\(Command exited with code \d+\)\Z")
_NUMBERED_LINE = re.compile(r"([ +-]) *(\d+) (.*)")


def requested(part: Json, cwd: str | None, time: float | None) -> ToolCall:
    name, given = text(part.get("name")), mapping(part.get("arguments"))
    if name == "tool_call":  # a wrapper around the rarer tools
        name, given = text(given.get("id")).rpartition(":")[2] or name, mapping(given.get("args"))
    call = ToolCall("other", name, "unfinished", time=time)
    if name in ("exec", _HARNESS_SHELL) and (command := text(given.get("command"))):
        title = _without_shell(command) if name == _HARNESS_SHELL else command
        return call._replace(kind="command", title=title)
    if changes := _changes(name, given, cwd):
        paths = (change.path.removeprefix(f"{cwd}/") for change in changes)
        return call._replace(kind="patch", title=", ".join(paths), changes=changes)
    if isinstance(plan := given.get("plan"), list) and name in ("update_plan", "progress_card"):
        steps = [PlanStep(text(s.get("step")), text(s.get("status"))) for s in map(mapping, plan)]
        return call._replace(kind="plan", title="Plan", steps=steps)
    main = next(filter(None, (text(given.get(each)) for each in _MAIN_ARGUMENTS)), "")
    return call._replace(
        kind="mcp" if "__" in name else _KINDS.get(name, "other"),
        title=f"{name.replace('__', '.', 1)} {main}".strip(),
        input=orjson.dumps(given).decode() if given else "",
    )


def unwrapped(result: Json) -> Json:
    """The result of the tool inside `tool_call`, or else the same."""
    inner = mapping(mapping(result.get("details")).get("result"))
    return inner if inner and result.get("toolName") == "tool_call" else result


def answered(call: ToolCall, message: Json) -> ToolCall:
    result = unwrapped(message)
    details = mapping(result.get("details"))
    failed = message.get("isError") or details.get("status") in ("error", "failed")
    images = (f"[{image}]" for image in images_of(result))
    output = "\n".join(filter(None, [text_of(result), *images]))
    call = call._replace(status="failed" if failed else "ok", output=output)
    if call.kind == "command":
        return _finished_command(call, details)
    if call.kind == "patch" and len(call.changes) == 1:
        return call._replace(changes=[_as_recorded(call.changes[0], details)])
    return call


def with_exit_code(call: ToolCall, code: int) -> ToolCall:
    return call._replace(exit_code=code, status="failed" if code else "ok")


def _finished_command(call: ToolCall, details: Json) -> ToolCall:
    # The model may have got less than the details hold, and they can be cut short too.
    output = max(call.output, text(details.get("aggregated")), key=len)
    duration = integer(details.get("durationMs"))
    status: CallStatus = call.status
    if details.get("status") in ("running", "approval-pending"):
        status = "unfinished"
    call = call._replace(
        status=status,
        output=_EXIT_NOTE.sub("", output),
        duration=None if duration is None else duration / 1000,
    )
    code = integer(details.get("exitCode"))
    return call if code is None else with_exit_code(call, code)


def _without_shell(command: str) -> str:
    with suppress(ValueError):
        shell, option, script = shlex.split(command)
        if shell.endswith("sh") and option in ("-c", "-lc"):
            return script
    return command


def _changes(name: str, given: Json, cwd: str | None) -> list[FileChange]:
    if name == "apply_patch":
        return parse_patch(text(given.get("input")), cwd)
    path = text(given.get("path") or given.get("file_path"))
    if name == "write" and path:  # older versions do not say whether the file was new
        return [FileChange(absolute(path, cwd), "A", text(given.get("content")))]
    if name == "edit" and path:
        edits = given["edits"] if isinstance(given.get("edits"), list) else [given]
        hunks = "".join(_replacement(mapping(edit)) for edit in edits)
        return [FileChange(absolute(path, cwd), "M", hunks)]
    return []


def _replacement(edit: Json) -> str:
    old = text(edit.get("oldText") or edit.get("old_string"))
    new = text(edit.get("newText") or edit.get("new_string"))
    return replacement_hunk(old, new)


def _as_recorded(change: FileChange, details: Json) -> FileChange:
    """An edit may name part of a line, while its result has whole lines, and their numbers."""
    if details.get("created"):
        return change
    hunks = hunks_in(text(details.get("patch"))) or _numbered_hunks(text(details.get("diff")))
    if hunks or details.get("changed") is False:
        return change._replace(status="M", text=hunks)
    return change


def _numbered_hunks(diff: str) -> str:
    """Older versions number each line, the added ones as in the new file, and mark gaps by dots."""
    hunks, shift = [], 0
    for section in re.split(r"(?m)^ +\.\.\.$", diff):
        lines = list(filter(None, map(_NUMBERED_LINE.fullmatch, section.split("\n"))))
        if not lines:
            continue
        old = [int(line[2]) for line in lines if line[1] != "+"]
        added = sum(line[1] != "-" for line in lines)
        start = old[0] if old else 0
        hunks.append(f"@@ -{start},{len(old)} +{max(start + shift, min(added, 1))},{added} @@\n")
        hunks += (f"{line[1]}{line[3]}\n" for line in lines)
        shift += added - len(old)
    return "".join(hunks)
