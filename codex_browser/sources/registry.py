"""The agents that there are. No other module imports an agent's module.

An agent with a folder has its driver there. One that is a single module has its driver here, with
the places of its homes, so that looking for a home loads no parser.
"""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from glob import iglob
from importlib import import_module
from pathlib import Path

import platformdirs

from codex_browser.base import wsl
from codex_browser.base.errors import UsageError
from codex_browser.base.files import APP_NAME, full_path, same_file
from codex_browser.model import Agent, Home
from codex_browser.sources import claude, codex, openclaw, opencode
from codex_browser.sources.protocol import Driver, Source
from codex_browser.sources.records import mapping, parse_json, text


def _light_driver(
    agent: Agent,
    source: str,
    usual_homes: Callable[[], Sequence[str]],
    signs: Sequence[str],
    in_profile: str,
) -> Driver:
    """Return the driver of an agent that is one module, which loads only if a home is found.

    `source` is "module.Class", and `signs` are globs, of which a home has at least one.
    """

    def recognises(path: str) -> bool:
        return any(any(iglob(sign, root_dir=path)) for sign in signs)

    def open_home(home: Home) -> Source:
        module, name = source.split(".")
        opened: Source = getattr(import_module(f"{__package__}.{module}"), name)(home)
        return opened

    return Driver(agent, usual_homes, recognises, open_home, in_profile)


def _pi_homes() -> list[str]:
    """Return Pi's own folder, and the one to which the person has moved its sessions."""
    home = os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent"
    moved = [os.environ.get("PI_CODING_AGENT_SESSION_DIR", "")]
    with suppress(OSError):
        settings = parse_json(
            Path(home, "settings.json").expanduser().read_text("utf-8", "replace")
        )
        moved.append(text(mapping(settings).get("sessionDir")))
    return [home, *(path for path in moved if os.path.isabs(os.path.expanduser(path)))]


_ESTIMATED_GAUGE = "{} does not record the window, so it is taken from the list of prices."
_COPILOT = _light_driver(
    Agent(
        name="copilot",
        title="Copilot CLI",
        program="copilot",
        how_to_install="Install it with: npm install -g @github/copilot",
        gauge_note="The window is the most that Copilot CLI lets a prompt take. "
        "For early releases it is taken from the list of prices.",
        window_from_price_list=True,
        records_commit=True,
    ),
    "copilot.CopilotSource",
    lambda: [os.environ.get("COPILOT_HOME") or "~/.copilot"],
    signs=(
        "session-state/*/workspace.yaml",
        "session-state/*/events.jsonl",
        "session-state/*.jsonl",
    ),
    in_profile=".copilot",
)
_GEMINI = _light_driver(
    Agent(
        name="gemini",
        title="Gemini CLI",
        program="gemini",
        how_to_install="Install it with: npm install -g @google/gemini-cli",
        gauge_note=_ESTIMATED_GAUGE.format("Gemini CLI"),
        window_from_price_list=True,
        fork_argument="--session-file",
    ),
    "gemini.GeminiSource",
    lambda: [os.path.join(os.environ.get("GEMINI_CLI_HOME") or "~", ".gemini")],
    signs=("tmp/*/.project_root", "tmp/*/chats/session-*"),
    in_profile=".gemini",
)
_PI = _light_driver(
    Agent(
        name="pi",
        title="Pi",
        program="pi",
        how_to_install="Install it with: npm install -g @earendil-works/pi-coding-agent",
        gauge_note=_ESTIMATED_GAUGE.format("Pi"),
        window_from_price_list=True,
        fork_argument="--fork",
        usual_providers=("anthropic", "openai"),
    ),
    "pi.PiSource",
    _pi_homes,
    signs=("sessions/--*--", "????-??-??T*_*.jsonl"),
    in_profile=".pi/agent",
)

# The first is the one that commands keep to unless they are told otherwise.
DRIVERS: list[Driver] = [
    codex.DRIVER,
    claude.DRIVER,
    opencode.DRIVER,
    openclaw.driver(harness=codex.DRIVER),
    _COPILOT,
    _GEMINI,
    _PI,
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
