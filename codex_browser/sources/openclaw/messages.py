"""What a message says, without the envelope that OpenClaw puts around a person's words."""

import re

from codex_browser.display import size
from codex_browser.model import Message
from codex_browser.sources.records import Json, mapping, text

# These stand before the words, each optional, in this order.
_ENVELOPE = re.compile(
    r"(?:(?:System(?: \(untrusted\))?: \[[^\n]*\n)(?:System(?: \(untrusted\))?:[^\n]*\n)*\n)?"
    r"(?:[^\n]{1,80}(?:\(untrusted[a-z, ]*\):|⟦openclaw:ctx⟧)\n```json\n(?s:.*?)\n```(?:\n+|\Z))*"
    r"(?:\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d[^\]\n]{0,40}\] )?"
)
_TASK = re.compile(r"\[Subagent Task\](?:: ?|\n\n)(.*?)(?:\n\nBegin\. [^\n]*\s*)?\Z", re.DOTALL)
_SUBAGENT = "[Subagent Context]"
_CHILD_RESULT = re.compile(r"<<<BEGIN_UNTRUSTED_CHILD_RESULT>>>\n(.*?)\n<<<END_", re.DOTALL)
_NOT_TYPED = ("A new session was started via", "[OpenClaw heartbeat poll]")
_SILENCE = ("NO_REPLY", "HEARTBEAT_OK")


def parts_of(message: Json) -> list[Json]:
    content = message.get("content")
    if isinstance(content, list):
        return [part for part in content if isinstance(part, dict)]
    return [{"type": "text", "text": text(content)}]


def text_of(message: Json) -> str:
    return "\n".join(filter(None, (text(part.get("text")) for part in parts_of(message))))


def images_of(message: Json) -> list[str]:
    return [
        f"{text(part.get('mimeType')) or 'image'}, {size(len(text(part.get('data'))) * 3 // 4)}"
        for part in parts_of(message)
        if part.get("type") == "image"
    ]


def words_of(message: Json) -> str:
    return _ENVELOPE.sub("", text_of(message), count=1)


def is_task(message: Json) -> bool:
    """Whether it is what a subagent was started with."""
    return words_of(message).startswith(_SUBAGENT)


def from_user(message: Json, time: float | None) -> Message:
    words = words_of(message)
    origin = mapping(message.get("provenance")).get("kind")
    if words.startswith(_SUBAGENT):
        task = _TASK.search(words)
        return Message("prompt", task[1], time) if task else Message("context", words, time)
    if origin == "inter_session":
        result = _CHILD_RESULT.search(words)
        return Message("mail", result[1] if result else words, time)
    if origin == "internal_system" or words.startswith(_NOT_TYPED):
        return Message("context", words, time)
    return Message("prompt", words, time, images_of(message))


def from_model(said: str, time: float | None) -> Message:
    return Message("context" if said.strip() in _SILENCE else "answer", said, time)


def is_from_gateway(message: Json) -> bool:
    """Such a message repeats an answer as it was delivered, or acknowledges a slash command."""
    return message.get("role") == "assistant" and message.get("provider") == "openclaw"


def run_of(message: Json) -> str:
    if run := text(mapping(message.get("__openclaw")).get("runId")):
        return run
    key = text(message.get("idempotencyKey"))
    return key.removesuffix(":user") if key.endswith(":user") else ""
