"""One tool call: what the model asked for, and Codex's own record of what came of it."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import orjson
from msgspec import Struct

from codex_browser.base.display import size, without_titles
from codex_browser.model import CallKind, CallStatus, FileChange, PlanStep, ToolCall
from codex_browser.model.entries import ChangeStatus
from codex_browser.sources.codex.rollout.messages import list_fields
from codex_browser.sources.codex.rollout.outputs import Output, output_parts
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.file_changes import PATCH_START, absolute, parse_patch
from codex_browser.sources.json_values import Json, integer, parse_json, text
from codex_browser.sources.tools import MCP_PREFIX, command_line, titled_call, tool_call

_ONLY_A_PATCH = (
    r"(?s)\s*(?:cd (\S+) && )?apply_?patch\s(?:[^\n]*+\n)?[^\n]*"
    r"\*\*\* Begin Patch.*\*\*\* End Patch\W*+\w*+\W*+"
)
_CIPHERTEXT = re.compile(r"gAAAAA[\w=-]{20,}")
_PATCH_APPLIED = "Success. Updated the following files"
_MOVE_NOTE = re.compile(r"(?<!\n)\n*+Moved to: .*\n?\Z")
_SCRIPT_CALL = re.compile(r"\btools\.(\w+)\(\s*")
_STRING = r""""[^"\\]*(?:\\.[^"\\]*)*"|'[^'\\]*(?:\\.[^'\\]*)*'|`[^`\\]*(?:\\.[^`\\]*)*`"""
_TOKEN = re.compile(rf"\s*({_STRING}|[\w.$-]+|\S)", re.DOTALL)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "\n": ""}
_MAX_DEPTH = 20


class Call(Struct, eq=False):
    """A `ToolCall` under construction, which several records add to."""

    kind: CallKind
    title: str
    status: CallStatus = "unfinished"
    input: str = ""
    output: str = ""
    exit_code: int | None = None
    duration: float | None = None
    time: float | None = None
    changes: Sequence[FileChange] = ()
    steps: Sequence[PlanStep] = ()
    agent: str | None = None
    nested: bool = False
    by_user: bool = False
    directory: str | None = None
    script: str = ""  # that made it
    recorded: bool = False  # Codex's own record of the result is in, and outranks the model's copy

    @classmethod
    def of(cls, call: ToolCall) -> "Call":
        return cls(call.kind, call.title, input=call.input, changes=call.changes, steps=call.steps)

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
        self.kind = result.kind
        self.title = result.title
        self.status = result.status
        self.input = result.input or self.input
        self.output = result.output
        self.exit_code = result.exit_code
        self.duration = result.duration
        self.changes = result.changes or self.changes
        self.recorded = True

    def finished(self) -> ToolCall:
        status = self.status
        changes = self.changes
        if changes and _PATCH_APPLIED not in self.output:
            if self.kind == "command":
                changes = ()
            elif status == "ok" and not (self.recorded or self.script):
                status = "failed"
        return ToolCall(
            self.kind,
            self.title,
            status,
            input=self.script if self.kind == "script" else self.input,
            output=without_titles(self.output),
            exit_code=self.exit_code,
            duration=self.duration,
            time=self.time,
            changes=changes,
            steps=self.steps,
            agent=self.agent,
            nested=self.nested,
            by_user=self.by_user,
            directory=self.directory,
        )


# What the model asked for


def requested_call(name: str, arguments: Any, cwd: str | None) -> Call:
    """Return the call that the model asked for. A tool in a namespace is `namespace__tool`."""
    namespace, _, tool = name.rpartition("__")
    if namespace and not name.startswith(MCP_PREFIX):
        if namespace == "collaboration" or tool_call(tool, None, cwd).kind == "agent":
            return _titled_call("agent", tool, arguments)
        kind: CallKind = "web" if namespace == "web" else "other"
        return _titled_call(kind, f"{namespace}.{tool}", arguments)
    call = Call.of(tool_call(name, arguments, cwd))
    if call.kind != "command":
        if _CIPHERTEXT.search(call.input or call.title):
            return Call.of(tool_call(name, _without_ciphertext(arguments), cwd))
        return call
    directory = absolute(text(arguments["workdir"]), cwd) if "workdir" in arguments else cwd
    if PATCH_START in call.title:
        call = _patching_command(call.title, directory)
    if directory != cwd:
        call.directory = directory
    return call


def _titled_call(kind: CallKind, name: str, arguments: object) -> Call:
    return Call.of(titled_call(kind, name, _without_ciphertext(arguments)))


def _without_ciphertext(arguments: object) -> object:
    if isinstance(arguments, str):
        return _CIPHERTEXT.sub("(encrypted)", arguments)
    encoded = orjson.dumps(arguments).decode()
    cleaned, count = _CIPHERTEXT.subn("(encrypted)", encoded)
    return parse_json(cleaned) if count else arguments


def _patching_command(command: str, cwd: str | None) -> Call:
    """Return a command that holds a patch. One that does nothing else counts as that patch."""
    if only_patch := re.fullmatch(_ONLY_A_PATCH, command):
        directory = absolute((only_patch[1] or "").strip("'\""), cwd)
        return Call("patch", "apply_patch", changes=parse_patch(command, directory))
    applies_it = re.search(r"\bapply_?patch\b", command)
    return Call("command", command, changes=parse_patch(command, cwd) if applies_it else ())


def script_calls(source: str) -> list[tuple[str, Any]]:
    """Return the tools that a script calls, each with its argument, or None if it computes that."""
    calls = []
    position = 0
    while call := _SCRIPT_CALL.search(source, position):
        try:
            argument, position = _literal(source, call.end(), 0)
            if _token(source, position)[0] != ")":
                argument = None
        except ValueError:
            argument = None
            position = call.end()
        calls.append((call[1], argument))
    return calls


def _token(source: str, position: int) -> tuple[str, int]:
    """Return the next token of JavaScript, and the position after it."""
    if match := _TOKEN.match(source, position):
        return match[1], match.end()
    raise ValueError("the script ends here")


def _literal(source: str, position: int, depth: int) -> tuple[Any, int]:
    """Return the value of a JavaScript literal, and the position after it."""
    token, position = _token(source, position)
    if token not in "{[" or depth > _MAX_DEPTH:
        return _scalar(token), position
    is_object = token == "{"
    closer = "}" if is_object else "]"
    keys = []
    values = []
    token, after = _token(source, position)
    while token != closer:
        if is_object:
            keys.append(token.strip("\"'"))
            colon, position = _token(source, after)
            if colon != ":":
                raise ValueError(colon)
        value, position = _literal(source, position, depth + 1)
        values.append(value)
        token, after = _token(source, position)
        if token == ",":
            position = after
            token, after = _token(source, position)
    if is_object:
        return dict(zip(keys, values, strict=True)), after
    return values, after


def _scalar(token: str) -> Any:
    if (value := parse_json(token)) is not None or token == "null":
        return value
    if len(token) < 2 or token[0] not in "\"'`" or (token[0] == "`" and "${" in token):
        raise ValueError(token)
    return re.sub(r"(?s)\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


# Codex's records of finished calls, as legacy events or as paginated items


def recorded_call(record: Record) -> Call:
    return RESULTS[record.kind](record.body)


def _with_outcome(call: Call, body: Json, failed: bool = False) -> Call:
    if isinstance(span := body.get("duration"), dict):
        call.duration = (integer(span.get("secs")) or 0) + (integer(span.get("nanos")) or 0) / 1e9
    failed = failed or body.get("status") in ("failed", "declined") or body.get("success") is False
    call.status = "failed" if failed else "ok"
    call.recorded = True
    return call


def _with_process_result(call: Call, body: Json) -> Call:
    streams = text(body.get("aggregated_output"))
    call.output = streams or text(body.get("stdout")) + text(body.get("stderr"))
    call.exit_code = integer(body.get("exit_code"))
    call.by_user = body.get("source") == "user_shell"
    return _with_outcome(call, body, failed=bool(call.exit_code))


def _command(body: Json) -> Call:
    return _with_process_result(Call("command", command_line(body["command"])), body)


def _patch(body: Json) -> Call:
    changes = recorded_changes(body.get("changes") or {})
    return _with_process_result(Call("patch", "apply_patch", changes=changes), body)


def recorded_changes(changes: Json) -> list[FileChange]:
    file_changes = []
    for path, change in sorted(changes.items()):
        if change["type"] != "update":
            status: ChangeStatus = "A" if change["type"] == "add" else "D"
            file_changes.append(FileChange(path, status, text(change.get("content"))))
        elif target := text(change.get("move_path")):
            file_changes.append(FileChange(target, "R", _moved_hunks(change), path))
        else:
            file_changes.append(FileChange(path, "M", text(change.get("unified_diff"))))
    return file_changes


def _moved_hunks(change: Json) -> str:
    """Return a move's hunks without the last line, in which Codex says where the file went."""
    return _MOVE_NOTE.sub("\n", text(change.get("unified_diff"))).lstrip("\n")


def _mcp_call(body: Json) -> Call:
    asked = body.get("invocation") or body
    call = _titled_call("mcp", f"{asked['server']}.{asked['tool']}", asked.get("arguments"))
    result = body.get("result") or {}
    error = text(result.get("Err")) or text((body.get("error") or {}).get("message"))
    result = result.get("Ok") or result
    call.output = error or "\n".join(output_parts(result))
    return _with_outcome(call, body, failed=bool(error or result.get("isError")))


def _viewed_image(body: Json) -> Call:
    call = _with_outcome(Call("image", text(body.get("path")).removeprefix("file://")), body)
    call.recorded = False  # an image's size is only in the model's copy
    return call


def _dynamic_tool(body: Json) -> Call:
    name = ".".join(filter(None, [text(body.get("namespace")), text(body["tool"])]))
    call = _titled_call("other", name, body.get("arguments"))
    parts = [*output_parts(body.get("content_items")), text(body.get("error"))]
    call.output = "\n".join(filter(None, parts))
    return _with_outcome(call, body)


def _generated_image(body: Json) -> Call:
    prompt = text(body.get("revised_prompt") or body.get("revisedPrompt"))
    path = text(body.get("saved_path") or body.get("savedPath"))
    image = text(body.get("result"))
    call = _titled_call("other", "image_generation", prompt)
    placeholder = f"[image, {size(len(image) * 3 // 4)}]" if image else ""
    call.output = "\n".join(filter(None, [placeholder, path, list_fields(body.get("failure"))]))
    # The status can still be "generating" when the image is there.
    if image or path or body.get("status") == "completed":
        call.status = "ok"
    elif body.get("status") == "failed":
        call.status = "failed"
    # The model's copy has no path, and must not replace a record that has.
    call.recorded = body["type"] != "image_generation_call"
    return call


def web_search(body: Json) -> Call:
    action = body.get("action") or {}
    return Call("web", text(body.get("query") or action.get("query") or action.get("url")), "ok")


def _search(body: Json) -> Call:
    call = web_search(body)
    call.output = list_fields(body.get("results"))
    return call


def _sleep(body: Json) -> Call:
    call = _titled_call("other", "clock.sleep", {"duration_ms": body.get("durationMs")})
    call.status = "ok"
    return call


RESULTS: dict[str, Callable[[Json], Call]] = {
    "item:CommandExecution": _command,
    "event:exec_command_end": _command,
    "item:FileChange": _patch,
    "event:patch_apply_end": _patch,
    "item:McpToolCall": _mcp_call,
    "event:mcp_tool_call_end": _mcp_call,
    "item:ImageView": _viewed_image,
    "event:view_image_tool_call": _viewed_image,
    "item:DynamicToolCall": _dynamic_tool,
    "item:ImageGeneration": _generated_image,
    "event:image_generation_end": _generated_image,
    "response:image_generation_call": _generated_image,
    "extension:image_gen.generation": _generated_image,
    "extension:web.search": _search,
    "extension:clock.sleep": _sleep,
}
