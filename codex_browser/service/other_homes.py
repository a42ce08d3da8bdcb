"""Finding the other homes that may hold a home's sessions, whatever a command is narrowed to."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from codex_browser.base.settings import read_settings
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.manage.guards import Guards
from codex_browser.model import Home, Session
from codex_browser.service.browser import Browser
from codex_browser.sources import registry
from codex_browser.sources.base import Driver, Source


def guards_for(browser: Browser, home: IndexedHome, sessions: Iterable[Session]) -> Guards:
    named = [*browser.scope.homes, *browser.scope.others]
    return Guards(home, other_homes(home.home, sessions, named))


def other_homes(
    home: Home, sessions: Iterable[Session], named: Iterable[Home] = ()
) -> list[Source]:
    """Open the same agent's other homes: `named`, usual, in the settings, or behind a link."""
    if home.sample:
        return []
    driver = registry.driver_named(home.agent.name)
    paths = [*_usual_paths(driver), *read_settings().homes, *_link_targets(home, sessions)]
    homes = [other for other in named if other.agent.name == home.agent.name]
    for path in dict.fromkeys(paths):
        if registry.recognise(path) is driver:
            homes.append(registry.make_home(driver, path))
    by_cache: dict[str, Home] = {home.cache: home}
    for other in homes:
        by_cache.setdefault(other.cache, other)
    del by_cache[home.cache]
    return [registry.open_source(other) for other in by_cache.values()]


def _usual_paths(driver: Driver) -> list[str]:
    paths = list(driver.usual_homes())
    if driver.in_profile:  # the default, also while a variable names another
        paths.append(os.path.join("~", driver.in_profile))
    paths += [path for owner, path in registry.windows_homes() if owner is driver]
    return paths


def _link_targets(home: Home, sessions: Iterable[Session]) -> Iterator[str]:
    """Yield the folders above each file that really lies outside the home."""
    own = Path(home.path).resolve()
    kept = Path(home.data).resolve()  # our copies are laid out like a home, but are none
    for session in sessions:
        for file in session.files:
            target = Path(os.path.realpath(file))
            if target.is_relative_to(own) or target.is_relative_to(kept):
                continue
            for folder in target.parents:
                yield str(folder)
