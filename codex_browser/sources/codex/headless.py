"""`codex exec`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.base.display import one_line, without_codes
from codex_browser.model import Home, Transcript
from codex_browser.sources.codex.config import Config
from codex_browser.sources.codex.continuation import continuation
from codex_browser.sources.codex.launch import launch
from codex_browser.sources.codex.permissions import (
    check_worktree,
    never_edits,
    read_only_headless,
    worktree_options,
)
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch
from codex_browser.sources.records import mapping, parse_json, text

_EXEC = ("exec", "--json", "--skip-git-repo-check")
# Codex has no event for a patch that it refuses, only this line on standard error.
_DENIED = re.compile(r"error=(patch rejected: .*)")


class CodexHeadless(Headless):
    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self, directory: str, read_only: bool) -> Launch:
        check_worktree(self._home, directory)
        if read_only:
            options = read_only_headless(self._home, directory)
        else:
            options = worktree_options(self._home, directory)
        return launch(self._home, directory, [*_EXEC, *options, "-"])

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        session = transcript.session
        going_on = continuation(self._home, session)
        read_only = read_only_headless(self._home, directory, going_on.found_profile)
        options = [*going_on.model_options, *read_only]
        words = [*_EXEC, "--ephemeral", *options, "fork", session.id, "-"]
        yield launch(self._home, directory, words)

    def read(self, output: str) -> Outcome:
        outcome = Outcome()
        for event in events(output):
            kind, item = event.get("type"), mapping(event.get("item"))
            if kind == "thread.started":
                outcome = replace(outcome, session=text(event.get("thread_id")))
            elif kind == "item.completed" and item.get("type") == "agent_message":
                outcome = replace(outcome, answer=text(item.get("text")))
            elif kind == "turn.failed":  # an `error` event may be only a retry
                outcome = replace(outcome, error=_reason(mapping(event.get("error"))))
        return outcome

    def why_cannot_write(self, directory: str) -> str | None:
        if not never_edits(self._home, directory):
            return None
        return f"Codex's settings keep `codex exec` to reading. {self._remedy()}"

    def denied_edit(self, output: str, errors: str) -> str | None:
        found = _DENIED.search(without_codes(errors))
        if not found:
            return None
        return f"Codex was denied permission to edit ({one_line(found[1], 200)}). {self._remedy()}"

    def _remedy(self) -> str:
        return (
            'Trust the project in Codex, or see sandbox_mode ("workspace-write" lets it edit the '
            f"project) and default_permissions in {self._home / 'config.toml'}."
        )


def _reason(error: Config) -> str:
    """The message may be the body of the provider's response."""
    message = text(error.get("message"))
    inner = text(mapping(mapping(parse_json(message)).get("error")).get("message"))
    return one_line(inner or message or "its turn failed.", 400)
