"""Writing an export: to text in pieces, or to a file."""

import os
from collections.abc import Iterable, Iterator

import orjson

from codex_browser.display import short_id
from codex_browser.errors import BrowserError
from codex_browser.export import contract
from codex_browser.export.document import Document
from codex_browser.export.secrets import masked
from codex_browser.storage import create_file, replace_file, slug

FORMATS = ("md", "html", "json")


class FileInTheWayError(BrowserError):
    """The caller can ask whether to overwrite it."""


def render(document: Document, format_name: str) -> Iterator[str]:
    if format_name == "json":
        return as_json(document, with_entries=True)
    from codex_browser.export import markdown, page

    return markdown.markdown(document) if format_name == "md" else page.page(document)


def as_json(document: Document, with_entries: bool = False) -> Iterator[str]:
    """A turn at a time, so that no session is too large."""
    goal = document.transcript.goal
    goal = masked(goal) if document.masking else goal
    head = contract.summary(document.session) | {
        "goal": goal and goal._asdict(),
        "context": contract.context(document.turns),
        "masked": document.masking,
    }
    yield orjson.dumps(head).decode().removesuffix("}") + ',"turns":['
    for position, (turn, entries) in enumerate(document.read()):
        more = {"entries": list(map(contract.entry, entries))} if with_entries else {}
        yield (
            "," * bool(position) + "\n" + orjson.dumps(contract.turn(turn, entries) | more).decode()
        )
    yield "\n]}\n"


def file_stem(document: Document) -> str:
    return f"{slug(document.session.title, 'session')}-{short_id(document.session.id)}"


def save(pieces: Iterable[str], path: str, overwrite: bool = False) -> str:
    path = os.path.abspath(os.path.expanduser(path))
    try:
        (replace_file if overwrite else create_file)(path, map(str.encode, pieces))
    except FileExistsError:
        raise FileInTheWayError(f"{path} already exists.") from None
    except OSError as error:
        raise BrowserError(f"Cannot write {path}: {error.strerror}.") from error
    return path
