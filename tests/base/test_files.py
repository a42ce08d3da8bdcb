"""What a killed save leaves behind."""

import os

from codex_browser.base.files import drafts_in, replace_file, staged
from codex_browser.base.stored_file import StoredFile
from codex_browser.catalogue.own_labels import Marks


def test_a_save_removes_only_the_abandoned_drafts_of_its_own_file(tmp_path):
    folder = tmp_path / "exports"
    folder.mkdir()
    others = ["page.md.tmp", "page.md.notes.tmp", "other.md.0123abcd.tmp"]
    others += ["page.md.20260131.tmp", "page.md.0123abcd.tmp.txt"]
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
    of_another_file = tmp_path / "remarks.json.0123abcd.tmp"
    of_another_file.touch()
    stored = StoredFile(str(tmp_path / "marks.json"), Marks(frozenset(), frozenset()))
    stored.update(lambda marks: marks)
    assert not draft.exists()
    assert of_another_file.exists()


def test_a_draft_is_known_as_one_whatever_its_random_name(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "urandom", bytes)
    with staged(str(tmp_path / "page.md"), b"New") as draft:
        assert drafts_in(tmp_path) == [draft]
