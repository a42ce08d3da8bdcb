"""A session as one HTML page. It has no script, and its policy lets nothing load."""

from collections.abc import Iterator

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt

from codex_browser.base.display import visible
from codex_browser.export.document import Document, NetChange, opening_of
from codex_browser.masking.secrets import masked
from codex_browser.model import Notice, ToolCall, wording
from codex_browser.model.checks import status_of


class _Markdown(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default")  # which shows HTML as text
        self.disable("image")

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("https://", "http://"))


def page(document: Document, net: NetChange) -> Iterator[str]:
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
    pieces = template.generate(
        document=document,
        opening=opening_of(document),
        net=masked(net) if document.masking else net,
        wording=wording,
        status_of=status_of,
    )
    return map(visible, pieces)
