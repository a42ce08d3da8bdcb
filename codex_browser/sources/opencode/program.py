"""The `opencode` program, pointed at one home and one database, and a private server of it."""

import base64
import http.client
import os
import secrets
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from urllib.parse import quote

import orjson

from codex_browser.base import system
from codex_browser.base.display import one_line, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder
from codex_browser.model import Home
from codex_browser.sources.launch import Launch, output_of
from codex_browser.sources.opencode.layout import default_database, is_json, is_usual
from codex_browser.sources.records import Json

TIMEOUT_SECONDS = 300
# Work that we ask for loads no plugin, downloads nothing and writes nothing into the project.
QUIET = {
    "OPENCODE_PURE": "true",
    "OPENCODE_DISABLE_AUTOUPDATE": "true",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS": "true",
    "OPENCODE_DISABLE_LSP_DOWNLOAD": "true",
    "OPENCODE_DISABLE_MODELS_FETCH": "true",
    "OPENCODE_DISABLE_PROJECT_CONFIG": "true",
    "OPENCODE_DISABLE_SHARE": "true",
}
_HOST = "127.0.0.1"
_START_SECONDS = 120  # a first start may migrate the database


def launch(
    home: Home,
    store: str | None,
    directory: str,
    arguments: Sequence[str],
    variables: Mapping[str, str] | None = None,
) -> Launch:
    """`store` is the database or file that holds the session, if there is one yet."""
    needed = dict(variables or {})
    if not is_usual(home.path):
        needed["XDG_DATA_HOME"] = _data_folder(home)
    database = store if store and not is_json(store) else default_database(home.path)
    if database != default_database(home.path) or os.environ.get("OPENCODE_DB"):
        needed["OPENCODE_DB"] = database
    return Launch(home, directory, arguments, needed)


def _data_folder(home: Home) -> str:
    """OpenCode takes only a home that is named `opencode`, so another gets a link of that name."""
    if os.path.basename(home.path) == "opencode":
        return os.path.dirname(home.path)
    link = os.path.join(private_folder(os.path.join(home.data, "link")), "opencode")
    if not os.path.lexists(link):
        os.symlink(os.path.realpath(home.path), link)
    return os.path.dirname(link)


def quiet(command: Launch) -> Launch:
    return command.with_variables(QUIET | {"PWD": command.directory})


def import_session(home: Home, store: str, file: str, directory: str) -> None:
    """Adds whatever of an export is missing, and moves the session into `directory`."""
    command = launch(home, store, directory, ["import", file])
    output_of(quiet(command), seconds=TIMEOUT_SECONDS)


def said(output: bytes) -> str:
    return one_line(without_codes(output.decode(errors="replace")), 400)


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
