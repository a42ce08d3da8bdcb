"""The file of what the person has looked at."""

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.base.seen_marks import SeenMarks


def test_two_screens_add_to_each_others_marks_and_the_oldest_go(tmp_path):
    SeenMarks(str(tmp_path)).add({str(number): number for number in range(1000)})
    marks = SeenMarks(str(tmp_path))
    marks.add({"new": 1000})
    assert set(marks.read()) == {*map(str, range(1, 1000)), "new"}


def test_marks_of_a_newer_release_are_not_written_over(tmp_path):
    (tmp_path / "seen.json").write_text('{"format": 2}')
    marks = SeenMarks(str(tmp_path))
    assert marks.read() == {}
    with pytest.raises(BrowserError, match="newer"):
        marks.add({"new": 1})
