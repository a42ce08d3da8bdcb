"""Giving the agent in a job's or a rewind's worktree the settings of the user's checkout."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from codex_browser.base.errors import BrowserError
from codex_browser.base.repos import git_folder
from codex_browser.changes.git import open_repository
from codex_browser.changes.work_branch import LocalFiles
from codex_browser.sources import own_worktrees
from codex_browser.sources.own_worktrees import SettingsFiles, Worktree


def carry_into_new_worktree(files: SettingsFiles, directory: str, checkout: str) -> list[str]:
    """Copy the settings for a directory in a new worktree. Return the files that that replaces."""
    folders = git_folder(directory)
    assert folders
    worktree = own_worktrees.register(str(folders[0]), checkout)
    folder = os.path.relpath(directory, folders[0])
    wanted = files.in_checkout(worktree, folder)
    present = files.read(worktree.root, folder)
    names = _differing(wanted, present)
    for name in names:
        own_worktrees.carry(worktree, name, wanted.get(name))
    return [name for name in names if name in present]


def carry_for_successor(files: SettingsFiles, directory: str) -> None:
    """Copy what a worktree of ours lacks for an agent that may be new to it.

    A rewind's files are the user's to change by now. A job's may be its worker's, and so must be
    the same as the checkout's.
    """
    worktree = own_worktrees.worktree_at(directory)
    if not worktree:
        return
    is_job = worktree.root.is_relative_to(own_worktrees.jobs_folder().resolve())
    folder = os.path.relpath(os.path.realpath(directory), worktree.root)
    wanted = files.read(worktree.checkout, folder)
    present = files.read(worktree.root, folder)
    for name in _differing(wanted, present):
        if name not in present:
            if is_job:
                LocalFiles(open_repository(str(worktree.root)).git).add(name)
            own_worktrees.carry(worktree, name, wanted[name])
        elif is_job and present[name] != files.with_schema(name, wanted.get(name, b"")):
            raise BrowserError(
                f"{name} decides what this agent may do, and the one in {worktree.root} is not "
                f"that of your checkout, {worktree.checkout}. Make them the same first."
            )


@contextmanager
def carried_into_job(
    files: SettingsFiles, root: str, checkout: str, commit: Callable[[], object] = lambda: None
) -> Iterator[None]:
    """Run one session of a job with the checkout's settings, of which no commit takes any.

    What an earlier session did to them stays on the branch, and has no effect on this one.
    `commit` is called before a file that may hold uncommitted work is replaced.
    """
    worktree = own_worktrees.register(root, checkout)
    local = LocalFiles(open_repository(root).git)
    wanted = {}
    for name, content in files.in_checkout(worktree).items():
        wanted[name] = files.with_schema(name, content)
    present = files.read(worktree.root)
    names = _differing(wanted, present)
    replaced = present.keys() & names
    if replaced and replaced - local.names():
        commit()
    for name in names:
        local.add(name)
        own_worktrees.carry(worktree, name, wanted.get(name))
    for name in files.generated:
        path = worktree.root / name
        if path.parent.is_dir() and not path.exists():
            local.add(name)
    try:
        yield
    finally:
        withheld = _release_edits(files, worktree, local, wanted)
    if withheld:
        raise BrowserError(
            f"The agent changed {', '.join(withheld)}, which the job copies from your checkout for "
            "each session, and so cannot commit. Take what you need from the worktree, then resume."
        )


def _release_edits(
    files: SettingsFiles, worktree: Worktree, local: LocalFiles, carried: Mapping[str, bytes]
) -> list[str]:
    """Let commits take the agent's edits of carried files. Return those that they must not take."""
    present = files.read(worktree.root)
    edited = _differing(carried, present)
    withheld = []
    for name in sorted(local.names().intersection(edited)) if edited else ():
        committed = local.committed(name)
        if committed is None and name not in files.names:
            continue  # such as a log that a hook keeps beside itself
        if committed is None or files.with_schema(name, committed) != carried.get(name):
            withheld.append(name)  # it has something that only the checkout had
            continue
        if name in present and committed != carried[name]:
            own_worktrees.carry(worktree, name, files.without_schema(present[name]))
        local.release(name)
    return withheld


def _differing(one: Mapping[str, bytes], other: Mapping[str, bytes]) -> list[str]:
    return sorted(name for name in {*one, *other} if one.get(name) != other.get(name))
