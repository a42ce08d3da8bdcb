"""Giving each session its repository, and telling apart repositories that have the same name."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

import orjson
import platformdirs
from msgspec.structs import asdict, replace

from codex_browser.base.files import APP_NAME, append_line, private_folder
from codex_browser.base.moves import Moves
from codex_browser.base.repos import Checkout, find_checkout, identify, is_path
from codex_browser.model import Session

FORMAT = 1
_NO_MOVES = Moves()


class KnownCheckouts:
    """The checkouts that sessions ran in, kept outside the index.

    Most agents record only a directory. Once a worktree or a clone is removed, nothing else says
    which repository that was.
    """

    def __init__(self, moves: Moves = _NO_MOVES) -> None:
        self._moves = moves
        self._path = os.path.join(platformdirs.user_data_dir(APP_NAME), "checkouts.jsonl")
        self._by_directory: dict[str, Checkout | None] = {}

    def locate(self, session: Session) -> Session:
        """Return the session with its repository, and with its directory where that is now."""
        recorded = session.recorded_cwd
        checkout = None
        if recorded:
            cwd = self._moves.follow(recorded, session.created_at)
            session = session._replace(cwd=cwd, moved_from=recorded if cwd != recorded else None)
            checkout = self.checkout_of(cwd) or self.checkout_of(recorded)
        if checkout and self._moves.moves:
            checkout = self._followed(checkout, session.created_at)
        repository = identify(session.cwd, session.remote, session.branch, checkout)
        if not repository:  # with no directory, a name from its source is all that is known
            return session._replace(repo_id=session.repo)
        return session._replace(
            repo=repository.name, repo_id=repository.id, repo_root=repository.root
        )

    def _followed(self, checkout: Checkout, since: float) -> Checkout:
        """Correct a removed worktree or a clone, which still names its repository's old place."""
        root = checkout.root
        origin = checkout.origin
        if not os.path.isdir(root):
            root = self._moves.follow(root, since)
        if origin and not os.path.isdir(origin):
            origin = self._moves.follow(origin, since)
        return replace(checkout, root=root, origin=origin)

    def checkout_of(self, directory: str) -> Checkout | None:
        """Return the checkout that a directory is in or was in, and remember it."""
        if directory not in self._by_directory:
            checkout = find_checkout(directory, self._remembered)
            if checkout and self._remembered.get(checkout.folder) != checkout:
                self._remember(checkout)
            self._by_directory[directory] = checkout
        return self._by_directory[directory]

    @cached_property
    def _remembered(self) -> dict[str, Checkout]:
        """The stored checkouts, by folder. A later line wins, and a damaged one is skipped."""
        checkouts = {}
        with suppress(OSError), open(self._path, "rb") as file:
            for line in file:
                with suppress(ValueError, TypeError, KeyError):
                    fields = orjson.loads(line)
                    if fields["format"] == FORMAT:
                        folder = fields["folder"]
                        checkouts[folder] = Checkout(folder, fields["root"], fields["origin"])
        return checkouts

    def _remember(self, checkout: Checkout) -> None:
        self._remembered[checkout.folder] = checkout
        # Sessions are still listed where nothing can be written, or a path is not Unicode.
        with suppress(OSError, TypeError):
            line = orjson.dumps({"format": FORMAT, **asdict(checkout)})
            private_folder(os.path.dirname(self._path))
            os.close(os.open(self._path, os.O_WRONLY | os.O_CREAT, 0o600))
            append_line(self._path, line)


def with_repository_of(listed: Session, session: Session) -> Session:
    """Give another copy of a session the repository that it has in the list."""
    if listed is session:
        return session
    if listed.moved_from and listed.moved_from == session.cwd:
        session = session._replace(cwd=listed.cwd, moved_from=listed.moved_from)
    return session._replace(
        repo=listed.repo,
        repo_id=listed.repo_id,
        repo_root=listed.repo_root,
        qualified_repo=listed.qualified_repo,
    )


def label_repositories(sessions: Mapping[str, Session]) -> Mapping[str, Session]:
    """Give all sessions of a repository one id and one label, which no other repository has."""
    places = {(s.repo_id, s.repo_root, s.repo or "") for s in sessions.values() if s.repo_id}
    remotes = _remotes_by_root(places)
    names = defaultdict(set)
    for repo_id, _, name in places:
        names[remotes.get(repo_id, repo_id)].add(name)
    labels = _labels(names)

    corrections = {}
    for repo_id, _, name in places:
        identity = remotes.get(repo_id, repo_id)
        if (identity, labels[identity]) != (repo_id, name):
            corrections[repo_id, name] = identity
    if not corrections:
        return sessions
    corrected = dict(sessions)
    for session in sessions.values():
        if identity := corrections.get((session.repo_id or "", session.repo or ""), ""):
            corrected[session.id] = session._replace(
                repo_id=identity, qualified_repo=labels[identity]
            )
    return corrected


def _remotes_by_root(places: Iterable[tuple[str, str | None, str]]) -> dict[str, str]:
    """Find the remote of each checkout for which sessions know exactly one.

    The others there ran before it was added, or in an agent that does not record it.
    """
    meanings = defaultdict(set)
    for repo_id, root, _ in places:
        if root and repo_id != root:
            meanings[root].add(repo_id)
    return {root: min(ids) for root, ids in meanings.items() if len(ids) == 1}


def _labels(names: Mapping[str, set[str]]) -> dict[str, str]:
    """Choose for each repository the shortest spelling that fits no other."""
    meanings = defaultdict(set)
    for repo_id, own_names in names.items():
        for spelling in (*own_names, *_endings(repo_id)):
            meanings[spelling.casefold()].add(repo_id)
    labels = {}
    for repo_id, own_names in names.items():
        choices = _endings(repo_id)
        if len(own_names) == 1:
            choices = [*own_names, *choices]
        unique = (choice for choice in choices if len(meanings[choice.casefold()]) == 1)
        labels[repo_id] = next(unique, repo_id)
    return labels


def _endings(repo_id: str) -> list[str]:
    """Return `name`, `owner/name` and so on, up to the whole id."""
    parts = repo_id.replace("\\", "/").split("/")
    return ["/".join(parts[start:]) for start in reversed(range(len(parts)))]


def repositories_named(
    name: str, sessions: Iterable[Session], fold: Callable[[str], str]
) -> dict[str, str]:
    """Return the label, by id, of each repository with this name, remote, path or end of one."""
    places = {(s.repo_id, s.repo_root, s.repo, s.repo_label) for s in sessions}
    path = os.path.expanduser(name)
    if is_path(path):
        path = os.path.realpath(path) if os.path.isdir(path) else path.rstrip("\\/")
    wanted = fold(name)
    whole = {}
    by_name = {}
    for repo_id, root, repo, label in places:
        if not (repo_id and repo and label):
            continue
        if path in (repo_id, root):
            whole[repo_id] = label
        elif wanted == fold(repo) or wanted in _endings(fold(repo_id)):
            by_name[repo_id] = label
    return whole or by_name
