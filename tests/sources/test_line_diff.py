import random

import pytest
from rapidfuzz.distance import LCSseq

from codex_browser.changes.hunks import apply_hunks
from codex_browser.model import count_lines
from codex_browser.sources import file_changes
from codex_browser.sources.file_changes import unified_hunks


def test_hunks_are_written_as_git_writes_them():
    assert unified_hunks("a\n", "a\n") == ""
    assert unified_hunks("", "a\n") == "@@ -0,0 +1 @@\n+a\n"
    assert unified_hunks("a\nb\n", "a\nc") == (
        "@@ -1,2 +1,2 @@\n a\n-b\n+c\n\\ No newline at end of file\n"
    )


@pytest.mark.parametrize("window", [4, 8000])
def test_hunks_turn_one_text_into_the_other(monkeypatch, window):
    monkeypatch.setattr(file_changes, "_WINDOW", window)
    chance = random.Random(1)
    for _ in range(300):
        old = [f"{chance.randrange(12)}\n" for _ in range(chance.randrange(40))]
        new = list(old)
        for _ in range(chance.randrange(5)):
            start = chance.randrange(40)
            added = [f"{chance.randrange(15)}\n" for _ in range(chance.randrange(8))]
            new[start : start + chance.randrange(8)] = added
        before = "".join(old)
        after = "".join(new)
        assert apply_hunks(before, unified_hunks(before, after)) == after


def test_a_large_repetitive_file_is_compared_a_window_at_a_time(monkeypatch):
    compared = []
    editops = LCSseq.editops

    def counting(old, new):
        compared.append(max(len(old), len(new)))
        return editops(old, new)

    monkeypatch.setattr(LCSseq, "editops", counting)
    before = "".join(f'\t{{\n\t\t"id": {n % 50},\n\t}},\n' for n in range(12_000))
    after = before.replace('"id": 7,', '"id": 8,')
    assert count_lines(unified_hunks(before, after)) == (240, 240)
    assert max(compared) <= 8000
    assert sum(compared) <= 3 * 36_000
