"""Handing the terminal to Codex. No sandbox or approval flag is added that widens anything."""

import os
import shlex
import signal
import subprocess
from collections.abc import Sequence
from typing import Literal, NamedTuple

from codex_browser.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.codex.continuation import continuation, resume_options
from codex_browser.sources.codex.program import find_codex


class MissingDirectoryError(BrowserError):
    """The caller can offer another."""


class Launch(NamedTuple):
    home: Home
    directory: str
    arguments: Sequence[str]

    @property
    def command(self) -> str:
        """For the person to paste into a shell."""
        usual = os.path.realpath(self.home.path) == os.path.realpath(os.path.expanduser("~/.codex"))
        home = "" if usual else f"CODEX_HOME={shlex.quote(self.home.path)} "
        program = shlex.join([self.home.program, *self.arguments])
        return f"cd {shlex.quote(self.directory)} && {home}{program}"

    def check(self) -> None:
        find_codex(self.home)
        if not os.path.isdir(self.directory):
            raise MissingDirectoryError(f"The directory {self.directory} is gone.")

    def run(self) -> int:
        self.check()
        # Ctrl+C is Codex's to handle. A handler, unlike SIG_IGN, is not passed on to it.
        previous = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            argv = [find_codex(self.home), *self.arguments]
            return subprocess.call(argv, cwd=self.directory, env=self.home.environment)
        finally:
            signal.signal(signal.SIGINT, previous)


def check_resumable(session: Session) -> None:
    if not session.resumable:
        raise BrowserError(
            "Codex no longer opens this session's format. Hand it off to a new session instead."
        )


def reopen(
    home: Home,
    verb: Literal["resume", "fork"],
    session: Session,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> Launch:
    """`arguments` are the person's own. They go last, so that they have the last word."""
    check_resumable(session)
    if verb == "fork":
        options = continuation(home, session, arguments).options
    else:
        options = resume_options(home, session, arguments)
    if directory is None:
        directory = session.cwd or os.getcwd()
    else:
        directory = os.path.abspath(os.path.expanduser(directory))
        # Without -C, Codex asks whether to go back to the recorded directory.
        options += ["-C", directory]
    return Launch(home, directory, [verb, session.id, *options, *arguments])


def start(home: Home, directory: str, prompt: str = "", read_only: bool = False) -> Launch:
    sandbox = ["--sandbox", "read-only"] if read_only else []
    return Launch(home, directory, [*sandbox, *(["--", prompt] if prompt else [])])
