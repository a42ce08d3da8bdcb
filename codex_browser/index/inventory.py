"""Comparing the files in a home with the catalogue: what is new, grown, moved or gone."""

import os
from collections.abc import Callable

from codex_browser.codex.home import Home
from codex_browser.index.catalogue import Rollout, open_catalogue
from codex_browser.index.outlines import summarise_sessions
from codex_browser.index.reading import fingerprint
from codex_browser.sources.codex.rollout.files import RolloutFile, find_rollouts, thread_in_name
from codex_browser.sources.codex.rollout.header import Header, read_header
from codex_browser.sources.codex.rollout.passages import first_prompt
from codex_browser.sources.codex.rollout.records import open_rollout

# The first batch of new files fills a screen, and later ones grow to this many.
_FIRST_BATCH, _LARGEST_BATCH = 60, 1000
_HEADER_BYTES = 2**18


def take_inventory(home: Home, changed: Callable[[], object]) -> None:
    """List every file in the catalogue, marking those with something to read."""
    unreadable: list[str] = []
    files = find_rollouts(home.path, unreadable)
    with open_catalogue(home.cache) as catalogue:
        known, unreadable_before = catalogue.rollouts(), catalogue.unreadable()
    if sorted(unreadable) != unreadable_before:
        with open_catalogue(home.cache, writing=True) as catalogue:
            catalogue.set_unreadable(sorted(unreadable))
        changed()
    differing = [
        rollout
        for rollout in known
        if files.get(rollout.key) != rollout.file or _is_readable_again(rollout)
    ]
    stale = [r for r in differing if r.key not in files or not carries_on(r, files[r.key])]
    listed = {rollout.key for rollout in known}
    if differing and _revise(home, differing, stale, files):
        changed()
    new = [file for key, file in files.items() if key not in listed]
    new.sort(key=lambda file: -file.modified_ns)
    size = _FIRST_BATCH
    while new:
        batch, new, size = new[:size], new[size:], min(size * 4, _LARGEST_BATCH)
        heads = [(file, *_head(file)) for file in batch]
        with open_catalogue(home.cache, writing=True) as catalogue:
            for head in heads:
                catalogue.add_rollout(*head)
            added = [r for file in batch for r in catalogue.rollouts(key=file.key)]
            summarise_sessions(home, catalogue, added)
        changed()


def _revise(
    home: Home, differing: list[Rollout], stale: list[Rollout], files: dict[str, RolloutFile]
) -> bool:
    """Whether any session's summary changed."""
    stale_ids = {rollout.id for rollout in stale}
    heads = [(files[r.key], *_head(files[r.key])) for r in stale if r.key in files]
    with open_catalogue(home.cache, writing=True) as catalogue:
        catalogue.recount({name for r in stale for name in catalogue.remove_rollout(r.id)})
        touched = list(stale)
        for head in heads:
            catalogue.add_rollout(*head)
            touched += catalogue.rollouts(key=head[0].key)
        for rollout in differing:
            if rollout.id not in stale_ids:
                file = files[rollout.key]
                grown = file.size > rollout.file.size
                done = rollout.done and not grown
                catalogue.update_rollout(rollout.id, **file._asdict(), done=done)
                touched += [] if grown else [rollout]  # a grown one is summarised once it is read
        summarise_sessions(home, catalogue, touched)
    return bool(touched)


def carries_on(rollout: Rollout, file: RolloutFile) -> bool:
    """Whether what was read of a file still stands: it was only moved, or appended to."""
    old = rollout.file
    if file.inode != old.inode or file.compressed != old.compressed or rollout.problem:
        return False
    if file.size == old.size:
        return file.path != old.path
    # The header was taken when the file was listed, and may have been half written then.
    was_starting = not rollout.read_to or old.size < min(rollout.read_to, _HEADER_BYTES)
    if file.size < old.size or file.compressed or was_starting:
        return False
    try:
        with open_rollout(file.path) as stream:
            return fingerprint(stream, rollout.read_to) == rollout.fingerprint
    except OSError:
        return False


def _head(file: RolloutFile) -> tuple[Header, str]:
    try:
        with open_rollout(file.path) as stream:
            return read_header(stream, file.path), first_prompt(stream)
    except OSError:  # reading it fails again, and records why
        return Header(thread_in_name(file.path)), ""


def _is_readable_again(rollout: Rollout) -> bool:
    return bool(rollout.problem) and os.access(rollout.file.path, os.R_OK)
