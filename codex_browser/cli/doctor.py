"""doctor."""

from argparse import Namespace
from collections.abc import Iterator

from codex_browser import __version__, log
from codex_browser.cli import terminal
from codex_browser.display import plural, size
from codex_browser.index.library import Library
from codex_browser.manage.doctor import Json, examine, explain
from codex_browser.sources.codex.hook_status import hook_lines


def doctor(args: Namespace) -> None:
    library, problems = Library(terminal.home_of(args)), []
    try:
        terminal.brought_up_to_date(library)
    except Exception as error:  # the rest of the report is needed most when something is wrong
        problems.append(log.report(error))
    if args.id:
        explanation = explain(library, args.id)
        terminal.report(args, {"id": args.id, "explanation": explanation}, [*problems, explanation])
    else:
        found = examine(library, problems)
        terminal.report(args, found, (f"{label:11} {text}" for label, text in _rows(found)))


def _rows(found: Json) -> Iterator[tuple[str, str]]:
    codex, index, trash = found["codex"], found["index"], found["trash"]
    counts = f"{plural(found['sessions'], 'session')} in {plural(found['files'], 'file')}"
    yield "Version", __version__
    yield "Home", found["home"]
    yield "", f"{counts}, {size(found['bytes'])}"
    yield "Database", found["database"] or "none, so sessions are archived and deleted as files"
    version = codex["version"] or "unknown version"
    yield "Codex", f"{version} at {codex['path']}" if codex["path"] else "not found"
    for label, wanted in (("can", True), ("cannot", False)):
        if features := [name for name, works in codex["supports"].items() if works is wanted]:
            yield "", f"{label}: {', '.join(features)}"
    yield "Git", found["git"] or "not found, so Changes shows recorded patches only"
    yield "Index", f"{index['path']}, {size(index['bytes'])}, {index['unread']:,} left to read"
    trashed = plural(trash["sessions"], "session")
    yield "Trash", f"{trash['path']}, {trashed}, {size(trash['bytes'])}"
    yield "Log", found["log"]
    yield from (("Hook", line) for line in hook_lines(found["hooks"]))
    yield from (("Unreadable", line) for line in found["unreadable"])
    for file in found["damaged"]:
        yield "Damaged", f"{plural(file['skipped_lines'], 'line')} skipped in {file['files'][-1]}"
    yield from (("Problem", line) for line in found["problems"])
