"""Opening the screen, on every home or on the demo."""

import gc
import os
import sys
from argparse import Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

from codex_browser.base import system
from codex_browser.base.errors import UsageError
from codex_browser.cli.arguments import Commands
from codex_browser.cli.homes import scope_of
from codex_browser.cli.terminal import note, report
from codex_browser.manage.erasure import finish_erasures
from codex_browser.service.browser import Browser
from codex_browser.service.indexer import background_indexer
from codex_browser.service.scope import Scope


def add_commands(commands: Commands) -> None:
    parser = commands.add("demo", demo, "open the screen on a sample history")
    parser.add_argument("--to", metavar="DIR", help="only write the sample here")


def browse(args: Namespace) -> int:
    return open_screen(scope_of(args), args.opening or "", may_welcome=True)


def open_screen(scope: Scope, query: str, may_welcome: bool = False) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "The screen needs a terminal. For scripts there are list, search and show."
        )
    gc.disable()  # until the list is painted: nearly all that the start makes is there to stay
    system.share_one_heap()
    browser = Browser(scope)
    note(*finish_erasures(browser))
    # A key is answered by two paints, the letter and its results, and each waits for a frame.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    # Started first, so that the list is ready by the time Textual has loaded.
    with background_indexer(scope.homes) as indexer:
        from codex_browser.ui.app import run_app

        return run_app(browser, indexer, query, may_welcome)


def demo(args: Namespace) -> int:
    from codex_browser.demo import sample_history  # the screen's own start can spare it

    if args.to:
        root = Path(args.to).expanduser()
        path = str(sample_history.build_demo(root))
        homes = {home.agent.name: home.path for home in sample_history.sample_homes(root)}
        report(args, {"home": path, "homes": homes}, [path])
        return 0
    with (
        TemporaryDirectory(prefix="codex-demo-", ignore_cleanup_errors=True) as folder,
        sample_history.running_demo(Path(folder)) as sample_homes,
    ):
        return open_screen(Scope(sample_homes), args.opening or "")
