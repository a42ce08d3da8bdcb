"""Opening an agent in a new tmux window, where this module is what runs first.

tmux expands formats in a directory and splits commands at a semicolon, and it would give the agent
its own environment. So it hears nothing of the launch, which comes through a private pipe instead.
"""

import errno
import json
import os
import sys
import tempfile
import time
from contextlib import suppress

from codex_browser.base import system, tmux
from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.sources.agent_command import Launch, run_at_terminal

_TIMEOUT_SECONDS = 15
_PANE_VARIABLES = ("TMUX", "TMUX_PANE", "TERM", "COLUMNS", "LINES")


def open_window(launch: Launch) -> None:
    launch.check()
    environment = dict(launch.environment)
    for name in _PANE_VARIABLES:
        environment.pop(name, None)
    message = [launch.home.agent.title, launch.argv, launch.directory, environment]
    with tempfile.TemporaryDirectory() as folder:
        pipe = os.path.join(folder, "launch")
        os.mkfifo(pipe, 0o600)
        tmux.new_window(launch.home.agent.program, system.python_command(__name__, pipe))
        with open(_open_for_writing(pipe), "w", encoding="ascii") as stream:
            json.dump(message, stream)


def _open_for_writing(pipe: str) -> int:
    """Open the pipe once it has a reader. A plain open would hang if the window failed."""
    deadline = time.monotonic() + _TIMEOUT_SECONDS
    while time.monotonic() < deadline:
        try:
            descriptor = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            time.sleep(0.02)
        else:
            os.set_blocking(descriptor, True)
            return descriptor
    raise BrowserError("tmux opened a window, but nothing started in it.")


def main(pipe: str) -> None:
    """Read the launch from the pipe, and run it in this window."""
    with open(pipe, encoding="ascii") as stream:
        agent, argv, directory, environment = json.load(stream)
    environment |= {name: os.environ[name] for name in _PANE_VARIABLES if name in os.environ}
    try:
        os.chdir(directory)  # which tmux then takes for the pane's
        status = run_at_terminal(argv, directory, environment)
        problem = f"{agent} ended with status {status}." if status else ""
    except OSError as error:
        problem = f"Cannot run {agent}: {visible(str(error))}."
    if problem:  # its reason would go with the window
        with suppress(EOFError, KeyboardInterrupt):
            input(f"\n{problem} Press Enter to close this window. ")


if __name__ == "__main__":
    main(sys.argv[1])
