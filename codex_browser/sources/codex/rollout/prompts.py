"""Telling what the person typed from what Codex and its clients put in their mouth."""

import html
import re
from collections.abc import Sequence
from typing import NamedTuple

from codex_browser.base import display
from codex_browser.sources.records import Json, parse_json, text

_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|Warning: apply_patch was|</?image\b|<(skill|heartbeat)>"
    r"|<(?!send_user|realtime_delegation)[a-z]+(_[a-z]+)+[ >])"
)
REQUEST_MARKER = re.compile(r"^## My request( for Codex)?:", re.MULTILINE)
_WRAPPERS = (
    "# Context from my IDE", "# Files mentioned", "# Files pasted", "# Review findings",
    "# In app browser", "<in-app-browser-context", "## Referenced ChatGPT", "## My request",
)  # fmt: skip
_BROWSER_END = "</in-app-browser-context>"
_ATTACHMENTS = re.compile(r"^# Files (?:mentioned|pasted) by the user:", re.MULTILINE)
_ATTACHMENT = re.compile(r'^## (?:"(.+)"|(.+?)): \S', re.MULTILINE)
_REPLY_TAG = "send_user_message_question_reply"
_IMAGE_LABELS = re.compile(r"(\s*\[Image #\d+\])*\s*")
_SKILL_LINK = re.compile(r"\[(\$[\w:.-]+)\]\([^()\n]*\)")


class UserParts(NamedTuple):
    typed: str
    injected: list[str]
    images: list[str]


class Request(NamedTuple):
    text: str
    wrapper: str = ""  # what a client put around it
    transcript: str = ""  # of the voice call that led to it


def user_parts(message: Json) -> UserParts:
    """Sort the parts of a message that was sent to the model in the user's role."""
    labels = (message.get("internal_chat_message_metadata_passthrough") or {}).get(
        "content_item_kinds"
    )
    typed, injected, images = [], [], []
    for position, part in enumerate(message["content"]):
        if "image_url" in part:
            images.append(image_placeholder(part["image_url"]))
            continue
        words = text(part.get("text"))
        label = labels[position] if labels and position < len(labels) else "unknown"
        if words.startswith(("<image", "</image>")):
            continue
        if label == "user.text" or (label == "unknown" and not _INJECTED.match(words)):
            typed.append(words)
        else:
            injected.append(words)
    return UserParts("\n".join(typed), injected, images)


def split_request(prompt: str) -> Request:
    start = prompt.lstrip()
    if start.startswith(_WRAPPERS):
        if marker := REQUEST_MARKER.search(prompt):
            return Request(prompt[marker.end() :].strip(), prompt[: marker.start()].strip())
        state, end, request = start.partition(_BROWSER_END)
        if request.strip():
            return Request(request.strip(), state + end)
    if start.startswith("<realtime_delegation>"):
        request, transcript = _element(prompt, "input"), _element(prompt, "transcript_delta")
        if request or transcript:
            return Request(request or transcript, prompt, transcript if request else "")
    if prompt.startswith(f"<{_REPLY_TAG}>"):
        replies = parse_json(prompt.strip()[len(_REPLY_TAG) + 2 :].removesuffix(f"</{_REPLY_TAG}>"))
        if isinstance(replies, list) and all(isinstance(reply, dict) for reply in replies):
            return Request("\n".join(text(reply.get("answer")) for reply in replies), prompt)
    return Request(prompt)


def _element(markup: str, tag: str) -> str:
    return html.unescape(markup.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]).strip()


def image_paths(event: Json) -> list[str]:
    """The files that a prompt's event or item names as attached."""
    if "content" in event:
        return [text(part.get("path")) for part in event["content"] if "path" in part]
    return [text(path) for path in event.get("local_images") or ()]


def attachment_names(wrapper: str, paths: Sequence[str]) -> list[str]:
    """Pasted text is named by its first words, and a file by its name."""
    heading = _ATTACHMENTS.search(wrapper)
    listed = _ATTACHMENT.findall(wrapper, heading.end()) if heading else []
    names = [pasted or file for pasted, file in listed]
    names += [re.split(r"[\\/]", path)[-1] for path in paths]
    return list(dict.fromkeys(filter(None, names)))


def image_placeholder(url: object) -> str:
    head, _, data = text(url)[:100].partition(";base64,")
    if not data:
        return "image"
    return (
        f"{head.removeprefix('data:')}, {display.size((len(text(url)) - len(head) - 8) * 3 // 4)}"
    )


def request_line(prompt: str, attachments: Sequence[str]) -> str:
    """What was asked, for a headline."""
    # An envelope that we do not know stays in the prompt, as it may hold the person's comments.
    if prompt.lstrip().startswith(("#", "<")) and (marker := REQUEST_MARKER.search(prompt)):
        prompt = prompt[marker.end() :].strip() or prompt
    if attachments and _IMAGE_LABELS.fullmatch(prompt):
        return display.one_line(", ".join(attachments))
    return display.one_line(_SKILL_LINK.sub(r"\1", prompt[:4000]))
