"""The `opencode` program, pointed at one home and one database."""

import os
from collections.abc import Mapping, Sequence

from codex_browser.base.display import one_line, without_codes
from codex_browser.base.files import private_folder
from codex_browser.model import Home
from codex_browser.sources.launch import Launch, output_of
from codex_browser.sources.opencode.layout import default_database, is_usual
from codex_browser.sources.opencode.stores import is_json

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
