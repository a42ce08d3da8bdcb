"""Codex's records of tools that it does not run itself: a client's, an extension's, the API's."""

from collections.abc import Callable

from codex_browser.base.display import size
from codex_browser.sources.codex.rollout.calls import Call, tool_call, web_search
from codex_browser.sources.codex.rollout.messages import fields
from codex_browser.sources.codex.rollout.outputs import output_parts
from codex_browser.sources.codex.rollout.records import Record
from codex_browser.sources.records import Json, text


def read(record: Record) -> Call:
    return READERS[record.kind](record.body)


def _dynamic_tool(body: Json) -> Call:
    name = ".".join(filter(None, [text(body.get("namespace")), text(body["tool"])]))
    call = tool_call("other", name, body.get("arguments"))
    parts = [*output_parts(body.get("content_items")), text(body.get("error"))]
    call.output = "\n".join(filter(None, parts))
    failed = body.get("status") == "failed" or body.get("success") is False
    call.status, call.recorded = "failed" if failed else "ok", True
    return call


def _generated_image(body: Json) -> Call:
    prompt = text(body.get("revised_prompt") or body.get("revisedPrompt"))
    path = text(body.get("saved_path") or body.get("savedPath"))
    image = text(body.get("result"))
    call = tool_call("other", "image_generation", prompt)
    placeholder = f"[image, {size(len(image) * 3 // 4)}]" if image else ""
    call.output = "\n".join(filter(None, [placeholder, path, fields(body.get("failure"))]))
    # The status can still be "generating" when the image is there.
    if image or path or body.get("status") == "completed":
        call.status = "ok"
    elif body.get("status") == "failed":
        call.status = "failed"
    # The model's copy has no path, and must not replace a record that has.
    call.recorded = body["type"] != "image_generation_call"
    return call


def _search(body: Json) -> Call:
    call = web_search(body)
    call.output = fields(body.get("results"))
    return call


def _sleep(body: Json) -> Call:
    call = tool_call("other", "clock.sleep", {"duration_ms": body.get("durationMs")})
    call.status = "ok"
    return call


READERS: dict[str, Callable[[Json], Call]] = {
    "item:DynamicToolCall": _dynamic_tool,
    "item:ImageGeneration": _generated_image,
    "event:image_generation_end": _generated_image,
    "response:image_generation_call": _generated_image,
    "extension:image_gen.generation": _generated_image,
    "extension:web.search": _search,
    "extension:clock.sleep": _sleep,
}
