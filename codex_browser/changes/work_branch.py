"""A job's branch: committing its work, and reading it. No other branch is written to."""

import filecmp
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct

from codex_browser.base.display import one_line
from codex_browser.base.files import replace_file, same_file
from codex_browser.changes.diffs import FileDiff, compare
from codex_browser.changes.git import (
    Git,
    GitError,
    filtered_paths,
    join_fields,
    open_repository,
    split_fields,
)
from codex_browser.changes.worktrees import (
    git_on_branch,
    has_branch,
)

_FALLBACK_IDENTITY = {"NAME": "codex-browser", "EMAIL": "codex-browser@localhost"}
_GITLINK = "160000"
# Ignored files that a tool makes again, and so are nobody's work.
_CACHE = re.compile(
    r"(^|/)(__pycache__|node_modules|\.tox|\.nox|\.hypothesis|\.\w+_cache|[^/]+\.egg-info)(/|$)"
    r"|(^|/)(\.coverage|\.DS_Store|\.eslintcache)$|\.py[co]$"
)
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


class LeftOut(Struct, frozen=True):
    """Work in a worktree that is not committed for it."""

    path: str
    cause: Literal["ignored", "a nested repository", "under a git filter"]

    @property
    def summary(self) -> str:
        return f"{one_line(self.path, 1000)} ({self.cause})"


def commit_all(directory: str, base: str, branch: str, message: str) -> None:
    """Commit what has changed, if anything, but for what `left_out` lists."""
    git = git_on_branch(directory, branch)
    withheld = [work.path.removesuffix("/") for work in _withheld(git, base)]
    from_input = ("--pathspec-from-file=-", "--pathspec-file-nul")
    if withheld:  # the agent may have staged them
        git("reset", "--quiet", *from_input, feed=join_fields(withheld))
    pathspecs = [".", *(f":(exclude,literal){path}" for path in withheld)]
    with_pathspecs = Git(git.directory, {**git.env, "GIT_LITERAL_PATHSPECS": "0"})
    with_pathspecs("add", "--all", *from_input, feed=join_fields(pathspecs))
    LocalFiles(git).unstage()
    if git("diff-index", "--cached", "--name-only", "HEAD"):
        _with_identity(git)("commit", "--quiet", "--no-gpg-sign", "--file=-", feed=message.encode())


def left_out(repo: str, directory: str, base: str, branch: str) -> list[LeftOut]:
    """Return the work that only the worktree holds, without caches or copies from `repo`."""
    git = git_on_branch(directory, branch)
    work = _withheld(git, base)
    ours = LocalFiles(git).untracked()
    for code, path in _status(git, "--ignored=matching"):
        if code == "!!" and _holds_work(directory, path, repo, ours):
            work.append(LeftOut(path, "ignored"))
    return work


def _status(git: Git, *options: str) -> list[tuple[str, str]]:
    """Return the status code and path of each file that is not as in HEAD."""
    status = ("status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    entries = split_fields(git(*status, "--ignore-submodules=all", *options))
    return [(entry[:2], entry[3:]) for entry in entries]


def _withheld(git: Git, base: str) -> list[LeftOut]:
    """Return what must not be committed: other repositories, and files that need a filter.

    Filters are never run, so such a file would be stored as plain text.
    """
    changed = [path for _, path in _status(git)]
    nested = {path for path in changed if path.endswith("/")}
    for entry in split_fields(git("ls-files", "--stage", "-z")):
        path = entry.partition("\t")[2]
        if entry.startswith(_GITLINK) and any(Path(git.directory, path).glob("*")):
            nested.add(path)
    files = [path for path in changed if os.path.isfile(Path(git.directory, path))]
    filtered = filtered_paths(git, files)
    # The agent may have taken the filter out of .gitattributes.
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        at_base = Git(git.directory, {**git.env, "GIT_INDEX_FILE": os.path.join(folder, "index")})
        at_base("read-tree", base)
        filtered |= filtered_paths(at_base, files, "--cached")
    repositories = [LeftOut(path, "a nested repository") for path in sorted(nested)]
    return repositories + [LeftOut(path, "under a git filter") for path in sorted(filtered)]


def _holds_work(directory: str, path: str, repo: str, ours: set[str]) -> bool:
    """Return whether an ignored file or folder has anything that would be lost with it."""
    full = Path(directory, path)
    if path in ours or _CACHE.search(path):
        return False
    if full.is_symlink() or not full.is_dir():
        original = Path(repo, path)
        return not (original.is_file() and full.is_file() and filecmp.cmp(full, original, False))
    if any((full / marker).exists() for marker in _CACHE_MARKERS):
        return False
    inside = [os.path.join(path, name) for name in os.listdir(full)]
    return any(_holds_work(directory, child, repo, ours) for child in inside)


def tip(repo: str, branch: str) -> str:
    return open_repository(repo).git.text("rev-parse", "--verify", f"refs/heads/{branch}")


def file_reader(repo: str, commit: str) -> Callable[[str], str]:
    """Return a function that gives a file's text in the commit, or "" if it has no such file."""
    git = open_repository(repo).git
    blobs = {}
    for entry in split_fields(git("ls-tree", "-r", "-z", commit)):
        details, _, path = entry.partition("\t")
        _, kind, object_id = details.split()
        if kind == "blob":
            blobs[path] = object_id

    @cache
    def read(path: str) -> str:
        if path not in blobs:
            return ""
        return git("cat-file", "blob", blobs[path]).decode(errors="replace")

    return read


def check_out_copy(repo: str, commit: str, directory: str, other_objects: str) -> None:
    """Make a separate repository with the commit checked out, which only reads `repo`'s objects.

    It also looks for them in `other_objects`, for when a sandbox hides `repo`.
    """
    clone = ("clone", "--quiet", "--shared", "--no-checkout", "--template=")
    open_repository(repo).git("-c", "protocol.file.allow=always", *clone, "--", repo, directory)
    copy = open_repository(directory)
    with open(os.path.join(copy.objects, "info", "alternates"), "ab") as alternates:
        alternates.write(os.fsencode(other_objects) + b"\n")
    copy.git("update-ref", "--no-deref", "HEAD", commit)
    copy.git("read-tree", "--reset", "-u", "HEAD")


def fill_submodules(repo: str, directory: str) -> list[str]:
    """Check out the submodules of a copy of `repo` from those in `repo`. Nothing is fetched.

    Return the paths of those that stay empty, because `repo` does not have their commits.
    """
    empty = []
    for entry in split_fields(open_repository(directory).git("ls-files", "--stage", "-z")):
        details, _, path = entry.partition("\t")
        mode, commit, _ = details.split()
        if mode != _GITLINK:
            continue
        source = os.path.join(repo, path)
        target = os.path.join(os.path.realpath(directory), path)
        if os.path.realpath(target) != target:  # a link on the branch would lead outside
            continue
        try:
            _check_out_alone(source, commit, target)
        except GitError:  # also for a partial clone, which has the commit but not its files
            shutil.rmtree(target)
            os.mkdir(target)
            empty.append(path)
        else:
            empty += [f"{path}/{inner}" for inner in fill_submodules(source, target)]
    return empty


def _check_out_alone(repo: str, commit: str, directory: str) -> None:
    """Make a repository of one commit. It has its own objects, as a sandbox may hide the others."""
    original = open_repository(repo)
    if not same_file(original.root, repo):
        raise GitError(f"{repo} is not checked out.")
    object_format = f"--object-format={original.object_format}"
    original.git("init", "--quiet", "--template=", object_format, "--", directory)
    copy = open_repository(directory)
    alternates = Path(copy.objects, "info", "alternates")
    alternates.write_bytes(os.fsencode(original.objects) + b"\n")
    Path(directory, ".git", "shallow").write_text(f"{commit}\n")
    copy.git("update-ref", "--no-deref", "HEAD", commit)
    copy.git("repack", "--quiet", "-a")
    alternates.unlink()
    copy.git("read-tree", "--reset", "-u", "HEAD")


def checkouts(repo: str) -> list[str]:
    """Return the folder of each of the repository's worktrees."""
    return [os.path.realpath(folder) for folder in open_repository(repo).worktrees()]


def dependency_folders(repo: str, in_use: Iterable[str]) -> list[str]:
    """Return the checkout's untracked `node_modules` folders and Python environments.

    One that lies deep in an untracked folder is found only if it holds a path that is `in_use`.
    """
    listed = open_repository(repo).git("ls-files", "--others", "--directory", "-z")
    candidates = {Path(repo, path) for path in split_fields(listed)}
    for path in in_use:
        candidates.update(folder for folder in Path(path).parents if Path(repo) in folder.parents)
    folders = []
    for folder in sorted(candidates):
        is_environment = (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()
        if is_environment or (folder.name == "node_modules" and folder.is_dir()):
            folders.append(str(folder.relative_to(repo)))
    return folders


def changed_files(repo: str, base: str, branch: str) -> list[FileDiff]:
    git = open_repository(repo).git
    return compare(git, base, f"refs/heads/{branch}") if has_branch(git, branch) else []


def diff(repo: str, base: str, branch: str) -> str:
    git = open_repository(repo).git
    if not has_branch(git, branch):
        return ""
    patch = git("diff-tree", "--patch", "--find-renames", base, f"refs/heads/{branch}", "--")
    return patch.decode(errors="replace")


def _with_identity(git: Git) -> Git:
    if all(git("config", f"user.{key}", ok=(0, 1)) for key in ("name", "email")):
        return git
    identity = {
        f"GIT_{who}_{key}": value
        for who in ("AUTHOR", "COMMITTER")
        for key, value in _FALLBACK_IDENTITY.items()
    }
    return Git(git.directory, {**git.env, **identity})


_VERSION = 1


class _Listing(Struct, frozen=True):
    version: int
    names: set[str]


class LocalFiles:
    """The files in a worktree that we put there, and that must stay out of its commits."""

    def __init__(self, git: Git) -> None:
        self._git = git
        git_dir = git.text("rev-parse", "--absolute-git-dir")
        self._path = Path(git_dir, "codex-browser-files.json")

    def names(self) -> set[str]:
        entries = os.fsdecode(self._git("ls-files", "-t", "-z")).split("\0")
        flagged = {entry.removeprefix("S ") for entry in entries if entry.startswith("S ")}
        return flagged | self.untracked()

    def untracked(self) -> set[str]:
        try:
            listing = msgspec.json.decode(self._path.read_bytes(), type=_Listing)
        except FileNotFoundError:
            return set()
        except (OSError, msgspec.DecodeError) as error:
            raise GitError(f"Cannot read {self._path}: {error}") from error
        if listing.version != _VERSION:
            raise GitError(f"{self._path} was written by a newer codex-browser.")
        return listing.names

    def add(self, name: str) -> None:
        """Keep whatever happens to a file from now on out of commits."""
        if self._git("ls-files", "--", name):
            self._git("update-index", "--skip-worktree", "--", name)
        else:
            listing = _Listing(_VERSION, self.untracked() | {name})
            replace_file(str(self._path), msgspec.json.encode(listing))

    def release(self, name: str) -> None:
        """Let commits take the changes of a committed file again."""
        self._git("update-index", "--no-skip-worktree", "--", name)

    def unstage(self) -> None:
        """Take the listed files out of the index, even if an agent has committed them."""
        if names := self.untracked():
            self._git("update-index", "--force-remove", "--", *sorted(names))

    def committed(self, name: str) -> bytes | None:
        if name in self.untracked() or not self._git("ls-tree", "HEAD", "--", name):
            return None
        return self._git("cat-file", "blob", f"HEAD:{name}")
