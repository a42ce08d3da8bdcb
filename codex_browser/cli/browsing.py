"""list, search and index."""

import os
from argparse import Namespace
from itertools import islice

from codex_browser import display
from codex_browser.cli.terminal import note, open_library, report
from codex_browser.export import contract
from codex_browser.index.library import Library
from codex_browser.model import Session

# Each hit is read from its rollout, so only the first results get several.
_DETAILED_RESULTS = 5


def session_line(session: Session) -> str:
    place = display.one_line(" · ".join(filter(None, (session.repo, session.branch))), 24)
    left = "" if session.context_left is None else f"{session.context_left}%"
    title = display.one_line(session.title, 70)
    states = "".join(f" [{state}]" for state in session.states)
    return (
        f"{display.short_id(session.id)}  {display.age(session.updated_at):>4}  {left:>4}  "
        f"{display.size(session.bytes):>6}  {place:24}  {title}{states}"
    )


def _note_gaps(library: Library) -> None:
    if not library.sessions:
        home = library.home
        missing = "" if os.path.isdir(home.path) else ", which does not exist"
        note(f"No sessions in {home.path}{missing}.")
        nested = f"Did you mean {home / '.codex'}?" if os.path.isdir(home / ".codex") else ""
        note(nested or "`codex-browser demo` opens a sample history.")
    if troubled := sum(bool(session.problem) for session in library.sessions.values()):
        note(f"{display.plural(troubled, 'session')} could not be read whole: see `doctor`.")


def list_sessions(args: Namespace) -> None:
    library = open_library(args)
    sessions = sorted(library.sessions.values(), key=lambda s: (-s.updated_at, s.id))
    shown = [s for s in sessions if args.all or not (s.archived or s.subagent)]
    first = shown[: args.limit or None]
    report(args, list(map(contract.summary, first)), map(session_line, first))
    _note_gaps(library)
    if len(shown) < len(sessions) and not args.json:
        note(f"--all adds {len(sessions) - len(shown):,} more, archived or subagents.")


def search(args: Namespace) -> None:
    library = open_library(args)
    found = library.search(" ".join(args.query))
    results = found.results()
    sessions = list(islice(results, args.limit or None))
    data, lines = [], []
    for position, session in enumerate(sessions):
        hits = found.hits(session, 3 if position < _DETAILED_RESULTS else 1)
        data.append(contract.search_result(session, hits, found.corrections))
        lines.append(session_line(session))
        for hit in hits:
            where = f"turn {hit.turn} {hit.kind}" if hit.turn else hit.kind
            lines.append(f"    {where}: {display.one_line(hit.snippet, 110)}")
    report(args, data, lines)
    _note_gaps(library)
    for word, near in found.corrections.items() if sessions else ():
        note(f"Nothing has “{word}”, so this is for “{'”, “'.join(near)}”.")
    if not sessions and library.sessions:
        note(f"No match in {library.extent}.")
    elif next(results, None):
        note(f"These are the best {len(sessions):,}; --limit 0 gives all.")


def index(args: Namespace) -> None:
    library = open_library(args, args.rebuild)
    folder = library.home.cache
    size = sum(entry.stat().st_size for entry in os.scandir(folder))
    line = f"Indexed {library.extent} in {folder} ({display.size(size)})."
    report(args, contract.index(library.sessions.values(), size, folder), [line])
    _note_gaps(library)
