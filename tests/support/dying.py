"""Commands that die without cleaning up, just before their nth step.

Each is forked from a process that has done the imports, which take longer than the command.
"""

import multiprocessing
import os
import signal
import sqlite3
import sys

from codex_browser.cli.main import main
from codex_browser.sources.codex.server import Server

PRELOADED = [
    __name__,
    "codex_browser.cli.managing",
    "codex_browser.service.browser",
    "codex_browser.service.syncing",
    "codex_browser.manage.erasure_leftovers",
    "codex_browser.service.watcher",
    "codex_browser.sources.openclaw.reader",
    "codex_browser.sources.openclaw.source",
    "genai_prices.data",
]


def is_killed(at, steps, *args):
    """False if the command had no more steps than that. `at` says what a step is."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    process = context.Process(target=_run, args=(at, steps, list(map(str, args)), dict(os.environ)))
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run(at, steps, words, environment):
    def step():
        nonlocal steps
        if (steps := steps - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)

    os.environ.clear()
    os.environ.update(environment)
    at(step)
    sys.exit(main(words))


def index_writes(step):
    """A commit, or a file taking its name."""

    class Dying(sqlite3.Connection):
        def execute(self, sql, *values):
            if sql == "COMMIT" and self.total_changes:
                step()
            return super().execute(sql, *values)

    connect, replace = sqlite3.connect, os.replace
    sqlite3.connect = lambda *args, **options: connect(*args, **options, factory=Dying)
    os.replace = lambda *paths: (step(), replace(*paths))


def session_changes(step):
    """A change to a rollout or the trash, or a call to Codex."""

    def audit(event, args):
        changes = event in ("os.link", "os.rename", "os.remove", "shutil.rmtree")
        if changes and any("/trash/" in str(a) or "rollout-" in str(a) for a in args):
            step()

    def call(*args, original=Server.call, **params):
        step()
        return original(*args, **params)

    Server.call = call
    sys.addaudithook(audit)
