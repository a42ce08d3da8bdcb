"""File changes from the text of a patch, in the `apply_patch` dialect that agents share."""

import ntpath
import posixpath
import re

from codex_browser.model import FileChange
from codex_browser.model.entries import END_OF_FILE, lines_of

PATCH_START = "*** Begin Patch"
_PLAIN_LINES = {"": " ", "*** End of File": END_OF_FILE}
_NUMBERED_LINE = re.compile(r"([ +-]) *(\d+) (.*)")
_SECTION = re.compile(r"^\*\*\* (Add|Delete|Update) File: (.*?)\r?$\n?", re.MULTILINE)


def absolute(path: str, cwd: str | None) -> str:
    """Join paths by the rules of the machine that ran the session, which may not be this one."""
    rules = ntpath if re.match(r"[A-Za-z]:|\\\\", cwd or path) else posixpath
    return str(rules.normpath(rules.join(cwd or "", path)))


def parse_patch(source: str, cwd: str | None) -> list[FileChange]:
    """The changes in every `*** Begin Patch` block of a patch or a shell command."""
    found = []
    for block in source.split(PATCH_START)[1:]:
        _, *sections = _SECTION.split(block.partition("\n*** End Patch")[0] + "\n")
        for action, name, body in zip(sections[::3], sections[1::3], sections[2::3], strict=True):
            path, lines = absolute(name.strip(), cwd), body.split("\n")[:-1]
            if action == "Add":
                found.append(FileChange(path, "A", "".join(f"{line[1:]}\n" for line in lines)))
            elif action == "Delete":
                found.append(FileChange(path, "D", ""))
            elif lines and lines[0].startswith("*** Move to: "):
                target = absolute(lines[0].removeprefix("*** Move to: ").strip(), cwd)
                found.append(FileChange(target, "R", _hunks(lines[1:]), path))
            else:
                found.append(FileChange(path, "M", _hunks(lines)))
    return found


def _hunks(lines: list[str]) -> str:
    if lines and not lines[0].startswith("@@"):
        lines = ["@@", *lines]
    return "".join(f"{_PLAIN_LINES.get(line, line)}\n" for line in lines)


def replacement_hunk(old: str, new: str) -> str:
    """An edit as it was asked for, so without line numbers."""
    removed = "".join(f"-{line}\n" for line in lines_of(old))
    added = "".join(f"+{line}\n" for line in lines_of(new))
    return f"@@\n{removed}{added}"


def numbered_hunks(diff: str) -> str:
    """Turn a diff that numbers each line, and marks gaps by dots, into hunks.

    Added lines have their numbers in the new file, and the others those in the old one.
    """
    hunks = []
    shift = 0
    for section in re.split(r"(?m)^ +\.\.\.$", diff):
        lines = list(filter(None, map(_NUMBERED_LINE.fullmatch, section.split("\n"))))
        if not lines:
            continue
        old_numbers = [int(line[2]) for line in lines if line[1] != "+"]
        new_count = sum(line[1] != "-" for line in lines)
        old_start = old_numbers[0] if old_numbers else 0
        new_start = max(old_start + shift, min(new_count, 1))
        hunks.append(f"@@ -{old_start},{len(old_numbers)} +{new_start},{new_count} @@\n")
        hunks += (f"{line[1]}{line[3]}\n" for line in lines)
        shift += new_count - len(old_numbers)
    return "".join(hunks)
