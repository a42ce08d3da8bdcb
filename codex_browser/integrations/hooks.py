"""Installing our hooks in an agent, their status, and pruning the checkpoints that they leave."""

import os
import time
from collections.abc import Iterable, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.base.files import private_folder, read_text, replace_file
from codex_browser.changes import checkpoints
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.changes.git import Repository, open_repository
from codex_browser.model import Home, Session
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.hooks import HOOKS, HookStatus, hook_command
from codex_browser.sources.json_values import Json
from codex_browser.sources.protocol import Source
from codex_browser.sources.registry import home_at, is_only_for_windows

LEASE_TURNS = 40
LEASE_COMPACTIONS = 2
_ERROR_FILE = "last-hook-error.txt"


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


def status_json(state: Status) -> Json:
    hooks = {
        name: {
            "installed": hook.command is not None,
            "command": hook.command,
            "enabled": hook.enabled,
            "trusted": hook.trusted,
        }
        for name, hook in state.hooks.items()
    }
    return {"hooks": hooks, "last_error": state.last_error}


def plan_install(
    source: Source, names: Iterable[str], turns: int | None = None, compactions: int | None = None
) -> Edit:
    """Plan to add hooks. Giving a limit adds the lease, with only the limits that are given."""
    if is_only_for_windows(source.home):
        raise BrowserError(f"{source.home.path} is a home on Windows: install its hooks there.")
    wanted = _checked(names)
    if turns is None and compactions is None:
        turns = LEASE_TURNS
        compactions = LEASE_COMPACTIONS
    else:
        wanted.append("lease")
    arguments = {"lease": [str(turns or 0), str(compactions or 0)]}
    commands = {
        name: hook_command(name, [source.home.path, *arguments.get(name, ())])
        for name in wanted or ["checkpoint"]
    }
    return source.hooks().plan_install(commands)


def plan_uninstall(source: Source, names: Iterable[str]) -> Edit:
    """Plan to remove the hooks that are named, or all of them."""
    wanted = _checked(names) or HOOKS
    ability = source.hooks()
    edit = ability.plan_uninstall(wanted)
    if "checkpoint" not in wanted or not ability.plan_uninstall(["checkpoint"]).changes:
        return edit
    return replace(edit, remark=f"Checkpoints stay until `hooks prune`. {edit.remark}".strip())


def _checked(given: Iterable[str]) -> list[str]:
    names = [name.removesuffix("s") for name in given]
    for name in names:
        if name not in HOOKS:
            raise UsageError(f"There is no hook “{name}”. There are {', '.join(HOOKS)}.")
    return names


def record_error(name: str, home: str, error: Exception) -> None:
    """Keep a hook's last error in its home's data folder, since a hook may not fail."""
    path = os.path.join(private_folder(home_at(home).data), _ERROR_FILE)
    replace_file(path, f"{time.strftime('%F %R')} {name}: {error}".encode(errors="replace"))


def last_error(home: Home) -> str | None:
    path = os.path.join(home.data, _ERROR_FILE)
    return read_text(path) if os.path.exists(path) else None


class Pruning(Struct, frozen=True):
    old: Sequence[tuple[Repository, Sequence[Checkpoint]]]

    @property
    def counts(self) -> dict[str, int]:
        return {repository.root: len(expired) for repository, expired in self.old if expired}

    def carry_out(self) -> None:
        for repository, expired in self.old:
            checkpoints.drop_checkpoints(repository, expired)


def plan_pruning(sessions: Iterable[Session], days: int, directory: str | None = None) -> Pruning:
    """Find old checkpoints: in `directory`, or else here and where the sessions ran."""
    if directory:
        repositories = [open_repository(directory)]
    else:
        repositories = checkpoints.repositories([".", *(session.cwd for session in sessions)])
    limit = time.time() - days * 86_400
    old = []
    for repository in repositories:
        taken = checkpoints.read_checkpoints(repository)
        old.append((repository, [checkpoint for checkpoint in taken if checkpoint.time <= limit]))
    return Pruning(old)


def pruning_json(pruning: Pruning, dry_run: bool) -> Json:
    counts = pruning.counts
    return {"checkpoints": sum(counts.values()), "repositories": counts, "dry_run": dry_run}
