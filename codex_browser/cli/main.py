"""The entry point."""

import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from codex_browser.display import visible
from codex_browser.errors import BrowserError, UsageError


def main(argv: Sequence[str] | None = None) -> int:
    atexit.register(gc.freeze)  # collecting on the way out takes a tenth of a search
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["hook"]:  # kept from argparse, whose exit status 2 would block Codex's turn
        from codex_browser.cli.hook import run_hook

        return run_hook(words[1:])
    from codex_browser.cli.parser import parse

    try:
        args = parse(words)
        module, _, function = args.handler.partition(".")
        status = getattr(import_module(f"codex_browser.cli.{module}"), function)(args)
        sys.stdout.flush()
        return int(status or 0)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except BrowserError as error:
        print(f"codex-browser: {visible(str(error))}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except Exception as error:
        from codex_browser.log import report

        print(f"codex-browser: {visible(report(error))}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
