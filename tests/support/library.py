"""The index of a scratch home, in this process."""

from codex_browser.catalogue import sync
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope, ScopeRequest, find_scope


def unindexed(path=None):
    return Browser(find_scope(ScopeRequest(home=path and str(path))))


def indexed(path=None, rebuild=False):
    """A Browser on one home: the scratch CODEX_HOME, unless another is named."""
    browser = unindexed(path)
    browser.update(rebuild)
    return browser


def indexed_homes(*homes):
    browser = Browser(Scope(homes))
    browser.update()
    return browser


def is_current(browser):
    source = browser.home.source
    return sync.is_current(source.home, source.units())


def found(browser, query):
    """The titles of the results, best first."""
    return [session.title for session in browser.searcher.search(query).results()]


def transcript_of(browser, reference):
    return browser.transcript(browser.resolve(reference))
