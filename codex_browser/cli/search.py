"""The list, search, recall and index commands."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence

from codex_browser.base import display
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import folder_bytes
from codex_browser.cli import arguments, homes
from codex_browser.cli.terminal import note, report
from codex_browser.model import Session, public_json
from codex_browser.model.tags import tag_words
from codex_browser.service import searching
from codex_browser.service.browser import Browser
from codex_browser.service.listing import latest_first
from codex_browser.service.scope import advice_when_empty


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("list", list_sessions, "list sessions, last active first")
    arguments.add_flag(parser, "--all", "add archived sessions and subagents")
    arguments.add_limit(parser, 0)

    parser = commands.add("search", search, "find sessions by anything said, run or changed")
    arguments.add_limit(parser, 50)
    arguments.add_query(parser, "QUERY", "words, phrases and filters")

    parser = commands.add("recall", recall, "find the sessions closest to a vague memory")
    arguments.add_limit(parser, 10)
    arguments.add_query(parser, "QUESTION", "in plain words, with any filters")

    parser = commands.add("index", index, "bring the index up to date")
    arguments.add_flag(parser, "--rebuild", "start from nothing")


def session_line(browser: Browser, session: Session) -> str:
    place = display.one_line(" · ".join(filter(None, (session.repo, session.branch))), 24)
    left = "" if session.context_left is None else f"{session.context_left}% left"
    marks = [*session.badges.values(), *tag_words(session), *_whereabouts(browser, session)]
    return (
        f"{display.short_id(session.id)}  {display.age(session.updated_at):>4}  {left:>9}  "
        f"{display.size(session.bytes):>6}  {place:24}  {display.one_line(session.title, 70)}"
    ) + "".join(f" [{mark}]" for mark in marks)


def _whereabouts(browser: Browser, session: Session) -> Iterator[str]:
    """Yield as much of a session's agent and home as tells the homes in view apart."""
    agents = [home.agent.name for home in browser.scope.homes]
    if len(set(agents)) > 1:
        yield session.agent
    if agents.count(session.agent) > 1:
        yield f"in {session.home}"
    yield from (f"also in {home}" for home in session.elsewhere)


def _result_lines(browser: Browser, results: Sequence[searching.Result]) -> Iterator[str]:
    for result in results:
        yield session_line(browser, result.session)
        if result.lacks and result is results[0]:  # after every one, it would drown the hits
            yield f"    without “{'”, “'.join(result.lacks)}”"
        for hit in result.hits:
            where = f"turn {hit.turn} {hit.kind}" if hit.turn else hit.kind
            yield f"    {where}: {display.one_line(hit.snippet, 110)}"


def _note_gaps(browser: Browser) -> None:
    if not browser.sessions:
        for home in browser.scope.homes:
            missing = "" if os.path.isdir(home.path) else ", which does not exist"
            note(f"No sessions in {home.path}{missing}.")
        note(advice_when_empty(browser.scope))
    homes.note_troubled(browser)


def list_sessions(args: Namespace) -> None:
    browser = homes.open_browser(args)
    sessions = browser.sessions.values()
    shown = latest_first(sessions, args.all)
    first = shown[: args.limit or None]
    report(args, list(map(public_json.summary, first)), (session_line(browser, s) for s in first))
    _note_gaps(browser)
    if len(shown) < len(sessions) and not args.json:
        note(f"--all adds {len(sessions) - len(shown):,} more, archived or subagents.")


def search(args: Namespace) -> None:
    query = " ".join(args.query)
    browser = homes.open_browser(args)
    results = searching.search(browser, query, args.limit or None)
    report(
        args, [result.as_json() for result in results.best], _result_lines(browser, results.best)
    )
    _note_gaps(browser)
    note(*searching.query_notes(browser, query))
    if results.has_more:
        note(f"These are the best {len(results.best):,}; --limit 0 gives all.")
    elif browser.sessions and not results.best:
        note(f"No match in {browser.library.extent}.")
        if results.failed_at and sys.stderr.isatty():
            note(f"No session is left at “{results.failed_at}”. `recall` finds the closest ones.")


def recall(args: Namespace) -> None:
    browser = homes.open_browser(args)
    results = searching.recall(browser, " ".join(args.query), args.limit or None)
    report(args, [result.as_json() for result in results], _result_lines(browser, results))
    _note_gaps(browser)
    if browser.sessions and not results:
        note(f"Nothing is close to that in {browser.library.extent}.")


def index(args: Namespace) -> None:
    from codex_browser.service.syncing import sync_of  # loads the text index

    browser = homes.unindexed_browser(args)
    homes.update(browser, args.rebuild)
    if browser.outdated == {home.path for home in browser.scope.homes}:
        raise BrowserError("The index could not be brought up to date.")
    for home in browser.library.homes:
        if home.path not in browser.outdated:
            sync_of(home.source).finish_scrub()
    folders = [home.cache for home in browser.scope.homes]
    size = sum(map(folder_bytes, folders))
    line = f"Indexed {browser.library.extent} in {', '.join(folders)} ({display.size(size)})."
    report(args, public_json.index(browser.sessions.values(), size, folders[0]), [line])
    homes.note_unreadable(browser)
    _note_gaps(browser)
