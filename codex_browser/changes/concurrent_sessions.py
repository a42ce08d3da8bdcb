"""Telling a turn's changes from those of other sessions that worked in its checkout meanwhile.

A snapshot holds whatever changed, whoever did it. The sessions' patches and commands say whose it
is. What they leave open stays in the turn, marked as uncertain.
"""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.display import first_few, short_id
from codex_browser.base.errors import BrowserError
from codex_browser.base.recorded_paths import is_within, pure_path
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.library import Library
from codex_browser.changes.activity import Activity, Command, Edit, actions_of
from codex_browser.changes.commits import Commit, named_by
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.hunks import parse_hunks, without_lines
from codex_browser.changes.repository_paths import nested_checkout, relative_change
from codex_browser.changes.steps import Step
from codex_browser.model import FileChange, Session, Transcript, Turn
from codex_browser.model.shell import may_commit, may_edit, names_file

Owner = Literal["ours", "theirs", "unknown"]

# A closing checkpoint is taken within moments of the turn's last record.
_MOST_HOOK_SECONDS = 30
_MOST_NAMES = 8


class _Work(Struct, frozen=True):
    """What one side did to the checkout while the turn ran."""

    patches: dict[str, list[FileChange]]  # by each path that they touch
    commands: list[Command]
    editing_commands: list[str]

    @classmethod
    def of(cls, actions: Iterable[Edit | Command], root: str) -> "_Work":
        work = cls({}, [], [])
        for action in actions:
            if isinstance(action, Command):
                work.commands.append(action)
                if may_edit(action.text):
                    work.editing_commands.append(action.text)
            elif action.applied:
                change = relative_change(action.change, root)
                for path in filter(None, (change.path, change.old_path)):
                    work.patches.setdefault(path, []).append(change)
        return work

    def patches_to(self, file: FileDiff) -> list[FileChange]:
        return [change for path in file.paths for change in self.patches.get(path, ())]

    def lines_of(self, file: FileDiff) -> set[str]:
        """Return the lines of its patches to a file, context included, each with its sign."""
        return {line for change in self.patches_to(file) for line in _signed_lines(change.hunks)}

    def aims_at(self, file: FileDiff) -> bool:
        """Return whether it may have changed lines of the file that its patches do not show."""
        if any(change.status in "AD" for change in self.patches_to(file)):
            return True
        return any(names_file(text, path) for text in self.editing_commands for path in file.paths)


class Neighbours:
    """The other sessions that ran in or above the checkout at `root`, or patched a file in it.

    `family` is the session itself with its subagents, and `sources` those that it was forked from.
    """

    def __init__(
        self, library: Library, root: str, family: Sequence[Session], sources: Sequence[Session]
    ) -> None:
        self._library = library
        self._root = root
        self._family = {session.id for session in family}
        self._sources = {session.id for session in sources}
        self._transcripts: dict[str, Transcript] = {}

    def separate(self, steps: Sequence[Step], activities: Sequence[Activity]) -> list[Step]:
        """Return the steps without what other sessions did during them."""
        by_number = {activity.turn.number: activity for activity in activities}
        spans = {}
        for step in steps:
            # Patches alone are the turn's own, so only snapshots and commits can hold too much.
            if step.turn and (step.commits or (step.from_snapshots and step.files)):
                spans[step.turn.number] = _span(step, step.turn)
        if not spans:
            return list(steps)
        first = min(start for start, _ in spans.values())
        last = max(end for _, end in spans.values())
        sessions = self._sessions_between(first, last)
        separated = []
        for step in steps:
            if sessions and step.number in spans:
                step = self._separate(step, by_number[step.number], sessions, *spans[step.number])
            separated.append(step)
        return separated

    def _separate(
        self, step: Step, activity: Activity, sessions: Sequence[Session], start: float, end: float
    ) -> Step:
        names = []
        actions: list[Edit | Command] = []
        for session in sessions:
            if activity.turn.inherited and session.id in self._sources:
                continue
            if during_turn := self._actions(session, activity.turn, start, end):
                names.append(short_id(session.id))
                actions += during_turn
        if not actions:
            return step
        ours = _Work.of(activity.actions, self._root)
        theirs = _Work.of(actions, self._root)
        return _own_part(step, ours, theirs, f"session {_listed(names)}")

    def _sessions_between(self, start: float, end: float) -> list[Session]:
        nearby = []
        for session in self._library.sessions.values():
            if session.created_at > end or session.updated_at < start:
                continue
            if session.id in self._family or not self._family.isdisjoint(session.stands_for):
                continue
            if self._is_near(session):
                nearby.append(session)
        return nearby

    def _is_near(self, session: Session) -> bool:
        cwd = session.recorded_cwd
        if cwd and (is_within(cwd, self._root) or is_within(self._root, cwd)):
            return True
        return os.path.join(self._root, "") in self._patched_files.get(session.id, "")

    @cached_property
    def _patched_files(self) -> dict[str, str]:
        patched: dict[str, str] = {}
        for index in self._library.homes:
            if index.sessions:
                with open_catalogue(index.home) as tables:
                    patched |= tables.patched_files()
        return patched

    def _actions(
        self, session: Session, ours: Turn, start: float, end: float
    ) -> list[Edit | Command]:
        """Return what a session did to the checkout between two moments."""
        actions: list[Edit | Command] = []
        if session.created_at > end or session.updated_at < start:
            return actions
        with suppress(BrowserError):  # the list says what is wrong with it
            transcript = self._transcript(session)
            turns = [
                turn
                for turn in transcript.turns
                if _overlaps(turn.started_at, turn.ended_at, start, end)
                and not _is_copy(turn, ours)
            ]
            for _, passage, entries in transcript.read_passages(turns):
                for action in actions_of(entries, passage.ended_at):
                    in_time = _overlaps(action.time, action.ended, start, end)
                    if in_time and self._reaches_checkout(action, passage.cwd or session.cwd):
                        actions.append(action)
        return actions

    def _transcript(self, session: Session) -> Transcript:
        if session.id not in self._transcripts:
            self._transcripts[session.id] = self._library.home_of(session).transcript(session)
        return self._transcripts[session.id]

    def _reaches_checkout(self, action: Edit | Command, cwd: str | None) -> bool:
        if isinstance(action, Edit):
            return is_within(action.change.path, self._root)
        if cwd and is_within(cwd, self._root) and not nested_checkout(cwd, self._root):
            return True
        return names_file(action.text, pure_path(self._root).name)


def _span(step: Step, turn: Turn) -> tuple[float, float]:
    start = turn.started_at or 0
    end = turn.ended_at or start
    closed_at = step.after.time if step.after else None
    if closed_at and end < closed_at <= end + _MOST_HOOK_SECONDS:
        return start, closed_at
    return start, end


def _overlaps(began: float | None, ended: float | None, start: float, end: float) -> bool:
    return began is not None and began <= end and (ended or began) >= start


def _is_copy(turn: Turn, ours: Turn) -> bool:
    return turn.inherited or (turn.started_at, turn.headline) == (ours.started_at, ours.headline)


def _own_part(step: Step, ours: _Work, theirs: _Work, who: str) -> Step:
    files = []
    shared = []
    uncertain = []
    for file in step.files:
        own, is_certain = _own_lines(file, ours, theirs)
        if own is not file:
            shared.append(file.path)
        if own:
            files.append(own)
            if not is_certain:
                uncertain.append(file.path)
    commits = [commit for commit in step.commits if not _is_theirs(commit, ours, theirs)]
    notes = list(step.notes)
    if shared:
        notes.append(f"Changes that {who} made meanwhile are left out: {_listed(shared)}.")
    if uncertain:
        notes.append(f"May be the work of {who}, which ran meanwhile: {_listed(uncertain)}.")
    return replace(
        step,
        files=files,
        commits=commits,
        exact=step.exact and not shared and not uncertain,
        notes=notes,
        shared=shared,
        uncertain=uncertain,
    )


def _own_lines(file: FileDiff, ours: _Work, theirs: _Work) -> tuple[FileDiff | None, bool]:
    """Return the turn's part of a file's change, and whether that is certain."""
    owner = _owner_of_unpatched_lines(file, ours, theirs)
    if owner == "theirs" and not ours.patches_to(file):
        return None, True
    changed = {line for line in _signed_lines(file.hunks) if line[0] != " "}
    if not changed:  # a binary file, a move or a mode
        return file, owner != "unknown" or bool(ours.patches_to(file))
    our_lines = ours.lines_of(file)
    others = changed - our_lines
    foreign = others & theirs.lines_of(file)
    # Git can show as moved a line that the patch has as context.
    unpatched = {line for line in others - foreign if f" {line[1:]}" not in our_lines}
    if owner == "theirs":
        foreign |= unpatched
    is_certain = owner != "unknown" or not unpatched
    if not foreign:
        return file, is_certain
    hunks = without_lines(file.hunks, lambda line: _normalised(line) in foreign)
    if not hunks:
        return None, True
    # What the other session added first, the turn went on to modify.
    status = "M" if file.status == "A" else file.status
    return replace(file, status=status, hunks=hunks), is_certain


def _owner_of_unpatched_lines(file: FileDiff, ours: _Work, theirs: _Work) -> Owner:
    we_aimed = ours.aims_at(file)
    they_aimed = theirs.aims_at(file)
    if we_aimed and they_aimed:
        return "unknown"
    if we_aimed:
        return "ours"
    if they_aimed:
        return "theirs"
    if ours.editing_commands:
        return "unknown" if theirs.editing_commands else "ours"
    return "theirs" if theirs.editing_commands or theirs.patches_to(file) else "ours"


def _is_theirs(commit: Commit, ours: _Work, theirs: _Work) -> bool:
    if named_by(commit, ours.commands):
        return False
    if named_by(commit, theirs.commands):
        return True
    we_could = any(may_commit(command.text) for command in ours.commands)
    return not we_could and any(may_commit(command.text) for command in theirs.commands)


def _signed_lines(hunks: str) -> set[str]:
    lines = (line for hunk in parse_hunks(hunks) for line in hunk.lines)
    return {_normalised(line) for line in lines if line.startswith(("+", "-", " "))}


def _normalised(line: str) -> str:
    """Collapse a signed line's white space, in which a recorded patch may differ from the file."""
    return line[0] + " ".join(line[1:].split())


def _listed(names: list[str]) -> str:
    return ", ".join(name.strip() for name in first_few(names, _MOST_NAMES))
