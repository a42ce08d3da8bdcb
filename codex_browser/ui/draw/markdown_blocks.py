"""Markdown, drawn by Rich a chunk at a time."""

import re
from copy import copy
from functools import partial
from itertools import dropwhile
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.table import Table
from rich.text import Text

from codex_browser.base.display import visible
from codex_browser.ui.draw.blocks import Block, chunks, folded, plain
from codex_browser.ui.draw.code_blocks import highlighted

# Rich's own parser takes `<div>` and `List<T>` for HTML, and drops them.
_PARSER = MarkdownIt("js-default", {"maxNesting": 20}).disable("image")


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Code(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for line in highlighted(self.text.plain.rstrip("\n"), self.lexer_name):
            for part in folded(line, options.max_width - 2):
                padded = Text(" ", "surface", no_wrap=True) + part
                padded.truncate(options.max_width, pad=True)
                yield padded


class _Table(TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "heading_open": _Heading,
        "table_open": _Table,
        "fence": _Code,
        "code_block": _Code,
    }


_BLANK = _Markdown("", hyperlinks=False)


def _parsed(source: str) -> Markdown:
    markdown = copy(_BLANK)  # a new one would first build a parser, which takes longer than parsing
    markdown.parsed = _PARSER.parse(source)
    return markdown


def code_in(text: str) -> list[str]:
    """Return a text's code blocks, or its inline code if it has none."""
    blocks = []
    inline = []
    for token in _PARSER.parse(text):
        if token.type in ("fence", "code_block"):
            blocks.append(token.content.rstrip("\n"))
        for child in token.children or ():
            if child.type == "code_inline":
                inline.append(child.content)
    return [code for code in blocks or inline if code]


def markdown_blocks(text: str, value: object, indent: int = 2, style: str = "") -> list[Block]:
    def draw(source: str, console: Console, width: int) -> list[Text]:
        options = console.options.update(width=max(8, width - indent))
        lines = console.render_lines(_parsed(visible(source)), options, pad=False)
        drawn = []
        for line in lines:
            # An entity such as &#13; can put a control character back.
            pieces = [(visible(segment.text), segment.style or "") for segment in line]
            drawn.append(Text.assemble(" " * indent, *pieces, style=style))
        return list(dropwhile(lambda line: not line.plain.strip(), drawn)) or [plain("")]

    blocks = []
    fence = ""  # the line that opened a code block which goes on into the next chunk
    for chunk in chunks(text):
        blocks.append(Block(partial(draw, fence + chunk), value, chunk))
        for line in re.findall(r"(?m)^ {0,3}(?:```|~~~).*", chunk):
            if not fence:
                fence = f"{line}\n"
            elif line.strip().startswith(re.findall("[`~]+", fence)[0]):
                fence = ""
    return blocks
