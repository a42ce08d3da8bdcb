"""Which homes a command or the screen covers."""

import os
from collections.abc import Sequence
from functools import partial
from itertools import islice

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path, same_file
from codex_browser.base.settings import read_settings
from codex_browser.base.timeouts import Attempt
from codex_browser.model import Home
from codex_browser.sources import registry
from codex_browser.sources.protocol import Driver

EVERY_AGENT = "all"
# A folder that has not answered by then is taken to be on a lost network.
HOME_TIMEOUT_SECONDS = 3
_DATA_SUFFIXES = (".jsonl", ".json", ".db", ".pb")
# A home that has no sessions yet may have these.
_COMMON_FOLDERS = ("cache", "log", "memories", "plugins", "skills", "sqlite")
_FOLDERS_LOOKED_AT = 200


class ScopeRequest(Struct, frozen=True):
    """The command-line options that choose homes."""

    home: str | None = None  # this one alone
    added: Sequence[str] = ()
    agent: str | None = None
    program: str | None = None  # of the default agent


class Scope(Struct, frozen=True):
    homes: Sequence[Home]  # never empty
    others: Sequence[Home] = ()  # left out, but an id of theirs still works
    problems: Sequence[str] = ()  # why some that were named are in neither


def find_scope(request: ScopeRequest) -> Scope:
    """Return every home found, unless `--home`, `--agent` or the `agents` setting narrows that."""
    if request.home:
        first = _home_at(request.home, request)
        added, problems = _named_homes(request.added, request)
        return Scope(_distinct([first, *added]), (), problems)
    settings = read_settings()
    agent = request.agent or settings.agents or EVERY_AGENT
    usual = _usual_home(_driver(request, agent), request)
    named, problems = _named_homes([*settings.homes, *request.added], request)
    known = _distinct([*_usual_homes(request), *named])
    homes = [home for home in known if agent in (EVERY_AGENT, home.agent.name)]
    return _scope(homes or [usual], known, problems)  # the usual home may yet be created


def find_default_scope(request: ScopeRequest) -> Scope:
    """Return the default agent's usual home and those added, unless others were asked for.

    This is for a change by query, and for the commands that are about one home.
    """
    scope = find_scope(request)
    if request.home or request.agent or read_settings().agents:
        return scope
    usual = _usual_home(registry.DRIVERS[0], request)
    added, _ = _named_homes(request.added, request)
    return _scope(_distinct([usual, *added]), scope.homes, scope.problems)


def _scope(homes: Sequence[Home], known: Sequence[Home], problems: Sequence[str]) -> Scope:
    inside = {home.cache for home in homes}
    others = [home for home in known if home.cache not in inside]
    return Scope(homes, others, problems)


def homes_to_set_up(scope: Scope, request: ScopeRequest) -> list[Home]:
    """Return one home of each agent, and those given as options. An agent need not have run yet."""
    if request.home:
        return list(scope.homes)
    homes = []
    for driver in registry.DRIVERS:
        if request.agent in (None, EVERY_AGENT, driver.agent.name):
            homes.append(registry.usual_home(driver, _program(driver, request)))
    added = set(map(full_path, request.added))
    return _distinct([*homes, *(home for home in scope.homes if home.path in added)])


def advice_when_empty(scope: Scope) -> str:
    """Suggest what to do about an empty home, which may be the folder above the one meant."""
    first = scope.homes[0]
    if os.path.isdir(nested := first / f".{first.agent.program}"):
        return f"Did you mean {nested}?"
    return "`codex-browser demo` opens a sample history."


def _driver(request: ScopeRequest, agent: str | None = None) -> Driver:
    """Return the driver for a folder that does not show whose it is."""
    name = agent or request.agent
    return registry.driver_named(name) if name and name != EVERY_AGENT else registry.DRIVERS[0]


def _program(driver: Driver, request: ScopeRequest) -> str | None:
    """Return the program that was named for this agent. Only the default agent has an option."""
    return request.program if driver is registry.DRIVERS[0] else None


def _make_home(driver: Driver, path: str, request: ScopeRequest) -> Home:
    home = registry.make_home(driver, path, _program(driver, request))
    if os.path.exists(home.path) and not os.path.isdir(home.path):
        title = driver.agent.title
        raise BrowserError(f"{home.path} is not a folder, so it cannot be a {title} home.")
    return home


def _usual_home(driver: Driver, request: ScopeRequest) -> Home:
    return _make_home(driver, driver.usual_homes()[0], request)


def _usual_homes(request: ScopeRequest) -> list[Home]:
    places = [(driver, path) for driver in registry.DRIVERS for path in driver.usual_homes()]
    return [
        _make_home(driver, path, request)
        for driver, path in [*places, *registry.windows_homes()]
        if os.path.isdir(os.path.expanduser(path))
    ]


def _home_at(path: str, request: ScopeRequest) -> Home:
    driver = registry.recognise(path)
    if driver is None and request.agent in (None, EVERY_AGENT):
        _require_unused(path, request)
    return _make_home(driver or _driver(request), path, request)


def _require_unused(path: str, request: ScopeRequest) -> None:
    """Raise if a folder that no agent recognises holds what may be another program's sessions."""
    default = registry.DRIVERS[0]
    home = _make_home(default, path, request)
    if same_file(home.path, _usual_home(default, request).path):
        return
    if os.path.isdir(home / f".{default.agent.program}"):  # `advice_when_empty` points there
        return
    if stored := _stored_data(home.path):
        raise BrowserError(
            f"{home.path} is not the home of any agent that is known: it holds {stored}. "
            f"If it is {default.agent.title}'s after all, add --agent {default.agent.name}."
        )


def _stored_data(folder: str) -> str | None:
    """Return a file in which a program may keep conversations, relative to the folder."""
    for parent, folders, names in islice(os.walk(folder), _FOLDERS_LOOKED_AT):
        folders[:] = sorted(name for name in folders if not _is_common_folder(name))
        suffixes = (".db",) if parent == folder else _DATA_SUFFIXES
        for name in sorted(names):
            if name.endswith(suffixes):
                return os.path.relpath(os.path.join(parent, name), folder)
    return None


def _is_common_folder(name: str) -> bool:
    return name.startswith(".") or name in _COMMON_FOLDERS


def _named_homes(paths: Sequence[str], request: ScopeRequest) -> tuple[list[Home], list[str]]:
    """Return the homes at these paths, and why any is left out."""
    attempts = {}
    for path in paths:
        attempts[path] = Attempt(partial(_existing_home, path, request), HOME_TIMEOUT_SECONDS)
    homes = []
    problems = []
    for path, attempt in attempts.items():
        try:
            if attempt.finished():
                homes.append(attempt.result())
            else:
                problems.append(f"{path} does not answer, so it is left out.")
        except BrowserError as error:
            problems.append(str(error))
    return homes, problems


def _existing_home(path: str, request: ScopeRequest) -> Home:
    if not os.path.exists(os.path.expanduser(path)):
        raise BrowserError(f"{path} does not exist, so it is left out.")
    if (driver := registry.recognise(path)) is None:
        raise BrowserError(f"{path} is not the home of any agent that is known, so it is left out.")
    return _make_home(driver, path, request)


def _distinct(homes: Sequence[Home]) -> list[Home]:
    """Drop repeated homes. Two paths to one folder have the same cache."""
    by_cache: dict[str, Home] = {}
    for home in homes:
        by_cache.setdefault(home.cache, home)
    return list(by_cache.values())
