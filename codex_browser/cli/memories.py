"""memories."""

import time
from argparse import Namespace

from codex_browser import display
from codex_browser.cli import terminal
from codex_browser.errors import BrowserError, UsageError
from codex_browser.notes import contract
from codex_browser.notes.memories import MemoryFile, add_note, memory_files
from codex_browser.notes.remembering import Remembering, set_memory_mode
from codex_browser.sources.codex.memory_settings import memory_settings
from codex_browser.sources.records import parse_time


def _files(args: Namespace) -> list[MemoryFile]:
    home = terminal.home_of(args)
    return memory_files(home, memory_settings(home))


def overview(args: Namespace) -> None:
    now = parse_time(args.now) if args.now else time.time()
    if now is None:
        raise UsageError(f"--now takes a time such as 2026-03-02T15:00:00Z, not “{args.now}”.")
    library = terminal.open_library(args)
    settings = memory_settings(library.home, args.profile)
    files = memory_files(library.home, settings)
    remembering = Remembering(library.home, settings, now)
    verdicts = remembering.verdicts(library.sessions.values())
    if args.id:
        chosen = library.resolve(args.id).id
        verdicts, files = {chosen: verdicts[chosen]}, [f for f in files if chosen in f.sessions]
    values = settings.beside_defaults()
    lines = ["Settings", *(f"  {k} = {v}" + f"  (default {d})" * (v != d) for k, v, d in values)]
    lines += ["", "Files", *(f"  {file.name}" for file in files), "", "Sessions"]
    judged = [(library.sessions[session_id], verdict) for session_id, verdict in verdicts.items()]
    for session, verdict in judged:
        short, title = display.short_id(session.id), display.one_line(session.title, 32)
        lines.append(f"  {short}  {verdict.label:15}  {title:32}  {verdict.reason}")
    data = contract.memories(settings, files, judged, remembering.has_database)
    terminal.report(args, data, lines)
    if settings.feature and not remembering.has_database:
        terminal.note("Without Codex's memories database, this is what the files say.")


def show(args: Namespace) -> None:
    files = _files(args)
    found = [file for file in files if file.name == args.file] or [
        f for f in files if args.file in f.name
    ]
    if len(found) != 1:
        names = "".join(f"\n  {file.name}" for file in found or files)
        raise BrowserError(f"“{args.file}” does not name one memory file.{names}")
    terminal.report(args, contract.memory_file(found[0]), [found[0].text.removesuffix("\n")])


def search(args: Namespace) -> None:
    query = " ".join(args.words)
    found = [(file, *line) for file in _files(args) for line in file.lines_with(query)]
    data = [contract.memory_line(file, number, text) for file, number, text in found]
    terminal.report(args, data, [f"{f.name}:{n}: {display.one_line(text)}" for f, n, text in found])
    if not found:
        terminal.note("No memory file has all of those words.")


def note(args: Namespace) -> None:
    path = add_note(terminal.existing_home(args), args.text)
    terminal.report(args, {"path": path}, [path])


def mode(args: Namespace) -> None:
    library = terminal.open_library(args)
    session = library.resolve(args.id)
    set_memory_mode(library.home, session, args.mode == "enabled")
    terminal.report(args, {"id": session.id, "mode": args.mode}, [f"Memory is {args.mode} for it."])
