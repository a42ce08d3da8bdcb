"""What a killed save leaves behind."""

import os

from codex_browser.base.files import replace_file
from codex_browser.base.stored_file import StoredFile
from codex_browser.catalogue.own_labels import Marks


def test_a_save_removes_only_the_abandoned_drafts_of_its_own_file(tmp_path):
    folder = tmp_path / "exports"
    folder.mkdir()
    others = ["page.md.tmp", "page.md.notes.tmp", "other.md.0123abcd.tmp"]
    for name in ("page.md.0123abcd.tmp", *others):
        (folder / name).touch()
        os.utime(folder / name, (0, 0))
    being_written = "page.md.4567abcd.tmp"
    (folder / being_written).touch()
    replace_file(str(folder / "page.md"), b"New")
    assert set(os.listdir(folder)) == {"page.md", being_written, *others}


def test_under_its_lock_a_stored_file_loses_even_a_fresh_draft(tmp_path):
    draft = tmp_path / "marks.json.0123abcd.tmp"
    draft.touch()
    stored = StoredFile(str(tmp_path / "marks.json"), Marks(frozenset(), frozenset()))
    stored.update(lambda marks: marks)
    assert not draft.exists()
