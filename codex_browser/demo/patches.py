"""Apply an edit to a sample project, and describe it as Codex would."""

import difflib

from msgspec import Struct

from codex_browser.demo.project import Project
from codex_browser.demo.rollout_file import Json


class Edit(Struct, frozen=True):
    path: str
    old: str
    new: str


class NewFile(Struct, frozen=True):
    path: str
    content: str


class AppliedPatch(Struct, frozen=True):
    text: str
    changes: Json
    report: str


def apply_patch(project: Project, edits: tuple[Edit | NewFile, ...]) -> AppliedPatch:
    originals: dict[str, str | None] = {}
    for edit in edits:
        if isinstance(edit, NewFile):
            originals[edit.path] = None
            project.write(edit.path, edit.content)
        else:
            originals.setdefault(edit.path, project.read(edit.path))
            project.replace(edit.path, edit.old, edit.new)

    text, report = "*** Begin Patch\n", "Success. Updated the following files:\n"
    changes: Json = {}
    for path, before in originals.items():
        after = project.read(path)
        change: Json
        if before is None:
            change = {"type": "add", "content": after}
            text += f"*** Add File: {path}\n" + "".join(f"+{row}" for row in after.splitlines(True))
            report += f"A {path}\n"
        else:
            _, _, *rows = difflib.unified_diff(before.splitlines(True), after.splitlines(True))
            change = {"type": "update", "unified_diff": "".join(rows), "move_path": None}
            text += f"*** Update File: {path}\n"
            text += "".join("@@\n" if row.startswith("@@") else row for row in rows)
            report += f"M {path}\n"
        changes[str(project.path / path)] = change
    return AppliedPatch(text + "*** End Patch\n", changes, report)
