"""What came of a tool call: its output and exit code, an edit's diff, and the task list."""

import re

from codex_browser.base.display import without_titles
from codex_browser.base.ids import valid_id
from codex_browser.model import FileChange, ToolCall, Unit
from codex_browser.sources.claude.paths import read_long_output
from codex_browser.sources.claude.records import INTERRUPTED, blocks_of, placeholder, unwrap
from codex_browser.sources.file_changes import unified_hunks
from codex_browser.sources.json_values import Json, mapping, text

_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,10})(?:\n|$)")
_SAVED_OUTPUT = re.compile(r"<persisted-output>\n[^\n]*saved to: ([^\n]+)")
_DECLINED = "The user doesn't want to "
_REASON = "the user said:\n"
_CUT_OFF = "[Tool call interrupted"


def with_result(call: ToolCall, arguments: Json, block: Json, result: Json, unit: Unit) -> ToolCall:
    """Return a call with its result.

    `block` is what the model was told. `result` is Claude Code's own account, which a subagent's
    transcript does not keep.
    """
    output = _output_in(block.get("content"))
    if block.get("is_error"):
        return _with_error(call, output, unit)
    if call.kind == "patch":
        changes = [change_made(asked, arguments, result) for asked in call.changes]
        return call._replace(status="ok", changes=changes)
    if call.kind == "plan":
        return call._replace(status="ok")
    if call.kind == "agent":
        # What the model is told has instructions around the subagent's words.
        if result.get("isAsync"):
            output = "Started in the background."
        output = _output_in(result.get("content")) or output
        return call._replace(status="ok", output=output, agent=valid_id(result.get("agentId")))
    output = _whole_output(output, text(result.get("persistedOutputPath")), unit)
    call = call._replace(status="ok", output=output)
    if result.get("type") == "image":
        return call._replace(kind="image", title=text(arguments.get("file_path")) or call.title)
    return _with_exit_code(call, arguments, result) if call.kind == "command" else call


def _with_exit_code(call: ToolCall, arguments: Json, result: Json) -> ToolCall:
    if call.output == "(Bash completed with no output)":
        call = call._replace(output="")
    if result.get("interrupted"):
        return call._replace(status="interrupted")
    if result.get("backgroundTaskId") or arguments.get("run_in_background"):
        return call  # it has only been started
    # Claude Code explains a 1 that is no error, such as grep's when nothing matches.
    return call._replace(exit_code=1 if result.get("returnCodeInterpretation") else 0)


def _with_error(call: ToolCall, output: str, unit: Unit) -> ToolCall:
    if output.startswith(_CUT_OFF):  # made up when a killed session is resumed
        return call
    if output.startswith(_DECLINED):
        reason = output.partition(_REASON)[2]
        return call._replace(status="interrupted", output=f"Stopped by the user.\n{reason}".strip())
    exit_code = None
    if call.kind == "command" and (match := _EXIT_CODE.match(output)):
        exit_code = int(match[1])
        output = output[match.end() :]
    if INTERRUPTED in output[:1000]:
        return call._replace(status="interrupted", output=output)
    output = output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    output = _whole_output(output, "", unit)
    return call._replace(status="failed", output=output, exit_code=exit_code)


def _output_in(content: object) -> str:
    parts = []
    for block in blocks_of(content):
        if "source" in block:
            parts.append(f"({placeholder(block)})")
        else:
            words = text(block.get("text") or block.get("tool_name") or block.get("url"))
            parts.append(unwrap(words)[0])
    return "\n".join(filter(None, parts))


def _whole_output(output: str, path: str, unit: Unit) -> str:
    """Return all of an output, of which the transcript may have only the start."""
    if not path and (match := _SAVED_OUTPUT.match(output)):
        path = match[1]
    if path:
        output = read_long_output(unit, path) or output
    return without_titles(output)


def change_made(asked: FileChange, arguments: Json, result: Json) -> FileChange:
    """Return what an edit or a write did, as far as its result says more than its call."""
    path = text(result.get("filePath")) or asked.path
    original = result.get("originalFile", result.get("originalFileContents"))
    patch = result.get("structuredPatch")
    written = None
    if "content" in arguments:
        written = text(result.get("content", arguments["content"]))
    elif asked.status == "A" and not original:
        written = _edited("", arguments)
    if original:
        edited = _edited(original, arguments) if written is None else written
        # Claude Code's own patch is made for display, and has spaces for tabs.
        has_tabs = "\t" in original or "\t" in edited
        if not patch or (has_tabs and edited != original):
            return FileChange(path, "M", unified_hunks(original, edited))
    is_new = written is not None and not original and result.get("type") != "update"
    if patch and not is_new:
        return FileChange(path, "M", "".join(map(_recorded_hunk, patch)))
    if written is not None:
        return FileChange(path, "A", written)
    return asked._replace(path=path)


def _edited(content: str, arguments: Json) -> str:
    for edit in arguments.get("edits") or [arguments]:
        count = -1 if edit.get("replace_all") else 1
        content = content.replace(text(edit.get("old_string")), text(edit.get("new_string")), count)
    return content


def _recorded_hunk(hunk: Json) -> str:
    old = f"{hunk['oldStart']},{hunk['oldLines']}"
    new = f"{hunk['newStart']},{hunk['newLines']}"
    return f"@@ -{old} +{new} @@\n" + "".join(f"{line}\n" for line in hunk["lines"])


def updated_tasks(tasks: Json, tool: str, arguments: Json, result: Json) -> Json:
    """Return the task list after TaskCreate or TaskUpdate: by id, each one's subject and status."""
    if tool == "TaskCreate":
        number = text(mapping(result.get("task")).get("id")) or str(len(tasks) + 1)
        if all(status == "completed" for _, status in tasks.values()):
            tasks = {}  # Claude Code clears a list that is done
        return {**tasks, number: [text(arguments.get("subject")), "pending"]}
    number = str(arguments.get("taskId"))
    subject, status = tasks.get(number, (f"Task {number}", "pending"))
    subject = text(arguments.get("subject")) or subject
    status = text(arguments.get("status")) or status
    updated = {**tasks, number: [subject, status]}
    if status == "deleted":
        del updated[number]
    return updated
