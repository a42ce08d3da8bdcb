"""A message, a notice or a tool call as blocks."""

from rich.console import Console
from rich.text import Text

from codex_browser.base.display import local_time, one_line
from codex_browser.model import Agent, Message, Notice, ToolCall, Turn, count_lines, wording
from codex_browser.model.checks import status_of
from codex_browser.ui.draw.code import code_blocks, output_blocks
from codex_browser.ui.draw.diff import diff_blocks
from codex_browser.ui.draw.text import Block, counts, joined, paragraphs, plain, row, rule

_SPEAKER_STYLES = {"prompt": "heading", "steer": "heading", "answer": "bold", "proposal": "bold"}
_NOTICE_STYLES = {"compaction": "violet", "error": "bad", "goal": "accent", "review": "accent"}
_MARK_STYLES = {"failed": "bad", "interrupted": "warning", "unfinished": "warning"}


def turn_rule(turn: Turn) -> Block:
    when = [local_time(turn.started_at, "%-d %b %H:%M")] if turn.started_at else []
    labels = "".join(f" · {label}" for label in wording.turn_labels(turn))
    facts = " · ".join([f"Turn {turn.number}", *when])
    return rule(joined((facts, "muted"), (labels, "bad" if turn.status == "failed" else "warning")))


def dimmed(block: Block) -> Block:
    def draw(console: Console, width: int) -> list[Text]:
        return [Text.assemble(line, style="dim") for line in block.draw(console, width)]

    return block._replace(draw=draw)


def message_blocks(message: Message, agent: Agent, value: object) -> list[Block]:
    from codex_browser.ui.draw.markdown import markdown_blocks  # the first paint has no Markdown

    role = message.role
    if role == "reasoning":
        return markdown_blocks(message.text, value, style="thought")
    speaker = plain(wording.speaker(role, agent), _SPEAKER_STYLES.get(role, "muted"))
    blocks = [row(speaker, value=value)]
    if role in ("answer", "proposal"):
        return blocks + markdown_blocks(message.text, value)
    blocks += paragraphs(message.text, "muted" if role == "context" else "", 2, value)
    return blocks + [row(plain(f"  [{image}]", "muted"), value=value) for image in message.images]


def notice_blocks(notice: Notice, value: object, opened: bool) -> list[Block]:
    style = _NOTICE_STYLES.get(notice.kind, "warning")
    opened = opened or notice.kind in ("error", "goal", "review")
    preview = "" if opened else f"  {one_line(notice.text)}"
    head = row(
        joined((f"◆ {wording.notice_title(notice)}", style), (preview, "muted")), value=value
    )
    return [head, *paragraphs(notice.text if opened else "", "", 2, value)]


def call_blocks(
    call: ToolCall, cwd: str | None, value: object, opened: bool, quiet: bool
) -> list[Block]:
    title, style = wording.call_title(call, cwd), _MARK_STYLES.get(status_of(call), "muted")
    outcome: Text = plain(wording.call_outcome(call), style)
    if call.kind == "patch" and call.status == "ok":
        outcome = counts(*count_lines("\n".join(change.hunks for change in call.changes)))
    mark = f"{'    ' if call.nested else '  '}{wording.call_mark(call)} "
    blocks = [
        row(joined((mark, style), (title, "muted" if quiet and not opened else "")), outcome, value)
    ]
    for step in call.steps:
        done, sign = step.status == "completed", wording.STEP_MARKS.get(step.status, "○")
        blocks += paragraphs(f"{sign} {step.text}", "muted" if done else "", 4, value)
    return blocks + _details(call, cwd, value) if opened else blocks


def _details(call: ToolCall, cwd: str | None, value: object) -> list[Block]:
    is_long = call.kind != "patch" and (len(call.title) > 40 or "\n" in call.title)
    prompt = "$ " if call.kind == "command" else ""
    blocks = code_blocks(prompt + call.title, "sh", value) if is_long else []
    blocks += code_blocks(call.input, "js" if call.kind == "script" else "", value)
    for change in call.changes:
        if len(call.changes) > 1 or call.kind != "patch":
            name = one_line(wording.change_title(change, cwd))
            blocks.append(row(plain(f"  {name}", "bold"), value=value))
        blocks += diff_blocks(change.hunks, change.path, value)
    if not (call.kind in ("patch", "plan") and call.status == "ok"):
        nothing = row(joined(("  │ ", "line"), ("no output", "thought")), value=value)
        blocks += output_blocks(call.output, value) or [nothing]
    return blocks
