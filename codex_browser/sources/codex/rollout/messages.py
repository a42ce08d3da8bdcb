"""The words in Codex's records, and telling the person's from others in the user's role."""

import html
import re
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.base.display import one_line, size
from codex_browser.model import Message
from codex_browser.sources.codex.rollout.outputs import describe_image, output_parts
from codex_browser.sources.json_values import Json, parse_json, text

_INJECTED = re.compile(
    r"\s*(# AGENTS\.md instructions|Warning: apply_patch was|</?image\b|<skill>"
    r"|<(?!send_user|realtime_delegation)[a-z]+(_[a-z]+)+[ >])"
)
# What Codex's apps send in the user's role for an automation, or for another session.
_AUTOMATED = re.compile(
    r"\s*(?:<(?P<tag>heartbeat|codex_delegation)>|Automation: [^\n]*\nAutomation ID: )"
)
_REQUEST_MARKER = re.compile(r"^## My request( for Codex)?:", re.MULTILINE)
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
_ENCODED = re.compile(r"(data:[\w/+.-]+;base64,)?[A-Za-z0-9+/=_-]{1000,}")
_MARKUP = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)"
    r'|:{1,2}codex-file-citation\{(?P<attributes>(?:"[^"\n]*"|[^"{}\n])*+)\}'
    r"|【F:(?P<path>[^†【】\n]+)†L(?P<first>\d+)(?:-L(?P<last>\d+))?】"
    "|\ue200(?P<widget>[^\ue200\ue201]*)\ue201",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r'\b(\w+)="([^"]*)"')

# Messages in the user's role


class UserParts(Struct, frozen=True):
    typed: str
    injected: list[str]
    images: list[str]


class UserText(Struct, frozen=True):
    text: str
    wrapper: str = ""  # what a client put around it
    transcript: str = ""  # of the voice call that led to it


def user_parts(message: Json) -> UserParts:
    """Sort the parts of a message that was sent to the model in the user's role."""
    metadata = message.get("internal_chat_message_metadata_passthrough") or {}
    labels = metadata.get("content_item_kinds") or ()
    typed = []
    injected = []
    images = []
    for position, part in enumerate(message["content"]):
        if "image_url" in part:
            images.append(describe_image(part["image_url"]))
            continue
        words = text(part.get("text"))
        label = labels[position] if position < len(labels) else "unknown"
        if words.startswith(("<image", "</image>")):
            continue
        is_typed = label == "user.text" or (label == "unknown" and not _INJECTED.match(words))
        if is_typed or _AUTOMATED.match(words):
            typed.append(words)
        else:
            injected.append(words)
    return UserParts("\n".join(typed), injected, images)


def automated_message(words: str, time: float | None) -> Message | None:
    """Return the message of an automation or of another session, if these words are one."""
    match = _AUTOMATED.match(words)
    if not match:
        return None
    if match["tag"] == "codex_delegation":
        return Message("mail", _element(words, "input") or words, time)
    return Message("scheduled", _element(words, "instructions") or words, time)


def split_request(prompt: str) -> UserText:
    """Separate what the person asked from what a client put around it."""
    start = prompt.lstrip()
    if start.startswith(_WRAPPERS):
        if marker := _REQUEST_MARKER.search(prompt):
            return UserText(prompt[marker.end() :].strip(), prompt[: marker.start()].strip())
        state, end, request = start.partition(_BROWSER_END)
        if request.strip():
            return UserText(request.strip(), state + end)
    if start.startswith("<realtime_delegation>"):
        request = _element(prompt, "input")
        transcript = _element(prompt, "transcript_delta")
        if request or transcript:
            return UserText(request or transcript, prompt, transcript if request else "")
    if prompt.startswith(f"<{_REPLY_TAG}>"):
        replies = parse_json(prompt.strip()[len(_REPLY_TAG) + 2 :].removesuffix(f"</{_REPLY_TAG}>"))
        if isinstance(replies, list) and all(isinstance(reply, dict) for reply in replies):
            return UserText("\n".join(text(reply.get("answer")) for reply in replies), prompt)
    return UserText(prompt)


def _element(markup: str, tag: str) -> str:
    return html.unescape(markup.partition(f"<{tag}>")[2].partition(f"</{tag}>")[0]).strip()


def image_paths(event: Json) -> list[str]:
    """Return the files that a prompt's event or item names as attached."""
    if "content" in event:
        return [text(part.get("path")) for part in event["content"] if "path" in part]
    return [text(path) for path in event.get("local_images") or ()]


def attachment_names(wrapper: str, paths: Sequence[str]) -> list[str]:
    """Return the names of a prompt's attachments. Pasted text is named by its first words."""
    heading = _ATTACHMENTS.search(wrapper)
    listed = _ATTACHMENT.findall(wrapper, heading.end()) if heading else []
    names = [pasted or file for pasted, file in listed]
    names += [re.split(r"[\\/]", path)[-1] for path in paths]
    return list(dict.fromkeys(filter(None, names)))


def request_line(prompt: str, attachments: Sequence[str]) -> str:
    """Return what was asked, for a headline."""
    # An envelope that we do not know stays in the prompt, as it may hold the person's comments.
    if prompt.lstrip().startswith(("#", "<")) and (marker := _REQUEST_MARKER.search(prompt)):
        prompt = prompt[marker.end() :].strip() or prompt
    if attachments and _IMAGE_LABELS.fullmatch(prompt):
        return one_line(", ".join(attachments))
    return one_line(_SKILL_LINK.sub(r"\1", prompt[:4000]))


# The words of other records


def message_text(body: Json) -> str:
    if "content" not in body:
        return text(body.get("message"))
    return "\n".join(text(part["text"]) for part in body["content"] if "text" in part)


def thoughts(body: Json) -> list[str]:
    """Return the summaries of reasoning, and the plain reasoning that other providers give."""
    if "summary_text" in body:
        return [text(part) for part in (*body["summary_text"], *(body.get("raw_content") or ()))]
    thoughts = []
    for field in ("summary", "content", "text"):
        if parts := body.get(field):
            thoughts += output_parts(parts)
    return thoughts


def agent_mail(body: Json, time: float | None) -> Message:
    """Return a message from another agent. A subagent's task, if it can be read, is a prompt."""
    words = "".join(text(part.get("text")) for part in body["content"])
    payload = words.partition("Payload:")[2].strip()
    if payload and words.startswith("Message Type: NEW_TASK"):
        return Message("prompt", payload, time)
    if not payload:
        is_encrypted = any("encrypted_content" in part for part in body["content"])
        payload = "(encrypted)" if is_encrypted else words
    return Message("mail", f"From {text(body.get('author'))}: {payload}", time)


def hook_prompt(body: Json) -> str:
    return "From a hook: " + "\n".join(text(fragment["text"]) for fragment in body["fragments"])


def speech(body: Json) -> tuple[str, str]:
    """Return who spoke in a voice call, and what they said."""
    said = body["channels"]["voice_transcript"] if body["type"] == "frame" else body
    return text(said.get("role")), text(said.get("text")).strip()


def replies_to_questions(output: str) -> str:
    """Return what the person replied to the agent's questions."""
    replies = (parse_json(output) or {}).get("answers") or {}
    return "\n".join(text(line) for reply in replies.values() for line in reply["answers"])


def error_text(body: Json) -> str:
    message = text((body.get("error") or body)["message"])
    if isinstance(reply := parse_json(message), dict) and isinstance(reply.get("error"), dict):
        return text(reply["error"].get("message")) or message
    return message


def review_verdict(body: Json) -> str:
    verdict = body.get("review_output") or {}
    lines = [text(verdict.get("overall_explanation")), ""]
    for finding in verdict.get("findings") or ():
        lines.append(f"- **{finding['title']}** {finding['body']}")
    return "\n".join(lines).strip()


def list_fields(value: object) -> str:
    """Return every value in JSON of an unknown shape, one to a line, after its field's name."""
    lines = []
    stack = [("", value)]
    while stack:  # not by recursion: the nesting can be deeper than Python's stack
        name, value = stack.pop()
        if isinstance(value, dict):
            stack += reversed(value.items())
        elif isinstance(value, list):
            stack += [(name, item) for item in reversed(value)]
        elif isinstance(value, str) and _ENCODED.fullmatch(value):
            lines.append(f"{name}: ({size(len(value))} of encoded data)")
        elif value not in (None, "") and name not in ("type", "turn_id"):
            lines.append(f"{name}: {value}")
    return "\n".join(lines)


# Citations


def without_citation_markup(answer: str) -> str:
    """Turn the markup that Codex's apps draw as links into text, except where it is code."""
    if ":codex-file-citation{" in answer or "\ue200" in answer or "【F:" in answer:
        return _MARKUP.sub(_plain, answer)
    return answer


def _plain(match: re.Match[str]) -> str:
    if match["path"]:
        return _file(match["path"], match["first"], match["last"])
    if match["widget"] is not None:
        kind, *values = match["widget"].split("\ue202")
        # A citation's values, such as turn1view0, mean something only to the search service.
        return "[source]" if kind.endswith("cite") else f"[{' '.join([kind, *values])}]"
    attributes = dict(_ATTRIBUTE.findall(match["attributes"] or ""))
    if "path" not in attributes:
        return match[0]
    attributes.pop("purpose", None)
    first = attributes.pop("line_range_start", None)
    last = attributes.pop("line_range_end", None)
    file = _file(attributes.pop("path"), first, last)
    details = ", ".join(f"{name} {value}" for name, value in attributes.items())
    return f"{file} ({details})" if details else file


def _file(path: str, first: str | None, last: str | None) -> str:
    if not first:
        return f"`{path}`"
    return f"`{path}:{first}`" if last in (None, first) else f"`{path}:{first}-{last}`"
