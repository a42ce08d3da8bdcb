"""Codex's configuration, in layers: config.toml, then a profile, then its command line."""

import argparse
import json
import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from msgspec import Struct

from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.base.files import read_text
from codex_browser.model import Home
from codex_browser.sources.json_values import layered, mapping

Config = dict[str, Any]

_PROFILE_SUFFIX = ".config.toml"
_PROFILE_NAME = re.compile(r"\w[\w-]*")


class Overrides(Struct, frozen=True):
    """What some arguments for Codex ask of it."""

    profile: str | None
    config: Config  # the profile's settings, under those of -c and -m


def table(config: Config, name: str) -> Config:
    return mapping(config.get(name))


def config_option(name: str, value: object) -> str:
    """Return the option that merges a value into a setting.

    A table is given whole, since a dotted path could not hold a key such as `my.server`.
    """
    return f"--config={name}={_inline(value)}"


def _inline(value: object) -> str:
    if not isinstance(value, dict):
        return json.dumps(value, ensure_ascii=False)
    pairs = [f"{_inline(key)}={_inline(item)}" for key, item in value.items() if item is not None]
    return "{" + ",".join(pairs) + "}"


def read_config(home: Home) -> Config:
    path = home / "config.toml"
    try:
        return _parsed(read_text(path))
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise BrowserError(f"Cannot read {path}: {error}") from error


# It is looked at every second, for where the databases are.
_parsed = lru_cache(4)(tomllib.loads)


def default_config(home: Home) -> Config:
    """Return what applies without -p. Older versions of Codex can name a default profile."""
    config = read_config(home)
    return layered(config, table(table(config, "profiles"), str(config.get("profile"))))


def read_profile(home: Home, name: str) -> Config:
    """Read NAME.config.toml, or [profiles.NAME], where older versions of Codex keep it."""
    path = Path(home / f"{name}{_PROFILE_SUFFIX}")
    try:
        return tomllib.loads(read_text(path))
    except FileNotFoundError:
        inline = table(read_config(home), "profiles")
        if name in inline:
            return table(inline, name)
        raise BrowserError(f"There is no profile “{name}”: {path} does not exist.") from None
    except (OSError, ValueError) as error:
        raise BrowserError(f"Cannot read {path}: {error}") from error


def profiles(home: Home) -> dict[str, Config]:
    """Return the profiles that Codex could start with, by name."""
    files = Path(home.path).glob(f"*{_PROFILE_SUFFIX}")
    names = {path.name.removesuffix(_PROFILE_SUFFIX) for path in files}
    names |= table(read_config(home), "profiles").keys()
    readable = {}
    for name in sorted(filter(_PROFILE_NAME.fullmatch, names)):
        with suppress(BrowserError):
            readable[name] = read_profile(home, name)
    return readable


def read_overrides(home: Home, arguments: Sequence[str]) -> Overrides:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("-p", "--profile")
    parser.add_argument("-m", "--model")
    parser.add_argument("-c", "--config", action="append", default=[])
    try:
        given, _ = parser.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        raise UsageError(f"In the arguments for Codex, {error}.") from None
    config = read_profile(home, given.profile) if given.profile else {}
    for assignment in given.config:
        config = layered(config, _assigned(assignment))
    if given.model:
        config["model"] = given.model
    return Overrides(given.profile, config)


def _assigned(assignment: str) -> Config:
    """Return `a.b=1` as a table. As in Codex, a value that is not TOML is a string."""
    path, _, source = assignment.partition("=")
    try:
        value = tomllib.loads(f"value = {source}")["value"]
    except tomllib.TOMLDecodeError:
        value = source.strip()
    first, *rest = path.strip().split(".")
    for name in reversed(rest):
        value = {name: value}
    return {first: value}
