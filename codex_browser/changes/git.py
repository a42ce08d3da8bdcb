"""Running git so that nothing a repository configures is run, and nothing is fetched."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from codex_browser.display import one_line
from codex_browser.errors import BrowserError

_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": os.devnull,
    "log.showSignature": "false",
    "submodule.recurse": "false",
    "protocol.allow": "never",
    "gc.auto": "0",
}
_FILTER_OFF = {"clean": "", "smudge": "", "process": "", "required": "false"}
_AS_THEY_ARE = "* -text -filter -ident -working-tree-encoding\n"


class GitError(BrowserError):
    pass


class NoRepositoryError(GitError):
    pass


def is_object_id(text: str | None) -> bool:
    """Only these are taken from a session to git, where other text could be an option."""
    return bool(re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", text or ""))


def _environment(settings: Mapping[str, str]) -> dict[str, str]:
    kept = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
    env = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k in kept}
    for number, (key, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    switches = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_LITERAL_PATHSPECS": "1"}
    return env | switches | {"GIT_CONFIG_COUNT": str(len(settings)), "LC_ALL": "C"}


class Git(NamedTuple):
    directory: str
    env: Mapping[str, str]

    def __call__(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> bytes:
        try:
            done = subprocess.run(
                ["git", *args], cwd=self.directory, env=self.env, input=feed, capture_output=True
            )
        except OSError as error:
            cause = "Git is not installed" if error.filename == "git" else str(error)
            raise GitError(f"{cause}.") from error
        if done.returncode not in ok:
            said = one_line(done.stderr.decode(errors="replace").replace("fatal: ", ""), 400)
            raise GitError(f"git {args[0]} failed: {said}")
        return done.stdout

    def text(self, *args: str, feed: bytes = b"", ok: tuple[int, ...] = (0,)) -> str:
        return os.fsdecode(self(*args, feed=feed, ok=ok)).removesuffix("\n")


class Repository(NamedTuple):
    git: Git
    root: str
    objects: str
    object_format: str

    def head(self) -> str | None:
        return self.git.text("rev-parse", "--quiet", "--verify", "HEAD", ok=(0, 1)) or None

    def has(self, commit: str) -> bool:
        return self.git("cat-file", "--batch-check", feed=commit.encode()).split()[1] == b"commit"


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
    return Repository(Git(root, _environment(_SETTINGS | off)), root, objects, object_format)


@contextmanager
def scratch(repository: Repository, keep_objects: bool = False) -> Iterator[Git]:
    """A throw-away git directory that reads a repository's objects, and converts no file.

    What it writes vanishes with it, unless `keep_objects` puts that in the repository.
    """
    newer = "[core]\nrepositoryformatversion = 1\n[extensions]\nobjectformat = sha256\n"
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        os.mkdir(os.path.join(folder, "refs"))
        for name, content in {
            "HEAD": "ref: refs/heads/main\n",
            "config": newer if repository.object_format == "sha256" else "",
            "info/attributes": _AS_THEY_ARE,
            "objects/info/alternates": f"{repository.objects}\n",
        }.items():
            os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
            with open(path, "wb") as file:
                file.write(os.fsencode(content))
        env = _environment(_SETTINGS | {"core.quotePath": "false", "core.bigFileThreshold": "16m"})
        env |= {"GIT_DIR": folder, "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
        env |= {"GIT_OBJECT_DIRECTORY": repository.objects} if keep_objects else {}
        yield Git(folder, env)


def in_work_tree(git: Git, directory: str) -> Git:
    return Git(directory, {**git.env, "GIT_WORK_TREE": directory})


def quoted(path: str) -> str:
    """A path as git writes it in a patch, and reads it in a stream."""
    escaped = re.sub(r'[\x00-\x1f"\\\x7f]', lambda found: f"\\{ord(found[0]):03o}", path)
    return path if escaped == path else f'"{escaped}"'
