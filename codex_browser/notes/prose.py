"""Taking Markdown apart into sentences, so that it can be quoted and cut without breaking one."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from codex_browser.base.display import one_line, visible

GAP = "[…]"
# Of a longer text, the two ends are read. Its middle is most likely pasted.
_READ_CHARACTERS = 20_000
_LONGEST_SENTENCE = 800
_CODE_BLOCK = re.compile(r"(?ms)^[ \t]*(`{3,}|~{3,})[^\n`]*\n(.*?)(?:^[ \t]*\1[`~]*[ \t]*$|\Z)")
_ITEM = re.compile(r"([-*+•]|\d{1,2}[.)])\s+")
_HEADING = re.compile(r"#{1,6}\s+(.+)|\*\*([^*]{1,60}?):?\*\*:?|(.{1,60})[:：]")
_TABLE_RULE = re.compile(r"[|\s:-]+")
_BOLD = re.compile(r"(`[^`]*`)|\*\*(?=\S)([^*]+)\*\*")
_CODE_OR_END = re.compile(
    r"`[^`\n]*`|\b(?:e\.g|i\.e|vs|cf|approx)\.|(?P<end>[.!?][\"”’')]*\s+|[。！？]+\s*)"
)
_ENDED = re.compile(r"[.!?:;,…。！？：][\"”’')\]]*$")
# A rule or a paragraph that was wrapped by hand goes on in lower case after a long line.
_WRAPPED = re.compile(r"(?m)^([^\n]{50,}[\w,])\n[ \t]*(?=[a-z(])")


class Sentence(Struct, frozen=True):
    text: str
    line: int
    under: str = ""  # the heading or lead-in that it follows
    is_heading: bool = False
    is_item: bool = False  # of a list
    is_row: bool = False  # of a table

    @property
    def is_question(self) -> bool:
        return self.text.endswith(("?", "？"))


def sentences(markdown: str) -> list[Sentence]:
    """A block of code stays only if it is one line, as a command is."""
    text = _CODE_BLOCK.sub(_inline, visible(markdown))
    if len(text) > _READ_CHARACTERS:
        half = _READ_CHARACTERS // 2
        text = f"{text[:half]}{GAP}\n{GAP}{text[-half:]}"
    found: list[Sentence] = []
    columns: list[str] = []
    under, after_item = "", False
    for number, raw in enumerate(_WRAPPED.sub(r"\1 ", text).split("\n")):
        line = raw.strip().removeprefix("> ")
        if _TABLE_RULE.fullmatch(line) or not line:
            continue
        if line.startswith("|"):
            cells = [cell.strip() for cell in _plain(line).strip("|").split("|")]
            if columns:
                row = "; ".join(f"{n}: {cell}" for n, cell in zip(columns, cells, strict=False))
                found.append(Sentence(one_line(row, _LONGEST_SENTENCE), number, under, is_row=True))
            columns = columns or cells
            continue
        columns, item = [], _ITEM.match(line)
        if not item and (heading := _HEADING.fullmatch(line)):
            under, after_item = _plain(next(filter(None, heading.groups()))).rstrip(":"), False
            found.append(Sentence(f"{under}:", number, is_heading=True))
            continue
        if after_item and not item and not raw[0].isspace():
            under = ""  # the list that it led into is over
        after_item = bool(item)
        parts = _split(_plain(line[item.end() :] if item else line))
        found += (Sentence(part, number, under, is_item=bool(item)) for part in parts)
    return found


def _inline(block: re.Match[str]) -> str:
    code = block[2].strip()
    return GAP if "\n" in code or not code else f"`{code}`"


def _plain(line: str) -> str:
    return _BOLD.sub(lambda found: found[1] or found[2], line)


def _split(line: str) -> Iterator[str]:
    ends = [found.end() for found in _CODE_OR_END.finditer(line) if found["end"]]
    for start, end in zip([0, *ends], [*ends, len(line)], strict=True):
        if part := one_line(line[start:end], _LONGEST_SENTENCE):
            yield part


def joined(parts: Sequence[Sentence]) -> str:
    """On one line, where a semicolon stands for the end of a line that has no mark of its own."""
    words = [part.text if _ENDED.search(part.text) else f"{part.text};" for part in parts[:-1]]
    return " ".join([*words, *(part.text for part in parts[-1:])])


def words_of(text: str) -> str:
    """Return a text's words in lower case, with a space before and after each."""
    words = re.findall(r"\w+", text.casefold())
    return f" {' '.join(words)} "


def shortened(parts: Sequence[Sentence], room: int) -> str:
    """Whole sentences in about so many bytes. Most are from the start, some from the end."""
    if len((whole := joined(parts)).encode()) <= room:
        return whole
    prose = [part for part in parts if not part.is_row] or list(parts)
    head = _first(prose, room * 2 // 3) or prose[:1]
    rest = prose[len(head) :]
    tail = _first(rest[::-1], room - len(joined(head).encode()))[::-1]
    is_whole = len(head) + len(tail) == len(parts)
    return " ".join(filter(None, [joined(head), "" if is_whole else GAP, joined(tail)]))


def _first(parts: Sequence[Sentence], room: int) -> list[Sentence]:
    kept = []
    for part in parts:
        if (room := room - len(part.text.encode()) - 1) < 0:
            break
        kept.append(part)
    return kept
