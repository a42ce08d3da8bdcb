"""Opening the screen, on a home or on the demo; and shell completion."""

import os
import sys
from argparse import Namespace

from codex_browser.cli.terminal import finish_killed_erasure, report
from codex_browser.errors import UsageError
from codex_browser.index.indexer import background_indexer
from codex_browser.model import Home


def browse(args: Namespace) -> int:
    return _open(locate_home(args.home, args.codex), args.opening or "")


def _open(home: Home, query: str) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise UsageError(
            "The screen needs a terminal. For scripts there are list, search and show."
        )
    finish_killed_erasure(home)
    # A key is answered by two paints, the letter and its results, and each waits for a frame.
    os.environ.setdefault("TEXTUAL_FPS", "240")
    # Started first, so that the list is ready by the time Textual has loaded.
    with background_indexer(home) as reports:
        from codex_browser.ui.app import run_app

        return run_app(home, reports, query)


def demo(args: Namespace) -> int:
    from pathlib import Path
    from tempfile import TemporaryDirectory

    from codex_browser.demo.history import build_demo

    if args.to:
        home = str(build_demo(Path(args.to).expanduser()))
        report(args, {"home": home}, [home])
        return 0
    with TemporaryDirectory(prefix="codex-demo-", ignore_cleanup_errors=True) as folder:
        sample = locate_home(str(build_demo(Path(folder))), args.codex)
        return _open(
            sample._replace(cache=f"{folder}/cache", data=f"{folder}/data"), args.opening or ""
        )


def completion(args: Namespace) -> None:
    import shtab

    from codex_browser.cli.parser import build_parser

    print(shtab.complete(build_parser(), args.shell))
