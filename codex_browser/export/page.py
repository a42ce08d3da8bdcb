"""A session as one HTML page. It has no script, and its policy lets nothing load."""

import html
from collections.abc import Iterator, Sequence
from importlib import resources

from markdown_it import MarkdownIt

from codex_browser.display import visible
from codex_browser.export import contract, wording
from codex_browser.export.document import Document
from codex_browser.model import Entry, Message, Notice, ToolCall, Turn

_POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"


class _Markdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default")  # which shows HTML as text
        self.disable("image")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


def _text(text: str) -> str:
    return html.escape(visible(text))


def page(document: Document) -> Iterator[str]:
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    title, renderer = _text(document.session.title), _Markdown()
    yield (
        '<!doctype html>\n<html>\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta http-equiv="x-dns-prefetch-control" content="off">\n'
        '<meta name="referrer" content="no-referrer">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>\n{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n"
        f'<div class="muted">{_text(" · ".join(document.facts))}</div>\n{_chart(document.turns)}\n'
    )
    for turn, entries in document.read():
        heading = " · ".join([f"Turn {turn.number}", *wording.turn_labels(turn)])
        yield f'<section class="turn{" undone" * turn.undone}" id="turn-{turn.number}">\n'
        yield f"<h2>{heading}</h2>\n"
        yield from (f"{_entry(entry, turn.passages[0].cwd, renderer)}\n" for entry in entries)
        yield "</section>\n"
    yield f"<footer>{document.footnote}</footer>\n</body>\n</html>\n"


def _chart(turns: Sequence[Turn]) -> str:
    points = [point for point in contract.context(turns) if point["left"] is not None]
    compacted = {turn.number for turn in turns if turn.compactions}
    bars = "".join(
        f'<a href="#turn-{p["turn"]}"><rect x="{10 * x + 1}" y="{min(p["left"], 98)}" width="8" '
        f'height="100" class="{"compacted" * (p["turn"] in compacted)}">'
        f"<title>Turn {p['turn']}: {p['tokens']:,} tokens, {p['left']}% left</title></rect></a>"
        for x, p in enumerate(points)
    )
    box = f'viewBox="0 0 {10 * max(len(points), 20)} 100" preserveAspectRatio="none"'
    caption = "Context used after each turn" + ". Red turns were compacted." * bool(compacted)
    figure = f"<figure><svg {box}>{bars}</svg><figcaption>{caption}</figcaption></figure>"
    return figure if bars else ""


def _entry(entry: Entry, cwd: str | None, renderer: MarkdownIt) -> str:
    if isinstance(entry, ToolCall):
        return _call(entry, cwd)
    if isinstance(entry, Notice):
        return _folded(f"<em>{wording.notice_title(entry)}</em>", _pre(entry.text))
    return _message(entry, renderer)


def _message(message: Message, renderer: MarkdownIt) -> str:
    speaker = wording.SPEAKERS[message.role]
    if message.role == "context":
        return _folded(speaker, _pre(message.text))
    if message.role in ("prompt", "steer"):
        body = f'<div class="typed">{_text(message.text)}</div>'
    else:
        body = renderer.render(visible(message.text))
    if message.role == "reasoning":
        return _folded(speaker, body)
    body += "".join(f'<div class="muted">[{_text(image)}]</div>' for image in message.images)
    return f'<div class="{message.role}"><div class="speaker">{speaker}</div>{body}</div>'


def _call(call: ToolCall, cwd: str | None) -> str:
    title = wording.call_title(call, cwd)
    body = _pre(call.title if call.kind == "command" and title != call.title else "")
    body += _pre(call.input)
    body += _pre("\n".join(f"{wording.STEP_MARKS.get(s.status, '○')} {s.text}" for s in call.steps))
    for change in call.changes:
        lines = "".join(map(_diff_line, change.hunks.removesuffix("\n").split("\n")))
        body += f"<pre><b>{_text(wording.change_title(change, cwd))}</b>\n{lines}</pre>"
    if not (call.kind in ("patch", "plan") and call.status == "ok"):
        body += _pre(wording.plain_output(call.output))
    outcome = f'<span class="muted">{wording.call_outcome(call)}</span>'
    return _folded(f"{outcome}{wording.call_mark(call)} {_text(title)}", body, call.status)


def _diff_line(line: str) -> str:
    tag = {"+": "ins", "-": "del"}.get(line[:1])
    return f"<{tag}>{_text(line)}</{tag}>" if tag else f"{_text(line)}\n"


def _pre(text: str) -> str:
    return f"<pre>{_text(text)}</pre>" if text else ""


def _folded(summary: str, body: str, kind: str = "") -> str:
    return f'<details class="{kind}"><summary>{summary}</summary>{body}</details>'
