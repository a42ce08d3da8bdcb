"""Who made the changes in a working tree: the turn behind each line and each file, in any agent."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError, UnusableIndexError
from codex_browser.base.files import same_file
from codex_browser.base.recorded_paths import is_within
from codex_browser.base.repos import last_part
from codex_browser.catalogue.library import Library
from codex_browser.changes.activity import Command
from codex_browser.changes.attribution import CLOCK_SLACK, is_telling, line_attributions
from codex_browser.changes.blame import Arrival, File
from codex_browser.changes.candidates import Candidates, narrowed, starter_of
from codex_browser.changes.diffs import DiffRow, FileDiff, Origin, numbered_rows
from codex_browser.changes.git import changed_blobs
from codex_browser.changes.repository_paths import path_in_worktree
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline, open_timeline, patches_only
from codex_browser.changes.working_tree import WorkingTree
from codex_browser.model import Session, ToolCall, Transcript
from codex_browser.model.checks import is_check
from codex_browser.model.entries import lines_of
from codex_browser.model.shell import may_edit, may_write_to

# These keep the work in proportion to the changes, however long the repository's history is.
_MOST_TIMELINES = 12
_MOST_PATCHERS = 40
_MOST_CONSIDERED = 200
_MOST_OLDER_SESSIONS = 12
_LATEST_SESSIONS = 3
_WORD = re.compile(r"\w{3,}")

TurnKey = tuple[str, int]  # a session's id, and the turn's number


class Author(Struct, frozen=True):
    """The turn behind a change."""

    session: Session
    turn: int
    prompt: str  # in one line
    exact: bool  # False where it only probably made the change
    origin: Origin | None = None  # the call, if that was a patch
    command: str | None = None  # or else the shell command

    @property
    def key(self) -> TurnKey:
        return self.session.id, self.turn


class _Finding(Struct, frozen=True):
    author: Author
    is_here: bool  # the turn ran in this checkout, and not in another one of the repository
    is_undone: bool
    wrote_whole_file: bool
    time: float

    @property
    def strength(self) -> tuple[bool, bool, bool, bool, float]:
        """The latest edit wins. A whole file may only repeat a line, so of those the first does."""
        order = -self.time if self.wrote_whole_file else self.time
        return self.author.exact, self.is_here, not self.is_undone, not self.wrote_whole_file, order


class _ShellEdit(Struct, frozen=True):
    """A command that may have changed a file."""

    author: Author
    was_running: bool  # when the file was last written
    time: float


class _Question:
    """One changed file, and what is known so far of who changed it."""

    def __init__(self, tree: WorkingTree, diff: FileDiff) -> None:
        self.diff = diff
        self.modified = _last_written(os.path.join(tree.repository.root, diff.path))
        arrival = _uncommitted(tree)
        rows = list(numbered_rows(diff.hunks))
        self.sides: list[File] = []
        for sign, text in (
            ("+", tree.new_texts.get(diff.path, "")),
            ("-", tree.old_texts.get(diff.paths[0], "")),
        ):
            lines = [line.strip() for line in lines_of(text)]
            changed = [row.number - 1 for row in rows if row.sign == sign]
            if lines and changed:
                wanted = dict.fromkeys(changed, arrival)
                self.sides.append(File(diff.path, lines, wanted, diff.paths[:-1], sign))
        self.removed_texts = {row.text.strip() for row in rows if row.sign == "-"}
        self.lines: dict[tuple[str, int], _Finding] = {}  # by sign and line number
        self.removers: dict[tuple[int, TurnKey], Author] = {}  # every turn that removed a line
        self.whole: _Finding | None = None  # the turn that last changed the file in this way
        self.shell_edits: list[_ShellEdit] = []

    @property
    def is_open(self) -> bool:
        """Whether another session may yet be found to have changed some of it."""
        if not self.sides:
            return not (self.whole and self.whole.author.exact)
        sure = sum(finding.author.exact for finding in self.lines.values())
        return sure < sum(len(side.wanted) for side in self.sides)

    @property
    def may_have_earlier_author(self) -> bool:
        return self.is_open or any(finding.wrote_whole_file for finding in self.lines.values())

    def note(self, sign: str, number: int, finding: _Finding) -> None:
        self.lines[sign, number] = _stronger(finding, self.lines.get((sign, number)))
        if sign == "-":
            self.removers[number, finding.author.key] = finding.author

    def recorded_authors(self, rows: Sequence[DiffRow]) -> list[Author | None]:
        """Return who is on record for each row of a hunk.

        Several attempts may have removed the same line. The one whose new lines are here counts.
        """
        findings = [self.lines.get((row.sign, row.number)) for row in rows]
        authors = [finding.author if finding else None for finding in findings]
        pairs = zip(rows, authors, strict=True)
        adders = dict.fromkeys(author.key for row, author in pairs if author and row.sign == "+")
        for position, row in enumerate(rows):
            for key in adders if row.sign == "-" else ():
                authors[position] = self.removers.get((row.number, key), authors[position])
        return authors

    def likeliest_command(self, rows: Sequence[DiffRow]) -> Author | None:
        """Prefer the one that has most words of the lines, and then the one that ran last."""
        if not self.shell_edits:
            return None
        words = {word for row in rows for word in _WORD.findall(row.text)}

        def likelihood(edit: _ShellEdit) -> tuple[int, bool, float]:
            shared = words.intersection(_WORD.findall(edit.author.command or ""))
            return len(shared), edit.was_running, edit.time

        return max(self.shell_edits, key=likelihood).author


class Authors:
    """Opens the timelines of the likeliest sessions, until every change is explained."""

    def __init__(self, library: Library, tree: WorkingTree) -> None:
        self._library = library
        self._tree = tree
        self._since = tree.start.time if tree.start else 0
        self._questions = [_Question(tree, diff) for diff in tree.diffs]
        self._by_path = {
            path: question for question in self._questions for path in question.diff.paths
        }
        self._changed_since = cache(self._files_changed_since)
        self.is_cut_short = False  # more sessions may have had a part
        if tree.diffs:
            self._inquire()

    def of_rows(self, path: str, rows: Sequence[DiffRow]) -> list[Author | None]:
        """Return who added or removed each row of a hunk. Its context has None."""
        question = self._by_path[path]
        authors = question.recorded_authors(rows)
        unknown = [n for n, row in enumerate(rows) if row.is_change and not authors[n]]
        unknown_rows = [rows[position] for position in unknown]
        guess = question.likeliest_command(unknown_rows)
        neighbour = next(filter(None, authors), None)
        if question.diff.status == "D" and question.whole:  # its contents may not be recorded
            guess = question.whole.author
        elif neighbour and not guess and not is_telling([row.text for row in unknown_rows]):
            # Git and a patch can differ on which blank line or brace is the new one.
            guess = replace(neighbour, exact=False)
        for position in unknown:
            authors[position] = guess
        return authors

    def of_file(self, path: str) -> Author | None:
        """Return who changed a file that has no lines to show, such as a binary or a moved one."""
        question = self._by_path[path]
        return question.whole.author if question.whole else question.likeliest_command(())

    # Which sessions

    def _inquire(self) -> None:
        """Read the patches first, which explain most changes. Git is asked about what is left."""
        root = self._tree.repository.root
        candidates = Candidates(self._library, self._tree.repository, _likely(self._library, root))
        self._read_each(self._recent_patchers(candidates), self._read_patches, _MOST_PATCHERS)
        self._read_each(self._other_candidates(candidates), self._read_timeline, _MOST_TIMELINES)

    def _read_each(
        self, sessions: Iterable[Session], read: Callable[[Session], None], most: int
    ) -> None:
        done: set[str] = set()
        for candidate in sessions:
            session = starter_of(self._library, candidate)
            if session.id in done:
                continue
            if len(done) == most:
                self.is_cut_short = self.is_cut_short or bool(self._open())
                return
            done.add(session.id)
            try:
                read(session)
            except UnusableIndexError:
                raise
            except (BrowserError, OSError):  # the list says what is wrong with it
                continue

    def _open(self) -> list[_Question]:
        return [question for question in self._questions if question.is_open]

    def _recent_patchers(self, candidates: Candidates) -> Iterator[Session]:
        for session in candidates.active_since(self._since):
            changed = self._changed_by(candidates, session)
            if any(question.may_have_earlier_author for question in changed):
                yield session

    def _other_candidates(self, candidates: Candidates) -> Iterator[Session]:
        """Yield the sessions that may explain what is still open, the likeliest first."""
        recent = candidates.active_since(self._since)
        for session in recent:
            if any(question.is_open for question in self._changed_by(candidates, session)):
                yield session
        moments = _last_writes(self._open())
        yield from (session for session in recent if candidates.was_busy(session, moments))
        for session in islice(filter(self._ran_here, recent), _LATEST_SESSIONS):
            if self._open():
                yield session
        yield from self._older_candidates(candidates)

    def _older_candidates(self, candidates: Candidates) -> Iterator[Session]:
        """Yield sessions from before the base: lines can stay uncommitted past later commits."""
        tried = 0
        for session in candidates.idle_since(self._since) if self._open() else ():
            changed = self._changed_by(candidates, session)
            questions = [question for question in changed if question.is_open]
            if not questions:
                continue
            sides = [side for question in questions for side in question.sides]
            if candidates.has_a_line(session, sides, _uncommitted(self._tree)):
                yield session
            tried += 1
            if tried == _MOST_OLDER_SESSIONS:
                return

    def _changed_by(self, candidates: Candidates, session: Session) -> list[_Question]:
        return [self._by_path[path] for path in candidates.changed_by(session, self._by_path)]

    def _ran_here(self, session: Session) -> bool:
        """Return whether it ran in this checkout, or in a folder that is gone and may be it."""
        cwd = session.cwd or ""
        return is_within(cwd, self._tree.repository.root) or not os.path.isdir(cwd)

    # What one session did

    def _read_patches(self, session: Session) -> None:
        transcript = self._narrowed(session, self._questions)
        timeline = patches_only(self._library, transcript, self._tree.repository.root)
        for question in self._questions:
            self._find_lines(question, session, timeline)

    def _read_timeline(self, session: Session) -> None:
        questions = self._open()
        transcript = self._narrowed(session, questions)
        with open_timeline(self._library, transcript, self._tree.repository.root) as timeline:
            steps = [step for step in timeline.turns if step.turn and not step.turn.inherited]
            for question in questions:
                self._find_lines(question, session, timeline)
                self._find_whole(question, session, steps)
                self._find_shell_edits(question, session, steps)

    def _narrowed(self, session: Session, questions: Sequence[_Question]) -> Transcript:
        """Return what of a session bears on some files, with the turns that ran as they changed."""
        home = self._library.home_of(session)
        whole = home.transcript(session)
        moments = _last_writes(questions)
        kept = {
            turn.number
            for turn in whole.turns
            if any(_is_during(moment, turn.started_at, turn.ended_at) for moment in moments)
        }
        paths = [path for question in questions for path in question.diff.paths]
        return narrowed(whole, home.source.read, paths, _uncommitted(self._tree), kept)

    def _find_lines(self, question: _Question, session: Session, timeline: Timeline) -> None:
        steps = {step.number: step for step in timeline.turns}

        @cache
        def finding(turn: int, path: str) -> _Finding:
            return self._finding(question, session, steps[turn], path)

        for side in question.sides:
            for attribution in line_attributions(timeline, side, self._tree.repository.root):
                # A line that only a command spells out is left to `_find_shell_edits`.
                if attribution.role != "wrote" or not (attribution.line and attribution.shown_at):
                    continue
                new = finding(attribution.turn.number, attribution.shown_at.path)
                position = attribution.line[1]
                # A whole file repeats its old lines. Only git can tell whether the turn moved one.
                is_moved = side.sign == "+" and side.lines[position] in question.removed_texts
                if is_moved and new.wrote_whole_file and not timeline.git:
                    new = replace(new, author=replace(new.author, exact=False))
                question.note(side.sign, position + 1, new)

    def _find_whole(self, question: _Question, session: Session, steps: Sequence[Step]) -> None:
        wanted = question.diff
        for step in steps:
            for diff in step.files if step.from_snapshots else step.recorded:
                if (diff.path, diff.status) != (wanted.path, wanted.status):
                    continue
                # With no lines to compare, only the time and the place link the turn to the file.
                if self._is_here(session, step) and self._is_current(step, wanted.paths):
                    new = self._finding(question, session, step, diff.path)
                    question.whole = _stronger(new, question.whole)

    def _find_shell_edits(
        self, question: _Question, session: Session, steps: Sequence[Step]
    ) -> None:
        for step in steps:
            for command in step.unseen_commands:
                edit = _shell_edit(question, session, step, command)
                if not edit or not self._is_here(session, step):
                    continue
                if self._is_current(step, question.diff.paths):
                    question.shell_edits.append(edit)

    def _finding(self, question: _Question, session: Session, step: Step, path: str) -> _Finding:
        """Weigh a turn whose diff of `path` has the change in question."""
        assert step.turn
        is_in_worktree = path_in_worktree(path, self._tree.repository.root) is not None
        is_here = self._is_here(session, step) and not is_in_worktree
        is_linked = is_here or any(commit.sha == self._tree.head for commit in step.commits)
        is_current = self._is_current(step, question.diff.paths)
        exact = is_linked and is_current and path not in step.uncertain
        origins = (diff.origin for diff in (*step.files, *step.recorded) if diff.path == path)
        author = Author(session, step.turn.number, step.turn.caption, exact, next(origins, None))
        is_whole = any((diff.path, diff.status) == (path, "A") for diff in step.recorded)
        is_whole = is_whole and not step.from_snapshots
        return _Finding(author, is_here, step.turn.undone, is_whole, step.turn.started_at or 0)

    def _is_here(self, session: Session, step: Step) -> bool:
        """Return whether the turn ran in this checkout, which may have been moved since."""
        root = self._tree.repository.root
        if not step.root:
            return False
        if os.path.isdir(step.root):
            return same_file(step.root, root)
        if session.repo_root and os.path.isdir(session.repo_root):  # in a worktree, now removed
            return False
        has_its_commit = bool(session.commit and step.before)
        return has_its_commit or last_part(step.root) == last_part(root)

    def _is_current(self, step: Step, paths: Collection[str]) -> bool:
        """Return whether what the turn did to a file cannot be in the commit that we start from."""
        assert step.turn
        if (step.turn.started_at or 0) > self._since + CLOCK_SLACK:
            return True
        if not (step.before and step.before.head):
            return False
        return self._changed_since(step.before.head).isdisjoint(paths)

    def _files_changed_since(self, commit: str) -> set[str]:
        start = self._tree.start
        if start is None or start.commit in (None, commit):
            return set()
        return set(changed_blobs(self._tree.repository.git, commit, str(start.commit)))


def _likely(library: Library, root: str) -> list[Session]:
    """Return the latest sessions of all, and the latest that ran in or above a checkout."""
    sessions = sorted(library.sessions.values(), key=lambda session: -session.updated_at)
    is_near = cache(lambda cwd: bool(cwd) and (is_within(cwd, root) or is_within(root, cwd)))
    near = (session for session in sessions[_MOST_CONSIDERED:] if is_near(session.cwd))
    return [*sessions[:_MOST_CONSIDERED], *islice(near, _MOST_CONSIDERED)]


def _shell_edit(
    question: _Question, session: Session, step: Step, command: Command
) -> _ShellEdit | None:
    """Return the command as an edit, if it names the file or ran when that was last written."""
    assert step.turn
    began = command.time or 0
    if question.modified and began > question.modified + CLOCK_SLACK:
        return None
    paths = question.diff.paths
    was_running = _is_during(question.modified, command.time, command.ended)
    # A patch of the same turn explains the file's time as well.
    was_running = was_running and not any(diff.path in paths for diff in step.recorded)
    is_named = any(may_write_to(command.text, path) for path in paths)
    if not (is_named or was_running) or not may_edit(command.text):
        return None
    if not is_named and is_check(ToolCall("command", command.text, "ok")):
        return None
    author = Author(session, step.turn.number, step.turn.caption, exact=False, command=command.text)
    return _ShellEdit(author, was_running, began)


def _uncommitted(tree: WorkingTree) -> Arrival:
    return Arrival(None, tree.head, time=0, authored=0)


def _stronger(new: _Finding, known: _Finding | None) -> _Finding:
    return new if known is None or new.strength >= known.strength else known


def _is_during(moment: float | None, start: float | None, end: float | None) -> bool:
    if moment is None or start is None:
        return False
    return start - CLOCK_SLACK <= moment <= (end or start) + CLOCK_SLACK


def _last_writes(questions: Sequence[_Question]) -> set[int]:
    """Return the seconds in which the files were last written, of which many files share one."""
    return {round(question.modified) for question in questions if question.modified}


def _last_written(path: str) -> float | None:
    with suppress(OSError):
        return os.lstat(path).st_mtime
    return None
