"""Opening a file in the person's editor."""

import os
from pathlib import Path
from tempfile import mkstemp

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.notes.vault import read_note


def edit(path: Path) -> None:
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or system.DEFAULT_EDITOR
    if status := system.run_editor(editor, str(path)):
        raise BrowserError(f"The editor ({editor}) ended with status {status}. The file is {path}")


def edited(text: str, suffix: str) -> str:
    """If the editor fails, or its file cannot be read, the file stays and the error names it."""
    descriptor, name = mkstemp(suffix, "codex-browser-")
    with open(descriptor, "w", encoding="utf-8") as file:
        file.write(text)
    edit(Path(name))
    result = read_note(Path(name))
    os.remove(name)
    return result
