"""The tmux that this program runs in. No session's text is ever one of its arguments."""

import os
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.base.display import visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.system import WINDOWS

_TIMEOUT_SECONDS = 5
_FACTS = (
    "#{cursor_y} #{cursor_x} #{cursor_flag} #{pane_in_mode} #{pane_dead} #{pane_input_off}"
    " #{pane_current_command}"
)


class PaneView(Struct, frozen=True):
    """What a pane shows."""

    lines: Sequence[str]
    row: int  # of the cursor, from 0
    column: int
    shows_cursor: bool
    takes_input: bool  # not while it is scrolled back, dead or switched off
    facts: str = ""  # its cursor, mode and program, as tmux gave them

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
    show_facts = "display-message", "-p", "-t", pane, _FACTS
    facts, *lines = _run(*show_facts, ";", "capture-pane", "-p", "-t", pane).split("\n")
    row, column, shows_cursor, *obstacles = map(int, facts.split()[:6])
    return PaneView(lines, row, column, bool(shows_cursor), not any(obstacles), facts)


def paste(pane: str, text: str, seen: PaneView) -> bool:
    """Paste text unless the pane has changed since it was `seen`, and return whether it was.

    It is one bracketed paste, which nothing in it can end. No Enter is sent.
    """
    buffer = f"codex-browser-{os.getpid()}"
    _run("load-buffer", "-b", buffer, "-", feed=visible(text))
    escaped = re.sub("[#,}]", r"#\g<0>", seen.facts)
    is_unchanged = "#{==:" + _FACTS + "," + escaped + "}"
    paste_it = f"paste-buffer -p -r -b {buffer} -t '{pane}' ; display-message -p pasted"
    try:
        # tmux compares and pastes in one step, so that nothing can come between.
        return _run("if-shell", "-F", "-t", pane, is_unchanged, paste_it).strip() == "pasted"
    finally:
        with suppress(BrowserError):
            _run("delete-buffer", "-b", buffer)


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
