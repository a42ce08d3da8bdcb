"""What a tool printed, taken out of the wrappers that Codex puts around it for the model."""

import re
from typing import Any

import orjson
from msgspec import Struct
from msgspec.structs import replace

from codex_browser.sources.json_values import Json, image_placeholder, integer, parse_json, text

_HEADER_STARTS = ("Chunk ID: ", "Exit code: ", "Wall time", "Command: ", "Script ")
_JSON_STARTS = ('{"output"', '{"chunk_id"', '{"wall_time', '[{"text"', '[{"type"', '{"content"')
_MCP_BLOCKS = ("text", "image", "audio", "resource", "resource_link")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d{1,10})$", re.MULTILINE)
_WALL_TIME = re.compile(r"^Wall time:? (\d+(?:\.\d+)?) seconds$", re.MULTILINE)
_RUNNING = re.compile(r"^(?:Process|Script) running with ((?:session|cell) ID \w+)", re.MULTILINE)
_FAILURES = re.compile(
    r"(apply_patch verification|exec_command|write_stdin) failed|execution error"
)


class Output(Struct, frozen=True):
    text: str
    exit_code: int | None = None
    duration: float | None = None
    handle: str | None = None  # "session ID 7" or "cell ID 3" while it still runs
    failed: bool = False
    aborted: bool = False


def output_parts(output: Any) -> list[str]:
    """Return the texts of an output, which is a string or a list of content blocks."""
    if isinstance(output, dict):
        return _mcp_parts(output)
    if not isinstance(output, list):
        return [text(output)]
    return [_block_text(block) for block in output if isinstance(block, dict)]


def describe_image(url: object) -> str:
    """Return what is shown in place of an image that is given as a data URL."""
    head, is_inline, data = text(url).partition(";base64,")
    return image_placeholder(head.removeprefix("data:")[:100], data) if is_inline else "image"


def _mcp_parts(result: Json) -> list[str]:
    content = result.get("content")
    structured = result.get("structuredContent")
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
    return f"[{describe_image(block.get('image_url') or block.get('imageUrl'))}]"


def unwrap(raw: str) -> Output:
    """Return a tool's own output, with what its wrapper says of it."""
    if raw.startswith(_JSON_STARTS) and (output := _from_json(parse_json(raw))):
        return output
    if raw.startswith(_HEADER_STARTS) and (output := _from_header(raw)):
        return output
    return Output(raw, failed=bool(_FAILURES.match(raw)), aborted=raw.startswith("aborted by user"))


def _from_header(raw: str) -> Output | None:
    """Parse an output that starts with a header. The same words after it are the command's own."""
    head, marker, body = raw.partition("\nOutput:")
    wall_time = _WALL_TIME.search(head)
    if not wall_time or not (marker or "aborted by user" in head):
        return None
    body = body.removeprefix("\n")
    duration = float(wall_time[1])
    exit_code = _EXIT_CODE.search(head)
    running = _RUNNING.search(head) if " running with " in head else None
    if marker and head.startswith("Wall time") and not (exit_code or running):
        # Patches and MCP results get a second wrapper, but no more than that.
        inner = Output(body) if body.startswith("Wall time") else unwrap(body)
        return replace(inner, duration=duration)
    return Output(
        body,
        exit_code=int(exit_code[1]) if exit_code else None,
        duration=duration,
        handle=running[1] if running else None,
        failed=head.startswith("Script failed"),
        aborted=not marker or head.startswith("Script terminated"),
    )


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
