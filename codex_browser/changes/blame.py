"""Turns a file, a line or a commit into the lines in question, each with the commit behind it."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from msgspec import Struct

from codex_browser.base.display import plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.changes.diffs import compare
from codex_browser.changes.git import Repository
from codex_browser.changes.hunks import HEADER, LineIndex, parse_hunks
from codex_browser.changes.snapshots import MAX_FILE_BYTES

_BLAMED_LINE = re.compile(r"(?m)^([0-9a-f]{40,64}) \d+ (\d+)(?: \d+)?$")
_MOST_DELETED = 20


class Arrival(Struct, frozen=True):
    """How lines came into the repository: by a commit, or not yet."""

    commit: str | None
    parent: str | None  # HEAD, for what is not committed
    time: float  # of the commit, or of the file's last change
    authored: float  # which a rebase keeps
    subject: str = ""


class File(Struct, frozen=True, eq=False, dict=True):
    """A file with the lines that are asked about."""

    path: str
    lines: Sequence[str]  # all of them, without the white space around each
    wanted: dict[int, Arrival]  # the lines in question, by position
    former_names: Sequence[str] = ()
    sign: str = "+"  # or "-", for the file as it was and the question of who removed the lines

    @property
    def names(self) -> set[str]:
        return {self.path, *self.former_names}

    @cached_property
    def wanted_texts(self) -> set[str]:
        return {self.lines[position] for position in self.wanted}

    @cached_property
    def index(self) -> LineIndex:
        return LineIndex(self.lines)


def read_commits(repository: Repository, shas: Sequence[str]) -> dict[str, Arrival]:
    if not shas:
        return {}
    form = "-z", "--encoding=UTF-8", "--format=%H %ct %at %P%n%s"
    log = repository.git.text("log", "--no-walk", "--stdin", *form, feed="\n".join(shas).encode())
    commits = {}
    for record in log.split("\0")[:-1]:
        facts, _, subject = record.partition("\n")
        sha, time, authored, *parents = facts.split()
        commits[sha] = Arrival(sha, next(iter(parents), None), int(time), int(authored), subject)
    return commits


def find_commit(repository: Repository, name: str) -> Arrival | None:
    asked = "--quiet", "--verify", "--end-of-options", f"{name}^{{commit}}"
    sha = repository.git.text("rev-parse", *asked, ok=(0, 1, 128))
    return read_commits(repository, [sha])[sha] if re.fullmatch(r"[0-9a-f]+", sha) else None


def files_of_commit(repository: Repository, commit: Arrival) -> list[File]:
    """Return the files that a commit changed, each with only the lines of its hunks.

    A merge has none, as it brings in no line of its own.
    """
    git = repository.git
    sha, *parents = git.text("rev-list", "--parents", "-1", str(commit.commit), "--").split()
    if len(parents) > 1:
        return []
    before = commit.parent or git.text("hash-object", "-t", "tree", "--stdin")
    files = []
    for diff in compare(git, before, sha):
        hunks = (hunk for hunk in parse_hunks(diff.hunks) if HEADER.match(hunk.header))
        after = [line for hunk in hunks for line in hunk.lines if line[:1] in (" ", "+")]
        wanted = {position: commit for position, line in enumerate(after) if line[0] == "+"}
        files.append(File(diff.path, [line[1:].strip() for line in after], wanted, diff.paths[:-1]))
    return files


def files_ending_in(repository: Repository, name: str) -> list[str]:
    """Return the full paths of the files, not ignored by git, whose paths end in this name."""
    listed = repository.git.text("ls-files", "-z", "--cached", "--others", "--exclude-standard")
    fitting = {path for path in listed.split("\0") if f"/{path}".endswith(f"/{name}")}
    return sorted(filter(os.path.isfile, (os.path.join(repository.root, path) for path in fitting)))


def blamed_file(repository: Repository, path: str, line: int | None) -> File:
    """Blame one line of a file, or without a `line` all. `path` is relative to the repository."""
    git = repository.git
    head = repository.head()
    lines, modified = _read(os.path.join(repository.root, path))
    if line is not None and not 1 <= line <= len(lines):
        raise BrowserError(f"There is no line {line}: {path} has {plural(len(lines), 'line')}.")
    uncommitted = Arrival(None, head, modified, modified)
    wanted = dict.fromkeys([line - 1] if line else range(len(lines)), uncommitted)
    if not (head and lines):
        return File(path, lines, wanted)
    known_as = path if git("ls-files", "--", path) else _moved_from(repository, lines)
    if known_as is None:
        return File(path, lines, wanted)
    span = ["-L", f"{line},{line}"] if line else []
    plain = "--porcelain", "--no-textconv", "--no-ignore-revs-file", f"--contents=./{path}"
    blame = git.text("-c", "core.quotePath=false", "blame", *plain, *span, "--", known_as)
    positions = defaultdict(list)
    for sha, number in _BLAMED_LINE.findall(blame):
        if sha.strip("0") and int(number) - 1 in wanted:
            positions[sha].append(int(number) - 1)
    for sha, commit in read_commits(repository, list(positions)).items():
        wanted |= dict.fromkeys(positions[sha], commit)
    names = set(re.findall(r"(?m)^(?:filename|previous \w+) (.*)$", blame))
    return File(path, lines, wanted, sorted({known_as, *names} - {path}))


def _moved_from(repository: Repository, lines: Sequence[str]) -> str | None:
    """Return the deleted file that an untracked one most resembles, as git knows of no move."""
    git = repository.git
    new_lines = set(lines)
    deleted = git.text("diff-index", "-z", "--name-only", "--diff-filter=D", "HEAD", "--")
    similar = {}
    for name in deleted.split("\0")[:-1][:_MOST_DELETED]:
        old_text = git.text("cat-file", "-p", f"HEAD:{name}", ok=(0, 128))
        old_lines = {line.strip() for line in old_text.splitlines()}
        similarity = len(new_lines & old_lines) / max(len(new_lines), len(old_lines))
        if similarity >= 0.5:
            similar[name] = similarity
    return max(similar, key=similar.__getitem__, default=None)


def _read(path: str) -> tuple[list[str], float]:
    """Return a file's stripped lines, and when it was last changed."""
    try:
        facts = os.stat(path)
        if facts.st_size > MAX_FILE_BYTES:
            raise BrowserError(f"{path} is over {size(MAX_FILE_BYTES)}, so it is not looked into.")
        with open(path, encoding="utf-8", errors="replace", newline="\n") as file:
            return [line.strip() for line in file], facts.st_mtime
    except OSError as error:
        raise BrowserError(f"Cannot read {path}: {error.strerror}.") from error
