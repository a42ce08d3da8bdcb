"""Highlighted code, and what commands printed."""

import re
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from pygments.token import Token
from rich.ansi import AnsiDecoder
from rich.console import Console
from rich.text import Text

from codex_browser.base.display import as_printed, visible, without_codes
from codex_browser.ui.draw.blocks import Block, chunks, folded, joined

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_STYLES = {
    Token.Keyword: "keyword", Token.Operator.Word: "keyword", Token.String: "string",
    Token.Number: "number", Token.Comment: "comment", Token.Name.Function: "name",
    Token.Name.Class: "name", Token.Name.Tag: "name", Token.Name.Builtin: "builtin",
    Token.Name.Decorator: "builtin", Token.Generic.Inserted: "good", Token.Generic.Deleted: "bad",
    Token.Generic.Heading: "bold", Token.Generic.Subheading: "bold",
}  # fmt: skip
_ALIASES = {"yml": "yaml", "h": "c", "hpp": "cpp", "cc": "cpp", "kt": "kotlin", "mjs": "js"}


@lru_cache(100)
def _lexer(language: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name  # the list is painted without it
    from pygments.util import ClassNotFound

    try:
        return get_lexer_by_name(_ALIASES.get(language, language), stripnl=False, ensurenl=False)
    except ClassNotFound:
        return None


def highlighted(code: str, language: str) -> list[Text]:
    """Return the lines of some code, with its syntax coloured."""
    code = visible(code.replace("\u2028", " ").replace("\u2029", " ")).expandtabs(4)
    text = Text(code)
    if language and len(code) < 20_000 and (lexer := _lexer(language.lower())):
        for start, token, piece in lexer.get_tokens_unprocessed(code):
            kinds = [kind for kind in token.split() if kind in _STYLES]
            if kinds:  # the last is the most specific
                text.stylize(_STYLES[kinds[-1]], start, start + len(piece))
    return list(text.split("\n", allow_blank=True))


def _barred(lines: list[Text], width: int) -> list[Text]:
    """Set lines off with a bar on their left."""
    barred = []
    for line in lines:
        barred += [joined(("  │ ", "line"), part) for part in folded(line, width - 4)]
    return barred


def code_blocks(code: str, language: str, value: object) -> list[Block]:
    def draw(chunk: str, _: Console, width: int) -> list[Text]:
        return _barred(highlighted(chunk, language), width)

    return [Block(partial(draw, chunk), value, chunk) for chunk in chunks(code)]


def output_blocks(output: str, value: object) -> list[Block]:
    """Draw a command's output with its colours, and no other terminal control."""

    def draw(chunk: str, _: Console, width: int) -> list[Text]:
        decoder = AnsiDecoder()
        lines = []
        for line in re.split("[\n\u2028\u2029]", chunk):
            lines.append(decoder.decode_line(as_printed(line)))
            lines[-1].expand_tabs(8)
        return _barred(lines, width)

    return [Block(partial(draw, chunk), value, without_codes(chunk)) for chunk in chunks(output)]
