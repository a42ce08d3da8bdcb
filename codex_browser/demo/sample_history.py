"""Put the sample history together."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.demo.sample_root import SampleRoot, homes_under
from codex_browser.demo.stories import (
    billing,
    codex_memories,
    live_sessions,
    pool_leak,
    shop,
    side_projects,
)
from codex_browser.model import Home
from codex_browser.sources.registry import driver_named, make_home

# A Codex that is opened on the sample must leave nothing running once that is removed.
_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false

[features]
memories = true
plugins = false
daemon_auto_start = false
"""


def build_demo(root: Path, now: datetime | None = None) -> Path:
    """Write each agent's home and the projects under `root`, and return Codex's home."""
    sample = SampleRoot(root.resolve(), (now or datetime.now(UTC)).astimezone(UTC))
    for folder in (*sample.homes.values(), sample.projects):
        if folder.exists():
            raise BrowserError(f"{folder} already exists. The demo needs an empty folder.")
    try:
        sample.home.mkdir(parents=True)
        (sample.home / "config.toml").write_text(_CONFIG)
        project = shop.create_project(sample)
        webhooks = shop.retry_webhooks(sample, project)
        shop.consider_graphql(sample, project)
        shop.debug_staging(sample, project)
        pool_leak.fix_the_pool(sample, project)
        decimals = billing.write_sessions(sample)
        side_projects.write_sessions(sample)
        side_projects.write_other_agents(sample)
        codex_memories.write(sample.home, webhooks, decimals)
    except (OSError, sqlite3.Error) as error:
        raise BrowserError(f"Could not write the demo in {root}: {error}") from error
    return sample.home


@contextmanager
def running_demo(root: Path) -> Iterator[list[Home]]:
    """Write the sample, and yield its homes. Three more sessions are open until the block ends."""
    sample = SampleRoot(root.resolve(), datetime.now(UTC))
    build_demo(sample.root, sample.now)
    homes = sample_homes(root)
    with live_sessions.open_sessions(sample, homes[0]):
        yield homes


def sample_homes(root: Path) -> list[Home]:
    """Return the homes under `root`, with all that we keep of them there too.

    A real agent would want a login, or would reach the person's own daemon, so each is given a
    program that does not exist.
    """
    homes = []
    for name, path in homes_under(root.resolve()).items():
        program = str(root / "not-in-the-demo" / name)
        cache, data = (str(root / kind / name) for kind in ("cache", "data"))
        home = make_home(driver_named(name), str(path), program)
        homes.append(replace(home, cache=cache, data=data, sample=True))
    return homes
