"""A private `opencode serve`, through which sessions are changed. Each version has its routes."""

import base64
import http.client
import os
import secrets
import socket
import subprocess
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import orjson

from codex_browser.base import system
from codex_browser.base.display import one_line, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import same_file
from codex_browser.base.ids import valid_id
from codex_browser.sources.agent_command import output_of
from codex_browser.sources.json_values import Json, mapping, objects, text
from codex_browser.sources.opencode.config import policy
from codex_browser.sources.opencode.program import Program
from codex_browser.sources.opencode.storage_layout import parse_object

_HOST = "127.0.0.1"
_START_SECONDS = 120  # a first start may update the database
_TIMEOUT_SECONDS = 300
_MOVE_SECONDS = 60
# Work that we ask for loads no plugin, downloads nothing and writes nothing into the project.
_QUIET = {
    "OPENCODE_PURE": "true",
    "OPENCODE_DISABLE_AUTOUPDATE": "true",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "true",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "true",
    "OPENCODE_DISABLE_MODELS_FETCH": "true",
    "OPENCODE_DISABLE_PROJECT_CONFIG": "true",
    "OPENCODE_DISABLE_SHARE": "true",
}
# Version 2 has no switch for plugins, and may wake a session. With these it reaches no model.
_NOTHING_ALLOWED = {
    "policies": [
        policy(f"{kind}.use", "*", "deny") for kind in ("provider", "plugin", "mcp", "tool")
    ]
}


class Server(ABC):
    """A `cwd` is the session's directory, which may be gone."""

    def __init__(self, program: Program, port: int, password: str, folder: str) -> None:
        self.program = program
        self._port = port
        self._folder = folder
        self._authorisation = f"Basic {base64.b64encode(f'opencode:{password}'.encode()).decode()}"

    @abstractmethod
    def rename(self, session_id: str, cwd: str | None, title: str) -> None: ...

    @abstractmethod
    def set_archived(self, session_id: str, cwd: str | None, archived: bool) -> None: ...

    @abstractmethod
    def delete(self, session_id: str, cwd: str | None) -> None: ...

    @abstractmethod
    def fork(self, session_id: str, before: str | None, directory: str) -> str:
        """Copy what precedes a message, or everything, to a new session in a directory."""

    @abstractmethod
    def export(self, session_id: str, cwd: str | None) -> bytes: ...

    @abstractmethod
    def restore(self, export: Path, directory: str) -> None:
        """Import an export into a directory that exists. It can be run again after a kill."""

    def _send(self, method: str, target: str, body: Json | None = None) -> tuple[int, bytes]:
        headers = {"Authorization": self._authorisation, "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(_HOST, self._port, _TIMEOUT_SECONDS)) as link:
                link.request(method, target, None if body is None else orjson.dumps(body), headers)
                response = link.getresponse()
                return response.status, response.read()
        except (OSError, http.client.HTTPException) as error:
            raise BrowserError(f"OpenCode's server did not answer: {error}") from error

    def _request(self, method: str, target: str, body: Json | None = None) -> bytes:
        status, answer = self._send(method, target, body)
        if status not in (http.client.OK, http.client.NO_CONTENT):
            raise BrowserError(f"OpenCode says: {_excerpt(answer) or f'status {status}'}")
        return answer


class _Version1Server(Server):
    def _call(self, method: str, route: str, cwd: str | None, body: Json | None = None) -> bytes:
        directory = cwd if cwd and os.path.isdir(cwd) else self._folder
        target = f"/session/{route}?directory={quote(os.fsencode(directory))}"
        return self._request(method, target, body)

    def rename(self, session_id: str, cwd: str | None, title: str) -> None:
        self._call("PATCH", session_id, cwd, {"title": title})

    def set_archived(self, session_id: str, cwd: str | None, archived: bool) -> None:
        # It passes over a null, so 0 stands for "not archived".
        moment = int(time.time() * 1000) if archived else 0
        self._call("PATCH", session_id, cwd, {"time": {"archived": moment}})

    def delete(self, session_id: str, cwd: str | None) -> None:
        self._call("DELETE", session_id, cwd)

    def fork(self, session_id: str, before: str | None, directory: str) -> str:
        body = {"messageID": before} if before else {}
        fork = parse_object(self._call("POST", f"{session_id}/fork", directory, body))
        fork_id = _id_of(fork)
        # Newer versions leave a fork beside its source, wherever they were asked to make it.
        if not same_file(text(fork.get("directory")), directory):
            export = Path(self._folder, "fork.json")
            export.write_bytes(orjson.dumps({"info": fork, "messages": []}))
            self.restore(export, directory)
        return fork_id

    def export(self, session_id: str, cwd: str | None) -> bytes:
        """Return what `opencode export` prints, without a start of the program for each session."""
        info = self._call("GET", session_id, cwd)
        messages = self._call("GET", f"{session_id}/message", cwd)
        return b'{"info":%b,"messages":%b}' % (info, messages)

    def restore(self, export: Path, directory: str) -> None:
        variables = _QUIET | {"PWD": directory}
        command = self.program.launch(directory, ["import", str(export)], variables)
        output_of(command, seconds=_TIMEOUT_SECONDS)


class _Version2Server(Server):
    def _call(self, method: str, route: str, body: Json | None = None) -> Json:
        return mapping(parse_object(self._request(method, f"/api/{route}", body)).get("data"))

    def rename(self, session_id: str, cwd: str | None, title: str) -> None:
        self._call("PATCH", f"session/{session_id}", {"title": title})

    def set_archived(self, session_id: str, cwd: str | None, archived: bool) -> None:
        self._call("PATCH", f"session/{session_id}", {"archived": archived})

    def delete(self, session_id: str, cwd: str | None) -> None:
        self._call("DELETE", f"session/{session_id}")

    def fork(self, session_id: str, before: str | None, directory: str) -> str:
        fork = self._call(
            "POST", f"session/{session_id}/fork", {"before": before} if before else {}
        )
        fork_id = _id_of(fork)
        if not _is_in(fork, directory):
            try:
                self._move(fork_id, directory)
            except BrowserError:
                with suppress(BrowserError):
                    self.delete(fork_id, None)
                raise
        return fork_id

    def _move(self, session_id: str, directory: str) -> None:
        """Move a session, and wait for that, since the route only queues it."""
        self._call("POST", f"session/{session_id}/move", {"directory": directory})
        deadline = time.monotonic() + _MOVE_SECONDS
        while session_id in self._call("GET", "session/active") or not _is_in(
            self._call("GET", f"session/{session_id}"), directory
        ):
            if time.monotonic() > deadline:
                raise BrowserError(f"OpenCode did not move the fork to {directory}.")
            time.sleep(0.05)

    def export(self, session_id: str, cwd: str | None) -> bytes:
        return orjson.dumps(self._call("GET", f"experimental/session/{session_id}/export"))

    def restore(self, export: Path, directory: str) -> None:
        data = parse_object(export.read_bytes())
        info = mapping(data.get("info"))
        route = f"session/{_id_of(info)}"
        status, _ = self._send("GET", f"/api/{route}")
        if status == http.client.NOT_FOUND:
            location = {"directory": directory}
            self._call("POST", "experimental/session/import", data | {"location": location})
        # An import drops a pending undo. Staged without files, it leaves the working tree alone.
        undone_from = mapping(info.get("revert")).get("messageID")
        if undone_from and not self._call("GET", route).get("revert"):
            self._call("POST", f"{route}/revert/stage", {"messageID": undone_from, "files": False})


def exported_messages(export: bytes) -> set[object]:
    """Return the ids of the messages in an export of either version."""
    messages = objects(parse_object(export).get("messages"))
    return {mapping(message.get("info", message)).get("id") for message in messages}


def export_version(export: bytes) -> int:
    return 2 if "location" in mapping(parse_object(export).get("info")) else 1


@contextmanager
def private_server(program: Program) -> Iterator[Server]:
    """Run a server that only we can use. It is not version 2's service, and resumes nothing."""
    with socket.socket() as probe:  # left to itself, it would take the port that people expect
        probe.bind((_HOST, 0))
        port = probe.getsockname()[1]
    password = secrets.token_urlsafe()
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        variables = _QUIET | {
            "PWD": folder,
            "OPENCODE_SERVER_USERNAME": "opencode",
            "OPENCODE_SERVER_PASSWORD": password,
        }
        if program.major == 2:
            variables["OPENCODE_PASSWORD"] = password
            variables["OPENCODE_CONFIG_CONTENT"] = orjson.dumps(_NOTHING_ALLOWED).decode()
        arguments = ["serve", "--hostname", _HOST, "--port", str(port)]
        command = program.launch(folder, arguments, variables)
        log = Path(folder, "log")
        with log.open("wb") as output:
            process = subprocess.Popen(
                system.tied_to_input(command.argv),
                cwd=folder,
                env=command.environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                creationflags=system.NEW_SESSION,
            )
        with process:
            _wait_until_listening(process, log)
            server = _Version2Server if program.major == 2 else _Version1Server
            yield server(program, port, password, folder)


def _wait_until_listening(process: "subprocess.Popen[bytes]", log: Path) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while True:
        given_up = process.poll() is not None or time.monotonic() > deadline
        printed = log.read_bytes()
        if b"listening" in printed:
            return
        if given_up:
            message = f"OpenCode's server did not start. {_excerpt(printed[-400:])}"
            raise BrowserError(message.strip())
        time.sleep(0.05)


def _id_of(session: Json) -> str:
    if session_id := valid_id(session.get("id")):
        return session_id
    raise BrowserError("OpenCode gave no valid id for the session.")


def _is_in(session: Json, directory: str) -> bool:
    return same_file(text(mapping(session.get("location")).get("directory")), directory)


def _excerpt(output: bytes) -> str:
    return one_line(without_codes(output.decode(errors="replace")), 400)
