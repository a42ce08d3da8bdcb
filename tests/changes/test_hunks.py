"""Applying recorded hunks, checked against difflib on seeded random edits."""

import difflib
import random

from codex_browser.changes.hunks import apply_hunks, reverse_hunks
from codex_browser.changes.repository_paths import is_in_tree
from codex_browser.model import FileChange
from codex_browser.model.entries import END_OF_FILE
from codex_browser.sources.file_changes import replacement_hunk

LINES = ["a", "b", "", "  indented", "+plus", "-minus", "@@ not a header", "é\r", "x\u2028y"]


def test_hunks_lead_from_one_text_to_the_other_and_back():
    dice = random.Random(4)
    for _ in range(500):
        old = dice.choices(LINES, k=dice.randrange(30))
        new = [line for line in old if dice.random() > 0.1]
        for _ in range(dice.randrange(4)):
            new.insert(dice.randrange(len(new) + 1), dice.choice(LINES))
        hunks = "".join(f"{row}\n" for row in [*difflib.unified_diff(old, new, lineterm="")][2:])
        before, after = ("".join(f"{line}\n" for line in text) for text in (old, new))
        assert apply_hunks(before, hunks) == after
        assert apply_hunks(after, reverse_hunks(hunks)) == before


def test_patch_text_is_placed_by_its_anchor_and_a_misfit_is_refused():
    text = "def a():\n    pass\ndef b():\n    pass\n"
    hunks = "@@ def b():\n-    pass\n+    return 1\n"
    assert apply_hunks(text, hunks) == "def a():\n    pass\ndef b():\n    return 1\n"
    assert apply_hunks(text, "@@\n-not there\n+x\n") is None


def test_a_hunk_that_is_marked_so_goes_to_the_end_of_the_file():
    hunks = "@@\n-x\n+y\n"
    assert apply_hunks("x\nx\n", hunks) == "y\nx\n"
    assert apply_hunks("x\nx\n", f"{hunks}{END_OF_FILE}\n") == "x\ny\n"


def test_no_recorded_path_leads_out_of_a_worktree():
    for path in ("../x", "/etc/x", "a/../../x", ".git/hooks/x", "a/.GIT/x", "C:\\x", "", "a\0b"):
        assert not is_in_tree(FileChange(path, "A", "")), path
    assert is_in_tree(FileChange("docs/.github/-x.md", "A", ""))


def test_a_replacement_ends_lines_only_where_git_does():
    before, after = "one\ftwo\r\n", "one\u2028two\r\n"
    assert apply_hunks(before, replacement_hunk(before, after)) == after
