"""Which files are tests, and which files a check command itself runs.

A shell command cannot be read exactly, so this errs towards naming a file.
"""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise

Read = Callable[[str], str]  # a file's text in one commit, or "" if it is not there

_TEST = re.compile(
    r"(^|/)(tests?|specs?|e2e|__tests__|__snapshots__|testdata)/"
    r"|(^|/)(test[_-][^/]*|tests?\.\w+|conftest\.py)$"
    r"|([._-](test|spec)s?|[a-z]Tests?)\.\w+$"
)
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_INTERPRETER = re.compile(
    r"(ba|da|z|k)?sh|source|\.|include|(python|pypy)[\d.]*|node|tsx|ts-node|deno|bun|ruby|perl|php"
    r"|lua|Rscript|pwsh|bats|run"
)
# Words after which a program's name follows.
_WRAPPER = re.compile(
    r"if|then|else|elif|do|while|until|!|\{|env|exec|command|time|timeout|nice|xargs|xvfb-run"
    r"|cross-env|\w+=.*|-.*|\d+\w?"
)
_SCRIPT_SUFFIXES = ("", ".sh", ".bash", ".zsh", ".mk")
_PACKAGE_RUNNERS = ("npm", "pnpm", "yarn", "bun", "run-s", "run-p", "npm-run-all")
_NPM_ALIASES = {"t": "test", "ci": "install", "i": "install"}
# The files that tell each runner what to run.
_RUNNER_FILES = {
    "make": ("Makefile", "makefile", "GNUmakefile"),
    "just": ("justfile", "Justfile", ".justfile"),
    "task": ("Taskfile.y*ml",),
    "rake": ("Rakefile",),
    "tox": ("tox.ini", "tox.toml"),
    "nox": ("noxfile.py",),
    "pre-commit": (".pre-commit-config.yaml",),
    "pytest": ("*pytest.ini", "*pytest.toml", "conftest.py", "*/conftest.py"),
    "ruff": ("*ruff.toml",),
    "mypy": ("*mypy.ini",),
    "flake8": (".flake8",),
    "eslint": ("eslint.config.*", ".eslintrc*", ".eslintignore"),
    "tsc": ("tsconfig*.json",),
    "npm": (".npmrc",),
    "yarn": (".yarnrc", ".yarnrc.yml"),
    "jest": ("jest.config.*",),
    "vitest": ("vitest.config.*", "vite.config.*"),
    "mocha": (".mocharc*",),
    "rspec": (".rspec",),
    "cargo": (".cargo/config.toml",),
}
# Files that many tools share, of which only a runner's own section counts.
_SHARED_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json")
_RUNNERS_WITH_SECTIONS = (
    "pytest", "tox", "poe", "pdm", "hatch", "ruff", "mypy", "flake8", "jest", "mocha", "ava",
)  # fmt: skip
_SUBSTITUTION = re.compile(r"\$\(([^()]*)\)|`([^`]*)`")


def is_test(path: str) -> bool:
    return bool(_TEST.search(path))


def changed_check_files(
    commands: Sequence[str], changed: Collection[str], before: Read, after: Read
) -> list[str]:
    """Return those of the `changed` paths that the commands run, directly or through a script."""
    search = _Search(changed, before, after)
    for command in commands:
        search.read_script(command)
    return sorted(search.found)


def scripts_of(command: str, read: Read) -> list[str]:
    """Return the command, and the text of each shell or package script that it runs."""
    search = _Search((), read, read)
    search.read_script(command)
    return search.scripts


class _Search:
    def __init__(self, changed: Collection[str], before: Read, after: Read) -> None:
        self.found: set[str] = set()
        self.scripts: list[str] = []
        self._changed = changed
        self._before = before
        self._after = after
        self._folders = {""}  # each that a command may be running in
        self._followed: set[tuple[str, str]] = set()

    def read_script(self, text: str) -> None:
        self.scripts.append(text)
        for words in _simple_commands(text):
            self._read_command(words)

    def _read_command(self, words: Sequence[str]) -> None:
        for previous, word in pairwise(words):
            if previous in ("cd", "pushd", "-C", "--prefix", "--directory", "--cwd", "--dir"):
                self._folders |= set(self._paths(word))
            if words[0] == "for" and word.endswith(".sh"):  # a loop over scripts runs them
                self._note_matches(word)
        expects_program = True
        interpreter = None
        previous = ""
        for position, word in enumerate(words):
            name = posixpath.basename(word)
            self._note_runner(name, words[position + 1 :])
            if expects_program:
                self._note_program(name)
            if interpreter in _SHELLS and re.fullmatch(r"-\w*c", previous):
                self.read_script(word)
            elif interpreter and previous == "-m":
                module = word.replace(".", "/")
                self._note_file(f"{module}.py")
                self._note_file(f"{module}/__main__.py")
                interpreter = None
            elif expects_program or interpreter or previous == "-f" or is_test(word):
                is_file = self._note_file(word.partition("::")[0])
                if is_file:
                    interpreter = None
            if _INTERPRETER.fullmatch(name) and (name != "." or expects_program):
                interpreter = name
            expects_program = expects_program and bool(_WRAPPER.fullmatch(word))
            previous = word

    def _note_program(self, name: str) -> None:
        """Note a program of this name in a folder that may be on PATH, such as `.venv/bin`."""
        self.found.update(path for path in self._changed if path.endswith(f"bin/{name}"))

    def _note_runner(self, name: str, arguments: Sequence[str]) -> None:
        for pattern in _RUNNER_FILES.get(name, ()):
            if "*" not in pattern:
                self._note_file(pattern)
            else:
                self._note_matches(pattern)
        if name in _RUNNERS_WITH_SECTIONS:
            for file in _SHARED_SETTINGS:
                for path in self._paths(file):
                    self._note_section(path, name)
        if name in _PACKAGE_RUNNERS:
            scripts = [_NPM_ALIASES.get(word, word) for word in arguments]
            for path in self._manifests():
                for script in scripts:
                    self._note_package_script(path, script)

    def _note_matches(self, pattern: str) -> None:
        for full_pattern in self._paths(pattern):
            self.found.update(path for path in self._changed if fnmatchcase(path, full_pattern))

    def _note_file(self, word: str) -> bool:
        """Note the file that a word names, and what that runs. Return whether it exists."""
        exists = False
        for path in self._paths(word):
            if path in self._changed:
                self.found.add(path)
            text = self._before(path)
            exists = exists or bool(text) or path in self._changed
            is_script = posixpath.splitext(path)[1] in _SCRIPT_SUFFIXES
            if text and is_script and self._is_new(path):
                self._folders.add(posixpath.dirname(path))
                self.read_script(text)
        return exists

    def _note_section(self, path: str, runner: str) -> None:
        if path not in self._changed:
            return
        if _sections(self._before(path), runner) != _sections(self._after(path), runner):
            self.found.add(path)

    def _manifests(self) -> list[str]:
        """Return each package.json in reach. A runner may go into any changed one's workspace."""
        changed = [path for path in self._changed if posixpath.basename(path) == "package.json"]
        return [*self._paths("package.json"), *changed]

    def _note_package_script(self, path: str, script: str) -> None:
        if not self._is_new(path, script):
            return
        before = _package_scripts(self._before(path))
        after = _package_scripts(self._after(path))
        for name in (f"pre{script}", script, f"post{script}"):
            if before.get(name) != after.get(name):
                self.found.add(path)
            self.read_script(str(before.get(name, "")))

    def _is_new(self, path: str, part: str = "") -> bool:
        is_new = (path, part) not in self._followed
        self._followed.add((path, part))
        return is_new

    def _paths(self, word: str) -> list[str]:
        """Return each path in the repository that a word may mean."""
        if word.startswith(("/", "~", "$HOME/")):  # it may lead into the repository
            parts = word.split("/")
            return ["/".join(parts[start:]) for start in range(1, len(parts))]
        relative = re.sub(r"^.*(\$\w+|[)}])/", "", word)  # as in "$ROOT/check.sh"
        paths = []
        for folder in sorted(self._folders):
            paths.append(posixpath.normpath(posixpath.join(folder, relative)))
        return paths


def _simple_commands(script: str) -> Iterator[list[str]]:
    for line in script.replace("\\\n", " ").splitlines():
        line = line.strip().lstrip("@-")  # make's prefixes
        line = re.sub(r"\$\((\w+)\)", lambda match: match[1].lower(), line)  # as in $(PYTHON)
        line = re.sub(r"(?<=\S)#", "_", line)  # as in $#, which shlex takes for a comment
        for substitution in _SUBSTITUTION.findall(line):
            yield from _simple_commands("".join(substitution))
        lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
        lexer.whitespace_split = True
        try:
            tokens = list(lexer)
        except ValueError:  # a quotation that goes on in the next line
            tokens = line.split()
        words: list[str] = []
        for token in tokens:
            if token and not token.strip(";&|()"):
                yield words
                words = []
            else:
                words.append(token)
        yield words


def _sections(text: str, runner: str) -> list[object]:
    """Return the sections of a JSON, TOML or INI file whose heading names the runner."""
    with suppress(ValueError, TypeError):
        settings = dict(json.loads(text))
        return [settings[runner]] if runner in settings else []
    sections = re.split(r"(?m)^(?=\[)", text)
    return [section.strip() for section in sections if runner in section.partition("\n")[0]]


def _package_scripts(manifest: str) -> dict[str, object]:
    try:
        return dict(json.loads(manifest)["scripts"])
    except (ValueError, KeyError, TypeError):
        return {}
