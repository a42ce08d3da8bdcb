"""One tool call: what was asked, and later what came of it."""

import re
import shlex
from collections.abc import Sequence
from typing import Any

import orjson

from codex_browser.base.display import without_titles
from codex_browser.model import CallKind, CallStatus, FileChange, PlanStep, ToolCall
from codex_browser.sources.codex.rollout.outputs import Output, output_parts
from codex_browser.sources.codex.rollout.patches import recorded_changes
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.patches import PATCH_START, absolute, parse_patch
from codex_browser.sources.records import Json, integer, text

_SHELL_TOOLS = ("shell", "shell_command", "exec_command", "container.exec", "local_shell")
_AGENT_TOOLS = ("spawn_agent", "wait_agent", "close_agent", "send_input", "list_agents", "wait")
_ONLY_A_PATCH = (
    r"(?s)\s*(?:cd (\S+) && )?apply_?patch\s(?:[^\n]*+\n)?[^\n]*"
    r"\*\*\* Begin Patch.*\*\*\* End Patch\W*+\w*+\W*+"
)
_CIPHERTEXT = r"gAAAAA[\w=-]{20,}"
_PATCH_APPLIED = "Success. Updated the following files"


class Call:
    """A ToolCall under construction."""

    input = output = script = ""
    exit_code: int | None = None
    duration: float | None = None
    time: float | None = None
    status: CallStatus = "unfinished"
    changes: Sequence[FileChange] = ()
    steps: Sequence[PlanStep] = ()
    agent: str | None = None
    directory: str | None = None
    nested = by_user = False
    recorded = False  # Codex's own record of the result is in, and outranks the model's copy

    def __init__(self, kind: CallKind, title: str) -> None:
        self.kind, self.title = kind, title

    def add_output(self, output: Output) -> None:
        if self.recorded:
            return
        self.output += output.text
        if output.exit_code is not None:
            self.exit_code = output.exit_code
        if output.duration is not None:
            self.duration = (self.duration or 0) + output.duration
        if output.aborted:
            self.status = "interrupted"
        elif output.failed or self.exit_code:
            self.status = "failed"
        elif self.status == "unfinished" and not output.handle:
            self.status = "ok"

    def take_result(self, result: "Call") -> None:
        self.kind, self.title, self.status = result.kind, result.title, result.status
        self.output, self.exit_code = result.output, result.exit_code
        self.duration, self.recorded = result.duration, True
        self.changes = result.changes or self.changes
        self.input = result.input or self.input

    def frozen(self) -> ToolCall:
        status, changes = self.status, self.changes
        if changes and _PATCH_APPLIED not in self.output:
            if self.kind == "command":
                changes = ()
            elif status == "ok" and not (self.recorded or self.script):
                status = "failed"
        given = self.script if self.kind == "script" else self.input
        output = without_titles(self.output)
        return ToolCall(
            self.kind, self.title, status, given, output, self.exit_code, self.duration,
            self.time, changes, self.steps, self.agent, self.nested, self.by_user, self.directory,
        )  # fmt: skip


def command_line(command: Any) -> str:
    """A command as it was written, without the shell that ran it."""
    if not isinstance(command, list):
        return text(command)
    words = [text(word) for word in command]
    if len(words) >= 3 and words[-2].lower() in ("-lc", "-c", "-command", "/c"):
        program = re.split(r"[\\/]", words[0])[-1].lower().removesuffix(".exe")
        if program.endswith("sh") or program in ("powershell", "cmd"):
            return words[-1]
    return "\n".join(words) if words[:1] == ["apply_patch"] else shlex.join(words)


def requested(name: str, arguments: Any, cwd: str | None) -> Call:
    """The call that the model asked for. MCP and namespaced tools are named `server__tool`."""
    fields: Json = arguments if isinstance(arguments, dict) else {}
    if name in _SHELL_TOOLS and (
        command := command_line(fields.get("cmd") or fields.get("command"))
    ):
        directory = absolute(text(fields["workdir"]), cwd) if "workdir" in fields else cwd
        call = _command(command, directory)
        call.directory = None if directory == cwd else directory
        return call
    if name == "apply_patch":
        return _patch(parse_patch(text(arguments) or text(fields.get("input")), cwd))
    if name == "update_plan" and isinstance(fields.get("plan"), list):
        call = Call("plan", text(fields.get("explanation")) or "Plan")
        call.steps = [PlanStep(text(s.get("step")), text(s.get("status"))) for s in fields["plan"]]
        return call
    if name == "view_image":
        return Call("image", text(fields.get("path")))
    namespace, _, tool = name.removeprefix("mcp__").rpartition("__")
    kind: CallKind = "mcp" if namespace else "other"
    if name.startswith("mcp__"):
        tool = f"{namespace}.{tool}"
    elif tool in _AGENT_TOOLS or namespace == "collaboration":
        kind = "agent"
    elif namespace:
        kind, tool = "web" if namespace == "web" else "other", f"{namespace}.{tool}"
    return tool_call(kind, tool, arguments)


def tool_call(kind: CallKind, name: str, arguments: Any) -> Call:
    if not isinstance(arguments, str):
        arguments = orjson.dumps(arguments).decode() if arguments else ""
    arguments = re.sub(_CIPHERTEXT, "(encrypted)", arguments)
    is_long = len(arguments) > 200
    shown = f"{arguments[:200]}…" if is_long else arguments
    call = Call(kind, f"{name} {shown}".strip())
    call.input = arguments if is_long else ""
    return call


def _command(command: str, cwd: str | None) -> Call:
    call = Call("command", command)
    if PATCH_START in command and re.search(r"\bapply_?patch\b", command):
        if whole := re.fullmatch(_ONLY_A_PATCH, command):
            return _patch(parse_patch(command, absolute((whole[1] or "").strip("'\""), cwd)))
        call.changes = parse_patch(command, cwd)
    return call


def _patch(changes: list[FileChange]) -> Call:
    call = Call("patch", "apply_patch")
    call.changes = changes
    return call


def web_search(body: Json) -> Call:
    action = body.get("action") or {}
    call = Call("web", text(body.get("query") or action.get("query") or action.get("url")))
    call.status = "ok"
    return call


def recorded(record: Record) -> Call:
    """Codex's own account of a finished call, from a legacy event or a paginated item."""
    body, kind = record.body, RESULTS[record.kind]
    failed = body.get("status") in ("failed", "declined") or body.get("success") is False
    if kind == "image":
        call = Call(kind, text(body.get("path")).removeprefix("file://"))
    elif kind == "mcp":
        asked, result = body.get("invocation") or body, body.get("result") or {}
        call = tool_call(kind, f"{asked['server']}.{asked['tool']}", asked.get("arguments"))
        error = text(result.get("Err")) or text((body.get("error") or {}).get("message"))
        result = result.get("Ok") or result
        call.output = error or "\n".join(output_parts(result))
        failed = failed or bool(error or result.get("isError"))
    else:
        if kind == "patch":
            call = _patch(recorded_changes(body.get("changes") or {}))
        else:
            call = Call(kind, command_line(body["command"]))
        call.output = text(body.get("aggregated_output"))
        call.output = call.output or text(body.get("stdout")) + text(body.get("stderr"))
        call.exit_code = integer(body.get("exit_code"))
        call.by_user = body.get("source") == "user_shell"
    if isinstance(span := body.get("duration"), dict):
        call.duration = (integer(span.get("secs")) or 0) + (integer(span.get("nanos")) or 0) / 1e9
    call.status = "failed" if failed or call.exit_code else "ok"
    # An image's size is only in the model's copy.
    call.recorded = kind != "image"
    return call


def call_id(record: Record) -> str:
    return text(record.body.get("call_id") or record.body.get("id"))


RESULTS: dict[str, CallKind] = {
    "item:CommandExecution": "command",
    "event:exec_command_end": "command",
    "item:FileChange": "patch",
    "event:patch_apply_end": "patch",
    "item:McpToolCall": "mcp",
    "event:mcp_tool_call_end": "mcp",
    "item:ImageView": "image",
    "event:view_image_tool_call": "image",
}
