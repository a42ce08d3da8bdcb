"""Where OpenCode keeps its data."""

import os
import re
from contextlib import suppress

from codex_browser.base.files import same_file

MAIN_DATABASE = "opencode.db"


def xdg_folder(variable: str, default: str) -> str:
    return os.path.join(os.environ.get(variable) or os.path.expanduser(default), "opencode")


def usual_home() -> str:
    return xdg_folder("XDG_DATA_HOME", "~/.local/share")


def config_folder() -> str:
    return xdg_folder("XDG_CONFIG_HOME", "~/.config")


def is_usual(home: str) -> bool:
    return same_file(home, usual_home())


def default_database(home: str) -> str:
    """The one that OpenCode opens unless we name another."""
    chosen = os.environ.get("OPENCODE_DB") if is_usual(home) else None
    return os.path.join(home, chosen or MAIN_DATABASE)


def database_paths(home: str) -> list[str]:
    """Those that exist, the default first. Each release channel has a database of its own."""
    paths = [default_database(home), os.path.join(home, MAIN_DATABASE)]
    with suppress(OSError):
        channels = [name for name in os.listdir(home) if re.fullmatch(r"opencode-.+\.db", name)]
        paths += [os.path.join(home, name) for name in sorted(channels)]
    return [path for path in dict.fromkeys(paths) if os.path.isfile(path)]
