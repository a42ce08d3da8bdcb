"""Opening a file in the person's editor."""

import os
import re

from codex_browser.base import system
from codex_browser.base.errors import BrowserError

# How an editor is told the line: its options, and what follows the path. Most take `+N`.
_USUAL_WAY = ("+{line}", "")
_OTHER_WAYS = {
    "code|code-insiders|codium|cursor|windsurf": ("--goto", ":{line}"),
    "subl|zed|hx|helix": ("", ":{line}"),
    "idea|pycharm|webstorm|goland|clion|kate|mate": ("--line {line}", ""),
    r"notepad\+\+": ("-n{line}", ""),
    "notepad|open|xdg-open": ("", ""),
}


def edit(path: str | os.PathLike[str], line: int | None = None) -> None:
    """Open a file in $VISUAL or $EDITOR, and wait for that to end."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or system.DEFAULT_EDITOR
    command = editor
    target = os.path.abspath(path)
    if line:
        options, suffix = _way_to_line(editor)
        command = f"{editor} {options.format(line=line)}"
        target += suffix.format(line=line)
    if status := system.run_editor(command, target):
        raise BrowserError(f"The editor ({editor}) ended with status {status}. The file is {path}")


def _way_to_line(editor: str) -> tuple[str, str]:
    for names, way in _OTHER_WAYS.items():
        if re.search(rf"""(^|[\\/"'])({names})(\.exe|\.cmd|\.sh)?["']?(\s|$)""", editor, re.I):
            return way
    return _USUAL_WAY
