"""Running git so that nothing a repository configures is run, and nothing is fetched."""

import os
import re
import stat
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError

if TYPE_CHECKING:
    import git as gitpython

    Process = subprocess.Popen[bytes] | gitpython.Git.AutoInterrupt

# The first to take settings from the environment, and to know `--path-format`.
OLDEST_VERSION = (2, 31)
_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "protocol.allow": "never",
    "gc.auto": "0",
    "core.safecrlf": "false",
    # A temporary index must be whole, and leave nothing in the repository.
    "core.splitIndex": "false",
    "core.ignoreStat": "false",
    "index.sparse": "false",
}
# Any other of git's variables could lead it to another repository, or change what it prints.
_HARMLESS_VARIABLES = re.compile(
    r"GIT_(CONFIG_(GLOBAL|SYSTEM|NOSYSTEM)|EXEC_PATH|ASKPASS|EDITOR|PAGER|SSH.*|PYTHON_.*)"
)
_FILTER_OFF = {"clean": "", "smudge": "", "process": "", "required": "false"}
_SHA256_CONFIG = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n"


class GitError(BrowserError):
    pass


class NoRepositoryError(GitError):
    pass


def is_object_id(text: str | None) -> bool:
    """Return whether text is a full object id. Other text from a session could be an option."""
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text or ""))


@cache
def checked_git() -> "gitpython.Git":
    """Return GitPython's runner. Raise if there is no git that is new enough."""
    # Asked first: a thread that waits for another's failing import is given half a module.
    if not system.which("git"):
        raise GitError("Git is not installed, or does not start.")
    try:
        import git as gitpython  # slow to import, and fails where git is not installed
    except ImportError as error:
        raise GitError("Git is not installed, or does not start.") from error
    runner = gitpython.Git()
    try:
        version = runner.version_info
    except gitpython.GitError as error:
        raise GitError("Git is not installed, or does not start.") from error
    _require_new_enough(version)
    return runner


def _require_new_enough(version: tuple[int, ...]) -> None:
    if version < OLDEST_VERSION:
        installed = ".".join(map(str, version))
        needed = ".".join(map(str, OLDEST_VERSION))
        raise GitError(f"Git {installed} is too old: install {needed} or newer.")


def _start_with_gitpython(command: list[str], env: Mapping[str, str]) -> "Process":
    runner = checked_git()
    from git import GitCommandNotFound

    try:
        return runner.execute(command, istream=subprocess.PIPE, as_process=True, env=env)
    except GitCommandNotFound as error:
        raise OSError(str(error)) from error


def _start_directly(command: list[str], env: Mapping[str, str]) -> "Process":
    whole_env = {**os.environ, "LANGUAGE": "C", "LC_ALL": "C", **env}  # as GitPython sets them
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, env=whole_env)


_start = _start_with_gitpython


@contextmanager
def without_gitpython() -> Iterator[None]:
    """Start git directly, for a hook: loading GitPython takes longer than a whole checkpoint."""
    global _start
    if not system.which("git"):
        raise GitError("Git is not installed, or does not start.")
    output, _ = _start_directly(["git", "version"], {}).communicate()
    _require_new_enough(tuple(map(int, re.findall(rb"\d+", output)[:3])))
    _start = _start_directly
    try:
        yield
    finally:
        _start = _start_with_gitpython


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    env = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1"}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return env | {"GIT_CONFIG_COUNT": str(len(settings))}


class Git(Struct, frozen=True):
    """Runs git commands in a directory. GitPython's own reading of objects lacks SHA-256."""

    directory: str
    env: Mapping[str, str]  # on top of this process's

    def __call__(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        command = [*self._without_stray_variables(), "git", "-C", self.directory, *args]
        try:
            process = _start(command, self.env)
            output, errors = process.communicate(feed)
        except OSError as error:
            raise GitError(f"Git did not start: {one_line(str(error), 400)}") from error
        if process.returncode not in ok:
            said = one_line(errors.decode(errors="replace").replace("fatal: ", ""), 400)
            raise GitError(f"git {args[0]} failed: {said}")
        return bytes(output)

    def _without_stray_variables(self) -> list[str]:
        """Return the words that unset stray GIT_ variables, which GitPython cannot do."""
        stray = [
            name
            for name in os.environ
            if name.startswith("GIT_")
            and name not in self.env
            and not _HARMLESS_VARIABLES.fullmatch(name)
        ]
        return system.without_variables(stray) if stray else []

    def text(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self(*args, feed=feed, ok=ok)).removesuffix("\n")


class Repository(Struct, frozen=True):
    git: Git
    root: str
    objects: str
    object_format: str
    readers: int  # whether the group and others can reach its objects, as a folder's mode bits

    def head(self) -> str | None:
        return self.git.text("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1)) or None

    def worktrees(self) -> list[str]:
        """Return the folder of each of its checkouts, the main one included."""
        lines = self.git.text("worktree", "list", "--porcelain").split("\n")
        return [line.removeprefix("worktree ") for line in lines if line.startswith("worktree ")]

    def has(self, commit: str) -> bool:
        return self.git("cat-file", "--batch-check", feed=commit.encode()).split()[1] == b"commit"

    def ignored(self, paths: Sequence[str]) -> set[str]:
        """Return those of the paths that git ignores."""
        if not paths:
            return set()
        # This command refuses literal pathspecs. A leading `./` keeps a name from being magic.
        git = Git(self.root, {**self.git.env, "GIT_LITERAL_PATHSPECS": "0"})
        feed = os.fsencode("".join(f"./{path}\0" for path in paths))
        listed = git.text("check-ignore", "-z", "--stdin", feed=feed, ok=(0, 1, 128))
        return {path.removeprefix("./") for path in listed.split("\0")[:-1]}


def open_repository(directory: str) -> Repository:
    if not os.path.isdir(directory):
        raise GitError(f"There is no directory {directory}.")
    git = Git(directory, _environment(_SETTINGS))
    asked = ("--path-format=absolute", "--show-object-format", "--git-path", "objects")
    try:
        answer = git.text("rev-parse", *asked, "--show-toplevel")
    except GitError as error:
        if "not a git repository" in str(error):
            raise NoRepositoryError(f"{directory} is not in a git repository.") from None
        raise
    object_format, objects, root = answer.split("\n", 2)
    keys = git.text("config", "-z", "--name-only", "--get-regexp", r"^filter\.", ok=(0, 1))
    drivers = {key.rpartition(".")[0] for key in keys.split("\0") if key}
    off = {f"{driver}.{key}": value for driver in drivers for key, value in _FILTER_OFF.items()}
    readers = stat.S_IXGRP | stat.S_IXOTH
    for folder in (objects, os.path.dirname(objects)):
        readers &= os.stat(folder).st_mode
    git = Git(root, _environment(_SETTINGS | off))
    return Repository(git, root, objects, object_format, readers)


@contextmanager
def scratch(repository: Repository, borrowed: Sequence[str] = ()) -> Iterator[Git]:
    """Make a throw-away git directory that reads a repository's objects, and converts no file.

    It also reads the `borrowed` folders of objects. What it writes vanishes with it.
    """
    files = {
        "HEAD": "ref: refs/heads/main\n",
        "config": _SHA256_CONFIG if repository.object_format == "sha256" else "",
        "info/attributes": _AS_THEY_ARE,
        "objects/info/alternates": "".join(f"{path}\n" for path in (repository.objects, *borrowed)),
    }
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        os.mkdir(os.path.join(folder, "refs"))
        for name, content in files.items():
            path = os.path.join(folder, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(content))
        settings = {"core.quotePath": "false", "core.bigFileThreshold": "16m"}
        yield isolated(folder, settings, GIT_DIR=folder)


def isolated(directory: str, settings: Mapping[str, str], **variables: str) -> Git:
    """Return a runner that ignores the user's settings, attributes and ignore rules."""
    own_files = {"core.attributesFile": os.devnull, "core.excludesFile": os.devnull}
    env = _environment(_SETTINGS | own_files | dict(settings))
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    return Git(directory, env | variables)


def in_work_tree(git: Git, directory: str) -> Git:
    return Git(directory, {**git.env, "GIT_WORK_TREE": directory})


def quoted(path: str) -> str:
    """Quote a path as git does in a patch, and expects in a stream."""
    escaped = re.sub(r'[\x00-\x1f"\\\x7f]', lambda match: f"\\{ord(match[0]):03o}", path)
    return path if escaped == path else f'"{escaped}"'


def split_fields(output: bytes) -> list[str]:
    """Split the output of a command that was given `-z`."""
    return os.fsdecode(output).split("\0")[:-1]


def join_fields(fields: Iterable[str]) -> bytes:
    """Make the input of a command that is given `-z`."""
    return os.fsencode("".join(f"{field}\0" for field in fields))


def filtered_paths(git: Git, paths: Sequence[str], *options: str) -> set[str]:
    """Return those of the paths that have a filter, such as git-crypt or LFS."""
    if not paths:
        return set()
    output = git("check-attr", *options, "-z", "--stdin", "filter", feed=join_fields(paths))
    fields = split_fields(output)
    drivers = zip(fields[::3], fields[2::3], strict=True)
    return {path for path, driver in drivers if driver not in ("unspecified", "unset")}


class Blob(Struct, frozen=True):
    mode: str
    content: bytes | str  # the bytes, or the id of an object that has them


def changed_blobs(git: Git, before: str, after: str) -> dict[str, Blob | None]:
    """Return what the tree `after` has at each path that differs, or None if it was deleted."""
    fields = split_fields(git("diff-tree", "-r", "-z", "--no-renames", before, after))
    blobs: dict[str, Blob | None] = {}
    for details, path in zip(fields[::2], fields[1::2], strict=True):
        _, mode, _, sha, status = details.split()
        blobs[path] = None if status == "D" else Blob(mode, sha)
    return blobs


def write_tree(git: Git, tree: str, blobs: Mapping[str, Blob | None]) -> str:
    """Write a tree with these files put in, or taken out where None, and return its id."""
    if not blobs:
        return tree
    stream = [
        b"commit refs/state\ncommitter <> 0 +0000\ndata 0\n",
        f'M 040000 {tree} ""\n'.encode(),
    ]
    for path, blob in sorted(blobs.items(), key=lambda item: item[1] is not None):
        name = os.fsencode(quoted(path))
        if blob is None:
            stream.append(b"D %b\n" % name)
        elif isinstance(blob.content, str):
            stream.append(b"M %b %b %b\n" % (blob.mode.encode(), blob.content.encode(), name))
        else:
            head = b"M %b inline %b\ndata %d\n" % (blob.mode.encode(), name, len(blob.content))
            stream += [head, blob.content, b"\n"]
    listed = git.text("fast-import", "--quiet", "--force", feed=b"".join([*stream, b'ls ""\n\n']))
    return listed.split()[2] if listed[0].isdigit() else git.text("mktree")
