"""hooks: installing them, and pruning what they leave."""

from argparse import Namespace

from codex_browser.base.display import plural
from codex_browser.base.errors import UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import (
    default_scope_of,
    note_left_out,
    open_browser,
    unindexed_browser,
)
from codex_browser.integrations import hooks
from codex_browser.integrations.plan import diff_of, edit_json
from codex_browser.service.scope import EVERY_AGENT
from codex_browser.sources.file_edits import Edit
from codex_browser.sources.protocol import require_home

_NAMES = "checkpoint, journal, lease or state"


def add_commands(commands: arguments.Commands) -> None:
    verbs = commands.add_with_verbs("hooks", "opt-in hooks: checkpoints, journal, lease and state")
    verbs.add("status", status, "say which are installed, and whether they would run")

    parser = verbs.add("install", install, "add hooks; checkpoint unless others are named")
    parser.add_argument("names", nargs="*", metavar="HOOK", help=_NAMES)
    arguments.add_confirmation(parser)
    summary = f"the lease's turns; default {hooks.LEASE_TURNS}, 0 for any"
    parser.add_argument("--turns", type=arguments.count, metavar="N", help=summary)
    summary = f"its compactions; default {hooks.LEASE_COMPACTIONS}"
    parser.add_argument("--compactions", type=arguments.count, metavar="N", help=summary)

    parser = verbs.add("uninstall", uninstall, "remove hooks; all unless some are named")
    parser.add_argument("names", nargs="*", metavar="HOOK", help=_NAMES)
    arguments.add_confirmation(parser)

    parser = verbs.add("prune", prune, "drop old checkpoints")
    summary = "older than this; default 30"
    parser.add_argument("--days", type=arguments.count, default=30, metavar="N", help=summary)
    parser.add_argument("--repo", metavar="DIR", help="only in this repository")
    arguments.add_confirmation(parser)


def _one_home(args: Namespace) -> IndexedHome:
    if args.agent == EVERY_AGENT:
        raise UsageError("hooks takes one agent's name. `setup` covers every agent.")
    return unindexed_browser(args, default_scope_of(args)).home


def status(args: Namespace) -> None:
    installed = hooks.status(_one_home(args).source)
    lines = installed.lines
    if installed.last_error:
        lines.append(f"Last error: {installed.last_error}")
    terminal.report(args, hooks.status_json(installed), lines)


def install(args: Namespace) -> None:
    index = _one_home(args)
    require_home(index.home)
    apply_edit(args, hooks.plan_install(index.source, args.names, args.turns, args.compactions))


def uninstall(args: Namespace) -> None:
    apply_edit(args, hooks.plan_uninstall(_one_home(args).source, args.names))


def apply_edit(args: Namespace, edit: Edit) -> None:
    diff = diff_of(edit)
    unseen = diff or ["There is nothing to change."]
    if diff and not args.dry_run:
        terminal.confirm(args, f"Write {edit.path}?", diff, risky=False)
        edit.write()
        terminal.note(f"Written. {edit.remark}")
        unseen = diff if args.yes or not terminal.is_interactive() else []
    terminal.report(args, edit_json(edit, args.dry_run), unseen)


def prune(args: Namespace) -> None:
    scope = default_scope_of(args)
    browser = unindexed_browser(args, scope) if args.repo else open_browser(args, scope)
    if not args.repo:
        note_left_out(scope.others, "--agent all covers their sessions' repositories too.")
    pruning = hooks.plan_pruning(browser.sessions.values(), args.days, args.repo)
    what = plural(sum(pruning.counts.values()), "checkpoint")
    if pruning.counts and not args.dry_run:
        details = [f"  {count:,} in {root}" for root, count in pruning.counts.items()]
        terminal.confirm(args, f"Drop {what}?", details)
        pruning.carry_out()
    done = "Would drop" if args.dry_run else "Dropped"
    terminal.report(args, hooks.pruning_json(pruning, args.dry_run), [f"{done} {what}."])
