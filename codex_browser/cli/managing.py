"""rename, pin, archive, delete, restore, trash and usage."""

from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import suppress

from codex_browser import display
from codex_browser.cli import terminal
from codex_browser.errors import BrowserError, UsageError
from codex_browser.index.library import Library, resolve
from codex_browser.manage import actions
from codex_browser.manage.actions import Outcome, Progress
from codex_browser.manage.contract import disk_share
from codex_browser.manage.disk import GROUPINGS, disk_use
from codex_browser.manage.exactness import require_exact
from codex_browser.manage.plan import Action, make_plan
from codex_browser.manage.trash import Trash, Trashed
from codex_browser.model import Session
from codex_browser.service.shapes import summary

_SHORTEST_ID = 4


def _named(library: Library, reference: str) -> Session:
    """A stray digit must not pick a session to change."""
    session = terminal.resolve(library, reference)
    if len(reference) < _SHORTEST_ID and reference.casefold() != (session.name or "").casefold():
        raise UsageError(f"Give at least {_SHORTEST_ID} characters of an id, not “{reference}”.")
    return session


def _library_for_freeing_disk(args: Namespace) -> Library:
    """On a full disk the index cannot be brought up to date, so it is taken as it is."""
    try:
        return terminal.open_library(args)
    except BrowserError as error:
        library = Library(terminal.home_of(args))
        try:
            library.refresh()
        except BrowserError:
            raise error from None
        terminal.note(f"{error} Going on without the latest changes.")
        return library


def _targets(args: Namespace, library: Library) -> list[Session]:
    if args.ids and args.query is not None:
        raise UsageError("Name sessions, or give --query, but not both.")
    if args.query is None:
        if not args.ids:
            example = "ID NAME" if args.command == "rename" else "ID…"
            raise UsageError(f"Name a session ({args.command} {example}), or give --query.")
        return list({s.id: s for s in (_named(library, each) for each in args.ids)}.values())
    found = library.search(args.query)
    if found.query.is_empty:
        raise UsageError("An empty query would take every session. Give a word or a filter.")
    require_exact(library, args.query, "Nothing was changed.")
    return list(found.results())


def _finish(
    args: Namespace, library: Library, expected: Outcome, act: Callable[[Progress], Outcome]
) -> int:
    """`expected` is what a dry run reports."""
    outcome = expected
    if not args.dry_run:
        with terminal.progress("Done") as show:
            outcome = act(show)
        try:
            terminal.brought_up_to_date(library)
        except BrowserError as error:  # the action stands, and may be what frees the disk
            terminal.note(str(error))
    done = [library.sessions.get(session.id, session) for session in outcome.done]
    data = {
        "action": args.command,
        "dry_run": args.dry_run,
        "sessions": list(map(summary, done)),
        "bytes": sum(session.bytes for session in done),
        "failed": [{"id": session.id, "reason": reason} for session, reason in outcome.failed],
        "notes": outcome.notes,
    }
    lines = [f"{outcome.verb} {s.id}  {display.one_line(s.title, 60)}" for s in done]
    total = f"{display.plural(len(done), 'session')}, {display.size(sum(s.bytes for s in done))}."
    if len(done) > 1 or not (done or outcome.failed):
        lines.append(total)
    terminal.report(args, data, lines)
    terminal.note(*(f"Failed for {s.id}: {reason}" for s, reason in outcome.failed), *outcome.notes)
    if outcome.verb == "Trashed" and done:
        terminal.note("`restore ID` brings a session back, and `trash --empty` frees the disk.")
    return int(bool(outcome.failed))


def _label(args: Namespace, act: Callable[[Library, list[Session], Progress], Outcome]) -> int:
    library = terminal.open_library(args)
    sessions = _targets(args, library)
    if args.query and sessions and not args.dry_run:
        terminal.confirm(
            args, f"{args.command.title()} {display.plural(len(sessions), 'session')}?"
        )
    expected = Outcome(f"Would {args.command}", sessions, [])
    return _finish(args, library, expected, lambda show: act(library, sessions, show))


def rename(args: Namespace) -> int:
    if not args.name.strip():
        raise UsageError("A name cannot be blank.")
    return _label(
        args,
        lambda library, sessions, show: actions.rename(
            library.home, [(s, args.name) for s in sessions], show
        ),
    )


def pin(args: Namespace) -> int:
    return _label(
        args,
        lambda library, sessions, show: actions.pin(
            library.home, sessions, args.command == "pin", show
        ),
    )


def move(args: Namespace) -> int:
    deleting = args.command == "delete"
    forever = deleting and args.forever
    # A query needs a current index, or it could take a session that no longer fits it.
    by_id = forever and args.query is None
    library = _library_for_freeing_disk(args) if by_id else terminal.open_library(args)
    if forever and args.ids and (entries := _only_in_trash(library, args.ids)):
        return _purge(args, library, entries)
    targets = _targets(args, library)
    if args.query and not deleting:
        targets = [each for each in targets if each.archived != (args.command == "archive")]
    action: Action = "erase" if forever else args.command
    bulk = args.query is not None
    plan = make_plan(library, action, targets, deleting and args.with_forks, bulk)
    if deleting and plan.forks:
        ids = ", ".join(fork.id for fork in plan.forks)
        terminal.note(f"These forks need that history; --with-forks takes them too: {ids}")
        if not (args.yes or args.dry_run) and terminal.agrees("Include them?"):
            plan = make_plan(library, action, targets, with_forks=True, bulk=bulk)
    if plan.families and not args.dry_run:
        terminal.confirm(args, plan.question, plan.details(), risky=deleting or bulk)
    expected = Outcome(f"Would {args.command}", plan.sessions, plan.refused, notes=plan.notes)
    return _finish(
        args, library, expected, lambda show: actions.carry_out(library.home, plan, show)
    )


def _in_trash(library: Library, references: Sequence[str]) -> list[Trashed]:
    entries = Trash(library.home).entries()
    sessions = {member.id: member.session for entry in entries for member in entry.members}
    ids = {resolve(each, sessions.values(), " in the trash").id for each in references}
    return [entry for entry in entries if any(member.id in ids for member in entry.members)]


def _only_in_trash(library: Library, references: Sequence[str]) -> list[Trashed]:
    try:
        entries = _in_trash(library, references)
    except BrowserError:
        return []
    for reference in references:
        with suppress(BrowserError):
            library.resolve(reference)
            return []
    return entries


def _sessions(entries: Sequence[Trashed]) -> list[Session]:
    return [member.session for entry in entries for member in entry.members]


def _purge(args: Namespace, library: Library, entries: list[Trashed]) -> int:
    if entries and not args.dry_run:
        terminal.confirm(args, actions.purge_question(entries))
    expected = Outcome("Would delete", _sessions(entries), [])
    return _finish(args, library, expected, lambda show: actions.purge(library.home, entries, show))


def restore(args: Namespace) -> int:
    library = terminal.open_library(args)
    entries = _in_trash(library, args.ids)
    expected = Outcome("Would restore", _sessions(entries), [])
    return _finish(
        args, library, expected, lambda show: actions.restore(library.home, entries, show)
    )


def trash(args: Namespace) -> int:
    kept = Trash(terminal.home_of(args))
    entries = kept.entries()
    terminal.note(*(f"Cannot read {problem}" for problem in kept.unreadable))
    if args.empty:
        # This needs no index, which a full disk may have no room for.
        return _purge(args, Library(kept.home), entries)
    data, lines = [], []
    for entry in entries:
        session, subagents = entry.session, [member.id for member in entry.members[1:]]
        facts = {"deleted_at": display.iso(entry.deleted_at), "subagents": subagents}
        data.append(summary(session) | facts | {"bytes": entry.bytes, "path": str(entry.folder)})
        more = f" (+{display.plural(len(subagents), 'subagent')})" if subagents else ""
        lines.append(
            f"{display.short_id(session.id)}  {display.age(entry.deleted_at):>4}  "
            f"{display.size(entry.bytes):>6}  {display.one_line(session.title, 70)}{more}"
        )
    terminal.report(args, data, lines or ["The trash is empty."])
    return 0


def usage(args: Namespace) -> None:
    library = _library_for_freeing_disk(args)
    sessions = library.sessions.values()
    trashed = sum(entry.bytes for entry in Trash(library.home).entries())
    data: dict[str, object] = {"bytes": sum(s.bytes for s in sessions), "trash_bytes": trashed}
    lines = [f"{library.extent}, and {display.size(trashed)} in the trash"]
    for by in GROUPINGS:
        shares = disk_use(sessions, by)[: args.limit or None]
        data[f"by_{by}"] = [disk_share(share) for share in shares]
        lines += ["", f"By {by}"]
        for share in shares:
            count = display.short_id(share.query) if by == "session" else f"{share.sessions:,}"
            lines.append(
                f"  {display.size(share.bytes):>6}  {count:>8}  {display.one_line(share.label, 70)}"
            )
    terminal.report(args, data, lines)
