"""The person's config.toml, and the few choices that the screen remembers."""

import os
from contextlib import suppress
from typing import Any, NamedTuple

import orjson
import platformdirs

from codex_browser.errors import BrowserError
from codex_browser.storage import APP_NAME, private_folder, replace_file

FORMAT = 1


class Config(NamedTuple):
    path: str
    keys: dict[str, list[str]]  # by action
    vault: str | None = None


class Habits(NamedTuple):
    """These fields are a stored format."""

    theme: str = "dark"
    sort: str = "activity"
    scope: str = "all"
    grouped: bool = False
    side_by_side: bool = False


def read_config() -> Config:
    path = os.path.join(platformdirs.user_config_dir(APP_NAME), "config.toml")
    if not os.path.exists(path):
        return Config(path, {})
    import tomllib

    try:
        with open(path, encoding="utf-8-sig") as file:
            return _config(path, tomllib.loads(file.read()))
    except (OSError, ValueError) as error:
        raise BrowserError(f"{path}: {error}") from error


def _config(path: str, values: dict[str, Any]) -> Config:
    if values.pop("format", FORMAT) != FORMAT:
        raise ValueError(f"this release reads format = {FORMAT} only.")
    keys, vault = values.pop("keys", {}), values.pop("vault", None)
    if values:
        raise ValueError(f"“{next(iter(values))}” is not a setting. There are vault and [keys].")
    if not isinstance(vault, str | None) or "\0" in (vault or ""):
        raise ValueError('vault is a path in quotes, as in vault = "~/notes/codex".')
    if not isinstance(keys, dict):
        raise ValueError("keys is a table: write [keys] on a line of its own.")
    keys = {action: given if isinstance(given, list) else [given] for action, given in keys.items()}
    for action, given in keys.items():
        if not all(isinstance(key, str) for key in given):
            raise ValueError(f'keys.{action} is a key in quotes, as in "x", or a list of them.')
    folder = vault and os.path.join(os.path.dirname(path), os.path.expanduser(vault))
    return Config(path, keys, folder)


def _habits_path() -> str:
    return os.path.join(platformdirs.user_state_dir(APP_NAME), "habits.json")


def read_habits() -> Habits:
    try:
        with open(_habits_path(), "rb") as file:
            stored = orjson.loads(file.read())
        defaults = Habits()._asdict()
        return Habits(
            **{k: stored[k] for k, v in defaults.items() if type(stored.get(k)) is type(v)}
        )
    except (OSError, ValueError, AttributeError):
        return Habits()


def save_habits(habits: Habits) -> None:
    with suppress(OSError):  # not worth interrupting anyone for
        private_folder(os.path.dirname(_habits_path()))
        replace_file(_habits_path(), orjson.dumps({"format": FORMAT, **habits._asdict()}))
