"""A session as one HTML page. It has no script, and its policy lets nothing load."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from codex_browser import wording
from codex_browser.display import visible
from codex_browser.export.document import Document
from codex_browser.model import Agent, Notice, ToolCall, Turn
from codex_browser.model.checks import status_of


@dataclass(frozen=True)
class _Bar:
    turn: int
    tokens: int
    left: int
    compacted: bool


class _Markdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default")  # which shows HTML as text
        self.disable("image")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


def page(document: Document) -> Iterator[str]:
    environment = Environment(
        loader=PackageLoader("codex_browser.export"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    renderer = _Markdown()
    environment.filters["markdown"] = lambda text: renderer.render(visible(text))
    environment.tests["call"] = lambda entry: isinstance(entry, ToolCall)
    environment.tests["notice"] = lambda entry: isinstance(entry, Notice)
    template = environment.get_template("page.html")
    bars = list(_bars(document.transcript.agent, document.turns))
    return map(
        visible,
        template.generate(document=document, bars=bars, wording=wording, status_of=status_of),
    )


def _bars(agent: Agent, turns: Sequence[Turn]) -> Iterator[_Bar]:
    for turn in turns:
        if reading := turn.reading:
            left = agent.context_left(reading.tokens, reading.window)
            if left is not None:
                yield _Bar(turn.number, reading.tokens or 0, left, bool(turn.compactions))
