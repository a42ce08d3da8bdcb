"""The repositories whose sessions no agent is given: the setting `mcp_exclude`, applied."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.moves import known_moves, read_moves
from codex_browser.base.recorded_paths import pure_path
from codex_browser.base.repos import git_folder, identify, is_path, remote_name, remotes_on_disk
from codex_browser.base.settings import Settings
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.repositories import KnownCheckouts
from codex_browser.changes.git import GitError, is_object_id, open_repository
from codex_browser.model import Session, Transcript
from codex_browser.model.visited_directories import visited_directories

_VARIABLE = re.compile(r"\$\{?\w|%\w+%")
_EVERYTHING_IN = re.compile(r"(?<=.)(?:/\*+)+/?$")
_WEB_PAGE = re.compile(r"(https?://[^/]+/[^/]+/.+?)/(?:-|tree|blob|pulls?|issues)(?:/.*)?")
# Any repository may have these, so they do not show which one a session ran in.
_COMMON_BRANCHES = ("main", "master", "trunk", "develop", "dev")


class Entry(Struct, frozen=True):
    """One entry of the setting, as patterns for the places that it covers."""

    written: str
    patterns: Sequence[str]  # for `fnmatch`; that of a name starts with a star
    folders: Sequence[str] = ()  # those on disk that it names


class Account(Struct, frozen=True):
    """What an entry keeps out."""

    entry: str
    sessions: int
    repositories: Sequence[str]


def read_entries(settings: Settings) -> list[Entry]:
    """Raise if an entry cannot be applied, since sessions that it means would then be served."""
    if settings.misplaced_exclusion:
        raise BrowserError(
            f"{settings.path}: {settings.misplaced_exclusion} keeps nothing out, since it is below "
            "a [heading]. Move mcp_exclude to the top of the file."
        )
    if settings.mcp_exclude:
        read_moves()  # an entry may name a repository's old place
    entries = []
    for written in settings.mcp_exclude:
        try:
            entries.append(_entry(written, os.path.dirname(settings.path)))
        except ValueError as error:
            raise BrowserError(
                f"{settings.path}: “{written}” in mcp_exclude cannot be applied: {error}"
            ) from None
    return entries


def _entry(written: str, base: str) -> Entry:
    text = os.path.expanduser(os.path.expandvars(written.strip())).removeprefix("file://")
    if _VARIABLE.search(text) or text.startswith("~"):
        raise ValueError("it names a variable or a user that is not known here.")
    if not text.strip("./") and text != "/":
        raise ValueError("give a repository's name, its remote or its full path.")
    if re.search(r"[,;{}|]", text) and not os.path.exists(text):
        raise ValueError('give each in quotes of its own, as in ["billing", "payroll"].')
    text = text.replace("\\", "/")
    if text.startswith(("./", "../")):
        text = os.path.join(base, text)
    if is_path(text):
        return _folder_entry(written, text)
    if page := _WEB_PAGE.fullmatch(text):
        text = page[1]
    name = remote_name(text.removeprefix("repo:").removeprefix("**/"))
    return Entry(written, [f"*{_pattern(_EVERYTHING_IN.sub('', name))}"])


def _folder_entry(written: str, text: str) -> Entry:
    # Everything in a folder means the folder, with the sessions that ran at its top.
    path = os.path.normpath(_EVERYTHING_IN.sub("", text)).removesuffix("/.git")
    folders = [path] if os.path.exists(path) else sorted(glob.glob(path))
    places = []
    for folder in folders:
        places += [folder, os.path.realpath(folder)]
        if os.path.exists(os.path.join(folder, ".git")):
            places += remotes_on_disk(folder)
    patterns = [_pattern(path), *(_pattern(glob.escape(place)) for place in places)]
    return Entry(written, list(dict.fromkeys(patterns)), folders)


def _pattern(place: str) -> str:
    """Return a pattern for a place and all that is below it."""
    return f"{_comparable(place)}*"


def _comparable(place: str) -> str:
    return f"/{pure_path(place).as_posix().strip('/')}/".casefold().replace("//", "/")


class Exclusion:
    """Decides which sessions the entries keep out. In doubt, a session is left out."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.entries = entries
        self._patterns = [pattern for entry in entries for pattern in entry.patterns]
        self._checkouts = KnownCheckouts()
        self._moves = known_moves()
        self._is_named = cache(self._test_name)
        self._covers_directory = cache(self._test_directory)
        self._is_in_covered_repository = cache(self._test_repository)
        self._has_commit: dict[tuple[str, str], bool] = {}
        self._repositories: set[str] = set()  # by id: those with a checkout that an entry covers

    def admitted(
        self, homes: Sequence[IndexedHome], sessions: Mapping[str, Session]
    ) -> Mapping[str, Session]:
        """Return the sessions without the excluded ones and those that hold their words."""
        if not self.entries:
            return sessions
        hidden = _with_heirs(homes, self._covered(homes))
        return {
            session_id: session
            for session_id, session in sessions.items()
            if session_id not in hidden
        }

    def covers(self, transcript: Transcript) -> bool:
        """Check the latest turns too, which the index may not have yet."""
        if not self.entries:
            return False
        session = transcript.session
        return self._visited_one(session, visited_directories(transcript.turns, session.cwd))

    def _covered(self, homes: Sequence[IndexedHome]) -> set[str]:
        """Return the ids of the sessions that ran in an excluded place, or went there."""
        sessions = [session for home in homes for session in home.sessions.values()]
        covered = {session.id for session in sessions if self._ran_in_one(session)}
        roots = self._covered_roots(sessions)
        self._take_in_clones(roots)
        covered |= {session.id for session in sessions if session.repo_id in self._repositories}
        strays = [s for s in sessions if s.id not in covered and _has_unknown_repository(s)]
        for root in roots if strays else ():
            covered |= self._from_removed_worktrees(root, strays)
        for home in homes:
            if home.sessions:
                covered.update(self._visitors(home))
        return covered

    def _ran_in_one(self, session: Session) -> bool:
        places = [session.repo, session.repo_id, session.repo_root, session.remote]
        if any(self._is_named(place) for place in places if place):
            return True
        return any(map(self._covers_directory, filter(None, [session.cwd, session.moved_from])))

    def _covered_roots(self, sessions: Iterable[Session]) -> set[str]:
        """Return the main checkouts that are excluded as a whole."""
        roots = {session.repo_root for session in sessions if session.repo_root}
        for entry in self.entries:
            for folder in entry.folders:
                inside = glob.glob(os.path.join(glob.escape(folder), "*", ".git"))
                roots.update([folder, *map(os.path.dirname, inside)])
        checkouts = (root for root in roots if os.path.exists(os.path.join(root, ".git")))
        return set(filter(self._covers_directory, checkouts))

    def _take_in_clones(self, roots: Iterable[str]) -> None:
        for root in roots:
            repository = identify(root, checkout=self._checkouts.checkout_of(root))
            if repository and repository.id not in self._repositories:
                self._repositories.add(repository.id)
                self._is_in_covered_repository.cache_clear()

    def _from_removed_worktrees(self, root: str, strays: Sequence[Session]) -> set[str]:
        """Find the sessions of worktrees that were removed before we saw them.

        The repository may still list the worktree, or have its branch or its commit.
        """
        located = git_folder(root)
        if not located:
            return set()
        worktrees = _listed_worktrees(located[1])
        branches = _known_branches(located[1]).difference(_COMMON_BRANCHES)
        self._look_for_commits(root, {session.commit or "" for session in strays})
        beside = re.compile(rf"{re.escape(root)}[-_.]")  # where people tend to put them
        covered = set()
        for session in strays:
            cwd = session.cwd or ""
            is_listed = any(pure_path(cwd).is_relative_to(worktree) for worktree in worktrees)
            has_commit = self._has_commit.get((root, session.commit or ""))
            if is_listed or has_commit or session.branch in branches or beside.match(cwd):
                covered.add(session.id)
        return covered

    def _look_for_commits(self, root: str, commits: Iterable[str]) -> None:
        new = [sha for sha in commits if is_object_id(sha) and (root, sha) not in self._has_commit]
        if not new:
            return
        try:
            git = open_repository(root).git
            answers = git.text("cat-file", "--batch-check", feed="\n".join(new).encode())
        except GitError:  # it cannot be ruled out
            self._has_commit |= {(root, sha): True for sha in new}
            return
        for sha, answer in zip(new, answers.splitlines(), strict=True):
            self._has_commit[root, sha] = not answer.endswith(" missing")

    def _visitors(self, index: IndexedHome) -> Iterator[str]:
        with open_catalogue(index.home) as tables:
            visits = tables.visited_directories()
        for session_id, directories in visits.items():
            session = index.sessions.get(session_id)
            if session and self._visited_one(session, directories.split("\n")):
                yield session_id

    def _visited_one(self, session: Session, directories: Iterable[str]) -> bool:
        for recorded in directories:
            directory = self._moves.follow(recorded, session.created_at)
            if self._is_in_covered_repository(directory):
                return True
            if self._covers_directory(directory) and not self._only_shares_name(session, directory):
                return True
        return False

    def _only_shares_name(self, session: Session, directory: str) -> bool:
        """Tell a package of the session's own repository that is called like an excluded one."""
        checkout = self._checkouts.checkout_of(directory)
        if not checkout or checkout.root != session.repo_root:
            return False
        anchored = [pattern for pattern in self._patterns if not pattern.startswith("*")]
        return not _fits(directory, anchored)

    def _test_repository(self, directory: str) -> bool:
        repository = identify(directory, checkout=self._checkouts.checkout_of(directory))
        return repository is not None and repository.id in self._repositories

    def _test_directory(self, directory: str) -> bool:
        places = [directory]
        if os.path.isdir(directory):
            places.append(os.path.realpath(directory))
            places += remotes_on_disk(directory)  # not every agent records the remote
        if checkout := self._checkouts.checkout_of(directory):
            places += filter(None, [checkout.root, checkout.origin])
        return any(map(self._is_named, places))

    def _test_name(self, place: str) -> bool:
        """Match a name against every part of a path, since the repository may be deleted.

        A place that has moved is covered under its old and its new paths.
        """
        places = [place, self._moves.follow(place), *self._moves.former(place)]
        return any(_fits(spelling, self._patterns) for spelling in places)


def accounts(entries: Sequence[Entry], homes: Sequence[IndexedHome]) -> list[Account]:
    """Say for each entry which sessions it keeps out by itself."""
    sessions = {listed.id: listed for home in homes for listed in home.sessions.values()}
    results = []
    for entry in entries:
        admitted = Exclusion([entry]).admitted(homes, sessions)
        hidden = [session for session in sessions.values() if session.id not in admitted]
        repositories = sorted({session.repo_id for session in hidden if session.repo_id})
        results.append(Account(entry.written, len(hidden), repositories))
    return results


def _fits(place: str, patterns: Iterable[str]) -> bool:
    comparable = _comparable(place)
    return any(fnmatchcase(comparable, pattern) for pattern in patterns)


def _has_unknown_repository(session: Session) -> bool:
    """Tell whether a session's directory is gone, and no checkout is known to have held it."""
    if not session.cwd or session.remote or session.repo_id != session.cwd.rstrip("\\/"):
        return False
    return not os.path.isdir(session.cwd)


def _listed_worktrees(common: Path) -> list[str]:
    """Return the worktrees that git has not pruned, whether or not they are still there."""
    worktrees = []
    for pointer in common.glob("worktrees/*/gitdir"):
        with suppress(OSError):
            target = pointer.parent / pointer.read_text("utf-8", "replace").strip()
            worktrees.append(os.path.dirname(os.path.normpath(target)))
    return worktrees


def _known_branches(common: Path) -> set[str]:
    """Return a repository's branches, and those that it merged before they were deleted."""
    heads = common / "refs" / "heads"
    branches = {path.relative_to(heads).as_posix() for path in heads.rglob("*") if path.is_file()}
    mentions = {"packed-refs": r" refs/heads/(\S+)", "logs/HEAD": r"\tmerge (\S+):"}
    for name, pattern in mentions.items():
        with suppress(OSError):
            branches.update(re.findall(pattern, (common / name).read_text("utf-8", "replace")))
    return branches


def _with_heirs(homes: Sequence[IndexedHome], ids: Collection[str]) -> set[str]:
    """Add every session that may hold words of one of these."""
    heirs = defaultdict(list)
    for origin, heir in _flows(homes):
        heirs[origin].append(heir)
    reached = set()
    pending = list(ids)
    while pending:
        session_id = pending.pop()
        if session_id not in reached:
            reached.add(session_id)
            pending += heirs[session_id]
    return reached


def _flows(homes: Sequence[IndexedHome]) -> Iterator[tuple[str, str]]:
    """Yield pairs of ids, of which the second may hold words of the first."""
    for home in homes:
        for session in home.sessions.values():
            for origin in filter(None, [session.forked_from, session.handed_from]):
                yield origin, session.id
            parent = session.parent or home.labels.parents.get(session.id)
            for partner in filter(None, [parent, *session.stands_for]):
                yield partner, session.id
                yield session.id, partner
