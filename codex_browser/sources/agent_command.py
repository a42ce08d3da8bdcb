"""Handing the terminal to an agent. No option is ever added that widens what it may do."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.display import one_line, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home


class MissingDirectoryError(BrowserError):
    """The directory to start in is gone. The caller can offer another."""


def guard_hook_error(agent: str, guard: str, project_file: str) -> BrowserError:
    return BrowserError(
        f"A read-only run starts no hook of a project's ({project_file}), but {agent} would then "
        f"also lose {guard}, which may restrict it. Keep such hooks in your own settings only, or "
        "use another agent."
    )


def find_program(home: Home) -> str:
    if home.sample:
        title = home.agent.title
        raise BrowserError(f"The demo opens no agent. On your own sessions this runs {title}.")
    if path := system.which(home.program):
        return path
    where = "on PATH" if home.program == home.agent.program else f"at {home.program}"
    raise BrowserError(f"{home.agent.title} was not found {where}. {home.agent.how_to_install}")


class Launch(Struct, frozen=True):
    home: Home
    directory: str
    arguments: Sequence[str]
    # What the agent needs to find this home, or to keep to reading. None removes a variable.
    variables: Mapping[str, str | None] = field(default_factory=dict)
    warnings: Sequence[str] = ()  # what the person must be told before it starts

    @property
    def command(self) -> str:
        """The command line, for the person to paste into a shell."""
        given = {name: value for name, value in self.variables.items() if value is not None}
        return system.command_to_paste(self.directory, given, [self.home.program, *self.arguments])

    @property
    def argv(self) -> list[str]:
        return system.argv(find_program(self.home), self.arguments)

    @property
    def environment(self) -> dict[str, str]:
        merged = {**os.environ, **self.variables}
        return {name: value for name, value in merged.items() if value is not None}

    def with_variables(self, more: Mapping[str, str]) -> "Launch":
        return replace(self, variables={**self.variables, **more})

    def check(self) -> None:
        find_program(self.home)
        if not os.path.isdir(self.directory):
            raise MissingDirectoryError(f"The directory {self.directory} is gone.")

    def run(self) -> int:
        self.check()
        return run_at_terminal(self.argv, self.directory, self.environment)


def run_at_terminal(argv: Sequence[str], directory: str, environment: Mapping[str, str]) -> int:
    # Ctrl+C is the agent's to handle. A handler, unlike SIG_IGN, is not passed on to it.
    previous = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        return subprocess.call(argv, cwd=directory, env=environment)
    finally:
        signal.signal(signal.SIGINT, previous)


def run_captured(
    launch: Launch, given: str = "", seconds: int = 120
) -> subprocess.CompletedProcess[str]:
    """Run the command without a terminal. The caller judges the exit status."""
    launch.check()
    title = launch.home.agent.title
    try:
        return subprocess.run(
            launch.argv,
            cwd=launch.directory,
            env=launch.environment,
            input=given,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except subprocess.TimeoutExpired as error:
        raise BrowserError(f"{title} gave no answer in {seconds} seconds.") from error
    except OSError as error:
        raise BrowserError(f"Cannot run {title}: {error.strerror}.") from error


def output_of(launch: Launch, given: str = "", seconds: int = 120) -> str:
    """Run the command and return its output. Raise if it fails."""
    done = run_captured(launch, given, seconds)
    if done.returncode:
        said = without_codes(done.stderr or done.stdout).strip()[-400:]
        raise BrowserError(f"{launch.home.agent.title} failed: {one_line(said, 400)}")
    return done.stdout
