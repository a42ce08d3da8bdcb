"""What an agent runs: `hook NAME HOME [LIMIT…]`, with the event as JSON on stdin.

It never fails or holds up a turn. What went wrong is kept for `hooks status`.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress

from codex_browser.base import system
from codex_browser.service import hook_runner
from codex_browser.sources.hooks import READ_ONLY_VARIABLE, Event

# Under the time-out that the hooks are installed with, after which the agent reports a failure.
GIVE_UP_SECONDS = 10


def run_hook(words: Sequence[str]) -> int:
    if os.environ.get(READ_ONLY_VARIABLE):
        return 0
    try:
        with system.time_limit(GIVE_UP_SECONDS):
            name, home, *limits = words
            event = Event.parse(sys.stdin.buffer.read())
            if context := hook_runner.run(name, home, [int(limit) for limit in limits], event):
                print(event.reply(context))
    except Exception as error:
        with suppress(Exception):
            from codex_browser.integrations.hooks import record_error

            record_error(words[0], words[1], error)
    return 0
