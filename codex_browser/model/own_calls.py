"""Calls of this very program in a session, whose output only repeats other sessions."""

import re

from codex_browser.model.entries import ToolCall

# Every answer of the MCP server starts with this, which tells it under whatever name it was called.
HISTORY_MARK = "[codex-browser history]"

_NAME = "codex[-_]browser"
_TOOL = re.compile(rf"{_NAME}[._]")
_TOOL_IN_SCRIPT = re.compile(rf"\btools\.mcp__{_NAME}__")
# As a shell's command, or a script's: not as the argument of another, such as `cd` or `grep`.
_COMMAND = re.compile(
    r"""(?:^|[;&|(`\n]|(?:\bcmd["']?:|-l?c) ?["'])[^\S\n]*+(?:\w++=\S*+ +)*+"""
    r"(?:(?:env|time|timeout \S+|uvx|(?:uv|pipx) run|\S*python[\d.]*(?: -P)? -m) +)*+"
    rf"(?:[\w.~$/-]*/)?{_NAME} +(?:--\S+ +(?:[^-\s]\S* +)??)*"
    r"(?:recall|search|list|show|why|export|journal|handoff|changes|memories|stats|secrets|trash)\b"
)
_WRAPPER_CHARACTERS = 200  # that an agent may put before a tool's answer


def is_own_tool(call: ToolCall) -> bool:
    return call.kind == "mcp" and bool(_TOOL.match(call.title))


def repeats_history(call: ToolCall) -> bool:
    if is_own_tool(call) or HISTORY_MARK in call.output[:_WRAPPER_CHARACTERS]:
        return True
    code = {"command": call.title, "script": call.input}.get(call.kind, "")
    return "browser" in code and bool(_COMMAND.search(code) or _TOOL_IN_SCRIPT.search(code))
