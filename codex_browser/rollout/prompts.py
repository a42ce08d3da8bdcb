"""Telling what the person typed from what Codex and its clients put in their mouth."""

import re
from typing import NamedTuple

from codex_browser import display
from codex_browser.rollout.records import Json, parse_json, text

_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|Warning: apply_patch was|</?image\b|<(skill|heartbeat)>"
    r"|<(?!send_user)[a-z]+(_[a-z]+)+[ >])"
)
_WRAPPERS = ("# Context from my IDE", "# Files mentioned", "# Review findings", "# In app browser")
_WRAPPERS_AND_MARKERS = (*_WRAPPERS, "## Referenced ChatGPT", "## My request")
_REPLY_TAG = "send_user_message_question_reply"


class UserParts(NamedTuple):
    typed: str
    injected: list[str]
    images: list[str]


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


def split_request(prompt: str) -> tuple[str, str]:
    """A client's wrapper, if any, and the request in it."""
    if prompt.lstrip().startswith(_WRAPPERS_AND_MARKERS):
        marker = re.search(r"^## My request( for Codex)?:", prompt, re.MULTILINE)
        if marker:
            return prompt[: marker.start()].strip(), prompt[marker.end() :].strip()
    if prompt.startswith(f"<{_REPLY_TAG}>"):
        replies = parse_json(prompt.strip()[len(_REPLY_TAG) + 2 :].removesuffix(f"</{_REPLY_TAG}>"))
        if isinstance(replies, list):
            return prompt, "\n".join(text(reply.get("answer")) for reply in replies)
    return "", prompt


def image_placeholder(url: object) -> str:
    head, _, data = text(url)[:100].partition(";base64,")
    if not data:
        return "image"
    return (
        f"{head.removeprefix('data:')}, {display.size((len(text(url)) - len(head) - 8) * 3 // 4)}"
    )
