"""One of an agent's JSON files. A change is spliced into its text, so all the rest stays as it is.

Removing an item takes out just the characters that adding it put in.
"""

import json
import os
import re
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.sources.config_edits import (
    WHOLE_FILE,
    Edit,
    newline_of,
    noted_blanks,
    read_exactly,
)
from codex_browser.sources.json_values import Json

Keys = Sequence[str | int]  # the way from the top of the file to a value

_STRING = r'"(?:[^"\\]|\\.)*"'
_COMMENT = re.compile(_STRING + r"|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")
_SEPARATORS = re.compile(r"[\s,:]*")
_COMMA = re.compile(r"\s*,")
_REST_OF_LINE = re.compile(r"[ \t]*\r?\n")
_BLANK_FILE = re.compile(r"\ufeff?\s*(\{\s*\})?\s*")
_DECODER = json.JSONDecoder()


class _Span(Struct, frozen=True):
    """Where an item of an object or a list is in the text."""

    key: str | int
    start: int  # of its name, if it has one
    value_start: int
    end: int


class JsonFile:
    """A JSON file being edited. `set`, `append` and `remove` change a draft; `edit` returns it."""

    value: Json

    def __init__(self, path: str, agent: str, comments: bool = False) -> None:
        """Read the file. With `comments`, the agent accepts those and trailing commas."""
        self._path = path
        self._agent = agent
        self._allows_comments = comments
        self._before = read_exactly(path)
        self._blanks: dict[str, str] | None = None  # read at the first change
        text = self._before or ""
        self._newline = newline_of(text)
        if _BLANK_FILE.fullmatch(text):
            text = "{}" + self._newline
        try:
            self._load(text)
        except (ValueError, RecursionError) as error:
            raise BrowserError(f"Cannot read {path}, so it is left alone: {error}") from error
        if not isinstance(self.value, dict):
            raise self.unexpected()
        self._original = self.value

    def unexpected(self) -> BrowserError:
        return BrowserError(
            f"{self._path} is not laid out as {self._agent} expects, so it is left alone."
        )

    def set(self, keys: Keys, value: object) -> None:
        """Give a name a value, and create the objects on the way to it."""
        span = self._find(keys)
        if span is None:
            self._add(keys[:-1], str(keys[-1]), value)
        elif _DECODER.raw_decode(self._plain, span.value_start)[0] != value:
            text = self._render(value, self._indent_before(span.start))
            self._splice(span.value_start, span.end, text)

    def append(self, keys: Keys, value: object) -> None:
        """Add to the end of a list, and create it if it is missing."""
        self._add(keys, None, value)

    def remove(self, keys: Keys) -> None:
        """Take an item out, with each object or list above it that was only made to hold it."""
        container = self._find(keys[:-1])
        span = self._find(keys)
        if container is None or span is None:
            return
        self._cut(span, self._items(container))
        self._drop_if_blank(keys[:-1])

    def edit(self) -> Edit:
        blanks = self._noted()
        if self.value == self._original:
            return Edit(self._path, self._before, self._before, blanks=blanks)
        after: str | None = self._text
        if _BLANK_FILE.fullmatch(self._text):
            if WHOLE_FILE in blanks:
                after = blanks.pop(WHOLE_FILE)
            elif not os.path.islink(self._path):
                after = None
        elif self._before is not None and _BLANK_FILE.fullmatch(self._before):
            blanks[WHOLE_FILE] = self._before
        return Edit(self._path, self._before, after, blanks=blanks)

    # Finding

    def _load(self, text: str) -> None:
        """Keep two more forms of the text, in which every character has the same position."""
        self._text = text
        self._uncommented = re.sub("^\ufeff", " ", text)
        self._plain = self._uncommented
        if self._allows_comments:
            self._uncommented = _COMMENT.sub(_spaces_unless_string, self._uncommented)
            self._plain = _TRAILING_COMMA.sub(_spaces_unless_string, self._uncommented)
        self.value = json.loads(self._plain)

    def _find(self, keys: Keys) -> _Span | None:
        start = self._skip(0)
        span = _Span(WHOLE_FILE, start, start, len(self._plain.rstrip()))
        for key in keys:
            if self._plain[span.value_start] != ("{" if isinstance(key, str) else "["):
                raise self.unexpected()
            named = [item for item in self._items(span) if item.key == key]
            if not named:
                return None
            span = named[-1]  # of a name that is given twice, the last counts
        return span

    def _items(self, container: _Span) -> list[_Span]:
        is_object = self._plain[container.value_start] == "{"
        items: list[_Span] = []
        start = self._skip(container.value_start + 1)
        while start < container.end - 1:
            key: str | int = len(items)
            value_start = start
            if is_object:
                key, key_end = _DECODER.raw_decode(self._plain, start)
                value_start = self._skip(key_end)
            _, end = _DECODER.raw_decode(self._plain, value_start)
            items.append(_Span(key, start, value_start, end))
            start = self._skip(end)
        return items

    def _skip(self, position: int) -> int:
        match = _SEPARATORS.match(self._plain, position)
        return match.end() if match else position

    def _comma_after(self, item: _Span) -> int | None:
        match = _COMMA.match(self._uncommented, item.end)
        return match.end() - 1 if match else None

    def _line_before(self, position: int) -> str:
        return self._text[self._text.rfind("\n", 0, position) + 1 : position]

    def _indent_before(self, position: int) -> str | None:
        """Return the white space before a position, or None if its line has more before it."""
        before = self._line_before(position)
        return None if before.strip() else before

    def _line_indent(self, position: int) -> str:
        before = self._line_before(position)
        return before.removesuffix(before.lstrip(" \t"))

    def _indent_step(self) -> str:
        match = re.search(r'\n([ \t]+)"', self._text)
        return match[1] if match else "  "

    def _ends_in_line_comment(self, position: int) -> bool:
        comments = (match for match in _COMMENT.finditer(self._text) if match[0].startswith("//"))
        return any(match.start() < position <= match.end() for match in comments)

    # Changing

    def _add(self, keys: Keys, name: str | None, value: object) -> None:
        """Add a last item: to an object if it has a `name`, and otherwise to a list."""
        container = self._find(keys)
        if container is None:
            self._noted().pop(_place(keys), None)
            self.set(keys, [value] if name is None else {name: value})
            return
        if self._plain[container.value_start] != ("[" if name is None else "{"):
            raise self.unexpected()
        label = "" if name is None else f"{json.dumps(name)}: "
        if self._is_blank(container):
            self._fill(keys, container, label, value)
            return

        items = self._items(container)
        position = len(self._text[: container.end - 1].rstrip())  # after any comment
        indent = self._indent_before(items[-1].start) if items else None
        if indent is None and self._ends_in_line_comment(position):
            indent = self._line_indent(container.start) + self._indent_step()
        gap = " " if indent is None else self._newline + indent
        added = gap + label + self._render(value, indent)
        if not items:
            self._splice(position, position, added)
        elif self._comma_after(items[-1]):
            self._splice(position, position, f"{added},")
        else:
            between = self._text[items[-1].end : position]
            self._splice(items[-1].end, position, f",{between}{added}")

    def _fill(self, keys: Keys, container: _Span, label: str, value: object) -> None:
        if keys:
            self._noted()[_place(keys)] = self._text[container.value_start : container.end]
        outer = self._line_indent(container.start)
        inner = outer + self._indent_step()
        lines = ["", inner + label + self._render(value, inner), outer]
        self._splice(container.value_start + 1, container.end - 1, self._newline.join(lines))

    def _cut(self, item: _Span, items: Sequence[_Span]) -> None:
        """Take out an item, the white space before it, and one comma."""
        comma = self._comma_after(item)
        start = len(self._text[: item.start].rstrip())
        rest = self._text[item.end :]
        if comma:
            rest = self._text[item.end : comma] + self._text[comma + 1 :]
        if self._ends_in_line_comment(start) and not _REST_OF_LINE.match(rest):
            start = item.start  # or what follows would become part of that comment
        first = self._text[:start]
        if not comma and len(items) > 1 and (earlier := self._comma_after(items[-2])):
            first = first[:earlier] + first[earlier + 1 :]
        self._load(first + rest)

    def _drop_if_blank(self, keys: Keys) -> None:
        container = self._find(keys)
        if not (keys and container and self._is_blank(container)):
            return
        if blank := self._noted().pop(_place(keys), None):
            self._splice(container.value_start, container.end, blank)
        else:
            self.remove(keys)

    def _is_blank(self, container: _Span) -> bool:
        """Return whether it has neither an item nor a comment."""
        return not self._text[container.value_start + 1 : container.end - 1].strip()

    def _render(self, value: object, indent: str | None) -> str:
        """Lay a value out in the file's own indentation, or in one line if `indent` is None."""
        if indent is None:
            return json.dumps(value, ensure_ascii=False)
        text = json.dumps(value, indent=self._indent_step(), ensure_ascii=False)
        return text.replace("\n", self._newline + indent)

    def _splice(self, start: int, end: int, text: str) -> None:
        self._load(self._text[:start] + text + self._text[end:])

    def _noted(self) -> dict[str, str]:
        if self._blanks is None:
            self._blanks = noted_blanks(self._path)
        return self._blanks


def _place(keys: Keys) -> str:
    return "/".join(map(str, keys))


def _spaces_unless_string(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith('"') else " " * len(match[0])
