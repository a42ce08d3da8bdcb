"""Nothing of Codex's own patch dialect is left in the hunks that it hands over."""

from codex_browser.model.entries import END_OF_FILE
from codex_browser.sources.codex.rollout.calls import recorded_changes
from codex_browser.sources.file_changes import parse_patch


def test_a_move_does_not_say_where_the_file_went():
    for hunks in ("", "@@ -1 +1 @@\n-a\n+b\n"):
        move = {"type": "update", "move_path": "/b", "unified_diff": f"{hunks}\n\nMoved to: /b"}
        assert recorded_changes({"/a": move}) == [("/b", "R", hunks, "/a")]


def test_the_end_of_a_file_is_marked_as_for_any_agent():
    text = "*** Begin Patch\n*** Update File: a\n-x\n+y\n*** End of File\n*** End Patch"
    assert parse_patch(text, "/") == [("/a", "M", f"@@\n-x\n+y\n{END_OF_FILE}\n", None)]
