"""The index of a scratch home, in this process."""

from codex_browser.index.library import Library
from codex_browser.index.sync import update
from codex_browser.index.transcript import load_transcript
from codex_browser.sources.codex.home import locate_home


def indexed(path=None, **options):
    library = Library(locate_home(path and str(path)))
    update(library.home, **options)
    library.refresh()
    return library


def found(library, query):
    """The titles of the results, best first."""
    return [session.title for session in library.search(query).results()]


def transcript_of(library, reference):
    return load_transcript(library.home, library.resolve(reference))
