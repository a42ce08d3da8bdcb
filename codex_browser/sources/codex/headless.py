"""`codex exec`."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from codex_browser.display import one_line
from codex_browser.model import Home, Transcript
from codex_browser.sources.codex.config import Config, table, without_mcp_servers
from codex_browser.sources.codex.continuation import continuation
from codex_browser.sources.codex.launch import launch
from codex_browser.sources.codex.server import app_server
from codex_browser.sources.headless import Headless, Outcome, events
from codex_browser.sources.launch import Launch
from codex_browser.sources.records import mapping, parse_json, text

_EXEC = ("exec", "--json", "--skip-git-repo-check")
# The sandbox holds only commands. An approval, an `allow` rule, an app and a plugin all pass it by.
_READ_ONLY = (
    "--sandbox=read-only",
    "--ignore-rules",
    '--config=approval_policy="never"',
    "--config=features.apps=false",
    "--config=features.plugins=false",
)


class CodexHeadless(Headless):
    def __init__(self, home: Home) -> None:
        self._home = home

    def start(self, directory: str, read_only: bool) -> Launch:
        options = self._read_only(directory) if read_only else []
        return launch(self._home, directory, [*_EXEC, *options, "-"])

    @contextmanager
    def on_fork(self, transcript: Transcript, directory: str) -> Iterator[Launch]:
        session = transcript.session
        options = [*continuation(self._home, session).options, *self._read_only(directory)]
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
        config = self._config(directory)
        mode = config.get("default_permissions") or config.get("sandbox_mode")
        if mode not in (None, "read-only", ":read-only"):
            return None
        return (
            "Codex's settings keep `codex exec` to reading. "
            f'Set sandbox_mode = "workspace-write" in {self._home / "config.toml"}.'
        )

    def _read_only(self, directory: str) -> list[str]:
        return [*_READ_ONLY, *without_mcp_servers(self._config(directory))]

    def _config(self, directory: str) -> Config:
        """With the project's and the administrator's settings, as Codex itself merges them."""
        with app_server(self._home) as server:
            return table(server.call("config/read", cwd=directory), "config")


def _reason(error: Config) -> str:
    """The message may be the body of the provider's response."""
    message = text(error.get("message"))
    inner = text(mapping(mapping(parse_json(message)).get("error")).get("message"))
    return one_line(inner or message or "its turn failed.", 400)
