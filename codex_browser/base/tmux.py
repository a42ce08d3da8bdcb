"""The tmux that this program runs in. Its arguments are only pane ids and words of our own."""

import os
import shutil
import subprocess
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.system import WINDOWS

_TIMEOUT_SECONDS = 5


class PaneView(Struct, frozen=True):
    """What a pane shows."""

    lines: Sequence[str]
    row: int  # of the cursor, from 0
    column: int
    shows_cursor: bool
    takes_input: bool  # not while it is scrolled back, dead or switched off

    @property
    def before_cursor(self) -> str:
        return self.lines[self.row].ljust(self.column)[: self.column]


def is_inside() -> bool:
    return not WINDOWS and bool(os.environ.get("TMUX") and shutil.which("tmux"))


def panes() -> dict[int, str]:
    """Return the panes' ids, by the pid of the first process in each. Ours is left out."""
    listed = _run("list-panes", "-a", "-F", "#{pane_pid} #{pane_id}")
    pairs = (line.split() for line in listed.splitlines())
    return {int(pid): pane for pid, pane in pairs if pane != os.environ.get("TMUX_PANE")}


def go_to(pane: str) -> None:
    _run("select-window", "-t", pane, ";", "select-pane", "-t", pane)
    if _run("display-message", "-p", "#{client_name}").strip():  # it may be in another session
        _run("switch-client", "-t", pane)


def view(pane: str) -> PaneView:
    facts = "#{cursor_y} #{cursor_x} #{cursor_flag} #{pane_in_mode} #{pane_dead} #{pane_input_off}"
    listed = _run("display-message", "-p", "-t", pane, facts, ";", "capture-pane", "-p", "-t", pane)
    first, *lines = listed.split("\n")
    row, column, shows_cursor, *obstacles = map(int, first.split())
    return PaneView(lines, row, column, bool(shows_cursor), not any(obstacles))


def paste(pane: str, text: str) -> None:
    """Paste text as one bracketed paste, which nothing in it can end. No Enter is sent."""
    buffer = f"codex-browser-{os.getpid()}"
    _run("load-buffer", "-b", buffer, "-", feed=visible(text))
    _run("paste-buffer", "-d", "-p", "-r", "-b", buffer, "-t", pane)


def new_window(name: str, argv: Sequence[str]) -> None:
    """Run a command in a new window. With more than one word, tmux starts no shell."""
    assert len(argv) > 1
    _run("new-window", "-n", name, "--", *argv)


def load_buffer(text: str) -> None:
    """Put text in tmux's paste buffer and, through tmux, on the terminal's clipboard."""
    try:
        _run("load-buffer", "-w", "-", feed=text)
    except BrowserError:  # before 3.2 it has no -w
        _run("load-buffer", "-", feed=text)


def passed_through(sequence: str) -> str:
    """Wrap an escape sequence for the terminal outside tmux. It needs allow-passthrough."""
    doubled = sequence.replace("\x1b", "\x1b\x1b")
    return f"\x1bPtmux;{doubled}\x1b\\"


def _run(*words: str, feed: str = "") -> str:
    try:
        done = subprocess.run(
            ["tmux", *words],
            input=feed,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise BrowserError(f"Cannot run tmux: {error}") from error
    if done.returncode:
        raise BrowserError(f"tmux: {done.stderr.strip()}")
    return done.stdout
