"""The one table of tools: what kind of call each name is, and what the call is titled.

Agents have the same few tools under different names, and spell their arguments differently. A
source passes an MCP tool as `mcp__SERVER__TOOL`, and adds what only its own result can tell.
"""

import re
import shlex
from collections.abc import Sequence

import orjson

from codex_browser.base.display import one_line
from codex_browser.model import CallKind, FileChange, PlanStep, ToolCall
from codex_browser.sources.file_changes import absolute, parse_patch, replacement_hunk
from codex_browser.sources.json_values import Json, mapping, objects, text

MCP_PREFIX = "mcp__"

_NAMES: dict[CallKind, Sequence[str]] = {
    "command": (
        "bash", "powershell", "shell", "shell_command", "exec", "exec_command", "container.exec",
        "local_shell", "run_shell_command",
    ),
    "patch": (
        "apply_patch", "patch", "edit", "multiedit", "write", "create", "replace", "write_file",
    ),
    "plan": (
        "update_plan", "progress_card", "todowrite", "write_todos", "taskcreate", "taskupdate",
    ),
    "web": (
        "websearch", "web_search", "google_web_search", "webfetch", "web_fetch", "codesearch",
        "browser",
    ),
    "image": ("image", "view_image"),
    "agent": (
        "task", "agent", "subagent", "spawn_agent", "wait_agent", "close_agent", "send_input",
        "list_agents", "wait", "sessions_spawn", "sessions_send", "invoke_agent",
        "codebase_investigator",
    ),
}  # fmt: skip
_KIND_OF_NAME = {name: kind for kind, names in _NAMES.items() for name in names}
# These wait until the person has answered.
_QUESTION_TOOLS = ("request_user_input", "askuserquestion", "question")

# The spellings of each argument.
_COMMAND = ("cmd", "command")
_PATH = ("file_path", "filePath", "path")
_CONTENT = ("content", "file_text")
_OLD_TEXT = ("old_string", "oldString", "oldText", "old_str")
_NEW_TEXT = ("new_string", "newString", "newText", "new_str")
_PATCH = ("input", "patchText")
_STEPS = ("plan", "todos")
_STEP_TEXT = ("step", "content", "description")
# The first of these that a call has stands for it in its title.
_MAIN_ARGUMENTS = (
    "subject", "file_path", "filePath", "notebook_path", "pattern", "url", "query", "skill",
    "description", "path", "label", "task", "action", "name", "absolute_path", "dir_path",
    "objective", "agent_name", "task_name",
)  # fmt: skip

_LONGEST_TITLE = 200
_SHELL_OPTIONS = ("-lc", "-c", "-command", "/c")


def tool_call(name: str, arguments: object, cwd: str | None) -> ToolCall:
    """Return the call that the model asked for, with no result yet."""
    if name.startswith(MCP_PREFIX):
        server, _, tool = name.removeprefix(MCP_PREFIX).partition("__")
        return titled_call("mcp", f"{server}.{tool}", arguments)
    kind = _KIND_OF_NAME.get(name.lower(), "other")
    fields = mapping(arguments)
    if kind == "command":
        if command := command_line(_first(fields, _COMMAND)):
            return ToolCall(kind, command, "unfinished")
        kind = "other"
    elif kind == "patch":
        if changes := _file_changes(arguments, cwd):
            return ToolCall(kind, name, "unfinished", changes=changes)
    elif kind == "plan":
        if isinstance(steps := _first(fields, _STEPS), list):
            title = text(fields.get("explanation")) or "Plan"
            return ToolCall(kind, title, "unfinished", steps=_plan_steps(steps))
    elif kind == "image" and (path := text(_first(fields, _PATH))):
        return ToolCall(kind, path, "unfinished")
    elif name.lower() in _QUESTION_TOOLS:
        questions = [text(asked.get("question")) for asked in objects(fields.get("questions"))]
        if asked := one_line(" ".join(questions), _LONGEST_TITLE):
            given = orjson.dumps(arguments).decode()
            return ToolCall(kind, f"{name} {asked}", "unfinished", input=given)
    return titled_call(kind, name, arguments)


def question_of(call: ToolCall) -> str | None:
    """Return what a call asks the person, if it is a question."""
    name, _, asked = call.title.partition(" ")
    is_question = call.kind == "other" and name.lower() in _QUESTION_TOOLS
    return (asked or name) if is_question else None


def titled_call(kind: CallKind, name: str, arguments: object) -> ToolCall:
    """Title a call by its name and main argument. What the title leaves out becomes its input."""
    fields = mapping(arguments)
    given = text(arguments)
    if arguments and not given:
        given = orjson.dumps(arguments).decode()
    # Nothing is known of an MCP tool's arguments, so none of them can stand for the rest.
    main = "" if kind == "mcp" else text(_first(fields, _MAIN_ARGUMENTS))
    shown = main or given
    title = f"{name} {one_line(shown, _LONGEST_TITLE)}".strip()
    says_everything = len(shown) <= _LONGEST_TITLE and (not main or len(fields) == 1)
    return ToolCall(kind, title, "unfinished", input="" if says_everything else given)


def command_line(command: object) -> str:
    """Return a command as it was written. From a list of words, drop the shell that ran it."""
    if not isinstance(command, list):
        return text(command)
    words = [text(word) for word in command]
    if len(words) >= 3 and words[-2].lower() in _SHELL_OPTIONS:
        program = re.split(r"[\\/]", words[0])[-1].lower().removesuffix(".exe")
        if program.endswith("sh") or program in ("powershell", "cmd"):
            return words[-1]
    if words[:1] == ["apply_patch"]:
        return "\n".join(words)
    return shlex.join(words)


def _first(fields: Json, names: Sequence[str]) -> object:
    """Return the value of the first of these arguments that is given."""
    for name in names:
        value = fields.get(name)
        if value is not None and value != "":
            return value
    return None


def _file_changes(arguments: object, cwd: str | None) -> list[FileChange]:
    """Return the changes that a patch, an edit or a write asks for."""
    fields = mapping(arguments)
    if patch := text(arguments) or text(_first(fields, _PATCH)):
        return parse_patch(patch, cwd)
    path = text(_first(fields, _PATH))
    if not path:
        return []
    path = absolute(path, cwd)
    edits = objects(fields.get("edits")) or [fields]
    if not _first(edits[0], _OLD_TEXT):
        # Only the result can say that a file which is written whole was there before.
        content = _first(fields, _CONTENT) or _first(edits[0], _NEW_TEXT)
        return [FileChange(path, "A", text(content))]
    hunks = []
    for edit in edits:
        hunks.append(replacement_hunk(text(_first(edit, _OLD_TEXT)), text(_first(edit, _NEW_TEXT))))
    return [FileChange(path, "M", "".join(hunks))]


def _plan_steps(steps: object) -> list[PlanStep]:
    return [
        PlanStep(text(_first(step, _STEP_TEXT)), text(step.get("status")))
        for step in objects(steps)
    ]
