"""Reviewing a working tree: its files and hunks, each with the turns that wrote it."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec import Struct

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, full_path
from codex_browser.catalogue.library import Library
from codex_browser.changes.authors import Author, Authors
from codex_browser.changes.diffs import DiffRow, FileDiff, numbered_rows
from codex_browser.changes.git import Repository, open_repository
from codex_browser.changes.hunks import parse_hunks
from codex_browser.changes.working_tree import read_working_tree
from codex_browser.model import Message, Session, Spot, ToolCall, Transcript
from codex_browser.model.public_json import Json

CUT_SHORT = "Only the likeliest sessions were looked into."


class ReviewHunk(Struct, frozen=True):
    diff: str
    rows: Sequence[DiffRow]  # the first is its header
    authors: Sequence[Author | None]  # of each row

    @property
    def by(self) -> list[Author]:
        return _authors_of([self])

    @property
    def has_unknown(self) -> bool:
        pairs = zip(self.rows, self.authors, strict=True)
        return any(row.is_change and not author for row, author in pairs)


class ReviewFile(Struct, frozen=True):
    diff: FileDiff
    hunks: Sequence[ReviewHunk]
    by: Sequence[Author]
    not_compared: str | None = None  # why not

    @property
    def has_unknown(self) -> bool:
        return not self.by or any(hunk.has_unknown for hunk in self.hunks)

    def is_surely_by(self, session_id: str) -> bool:
        return any(author.exact and author.session.id == session_id for author in self.by)

    @property
    def instead_of_lines(self) -> str:
        """What there is to say of a file without hunks."""
        if self.not_compared:
            return f"Not compared: {self.not_compared}."
        if self.diff.binary:
            return "A binary file."
        if self.diff.status == "R":
            return "Moved, with the same contents."
        return "Only its mode changed." if self.diff.status == "M" else "An empty file."


class Review(Struct, frozen=True):
    repository: Repository
    base: str | None  # as it was asked for
    files: Sequence[ReviewFile]
    is_cut_short: bool

    @property
    def subject(self) -> str:
        return f"Since {self.base}" if self.base else "Uncommitted"

    @property
    def title(self) -> str:
        return f"{self.subject} · {plural(len(self.files), 'file')}"

    @property
    def nothing(self) -> str:
        """What to say when it has no files."""
        return f"Nothing has changed since {self.base}" if self.base else "Nothing is uncommitted"

    def files_by(self, session_id: str) -> list[ReviewFile]:
        return [file for file in self.files if any(a.session.id == session_id for a in file.by)]

    def as_json(self) -> Json:
        files = []
        for file in self.files:
            hunks = [{"diff": hunk.diff, "by": _authors_json(hunk.by)} for hunk in file.hunks]
            more = {"hunks": hunks, "by": _authors_json(file.by), "not_compared": file.not_compared}
            files.append(file.diff.as_json() | more)
        return {"repository": self.repository.root, "base": self.base, "files": files}


def review(library: Library, directory: str | None = None, base: str | None = None) -> Review:
    """Review the checkout that a directory is in, against HEAD or a base branch."""
    repository = open_repository(os.path.realpath(full_path(directory or current_directory())))
    tree = read_working_tree(repository, base)
    authors = Authors(library, tree)
    files = []
    for diff in tree.diffs:
        hunks = []
        for hunk in parse_hunks(diff.hunks):
            text = "\n".join([hunk.header, *hunk.lines, ""])
            rows = list(numbered_rows(text))
            hunks.append(ReviewHunk(text, rows, authors.of_rows(diff.path, rows)))
        by = _authors_of(hunks) if hunks else ranked([authors.of_file(diff.path)])
        files.append(ReviewFile(diff, hunks, by, tree.not_compared.get(diff.path)))
    return Review(repository, base, files, authors.is_cut_short)


def review_for(
    library: Library, session: Session, directory: str | None = None, base: str | None = None
) -> Review:
    """Review the checkout that a session works in. `directory` is where that is, if it moved."""
    directory = directory or session.cwd
    if not directory:
        raise BrowserError("No directory is recorded for this session.")
    return review(library, directory, base)


def _authors_of(hunks: Sequence[ReviewHunk]) -> list[Author]:
    """Return each turn once: first those that added lines, and of those the one that added most."""
    pairs = [pair for hunk in hunks for pair in zip(hunk.rows, hunk.authors, strict=True)]
    added = ranked(author for row, author in pairs if row.sign == "+")
    keys = {author.key for author in added}
    everyone = ranked(author for _, author in pairs)
    return added + [author for author in everyone if author.key not in keys]


def ranked(authors: Iterable[Author | None]) -> list[Author]:
    """Return each turn once, the most frequent first. It is exact if any of its changes is."""
    counts: Counter[tuple[str, int]] = Counter()
    surest: dict[tuple[str, int], Author] = {}
    for author in filter(None, authors):
        counts[author.key] += 1
        if author.key not in surest or author.exact > surest[author.key].exact:
            surest[author.key] = author
    return [surest[key] for key, _ in counts.most_common()]


def credit(author: Author, session_name: str) -> str:
    """Say who made a change and how sure that is. The session's name may be empty."""
    words = ", ".join(filter(None, [session_name, f"turn {author.turn}"]))
    if author.exact:
        return words
    return f"probably {words}, by shell" if author.command else f"probably {words}"


def reasoning_spot(transcript: Transcript, author: Author) -> Spot:
    """Return the agent's last reasoning or words before the change, or else the call itself."""
    call = _call_spot(transcript, author)
    if call.entry < 0:
        return call
    entries = transcript.entries(call.passage)
    said = {}
    for position, entry in enumerate(entries[: call.entry]):
        if isinstance(entry, Message) and entry.speaker == "agent":
            said[entry.role] = position
    return Spot(call.passage, said.get("reasoning", said.get("answer", call.entry)))


def _call_spot(transcript: Transcript, author: Author) -> Spot:
    if author.origin:
        return transcript.spot(author.origin.turn, author.origin.passage, author.origin.entry)
    start = transcript.spot(author.turn)
    for position, (turn, _) in enumerate(transcript.passages[start.passage :], start.passage):
        if turn.number != author.turn or not author.command:
            break
        for number, entry in enumerate(transcript.entries(position)):
            if isinstance(entry, ToolCall) and author.command in (entry.title, entry.input):
                return Spot(position, number)
    return start


def _authors_json(authors: Sequence[Author]) -> list[Json]:
    return [
        {"session": author.session.id, "turn": author.turn, "exact": author.exact}
        for author in authors
    ]
