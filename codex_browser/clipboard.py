"""The desktop's clipboard. Over SSH there is none, and the terminal has to be asked instead."""

import subprocess
from contextlib import suppress

from codex_browser import system

# clip.exe would read the text in the console's code page.
_INPUT = "[IO.StreamReader]::new([Console]::OpenStandardInput()).ReadToEnd()"
_PROGRAMS = (
    ["pbcopy"],
    ["wl-copy"],
    ["xclip", "-selection", "clipboard"],
    ["xsel", "-ib"],
    ["powershell.exe", "-NoProfile", "-Command", f"Set-Clipboard ({_INPUT})"],  # from WSL too
)


def copy_to_desktop(text: str) -> bool:
    for argv in _PROGRAMS:
        with suppress(OSError, subprocess.SubprocessError):
            if system.which(argv[0]):
                quiet, data = subprocess.DEVNULL, text.encode(errors="replace")
                subprocess.run(argv, input=data, stdout=quiet, stderr=quiet, timeout=5, check=True)
                return True
    return False
