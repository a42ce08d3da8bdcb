"""Installing our hooks in an agent, and pruning what they leave. `hook_runner` runs them."""

import time
from collections.abc import Iterable, Mapping, Sequence
from difflib import unified_diff

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.changes import checkpoints
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.changes.git import Repository, open_repository
from codex_browser.errors import BrowserError, UsageError
from codex_browser.masking.secrets import mask
from codex_browser.service.browser import Browser
from codex_browser.service.hook_errors import last_error
from codex_browser.service.shapes import Json
from codex_browser.sources.base import Source
from codex_browser.sources.hooks import HOOKS, Edit, HookStatus, hook_command
from codex_browser.sources.registry import is_only_for_windows

LEASE_TURNS, LEASE_COMPACTIONS = 40, 2


class Status(Struct, frozen=True):
    hooks: Mapping[str, HookStatus]  # every one, installed or not
    last_error: str | None

    @property
    def lines(self) -> list[str]:
        return [f"{name}: {hook.summary}" for name, hook in self.hooks.items()]


def status(source: Source) -> Status:
    installed = source.hooks().status()
    hooks = {name: installed.get(name, HookStatus()) for name in HOOKS}
    return Status(hooks, last_error(source.home))


def status_json(found: Status) -> Json:
    hooks = {
        name: {
            "installed": hook.command is not None,
            "command": hook.command,
            "enabled": hook.enabled,
            "trusted": hook.trusted,
        }
        for name, hook in found.hooks.items()
    }
    return {"hooks": hooks, "last_error": found.last_error}


def plan_install(
    source: Source, names: Iterable[str], turns: int | None = None, compactions: int | None = None
) -> Edit:
    """A limit asks for the lease, and then one that is not given is none."""
    if is_only_for_windows(source.home):
        raise BrowserError(f"{source.home.path} is a home on Windows: install its hooks there.")
    wanted = _checked(names)
    if turns is None and compactions is None:
        turns, compactions = LEASE_TURNS, LEASE_COMPACTIONS
    else:
        wanted.append("lease")
    arguments = {"lease": [str(turns or 0), str(compactions or 0)]}
    commands = {
        name: hook_command(name, [source.home.path, *arguments.get(name, ())])
        for name in wanted or ["checkpoint"]
    }
    return source.hooks().plan_install(commands)


def plan_uninstall(source: Source, names: Iterable[str]) -> Edit:
    wanted, ability = _checked(names) or HOOKS, source.hooks()
    edit = ability.plan_uninstall(wanted)
    if "checkpoint" not in wanted or ability.plan_uninstall(["checkpoint"]).after == edit.before:
        return edit
    return replace(edit, remark=f"Checkpoints stay until `hooks prune`. {edit.remark}".strip())


def _checked(given: Iterable[str]) -> list[str]:
    names = [name.removesuffix("s") for name in given]
    for name in names:
        if name not in HOOKS:
            raise UsageError(f"There is no hook “{name}”. There are {', '.join(HOOKS)}.")
    return names


def diff_of(edit: Edit) -> list[str]:
    """An agent's settings may hold keys."""
    sides = mask(edit.before).splitlines(), mask(edit.after).splitlines()
    return list(unified_diff(*sides, edit.path, edit.path, lineterm=""))


def edit_json(edit: Edit, dry_run: bool) -> Json:
    diff = "\n".join(diff_of(edit))
    return {"path": edit.path, "changed": bool(diff), "dry_run": dry_run, "diff": diff}


class Pruning(Struct, frozen=True):
    old: Sequence[tuple[Repository, Sequence[Checkpoint]]]

    @property
    def counts(self) -> dict[str, int]:
        return {repository.root: len(found) for repository, found in self.old if found}

    def carry_out(self) -> None:
        for repository, found in self.old:
            checkpoints.drop_checkpoints(repository, found)


def plan_pruning(browser: Browser, days: int, directory: str | None = None) -> Pruning:
    """In one repository, or in this one and those of all the sessions."""
    if directory:
        repositories = [open_repository(directory)]
    else:
        sessions = browser.library.sessions.values()
        repositories = checkpoints.repositories([".", *(session.cwd for session in sessions)])
    limit = time.time() - days * 86_400
    found = ((each, checkpoints.read_checkpoints(each)) for each in repositories)
    return Pruning([(each, [c for c in taken if c.time <= limit]) for each, taken in found])


def pruning_json(pruning: Pruning, dry_run: bool) -> Json:
    counts = pruning.counts
    return {"checkpoints": sum(counts.values()), "repositories": counts, "dry_run": dry_run}
