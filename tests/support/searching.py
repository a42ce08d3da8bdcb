"""An indexed home of the in-memory source, to search in."""

from codex_browser.catalogue.library import Library
from codex_browser.catalogue.sync import Sync
from codex_browser.model import FileChange, ToolCall
from codex_browser.search.searcher import Searcher
from codex_browser.search.shard_writer import TantivyIndex


def ran(command, output=""):
    return ToolCall("command", command, "ok", output=output)


def patched(path, text="x\n"):
    return ToolCall("patch", path, "ok", changes=[FileChange(path, "A", text)])


def searcher_of(*sources):
    for source in sources:
        Sync(source, TantivyIndex()).update()
    library = Library(sources)
    library.refresh(timeout=60)
    assert not library.failures
    return Searcher(library)


def found(searcher, query):
    return [session.id for session in searcher.search(query).results()]


def recalled(searcher, question):
    return [each.session.id for each in searcher.recall(question)]
