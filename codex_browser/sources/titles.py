"""What a turn and a session are called: what the person asked."""

import re
from collections.abc import Callable, Sequence

from codex_browser.display import one_line
from codex_browser.model import Agent, Entry, Message, Notice, ToolCall

_GREETING = re.compile(
    r"\W*(hi+|hello+|hey+|hiya|howdy|yo|good (morning|afternoon|evening)|hola|hallo|bonjour|salut"
    r"|ciao|ol[aá]|oi|привет|你好|您好|嗨|在吗|こんにちは|안녕(하세요)?)(\W+(there|again))?\W*",
    re.IGNORECASE,
)


def headline(entries: Sequence[Entry], request: Callable[[str], str] = one_line) -> str:
    """The `request` in the prompt, or else whatever set the turn going."""
    fallback = spoken = ""
    for entry in entries:
        if isinstance(entry, Message):
            if entry.role == "prompt":
                return request(entry.text) or "(image)"
            if entry.role == "steer" and (not spoken or _GREETING.fullmatch(spoken)):
                spoken = entry.text
        elif isinstance(entry, Notice) and entry.kind in ("goal", "review"):
            fallback = fallback or f"{entry.kind.title()}: {entry.text}"
        elif isinstance(entry, ToolCall) and entry.by_user:
            fallback = fallback or f"!{entry.title}"
    return one_line(fallback or spoken)


def title(headlines: Sequence[str], agent: Agent) -> str:
    """The first headline that is more than a greeting, if there is one."""
    requests = (
        line
        for line in headlines
        if not _GREETING.fullmatch(line.lower().replace(agent.program, ""))
    )
    return next(requests, headlines[0] if headlines else "")
