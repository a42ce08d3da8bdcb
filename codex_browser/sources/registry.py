"""The agents that there are. No other module outside an agent's folder names it."""

import os
import zlib
from glob import iglob

import platformdirs

from codex_browser.base import wsl
from codex_browser.base.errors import UsageError
from codex_browser.base.files import APP_NAME, full_path, same_file
from codex_browser.model import Agent, Home
from codex_browser.sources import claude, codex, openclaw, opencode
from codex_browser.sources.base import Driver, Source


def _pi_homes() -> list[str]:
    return [os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"]


def _is_pi_home(path: str) -> bool:
    return any(iglob("sessions/--*--", root_dir=path))


def _open_pi(home: Home) -> Source:
    from codex_browser.sources.pi import PiSource  # so that it costs nothing where Pi is absent

    return PiSource(home)


_PI = Agent(
    name="pi",
    title="Pi",
    program="pi",
    how_to_install="Install it with: npm install -g @earendil-works/pi-coding-agent",
    fork_argument="--fork",
    usual_providers=("anthropic", "openai"),
    gauge_note="Pi does not record the model's window, so only the tokens are known.",
)

# The first is the one that commands keep to unless they are told otherwise.
DRIVERS: list[Driver] = [
    codex.DRIVER,
    claude.DRIVER,
    opencode.DRIVER,
    openclaw.driver(harness=codex.DRIVER),
    Driver(_PI, _pi_homes, _is_pi_home, _open_pi, in_profile=".pi/agent"),
]


def driver_named(name: str) -> Driver:
    for driver in DRIVERS:
        if driver.agent.name == name:
            return driver
    names = ", ".join(driver.agent.name for driver in DRIVERS)
    raise UsageError(f"There is no agent “{name}”. There are {names}.")


def recognise(path: str) -> Driver | None:
    """The default agent is asked last, since the signs of its homes are the most ordinary."""
    folder = os.path.expanduser(path)
    return next((driver for driver in reversed(DRIVERS) if driver.recognises(folder)), None)


def windows_homes() -> list[tuple[Driver, str]]:
    """Those that WSL can reach."""
    if not (profile := wsl.windows_profile()):
        return []
    places = ((each, os.path.join(profile, each.in_profile)) for each in DRIVERS if each.in_profile)
    return [(driver, path) for driver, path in places if driver.recognises(path)]


def is_only_for_windows(home: Home) -> bool:
    """Whether an agent on this side of WSL has nothing to do with it."""
    if not wsl.is_on_windows(home.path):
        return False
    usual = map(os.path.expanduser, driver_named(home.agent.name).usual_homes())
    return not any(same_file(home.path, path) for path in usual)


def make_home(driver: Driver, path: str, program: str | None = None) -> Home:
    path = full_path(path)
    real = os.path.realpath(path)
    # The trash and the vault are found by this name, so it must never change.
    name = f"{os.path.basename(real).lstrip('.')[:40]}-{zlib.crc32(os.fsencode(real)):08x}"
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
    """It need not exist."""
    return make_home(driver, driver.usual_homes()[0], program)


def home_at(path: str) -> Home:
    """The default agent's, unless the folder shows that it is another's."""
    return make_home(recognise(path) or DRIVERS[0], path)


def open_source(home: Home) -> Source:
    return driver_named(home.agent.name).open(home)
