"""The clipboards that can confirm a copy: the desktop's and tmux's."""

import subprocess
from contextlib import suppress

from codex_browser.base import system, tmux
from codex_browser.base.errors import BrowserError

# clip.exe would read the text in the console's code page.
_INPUT = "[IO.StreamReader]::new([Console]::OpenStandardInput()).ReadToEnd()"
_PROGRAMS = (
    ["pbcopy"],
    ["wl-copy"],
    ["xclip", "-selection", "clipboard"],
    ["xsel", "-ib"],
    ["powershell.exe", "-NoProfile", "-Command", f"Set-Clipboard ({_INPUT})"],  # from WSL too
)


def copy(text: str) -> bool:
    """Copy text to each clipboard there is, and return whether one took it."""
    in_tmux = _copy_to_tmux(text)
    on_desktop = _copy_to_desktop(text)
    return in_tmux or on_desktop


def _copy_to_tmux(text: str) -> bool:
    """Copy into tmux's buffer, since by default tmux drops the escape sequence for copying."""
    if not tmux.is_inside():
        return False
    try:
        tmux.load_buffer(text)
    except BrowserError:
        return False
    return True


def _copy_to_desktop(text: str) -> bool:
    for argv in _PROGRAMS:
        with suppress(OSError, subprocess.SubprocessError):
            if system.which(argv[0]):
                quiet = subprocess.DEVNULL
                data = text.encode(errors="replace")
                subprocess.run(argv, input=data, stdout=quiet, stderr=quiet, timeout=5, check=True)
                return True
    return False
