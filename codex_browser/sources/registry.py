"""The supported agents, and finding and opening their homes.

No other module imports an agent's package. Each package's `__init__` holds only its driver, so
looking for a home loads no parser.
"""

import os
import zlib
from collections.abc import Iterable, Sequence

import platformdirs

from codex_browser.base import wsl
from codex_browser.base.errors import UsageError
from codex_browser.base.files import APP_NAME, full_path, same_file
from codex_browser.model import Home
from codex_browser.sources import claude, codex, copilot, gemini, openclaw, opencode, pi
from codex_browser.sources.protocol import Driver, Source

# The first is the default agent.
DRIVERS: list[Driver] = [
    codex.DRIVER,
    claude.DRIVER,
    opencode.DRIVER,
    openclaw.driver(harness=codex.DRIVER),
    copilot.DRIVER,
    gemini.DRIVER,
    pi.DRIVER,
]


def driver_named(name: str) -> Driver:
    for driver in DRIVERS:
        if driver.agent.name == name:
            return driver
    names = ", ".join(driver.agent.name for driver in DRIVERS)
    raise UsageError(f"There is no agent “{name}”. There are {names}.")


def recognise(path: str) -> Driver | None:
    """Return the driver of the agent whose home a folder is, if any.

    The default agent is asked last, since the signs of its homes are the most ordinary.
    """
    folder = os.path.expanduser(path)
    return next((driver for driver in reversed(DRIVERS) if driver.recognises(folder)), None)


def windows_homes() -> list[tuple[Driver, str]]:
    """Return the homes in the Windows profile, where this runs in WSL."""
    if not (profile := wsl.windows_profile()):
        return []
    homes = []
    for driver in DRIVERS:
        if driver.in_profile:
            path = os.path.join(profile, driver.in_profile)
            if driver.recognises(path):
                homes.append((driver, path))
    return homes


def is_only_for_windows(home: Home) -> bool:
    """Return whether a home is on the Windows side of WSL, and no agent on this side uses it."""
    if not wsl.is_on_windows(home.path):
        return False
    usual = map(os.path.expanduser, driver_named(home.agent.name).usual_homes())
    return not any(same_file(home.path, path) for path in usual)


def folder_name(real_path: str) -> str:
    """Name a home's index and data folders. Its data is found by this, so it must never change."""
    stem = os.path.basename(real_path).lstrip(".")[:40]
    return f"{stem}-{zlib.crc32(os.fsencode(real_path)):08x}"


def make_home(driver: Driver, path: str, program: str | None = None) -> Home:
    path = full_path(path)
    name = folder_name(os.path.realpath(path))
    if program and os.sep in program:
        program = os.path.abspath(program)
    return Home(
        driver.agent,
        path,
        program or driver.agent.program,
        cache=os.path.join(platformdirs.user_cache_dir(APP_NAME), name),
        data=os.path.join(platformdirs.user_data_dir(APP_NAME), name),
    )


def usual_home(driver: Driver, program: str | None = None) -> Home:
    """Return an agent's usual home, which need not exist."""
    return make_home(driver, driver.usual_homes()[0], program)


def home_at(path: str) -> Home:
    """Return the home at a path. It is the default agent's unless the folder shows otherwise."""
    return make_home(recognise(path) or DRIVERS[0], path)


def as_arguments(homes: Iterable[Home]) -> list[str]:
    """Describe homes to another process of ours, which reads them with `from_arguments`."""
    words = []
    for home in homes:
        words += [home.agent.name, home.path, home.program, home.cache, home.data]
    return words


def from_arguments(words: Sequence[str]) -> list[Home]:
    homes = []
    for start in range(0, len(words), 5):
        agent, path, program, cache, data = words[start : start + 5]
        homes.append(Home(driver_named(agent).agent, path, program, cache, data))
    return homes


def open_source(home: Home) -> Source:
    return driver_named(home.agent.name).open(home)
