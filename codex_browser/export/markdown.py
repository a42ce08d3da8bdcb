"""A session as Markdown."""

import re
from collections.abc import Iterator

from codex_browser.base.display import fenced, one_line, visible
from codex_browser.export.document import Document
from codex_browser.model import Agent, Entry, Message, Notice, PlanStep, ToolCall, wording

# The start of an image or of a tag. An image's address may be defined in another message.
_MAY_LOAD = re.compile(r"!\[|<[A-Za-z][A-Za-z0-9-]*+[\s/>]")


def markdown(document: Document) -> Iterator[str]:
    yield f"# {inline(document.session.title)}\n\n{inline(' · '.join(document.facts))}\n\n"
    for turn, entries in document.read():
        labels = ", ".join(wording.turn_labels(turn))
        yield f"## Turn {turn.number}{f' ({labels})' if labels else ''}\n\n"
        for entry in entries:
            yield "".join(
                f"{block}\n\n"
                for block in _blocks(entry, document.transcript.agent, turn.passages[0].cwd)
            )
    yield f"---\n\n*{document.footnote}*\n"


def _blocks(entry: Entry, agent: Agent, cwd: str | None) -> Iterator[str]:
    if isinstance(entry, Message):
        yield f"**{wording.speaker(entry.role, agent)}**"
        if entry.role == "context":
            yield _fenced(entry.text)
        else:
            yield _contained(visible(entry.text).strip("\n"))
        yield from (f"*[{inline(image)}]*" for image in entry.images)
    elif isinstance(entry, Notice):
        yield f"*{wording.notice_title(entry)}*"
        if entry.text:
            yield _fenced(entry.text)
    else:
        yield from _call_blocks(entry, cwd)


def _call_blocks(call: ToolCall, cwd: str | None) -> Iterator[str]:
    is_command = call.kind == "command"
    outcome = wording.call_outcome(call)
    title = "Command" if is_command else inline(wording.call_title(call, cwd))
    yield f"**{title}**" + (f" · {outcome}" if outcome else "")
    if is_command:
        yield _fenced(call.title, "sh")
    if call.input:
        yield _fenced(call.input, "js" if call.kind == "script" else "")
    if call.steps:
        yield "\n".join(map(_step_line, call.steps))
    for change in call.changes:
        yield _fenced(f"--- {wording.change_title(change, cwd)}\n{change.hunks}", "diff")
    if call.output and not (call.kind in ("patch", "plan") and call.status == "ok"):
        yield _fenced(wording.plain_output(call.output))


def _step_line(step: PlanStep) -> str:
    box = "[x]" if step.status == "completed" else "[ ]"
    return f"- {box} {inline(step.text)}"


def inline(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&]|(?<!\w)_|_(?!\w)", r"\\\g<0>", one_line(text, 1000))


def _fenced(text: str, language: str = "") -> str:
    return fenced(visible(text), language)


def _contained(text: str) -> str:
    """Return a message as written, unless it would run on into the next or load something."""
    if not any(mark in text for mark in ("<", "![", "```", "~~~")):
        return text
    from markdown_it import MarkdownIt

    # Viewers with and without tables disagree about where code ends.
    for parser in (MarkdownIt().enable("table"), MarkdownIt()):
        tokens = parser.parse(f"{text}\n\n---\n")
        parts = [*tokens, *(child for token in tokens for child in token.children or ())]
        code = [part.content for part in parts if part.type in ("fence", "code_inline")]
        in_code = sum(len(_MAY_LOAD.findall(block)) for block in code)
        has_html = any(part.type.startswith("html") for part in parts)
        if has_html or len(_MAY_LOAD.findall(text)) > in_code:
            return _fenced(text, "markdown")
    return text if tokens[-1].type == "hr" else f"{text}\n{tokens[-1].markup}"
