"""What a turn and a session are called: what the person asked, and what came of it."""

import re
from collections.abc import Callable, Sequence

from codex_browser.base.display import one_line
from codex_browser.model import Agent, Entry, Message, Notice, ToolCall

_GREETING = re.compile(
    r"\W*(hi+|hello+|hey+|hiya|howdy|yo|good (morning|afternoon|evening)|hola|hallo|bonjour|salut"
    r"|ciao|ol[aá]|oi|привет|你好|您好|嗨|在吗|こんにちは|안녕(하세요)?)(\W+(there|again))?\W*",
    re.IGNORECASE,
)
_CODE_BLOCK = re.compile(r"(?ms)^\s*```.*?(?:^\s*```|\Z)")
# Headings, whether marked as such or only in bold, and the rows of tables.
_NOT_PROSE = re.compile(r"(?m)^(?:#+ .*|\*\*[^*\n.!?]{1,30}\*\*:?|\|.*)$")
_MARKUP = re.compile(r"(?m)^[ \t]*(?:[-*>]|\d+\.) |\*\*|`")
_LINK = re.compile(r"\[([^\[\]\n]*)\]\([^()\s]*\)")
_OUTCOME_CHARACTERS = 160
# How a prompt that starts a session from a handoff ends. Its first line is the task.
HANDOFF_START = "\n\n# Handoff\n\n````yaml\n"
HANDOFF_END = "\n````"
# What follows the task in the prompt of a job's session.
PHASE_START = "\n\nThis is one phase of a job."
_HANDOFF_SOURCE = re.compile(r"^source:\n +session: '?([\w.-]+)", re.MULTILINE)


def handoff_source(prompt: str) -> str | None:
    match = _HANDOFF_SOURCE.search(prompt.partition(HANDOFF_START)[2])
    return match[1] if match else None


def headline(entries: Sequence[Entry], request: Callable[[str], str] = one_line) -> str:
    """Return the `request` in the prompt, or else whatever started the turn."""
    fallback = ""
    spoken = ""
    for entry in entries:
        if isinstance(entry, Message):
            if entry.role == "prompt":
                is_ours = HANDOFF_START in entry.text or PHASE_START in entry.text
                text = entry.text.partition("\n")[0] if is_ours else entry.text
                return request(text) or "(image)"
            if entry.role == "steer" and (not spoken or _GREETING.fullmatch(spoken)):
                spoken = entry.text
        elif isinstance(entry, Notice) and entry.kind in ("goal", "review"):
            fallback = fallback or f"{entry.kind.title()}: {entry.text}"
        elif isinstance(entry, ToolCall) and entry.by_user:
            fallback = fallback or f"!{entry.title}"
    return one_line(fallback or spoken)


def outcome(entries: Sequence[Entry], mask: Callable[[str], str] = str) -> str:
    """Return how the last answer or error begins, as plain text. `mask` sees the whole of it."""
    for entry in reversed(entries):
        is_answer = isinstance(entry, Message) and entry.role in ("answer", "proposal")
        is_error = isinstance(entry, Notice) and entry.kind == "error"
        if (is_answer or is_error) and not isinstance(entry, ToolCall) and entry.text.strip():
            start = mask(entry.text)[: 6 * _OUTCOME_CHARACTERS]
            prose = _NOT_PROSE.sub("", _CODE_BLOCK.sub("", start)).strip() or start
            return one_line(_MARKUP.sub("", _LINK.sub(r"\1", prose)), _OUTCOME_CHARACTERS)
    return ""


def title(headlines: Sequence[str], agent: Agent) -> str:
    """Return the first headline that is more than a greeting, if there is one."""
    requests = (
        line
        for line in headlines
        if not _GREETING.fullmatch(line.lower().replace(agent.program, ""))
    )
    return next(requests, headlines[0] if headlines else "")
