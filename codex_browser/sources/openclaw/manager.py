"""Changing sessions through OpenClaw's Gateway."""

import os
from collections.abc import Sequence
from contextlib import suppress
from glob import escape, glob
from pathlib import Path

from codex_browser.errors import BrowserError
from codex_browser.model import Session
from codex_browser.sources.base import UnableError
from codex_browser.sources.managing import Family, Kept, Manager
from codex_browser.sources.openclaw.gateway import Gateway
from codex_browser.sources.openclaw.listing import Lister, in_database

NO_UNDO = "OpenClaw has no way to take a deleted session back, so it can only be deleted for ever."


class OpenClawManager(Manager):
    def __init__(self, gateway: Gateway, lister: Lister) -> None:
        self._gateway = gateway
        self._lister = lister

    def rename(self, session: Session, name: str) -> None:
        self._patch(session, label=name or None)

    def pin(self, session: Session, pinned: bool) -> bool:
        """Leave a new pin to our marks, which need no Gateway. Take off one set in OpenClaw."""
        entry = self._gateway.entry(session)
        if entry and entry.pinned and not pinned:
            self._patch(session, pinned=False)
        return False

    def set_archived(self, family: Family, archived: bool) -> Family:
        done = []
        for session in reversed(family):  # the parent last, so that it can be asked for again
            entry = self._gateway.entry(session)
            if entry and _is_in_database(session):  # older versions have no archive
                if entry.archived != archived:
                    self._patch(session, archived=archived)
                done.append(session)
            elif session is family[0] and session.archived and not archived:
                raise BrowserError(
                    "OpenClaw deleted or rewound this session, so it stays archived."
                )
        return done

    def keep(self, family: Family, folder: Path) -> list[Kept]:
        raise UnableError(NO_UNDO)

    def restore(self, kept: Sequence[Kept], folder: Path) -> None:
        raise UnableError(NO_UNDO)

    def remove(self, family: Family) -> None:
        windows = self._gateway.windows()
        for session in family:
            if session.id in windows and self._gateway.entry(session) is None:
                raise BrowserError(
                    "OpenClaw deletes an earlier part of a conversation only with the session that "
                    "the conversation went on in."
                )
        for session in family:  # if OpenClaw refuses the first, its subagents stay too
            if self._gateway.entry(session):
                self._gateway.call("sessions.delete", **self._target(session))
            _remove_files(session, self._lister.agent_folders([]))

    def leftovers(self) -> str:
        return (
            "OpenClaw may keep a copy in its database's archive until that expires, in its memory "
            "notes, and in the rollouts of its Codex harness."
        )

    def _patch(self, session: Session, **changes: object) -> None:
        self._gateway.call("sessions.patch", **self._target(session), **changes)

    def _target(self, session: Session) -> dict[str, str]:
        """Newer versions can make sure that the key has not moved on in the meantime."""
        guard = {"expectedSessionId": session.id} if _is_in_database(session) else {}
        return {"key": self._gateway.key(session), **guard}


def _is_in_database(session: Session) -> bool:
    return any(map(in_database, session.files))


def _remove_files(session: Session, agent_folders: Sequence[str]) -> None:
    """OpenClaw only renames the transcript that it deletes, and has no command to remove that."""
    paths = {path for path in session.files if not in_database(path)}
    for folder in agent_folders:
        paths.update(glob(f"{escape(os.path.join(folder, 'sessions', session.id))}.*"))
    for path in session.files:
        paths.update(glob(f"{escape(path)}.deleted.*"))
    for path in paths:
        try:
            with suppress(FileNotFoundError):
                os.unlink(path)
        except OSError as error:
            raise BrowserError(f"Cannot remove {path}: {error.strerror}.") from error
