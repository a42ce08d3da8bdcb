"""From a command's options to the homes that it covers, brought up to date."""

import gc
import sys
from argparse import Namespace
from collections.abc import Sequence

from codex_browser.base.display import plural
from codex_browser.catalogue.library import Library
from codex_browser.cli import terminal
from codex_browser.manage.erasure import finish_erasures
from codex_browser.model import Home, Transcript
from codex_browser.service.browser import Browser, Observer
from codex_browser.service.scope import Scope, ScopeRequest, find_default_scope, find_scope

# A command needs its sessions until it ends, so it should not look through them for garbage.
_OBJECTS_BEFORE_COLLECTING = 500_000


class TerminalObserver(Observer):
    def indexed(self, library: Library) -> None:
        if sys.stderr.isatty() and library.refresh():
            total = len(library.sessions)
            terminal.status(f"Indexed {total - library.unread:,} of {total:,}…")

    def waiting(self) -> None:
        terminal.status("Waiting for another codex-browser to finish indexing…")

    def warn(self, message: str) -> None:
        terminal.status("")
        terminal.note(message)


def request_of(args: Namespace) -> ScopeRequest:
    return ScopeRequest(args.home, args.add_home or (), args.agent, args.codex)


def scope_of(args: Namespace) -> Scope:
    return find_scope(request_of(args))


def default_scope_of(args: Namespace) -> Scope:
    return find_default_scope(request_of(args))


def unindexed_browser(args: Namespace, scope: Scope | None = None) -> Browser:
    """Open the homes without reading their sessions: all of them, unless `scope` is given."""
    scope = scope or scope_of(args)
    browser = Browser(scope, TerminalObserver())
    terminal.note(*scope.problems, *finish_erasures(browser))
    return browser


def open_browser(args: Namespace, scope: Scope | None = None) -> Browser:
    """Open the homes and bring their index up to date."""
    gc.set_threshold(_OBJECTS_BEFORE_COLLECTING)
    browser = unindexed_browser(args, scope)
    update(browser)
    note_unreadable(browser)
    return browser


def note_unreadable(browser: Browser) -> None:
    if gaps := browser.library.unreadable:
        count = plural(len(gaps), "part")
        terminal.note(f"{count} of the home could not be read: see `doctor`.", f"  {gaps[0]}")


def note_troubled(browser: Browser) -> None:
    if troubled := sum(bool(session.problem) for session in browser.sessions.values()):
        terminal.note(f"{plural(troubled, 'session')} could not be read whole: see `doctor`.")


def update(browser: Browser, rebuild: bool = False) -> None:
    try:
        browser.update(rebuild)
    finally:
        terminal.status("")


def open_session(args: Namespace) -> tuple[Browser, Transcript]:
    browser = open_browser(args)
    return browser, browser.transcript(browser.resolve(args.id))


def note_left_out(homes: Sequence[Home], advice: str) -> None:
    """Name the homes that a command did not cover, if there are any."""
    if homes:
        names = ", ".join(f"{home.agent.title} in {home.path}" for home in homes)
        terminal.note(f"Left out: {names}. {advice}")
