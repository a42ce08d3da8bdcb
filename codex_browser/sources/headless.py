"""The ability to run an agent once, with nobody at a terminal."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.display import duration, one_line, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.model import Transcript
from codex_browser.sources.agent_command import Launch
from codex_browser.sources.json_values import Json, mapping, parse_json

_RATE_LIMIT = re.compile(r"(?i)\b429\b|rate.?limit|usage.?limit|too many requests|quota")


class Outcome(Struct, frozen=True):
    session: str | None = None  # known as soon as the agent has printed its first line
    answer: str = ""  # its last
    error: str | None = None  # in the agent's or the provider's words

    @property
    def rate_limited(self) -> bool:
        return bool(self.error and _RATE_LIMIT.search(self.error))

    def failure(self, agent: str) -> str | None:
        """Return a sentence for the user, unless the run went well."""
        if self.error is None:
            return None
        return f"{agent} {'hit a rate limit' if self.rate_limited else 'failed'}: {self.error}"


class Headless(Protocol):
    """Builds and reads runs. Each takes its prompt on standard input, and never asks."""

    def start(self, directory: str, read_only: bool) -> Launch:
        """Launch a new session with what the user's settings allow, or less if `read_only`."""

    def on_fork(self, transcript: Transcript, directory: str) -> AbstractContextManager[Launch]:
        """Launch a read-only fork with the session's history and model, and discard it after."""

    def read(self, output: str) -> Outcome:
        """Read the outcome from what a run has printed, whether or not it has ended."""

    def why_cannot_write(self, directory: str) -> str | None:
        """Name the setting to change, if it is certain that a run cannot edit files there."""

    def denied_edit(self, output: str, errors: str) -> str | None:
        """Describe the first edit that a run reports as denied, with the permission it needs."""


def events(output: str) -> Iterator[Json]:
    """Yield the objects among lines of JSON. The last line may be cut short."""
    return filter(None, (mapping(parse_json(line)) for line in output.split("\n")))


def conclude(headless: Headless, output: str, errors: str, exit_code: int) -> Outcome:
    """Judge a run that has ended. One that gave no answer has failed, whatever its exit code."""
    outcome = headless.read(output)
    if outcome.error is None and (exit_code or not outcome.answer):
        said = one_line(without_codes(errors).strip()[-400:], 400) if exit_code else ""
        how = f"it ended with status {exit_code}" if exit_code else "it gave no answer"
        return replace(outcome, error=f"{how}. {said}".strip())
    return outcome


def run(headless: Headless, launch: Launch, prompt: str, seconds: float) -> Outcome:
    """Run the agent to its end. Neither it nor what it started is left running."""
    launch.check()
    try:
        process = subprocess.Popen(
            launch.argv,
            cwd=launch.directory,
            env=launch.environment,
            start_new_session=True,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            errors="replace",
            creationflags=system.NEW_SESSION,
        )
    except OSError as error:
        raise BrowserError(f"Cannot run {launch.home.agent.title}: {error.strerror}.") from error
    with process:
        try:
            output, errors = process.communicate(prompt, seconds)
        except subprocess.TimeoutExpired as late:
            so_far = headless.read((late.output or b"").decode(errors="replace"))
            return replace(so_far, error=f"it did not finish in {duration(seconds)}.")
        finally:
            system.kill_group(process.pid)
    return conclude(headless, output, errors, process.returncode)
