"""hooks: installing them, and pruning what they leave."""

import time
from argparse import Namespace
from difflib import unified_diff

from codex_browser.changes import checkpoints
from codex_browser.changes.git import open_repository
from codex_browser.cli import terminal
from codex_browser.display import plural
from codex_browser.errors import UsageError
from codex_browser.sources.codex import hooks
from codex_browser.sources.codex.hook_status import hook_lines, hook_status, last_hook_error

LEASE_TURNS, LEASE_COMPACTIONS = 40, 2


def _names(args: Namespace) -> list[str]:
    names = [name.removesuffix("s") for name in args.names]
    for name in set(names) - set(hooks.HOOKS):
        raise UsageError(f"There is no hook “{name}”. There are {', '.join(hooks.HOOKS)}.")
    return names


def status(args: Namespace) -> None:
    home = terminal.home_of(args)
    found, error = hook_status(home), last_hook_error(home)
    lines = hook_lines(found)
    if error:
        lines.append(f"Last error: {error}")
    terminal.report(args, {"hooks": found, "last_error": error}, lines)


def install(args: Namespace) -> None:
    home, names = terminal.existing_home(args), _names(args)
    limits = (args.turns, args.compactions)
    names += ["lease"] * (limits != (None, None))
    if limits == (None, None):
        limits = LEASE_TURNS, LEASE_COMPACTIONS
    arguments = {"lease": [str(limit or 0) for limit in limits]}
    wanted = {name: [home.path, *arguments.get(name, ())] for name in names or ["checkpoint"]}
    _apply(
        args,
        hooks.plan_install(home, wanted),
        "Codex runs them once you trust them: it asks at its next start.",
    )


def uninstall(args: Namespace) -> None:
    edit = hooks.plan_uninstall(terminal.home_of(args), _names(args) or hooks.HOOKS)
    moved = f" Codex will ask again about {plural(edit.shifted, 'other hook')}, which moved up."
    _apply(args, edit, "Checkpoints stay until `hooks prune`." + moved * bool(edit.shifted))


def _apply(args: Namespace, edit: hooks.Edit, afterwards: str) -> None:
    sides = edit.before.splitlines(), edit.after.splitlines()
    diff = list(unified_diff(*sides, edit.path, edit.path, lineterm=""))
    data = {
        "path": edit.path,
        "changed": bool(diff),
        "dry_run": args.dry_run,
        "diff": "\n".join(diff),
    }
    unseen = diff or ["There is nothing to change."]
    if diff and not args.dry_run:
        terminal.confirm(args, f"Write {edit.path}?", diff, risky=False)
        edit.write()
        terminal.note(f"Written. {afterwards}")
        unseen = diff if args.yes or not terminal.is_interactive() else []
    terminal.report(args, data, unseen)


def prune(args: Namespace) -> None:
    if args.repo:
        repositories = [open_repository(args.repo)]
    else:
        sessions = terminal.open_library(args).sessions.values()
        repositories = checkpoints.repositories([".", *(session.cwd for session in sessions)])
    limit = time.time() - args.days * 86_400
    old = [
        (r, [c for c in checkpoints.read_checkpoints(r) if c.time <= limit]) for r in repositories
    ]
    counts = {repository.root: len(found) for repository, found in old if found}
    what = plural(sum(counts.values()), "checkpoint")
    if counts and not args.dry_run:
        terminal.confirm(
            args, f"Drop {what}?", [f"  {n:,} in {root}" for root, n in counts.items()]
        )
        for repository, found in old:
            checkpoints.drop_checkpoints(repository, found)
    data = {"checkpoints": sum(counts.values()), "repositories": counts, "dry_run": args.dry_run}
    terminal.report(args, data, [f"{'Would drop' if args.dry_run else 'Dropped'} {what}."])
