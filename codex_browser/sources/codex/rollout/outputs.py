"""What a tool printed, taken out of the wrappers that Codex puts around it for the model."""

import re
from typing import Any, NamedTuple

import orjson

from codex_browser.sources.codex.rollout.prompts import image_placeholder
from codex_browser.sources.records import Json, integer, parse_json, text

_HEADER_STARTS = ("Chunk ID: ", "Exit code: ", "Wall time", "Command: ", "Script ")
_JSON_STARTS = ('{"output"', '{"chunk_id"', '{"wall_time', '[{"text"', '[{"type"', '{"content"')
_MCP_BLOCKS = ("text", "image", "audio", "resource", "resource_link")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_WALL_TIME = re.compile(r"^Wall time:? (\d+(?:\.\d+)?) seconds$", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process|Script) running with ((?:session|cell) ID \w+)", re.MULTILINE)
_FAILURES = re.compile(
    r"(apply_patch verification|exec_command|write_stdin) failed|execution error"
)


class Output(NamedTuple):
    text: str
    exit_code: int | None = None
    duration: float | None = None
    handle: str | None = None  # "session ID 7" or "cell ID 3" while it still runs
    failed: bool = False
    aborted: bool = False


def output_parts(output: Any) -> list[str]:
    """The texts of an output, which is a string or a list of content blocks."""
    if isinstance(output, dict):
        return _mcp_parts(output)
    if not isinstance(output, list):
        return [text(output)]
    return [_block_text(block) for block in output if isinstance(block, dict)]


def _mcp_parts(result: Json) -> list[str]:
    content, structured = result.get("content"), result.get("structuredContent")
    parts = output_parts(content) if isinstance(content, list | str) else []
    # Servers are asked to repeat structured content as text, and not all do.
    if structured and all(parse_json(part) != structured for part in parts):
        parts.append(orjson.dumps(structured).decode())
    return parts


def _block_text(block: Json) -> str:
    if "text" in block:
        return text(block["text"])
    kind = text(block.get("type"))
    if kind in ("resource", "resource_link"):
        resource = block.get("resource") or block
        words = text(resource.get("text") or resource.get("description") or resource.get("name"))
        return f"[resource {text(resource.get('uri'))}]\n{words}".rstrip()
    if kind and "image" not in kind.lower():
        return f"[{kind}]"
    return f"[{image_placeholder(block.get('image_url') or block.get('imageUrl'))}]"


def unwrap(raw: str) -> Output:
    """Only a header can give an exit code: the same words after it are the command's own."""
    if raw.startswith(_JSON_STARTS) and (found := _from_json(parse_json(raw))):
        return found
    if raw.startswith(_HEADER_STARTS):
        head, marker, body = raw.partition("\nOutput:")
        if (wall_time := _WALL_TIME.search(head)) and (marker or "aborted by user" in head):
            exit_code, running = _EXIT_CODE.search(head), _RUNNING.search(head)
            body = body.removeprefix("\n")
            if head.startswith("Wall time") and not (exit_code or running) and marker:
                return unwrap_inner(body)._replace(duration=float(wall_time[1]))
            return Output(
                body,
                int(exit_code[1]) if exit_code else None,
                float(wall_time[1]),
                running[1] if running else None,
                failed=head.startswith("Script failed"),
                aborted=not marker or head.startswith("Script terminated"),
            )
    return Output(raw, failed=bool(_FAILURES.match(raw)), aborted=raw.startswith("aborted by user"))


def unwrap_inner(body: str) -> Output:
    """Patches and MCP results get a second wrapper, but no more than that."""
    return Output(body) if body.startswith("Wall time") else unwrap(body)


def _from_json(value: Any) -> Output | None:
    if isinstance(value, dict) and isinstance(value.get("output"), str):
        facts = value.get("metadata") or value
        if "exit_code" not in facts and "session_id" not in facts:
            return None
        seconds = facts.get("duration_seconds", facts.get("wall_time_seconds"))
        return Output(
            value["output"],
            integer(facts.get("exit_code")),
            seconds if isinstance(seconds, int | float) else None,
            f"session ID {facts['session_id']}" if "session_id" in facts else None,
        )
    blocks = value.get("content") if isinstance(value, dict) else value
    if isinstance(blocks, list) and all(_is_block(block) for block in blocks):
        failed = isinstance(value, dict) and bool(value.get("isError"))
        return Output("\n".join(output_parts(value)), failed=failed)
    return None


def _is_block(value: object) -> bool:
    return isinstance(value, dict) and value.get("type") in _MCP_BLOCKS
