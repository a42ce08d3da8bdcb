"""One tool call: what was asked, and later what came of it."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from glob import escape, glob
from pathlib import PureWindowsPath

import orjson

from codex_browser.display import one_line, without_titles
from codex_browser.ids import valid_id
from codex_browser.model import CallKind, PlanStep, ToolCall
from codex_browser.sources.claude.transcript.edits import EDITING_TOOLS, change_of
from codex_browser.sources.claude.transcript.prompts import INTERRUPTED, placeholder, unwrap
from codex_browser.sources.claude.transcript.records import blocks_of
from codex_browser.sources.records import MAX_RECORD_BYTES, Json, mapping, text

Spilled = Callable[[str], str | None]  # the whole of an output, by the path that was recorded

_KINDS: dict[str, CallKind] = {
    "Task": "agent", "Agent": "agent", "WebFetch": "web", "WebSearch": "web",
    "web_search": "web", "TaskCreate": "plan", "TaskUpdate": "plan",
}  # fmt: skip
_MAIN_ARGUMENTS = (
    "subject", "file_path", "notebook_path", "pattern", "url", "query", "skill", "description",
    "path",
)  # fmt: skip
_EXIT_CODE = re.compile(r"(?:Error: )?Exit code (-?\d{1,10})(?:\n|$)")
_SPILLED = re.compile(r"<persisted-output>\n[^\n]*saved to: ([^\n]+)")
_DECLINED, _REASON = "The user doesn't want to ", "the user said:\n"
_CUT_OFF = "[Tool call interrupted"
_LONGEST_TITLE = 200


def requested(name: str, arguments: Json, time: float | None) -> ToolCall:
    call = ToolCall(_KINDS.get(name, "other"), name, "unfinished", time=time)
    if name in ("Bash", "PowerShell"):
        return call._replace(kind="command", title=text(arguments.get("command")))
    if name in EDITING_TOOLS:
        return call._replace(kind="patch", changes=[change_of(arguments, {})])
    if name == "TodoWrite" and isinstance(todos := arguments.get("todos"), list):
        steps = [PlanStep(text(t.get("content")), text(t.get("status"))) for t in todos]
        return call._replace(kind="plan", title="Plan", steps=steps)
    if name == "ExitPlanMode":  # its plan is shown as a message
        return call
    given = orjson.dumps(arguments).decode() if arguments else ""
    main = next((key for key in _MAIN_ARGUMENTS if text(arguments.get(key))), None)
    if name.startswith("mcp__"):
        name, main = name.removeprefix("mcp__").replace("__", ".", 1), None
        call = call._replace(kind="mcp")
    shown = arguments[main] if main else given
    is_whole = len(shown) <= _LONGEST_TITLE and (not main or len(arguments) == 1)
    title = f"{name} {one_line(shown, _LONGEST_TITLE)}".strip()
    return call._replace(title=title, input="" if is_whole else given)


def finished(
    call: ToolCall, arguments: Json, block: Json, result: Json, spilled: Spilled
) -> ToolCall:
    """`block` is what the model was told, and `result` is Claude Code's own account, if any."""
    output = _output(block.get("content"))
    if block.get("is_error"):
        return _failed(call, output, spilled)
    call = call._replace(status="ok")
    if call.kind == "patch":
        return call._replace(changes=[change_of(arguments, result)])
    if call.kind == "plan":
        return call
    if call.kind == "agent":
        # What the model is told has instructions around the subagent's words.
        output = "Started in the background." if result.get("isAsync") else output
        output = _output(result.get("content")) or output
        return call._replace(output=output, agent=valid_id(result.get("agentId")))
    call = call._replace(output=_whole(output, text(result.get("persistedOutputPath")), spilled))
    if result.get("type") == "image":
        return call._replace(kind="image", title=text(arguments.get("file_path")) or call.title)
    return _command_ended(call, arguments, result) if call.kind == "command" else call


def _command_ended(call: ToolCall, arguments: Json, result: Json) -> ToolCall:
    if call.output == "(Bash completed with no output)":
        call = call._replace(output="")
    if result.get("interrupted"):
        return call._replace(status="interrupted")
    if result.get("backgroundTaskId") or arguments.get("run_in_background"):
        return call  # it has only been started
    # It explains a 1 that is no error, such as grep's when nothing matches.
    return call._replace(exit_code=1 if result.get("returnCodeInterpretation") else 0)


def _failed(call: ToolCall, output: str, spilled: Spilled) -> ToolCall:
    if output.startswith(_CUT_OFF):  # made up when a killed session is resumed
        return call
    if output.startswith(_DECLINED):
        reason = output.partition(_REASON)[2]
        return call._replace(status="interrupted", output=f"Stopped by the user.\n{reason}".strip())
    exit_code = None
    if call.kind == "command" and (found := _EXIT_CODE.match(output)):
        exit_code, output = int(found[1]), output[found.end() :]
    if INTERRUPTED in output[:1000]:
        return call._replace(status="interrupted", output=output)
    output = output.removeprefix("<tool_use_error>").removesuffix("</tool_use_error>")
    return call._replace(status="failed", output=_whole(output, "", spilled), exit_code=exit_code)


def _output(content: object) -> str:
    parts = (
        f"({placeholder(block)})" if "source" in block else unwrap(_words(block))[0]
        for block in blocks_of(content)
    )
    return "\n".join(filter(None, parts))


def _words(block: Json) -> str:
    return text(block.get("text") or block.get("tool_name") or block.get("url"))


def _whole(output: str, path: str, spilled: Spilled) -> str:
    if not path and (found := _SPILLED.match(output)):
        path = found[1]
    return without_titles((spilled(path) if path else None) or output)


def read_spilled(project: str, owner: str, recorded: str) -> str | None:
    """Only ever from the project's folder, since the home may have moved. A fork's output stays
    with the session that it came from, which the recorded path names."""
    path = PureWindowsPath(recorded)  # which takes either kind of slash
    for file in _output_places(project, owner, path):
        if os.path.isfile(file) and not os.path.islink(file):
            with suppress(OSError), open(file, encoding="utf-8", errors="replace") as stream:
                whole = stream.read(MAX_RECORD_BYTES)
                return f"{whole}\n(The rest is in {file})" if stream.read(1) else whole
    return None


def _output_places(project: str, owner: str, path: PureWindowsPath) -> Iterator[str]:
    source = path.parent.parent.name
    for session in filter(valid_id, (owner, source)):
        yield os.path.join(project, session, "tool-results", path.name)
    if source != owner and not os.path.isdir(os.path.join(project, source)):
        # A deleted source has left it to its forks, and this may be a later fork of one.
        yield from glob(os.path.join(escape(project), "*", "tool-results", escape(path.name)))


def with_task(tasks: Json, name: str, arguments: Json, result: Json) -> Json:
    """The task list, as each task's subject and status by its id, after a call that changes it."""
    if name == "TaskCreate":
        number = text(mapping(result.get("task")).get("id")) or str(len(tasks) + 1)
        # Claude Code clears a list that is done.
        kept = {} if all(status == "completed" for _, status in tasks.values()) else tasks
        return {**kept, number: [text(arguments.get("subject")), "pending"]}
    number = str(arguments.get("taskId"))
    subject, status = tasks.get(number, (f"Task {number}", "pending"))
    now = [text(arguments.get("subject")) or subject, text(arguments.get("status")) or status]
    return {key: task for key, task in {**tasks, number: now}.items() if task[1] != "deleted"}
