"""An export as text, in pieces."""

from collections.abc import Iterator

import orjson

from codex_browser.display import short_id
from codex_browser.export import contract
from codex_browser.export.document import Document
from codex_browser.export.markdown import markdown
from codex_browser.export.secrets import masked
from codex_browser.storage import slug

FORMATS = ("md", "html", "json")


def render(document: Document, format_name: str) -> Iterator[str]:
    if format_name == "json":
        return as_json(document, with_entries=True)
    if format_name == "md":
        return markdown(document)
    from codex_browser.export.page import page  # only HTML needs Jinja2

    return page(document)


def as_json(document: Document, with_entries: bool = False) -> Iterator[str]:
    """A turn at a time, so that no session is too large."""
    goal = document.transcript.goal
    goal = masked(goal) if document.masking else goal
    head = contract.summary(document.session) | {
        "goal": contract.goal(goal),
        "context": contract.context(document.turns),
        "masked": document.masking,
    }
    yield orjson.dumps(head).decode().removesuffix("}") + ',"turns":['
    for position, (turn, entries) in enumerate(document.read()):
        more = {"entries": list(map(contract.entry, entries))} if with_entries else {}
        yield ",\n" if position else "\n"
        yield orjson.dumps(contract.turn(turn, entries) | more).decode()
    yield "\n]}\n"


def file_stem(document: Document) -> str:
    return f"{slug(document.session.title, 'session')}-{short_id(document.session.id)}"
