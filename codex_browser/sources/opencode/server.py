"""A private `opencode serve`, for what OpenCode has no command for."""

import base64
import http.client
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from urllib.parse import quote

import orjson

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.opencode.program import TIMEOUT_SECONDS, launch, quiet, said
from codex_browser.sources.records import Json

_HOST = "127.0.0.1"
_START_SECONDS = 120  # a first start may migrate the database


class Server:
    def __init__(self, port: int, password: str, folder: str) -> None:
        self._port, self._folder = port, folder
        self._authorisation = f"Basic {base64.b64encode(f'opencode:{password}'.encode()).decode()}"

    def request(self, method: str, path: str, cwd: str | None, body: Json | None = None) -> bytes:
        directory = cwd if cwd and os.path.isdir(cwd) else self._folder
        target = f"{path}?directory={quote(os.fsencode(directory))}"
        headers = {"Authorization": self._authorisation, "Content-Type": "application/json"}
        try:
            with closing(http.client.HTTPConnection(_HOST, self._port, TIMEOUT_SECONDS)) as link:
                link.request(method, target, None if body is None else orjson.dumps(body), headers)
                response = link.getresponse()
                answer = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise BrowserError(f"OpenCode's server did not answer: {error}") from error
        if response.status != http.client.OK:
            raise BrowserError(f"OpenCode says: {said(answer) or response.reason}")
        return answer


@contextmanager
def private_server(home: Home, store: str) -> Iterator[Server]:
    with socket.socket() as probe:  # left to itself, it would take the port that people expect
        probe.bind((_HOST, 0))
        port = probe.getsockname()[1]
    password = secrets.token_urlsafe()
    login = {"OPENCODE_SERVER_USERNAME": "opencode", "OPENCODE_SERVER_PASSWORD": password}
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as folder:
        arguments = ["serve", "--hostname", _HOST, "--port", str(port)]
        command, log = launch(home, store, folder, arguments, login), os.path.join(folder, "log")
        with open(log, "wb") as output:
            process = subprocess.Popen(
                system.tied_to_input(command.argv),
                cwd=folder,
                env=quiet(command).environment,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                creationflags=system.NEW_SESSION,
            )
        with process:
            _wait_until_listening(process, log)
            yield Server(port, password, folder)


def _wait_until_listening(process: "subprocess.Popen[bytes]", log: str) -> None:
    deadline = time.monotonic() + _START_SECONDS
    while True:
        given_up = process.poll() is not None or time.monotonic() > deadline
        with open(log, "rb") as file:
            printed = file.read()
        if b"listening" in printed:
            return
        if given_up:
            raise BrowserError(f"OpenCode's server did not start. {said(printed[-400:])}".strip())
        time.sleep(0.05)
