"""The desktop's clipboard. Over SSH there is none, and the terminal has to be asked instead."""

import shutil
import subprocess
from contextlib import suppress

_PROGRAMS = (["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"], ["xsel", "-ib"])


def copy_to_desktop(text: str) -> bool:
    for argv in _PROGRAMS:
        with suppress(OSError, subprocess.SubprocessError):
            if shutil.which(argv[0]):
                quiet, data = subprocess.DEVNULL, text.encode(errors="replace")
                subprocess.run(argv, input=data, stdout=quiet, stderr=quiet, timeout=5, check=True)
                return True
    return False
