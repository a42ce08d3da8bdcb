"""Asking the `codex` program: for its version, and through a private `codex app-server`.

Unlike `codex archive` and its kin, that server never interrupts a session that is open.
"""

import os
import queue
import re
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import orjson

from codex_browser import __version__
from codex_browser.base import system
from codex_browser.base.display import one_line, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.agent_command import find_program

# The oldest version that was seen to do each thing.
FEATURES = {
    "resume and fork": (0, 98),
    "archive": (0, 98),
    "delete": (0, 140),
    "rename and pin": (0, 147),
    "fork from a turn": (0, 147),
    "in-use locks": (0, 147),
    "hooks": (0, 147),
    "keep restrictions while read-only": (0, 147),
}
# Generous, since a first start fills Codex's database from every rollout.
TIMEOUT_SECONDS = 300
_FEATURE_OF = {"thread/delete": "delete", "thread/fork": "resume and fork"}
_EXPLANATIONS = {
    "already has an active writer": "Codex has it open. Quit that Codex first.",
    "forked history still references it": "A fork still needs its history.",
}
# These load a session, and with it the MCP servers that are configured for its directory.
_LOADING = ("thread/fork", "thread/resume")
_NO_SESSION = "00000000-0000-7000-8000-000000000000"


class CodexError(BrowserError):
    """Codex refused a request."""


def codex_version(home: Home) -> tuple[int, ...] | None:
    try:
        printed = subprocess.run(
            system.argv(find_program(home), ["--version"]),
            env=_environment(home),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        ).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BrowserError(f"Codex at {home.program} does not run: {error}") from error
    match = re.search(rb"(\d+)\.(\d+)\.(\d+)", printed)
    return tuple(map(int, match.groups())) if match else None


def too_old(feature: str) -> BrowserError:
    needed = ".".join(map(str, FEATURES[feature]))
    return BrowserError(f"This Codex is too old to {feature}. Update it to {needed} or newer.")


def _environment(home: Home) -> dict[str, str]:
    return os.environ | {"CODEX_HOME": home.path}


class Server:
    def __init__(self, process: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
        assert process.stdin and process.stdout
        self._requests = process.stdin
        self._errors = errors
        self._count = 0
        self._replies: queue.SimpleQueue[dict[str, Any] | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(process.stdout,), daemon=True).start()

    def _listen(self, output: IO[bytes]) -> None:
        with output:
            for line in output:
                with suppress(orjson.JSONDecodeError):
                    message = orjson.loads(line)
                    if isinstance(message, dict) and "method" not in message:
                        self._replies.put(message)
        self._replies.put(None)

    def send(self, **message: object) -> None:
        with suppress(BrokenPipeError):  # the end of its output reports that
            self._requests.write(orjson.dumps(message) + b"\n")
            self._requests.flush()

    def call(self, method: str, **params: Any) -> Any:
        """Call a method and return its result. Raise if Codex refuses."""
        if method in _LOADING:
            params = self._without_mcp_servers(params)
        return self._request(method, params)

    def knows(self, method: str, parameter: str) -> bool:
        """Return True if a method has this parameter.

        Codex ignores one that it does not know, but objects to a number in place of a string.
        """
        try:
            self._request(method, {"threadId": _NO_SESSION, parameter: 0})
        except CodexError as error:
            return "invalid type" in str(error)
        return False

    def _without_mcp_servers(self, params: dict[str, Any]) -> dict[str, Any]:
        """Switch off each MCP server by name. Only Codex knows every file that can name one."""
        directory = params.get("cwd")
        if not directory:
            directory = self.call("thread/read", threadId=params["threadId"])["thread"]["cwd"]
        names = self.call("config/read", cwd=directory)["config"].get("mcp_servers") or ()
        off = {"mcp_servers": {name: {"enabled": False} for name in names}}
        return params | {"cwd": directory, "config": params.get("config", {}) | off}

    def _request(self, method: str, params: dict[str, Any]) -> Any:
        self._count += 1
        self.send(id=self._count, method=method, params=params)
        reply = self._reply(method)
        if "error" not in reply:
            return reply.get("result")
        message = str(reply["error"].get("message"))
        if f"unknown variant `{method}`" in message:
            raise too_old(_FEATURE_OF.get(method, "rename and pin"))
        if provider := re.search(r"Model provider `(.*)` not found", message):
            raise CodexError(
                f"Neither config.toml nor a profile defines the provider “{provider[1]}”. To move "
                "the session to another, add `-- -c model_provider=NAME` on the command line."
            )
        known = (text for sign, text in _EXPLANATIONS.items() if sign in message)
        raise CodexError(next(known, f"Codex says: {one_line(message, 400)}"))

    def _reply(self, method: str) -> dict[str, Any]:
        try:
            while reply := self._replies.get(timeout=TIMEOUT_SECONDS):
                if reply.get("id") == self._count:
                    return reply
        except queue.Empty:
            raise BrowserError(f"Codex did not answer {method} in {TIMEOUT_SECONDS} s.") from None
        self._replies.put(None)
        self._errors.seek(0)
        said = one_line(without_codes(self._errors.read()[-400:].decode(errors="replace")), 400)
        raise BrowserError(f"Codex's app-server (0.98 or newer is needed) stopped. {said}".strip())


@contextmanager
def app_server(home: Home, hooks: bool = False) -> Iterator[Server]:
    """Start a server that runs no plugin or MCP server. What it loads is locked until it ends."""
    settings = ["features.plugins", "features.apps", "analytics.enabled"]
    if not hooks:
        settings.append("features.hooks")
    options = [word for setting in settings for word in ("-c", f"{setting}=false")]
    with tempfile.TemporaryFile() as errors:
        process = subprocess.Popen(
            system.argv(find_program(home), [*options, "app-server"]),
            cwd=home.path,
            env=_environment(home),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
        )
        try:
            server = Server(process, errors)
            client = {"name": "codex_browser", "version": __version__}
            server.call("initialize", clientInfo=client, capabilities={"experimentalApi": True})
            server.send(method="initialized")
            yield server
        finally:
            _stop(process)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    assert process.stdin
    with suppress(BrokenPipeError):
        process.stdin.close()
    try:
        process.wait(10)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
