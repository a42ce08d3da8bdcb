"""The citation markup that Codex's own apps draw as links, as plain text."""

import re

_MARKUP = re.compile(
    r"(?P<code>```.*?```|`[^`\n]*`)"
    r'|:{1,2}codex-file-citation\{(?P<attributes>(?:"[^"\n]*"|[^"{}\n])*+)\}'
    r"|【F:(?P<path>[^†【】\n]+)†L(?P<first>\d+)(?:-L(?P<last>\d+))?】"
    "|\ue200(?P<widget>[^\ue200\ue201]*)\ue201",
    re.DOTALL,
)
_ATTRIBUTE = re.compile(r'\b(\w+)="([^"]*)"')


def readable(answer: str) -> str:
    """Markup that is quoted as code stays as it is."""
    if ":codex-file-citation{" in answer or "\ue200" in answer or "【F:" in answer:
        return _MARKUP.sub(_plain, answer)
    return answer


def _plain(found: re.Match[str]) -> str:
    if found["path"]:
        return _file(found["path"], found["first"], found["last"])
    if found["widget"] is not None:
        kind, *values = found["widget"].split("\ue202")
        # A citation's values, such as turn1view0, mean something only to the search service.
        return "[source]" if kind.endswith("cite") else f"[{' '.join([kind, *values])}]"
    attributes = dict(_ATTRIBUTE.findall(found["attributes"] or ""))
    if "path" not in attributes:
        return found[0]
    attributes.pop("purpose", None)
    lines = attributes.pop("line_range_start", None), attributes.pop("line_range_end", None)
    file = _file(attributes.pop("path"), *lines)
    details = ", ".join(f"{name} {value}" for name, value in attributes.items())
    return f"{file} ({details})" if details else file


def _file(path: str, first: str | None, last: str | None) -> str:
    if not first:
        return f"`{path}`"
    return f"`{path}:{first}`" if last in (None, first) else f"`{path}:{first}-{last}`"
