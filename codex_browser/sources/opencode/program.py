"""The `opencode` program: which version it is, and pointing it at one home and one database."""

import os
import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.base import system
from codex_browser.base.display import without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder, same_file
from codex_browser.model import Home
from codex_browser.sources.agent_command import Launch, output_of
from codex_browser.sources.opencode.storage_layout import default_database, is_json, is_usual
from codex_browser.sources.opencode.stores import Stores, unit_in

# Long enough for the steps of one action, and short enough to notice an upgrade.
_REMEMBERED_SECONDS = 20
_VERSION = re.compile(r"^(opencode v)?((\d+)\.(\d+)\S*)", re.MULTILINE)


class Version(Struct, frozen=True):
    major: int
    minor: int
    name: str | None


_versions: dict[tuple[str, float], tuple[float, Version]] = {}  # by program: when it was asked


def program_version(home: Home) -> Version | None:
    """Ask the program for its version. Return None if it is not installed."""
    path = system.which(home.program)
    if not path:
        return None
    key = path, os.stat(path).st_mtime
    if key not in _versions or time.monotonic() - _versions[key][0] > _REMEMBERED_SECONDS:
        printed = output_of(Launch(home, tempfile.gettempdir(), ["--version"]))
        _versions[key] = time.monotonic(), _parse_version(without_codes(printed))
    return _versions[key][1]


def version_in_use(home: Home, stores: Stores) -> Version:
    """Return the program's version, or without the program the one that last had the home."""
    if version := program_version(home):
        return version
    return Version(stores.database(default_database(home.path)).major_version(), 0, None)


def _parse_version(printed: str) -> Version:
    """Parse `--version`. Version 2 prints its name first, even in a build with no number."""
    least = 2 if "opencode v" in printed else 1
    if match := _VERSION.search(printed):
        return Version(max(int(match[3]), least), int(match[4]), match[2])
    return Version(least, 0, None)


class Program:
    """OpenCode, for one of a home's stores. Making one raises if it must not open that store."""

    def __init__(self, home: Home, stores: Stores, store: str | None = None) -> None:
        self.home = home
        self._stores = stores
        self.database = store if store and not is_json(store) else default_database(home.path)
        self._store = store or self.database
        database = stores.database(self.database)
        version = program_version(home)
        # Without the program a command is only shown, so it is for the version that was used.
        self.major = version.major if version else database.major_version()
        if version and self.major > 2:
            raise BrowserError(
                f"OpenCode {version.name} is newer than codex-browser knows. Update codex-browser."
            )
        if self.major == 2 and database.awaits_migration():
            raise BrowserError(
                f"OpenCode 2 has not yet taken over the sessions in {self.database}, and this "
                "would set that off. Start `opencode` yourself and let it finish, or use version 1."
            )

    def require_session(self, session_id: str) -> None:
        """Raise unless this version has the session. Version 2 would open an empty one."""
        with self._stores.open(unit_in(self._store, session_id)) as stored:
            needed = 2 if stored.format == "2" else 1
        if needed != self.major:
            raise BrowserError(
                f"Only OpenCode {needed} has this session in {self._store}, but "
                f"{self.home.program} is version {self.major}."
            )

    def launch(
        self, directory: str, arguments: Sequence[str], variables: Mapping[str, str] | None = None
    ) -> Launch:
        needed = dict(variables or {})
        if not is_usual(self.home.path):
            needed["XDG_DATA_HOME"] = self._data_folder()
        if self.database != default_database(self.home.path) or os.environ.get("OPENCODE_DB"):
            needed["OPENCODE_DB"] = self.database
        return Launch(self.home, directory, arguments, needed)

    def screen(
        self, directory: str, arguments: Sequence[str], variables: Mapping[str, str]
    ) -> Launch:
        """Return the command that opens OpenCode's screen.

        In version 2 that is a client of the background service, which ignores our variables, and
        which resumes old turns with model requests if we are the ones who start it.
        """
        command = self.launch(directory, arguments, variables)
        names_server = any(word.startswith(("--server", "--standalone")) for word in arguments)
        if self.major == 1 or (not variables and names_server):
            return command
        if not command.variables and _service_has_open(self.database):
            return command
        words = [word for word in arguments if word != "--standalone"]
        return self.launch(directory, [*words, "--standalone"], variables)

    def _data_folder(self) -> str:
        """Return the folder above the home. One not named `opencode` gets a link of that name."""
        home = self.home
        if os.path.basename(home.path) == "opencode":
            return os.path.dirname(home.path)
        link = os.path.join(private_folder(os.path.join(home.data, "link")), "opencode")
        if not os.path.lexists(link):
            os.symlink(os.path.realpath(home.path), link)
        return os.path.dirname(link)


def _service_has_open(database: str) -> bool:
    """Go by processes, since the file that names the service also has its password."""
    import psutil  # slow to load

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            is_service = "opencode" in process.name().lower() and "--service" in process.cmdline()
            if is_service and any(same_file(file.path, database) for file in process.open_files()):
                return True
    return False
