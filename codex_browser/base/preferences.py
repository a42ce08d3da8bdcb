"""The few choices that the screen remembers."""

import os
from contextlib import suppress

import orjson
import platformdirs
from msgspec import Struct
from msgspec.structs import asdict

from codex_browser.base.files import APP_NAME, private_folder, replace_file

FORMAT = 1


class Preferences(Struct, frozen=True):
    """These fields are a stored format."""

    theme: str = "dark"
    sort: str = "activity"
    scope: str = "all"
    grouped: bool = False
    side_by_side: bool = False
    welcomed: bool = False  # has seen the hint about `setup`


def _path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "habits.json")


def read_preferences() -> Preferences:
    try:
        with open(_path(), "rb") as file:
            stored = orjson.loads(file.read())
        defaults = asdict(Preferences())
        fitting = [name for name in defaults if type(stored.get(name)) is type(defaults[name])]
    except (OSError, ValueError, AttributeError):
        return Preferences()
    return Preferences(**{name: stored[name] for name in fitting})


def save_preferences(preferences: Preferences) -> None:
    with suppress(OSError):  # not worth interrupting anyone for
        private_folder(os.path.dirname(_path()))
        replace_file(_path(), orjson.dumps({"format": FORMAT, **asdict(preferences)}))
