"""Opening a file in the person's editor."""

import os
import subprocess
from pathlib import Path

from codex_browser.errors import BrowserError


def edit(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    # The editor is a shell command, as it is for git. The path stays one word.
    if status := subprocess.call(["sh", "-c", f'{editor} "$@"', "sh", path]):
        raise BrowserError(f"The editor ({editor}) ended with status {status}. The file is {path}")
