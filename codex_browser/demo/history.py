"""Put the sample history together."""

from datetime import UTC, datetime
from pathlib import Path

from codex_browser.demo.stage import Stage
from codex_browser.demo.stories import billing, memories, pool, shop, side_projects
from codex_browser.errors import BrowserError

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
    """Write a Codex home and the projects it worked on under `root`, and return the home."""
    stage = Stage(root.resolve(), (now or datetime.now(UTC)).astimezone(UTC))
    for folder in (stage.home, stage.projects):
        if folder.exists():
            raise BrowserError(f"{folder} already exists. The demo needs an empty folder.")
    try:
        stage.home.mkdir(parents=True)
        (stage.home / "config.toml").write_text(_CONFIG)
        project = shop.create_project(stage)
        webhooks = shop.retry_webhooks(stage, project)
        shop.consider_graphql(stage, project)
        shop.debug_staging(stage, project)
        pool.fix_the_pool(stage, project)
        decimals = billing.tell(stage)
        side_projects.tell(stage)
        memories.write(stage.home, webhooks, decimals)
    except OSError as error:
        raise BrowserError(f"Could not write the demo in {root}: {error}") from error
    return stage.home
