"""The entry point."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence

from codex_browser.base import system
from codex_browser.base.display import visible
from codex_browser.base.errors import UsageError


def main(argv: Sequence[str] | None = None) -> int:
    system.prepare_process()
    system.collect_garbage_less_often()
    atexit.register(gc.freeze)  # or Python looks through every object for garbage as it ends
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["hook"]:  # kept from argparse, whose exit status 2 would block an agent's turn
        from codex_browser.integrations.hook_runner import run_hook

        return run_hook(words[1:])
    from codex_browser.base import log  # a hook runs on every turn, and needs none of this

    try:
        status = _run(words)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except Exception as error:
        print(f"codex-browser: {visible(log.report(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt:
        return 130


def _run(words: list[str]) -> int:
    from codex_browser.cli.parser import parse

    args = parse(words)
    if "handler" in args:
        return int(args.handler(args) or 0)
    from codex_browser.cli.screen import browse

    return browse(args)
