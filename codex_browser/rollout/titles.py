"""What a turn and a session are called: what the person asked."""

import re
from collections.abc import Sequence

from codex_browser.display import one_line
from codex_browser.model import Entry, Message, Notice, ToolCall
from codex_browser.rollout.prompts import REQUEST_MARKER

_GREETING = re.compile(
    r"\W*(hi+|hello+|hey+|hiya|howdy|yo|good (morning|afternoon|evening)|hola|hallo|bonjour|salut"
    r"|ciao|ol[aá]|oi|привет|你好|您好|嗨|在吗|こんにちは|안녕(하세요)?)(\W+(there|codex|again))?\W*",
    re.IGNORECASE,
)
_IMAGE_LABELS = re.compile(r"(\s*\[Image #\d+\])*\s*")
_SKILL_LINK = re.compile(r"\[(\$[\w:.-]+)\]\([^()\n]*\)")


def headline(entries: Sequence[Entry], attachments: Sequence[str]) -> str:
    """The prompt in one line, or else whatever set the turn going."""
    fallback = spoken = ""
    for entry in entries:
        if isinstance(entry, Message):
            if entry.role == "prompt":
                return _request(entry.text, attachments)
            if entry.role == "steer" and (not spoken or _GREETING.fullmatch(spoken)):
                spoken = entry.text
        elif isinstance(entry, Notice) and entry.kind in ("goal", "review"):
            fallback = fallback or f"{entry.kind.title()}: {entry.text}"
        elif isinstance(entry, ToolCall) and entry.by_user:
            fallback = fallback or f"!{entry.title}"
    return one_line(fallback or spoken)


def title(headlines: Sequence[str]) -> str:
    """The first headline that is more than a greeting, if there is one."""
    requests = (line for line in headlines if not _GREETING.fullmatch(line))
    return next(requests, headlines[0] if headlines else "")


def _request(prompt: str, attachments: Sequence[str]) -> str:
    # An envelope that we do not know stays in the prompt, as it may hold the person's comments.
    if prompt.lstrip().startswith(("#", "<")) and (marker := REQUEST_MARKER.search(prompt)):
        prompt = prompt[marker.end() :].strip() or prompt
    if attachments and _IMAGE_LABELS.fullmatch(prompt):
        return one_line(", ".join(attachments))
    return one_line(_SKILL_LINK.sub(r"\1", prompt[:4000])) or "(image)"
