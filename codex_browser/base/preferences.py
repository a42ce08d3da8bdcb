"""The few choices that the screen remembers."""

import os
from contextlib import suppress

import platformdirs
from msgspec import Struct
from msgspec.structs import asdict

from codex_browser.base import stored_file
from codex_browser.base.files import APP_NAME, private_folder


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
    """Return the stored choices. One that is damaged gets its default."""
    try:
        stored = stored_file.load(_path(), dict[str, object])
    except (OSError, ValueError):
        return Preferences()
    preferences = Preferences()
    for name, value in stored.items():
        with suppress(ValueError):
            preferences = stored_file.convert(asdict(preferences) | {name: value}, Preferences)
    return preferences


def save_preferences(preferences: Preferences) -> None:
    with suppress(OSError):  # not worth interrupting anyone for
        private_folder(os.path.dirname(_path()))
        stored_file.save(_path(), preferences)
