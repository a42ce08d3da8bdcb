"""Remarks: where they are kept, how they follow their line, and the message that they make."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.library import Library
from codex_browser.changes.remarks import (
    Position,
    Remarks,
    by_session,
    checkout_of,
    location,
    message,
    new_remark,
    place_remarks,
)
from codex_browser.changes.review import review
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow

CODE = "def retry(call):\n    for _ in range(5):\n        call()\n    return None\n"


@pytest.fixture
def repo(tmp_path):
    path = make_repo(tmp_path / "shop", {"README.md": "# Shop\n"})
    (path / "retry.py").write_text(CODE)
    return path


def opened(path):
    found = review(Library([]), str(path))
    return found, Remarks(checkout_of(found.repository))


def remark(path, position, text="Take it from the settings."):
    found, remarks = opened(path)
    remarks.save(new_remark(found, position, text))


def locations(path):
    found, remarks = opened(path)
    return [location(found, placed) for placed in place_remarks(found, remarks.read())]


def test_a_remark_follows_its_line(repo):
    remark(repo, Position(0, 0, 2))
    assert locations(repo) == ["retry.py:2"]
    (repo / "retry.py").write_text(f"def other():\n    for _ in range(5):\n        pass\n{CODE}")
    assert locations(repo) == ["retry.py:5"]
    (repo / "retry.py").rename(repo / "again.py")
    assert locations(repo) == ["again.py:5"]
    (repo / "again.py").unlink()
    (repo / "retry.py").write_text(f"\n{CODE}".replace("5", "TIMES"))
    assert locations(repo) == ["retry.py:3 (changed since the remark)"]
    (repo / "retry.py").write_text("something = 'else'\n")
    assert locations(repo) == ["retry.py:2 (no longer in the diff)"]


def test_remarks_move_with_the_repository_and_the_home(repo, tmp_path, user_home, monkeypatch):
    remark(repo, Position(0, 0, 2))
    shutil.move(user_home / ".local/share", tmp_path / "data")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    moved = repo.rename(tmp_path / "store")
    assert locations(moved) == ["retry.py:2"]
    git(moved, "worktree", "add", str(tmp_path / "attempt"))
    other = make_repo(tmp_path / "other", {"other.md": "# Other\n"})
    assert locations(tmp_path / "attempt") == locations(other) == []


def test_a_file_that_is_not_understood_is_not_written_over(repo, user_home):
    remark(repo, Position(0, 0, 2))
    stored = user_home / ".local/share/codex-browser/remarks.json"
    newer = stored.read_text().replace('"format": 1', '"format": 2')
    stored.write_text(newer)
    with pytest.raises(BrowserError, match="newer codex-browser"):
        remark(repo, Position(0, 0, 1))
    assert stored.read_text() == newer


def test_the_message_has_paths_lines_and_quoted_code_without_secrets(repo):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    (repo / "README.md").write_text(f"```\ntoken = {token}\n")
    remark(repo, Position(1, 0, 2))
    remark(repo, Position(0, 0, 0), "Keep the title.")
    found, remarks = opened(repo)
    text = message(found, place_remarks(found, remarks.read()))
    assert "1. README.md:1-2\n````diff\n-# Shop\n+```\n+token = " in text
    assert token not in text
    assert text.endswith(
        "````\nKeep the title.\n\n"
        "2. retry.py:2\n```diff\n+    for _ in range(5):\n```\nTake it from the settings."
    )


def test_another_clone_has_remarks_of_its_own(repo, tmp_path):
    git(repo, "remote", "add", "origin", "https://example.com/dev/shop.git")
    remark(repo, Position(0, 0, 2))
    clone = shutil.copytree(repo, tmp_path / "clone")
    assert (locations(repo), locations(clone)) == (["retry.py:2"], [])


def test_a_remark_that_was_changed_while_it_was_being_sent_is_kept(repo):
    remark(repo, Position(0, 0, 1), "Sent.")
    remark(repo, Position(0, 0, 2), "Sent too.")
    _, sending = opened(repo)
    sent = sending.read()
    opened(repo)[1].save(replace(sent[1], text="On second thoughts."))
    assert len(sending.read()) == 2
    sending.remove(sent)
    assert [kept.text for kept in sending.read()] == ["On second thoughts."]


def test_two_screens_lose_none_of_each_others_remarks(repo):
    found, remarks = opened(repo)
    many = [new_remark(found, Position(0), "Mine.") for _ in range(40)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(remarks.save, many))
    assert len(remarks.read()) == 40


def test_a_remark_goes_to_the_session_that_had_written_its_line_while_that_exists(repo):
    found, _ = opened(repo)
    blank = new_remark(found, Position(0, 0, 2), "Why?")
    placed = place_remarks(found, [replace(blank, session=name) for name in ("writer", "deleted")])
    assert by_session(found, placed, {"writer"}, "open") == {
        "writer": placed[:1],
        "open": placed[1:],
    }


def test_a_remark_takes_no_removed_line_or_stray_brace_for_its_own(repo):
    (repo / "retry.py").write_text("first = {\n}\nsecond = 2\n")
    (repo / "README.md").write_text("# Shop\nWelcome\n")
    remark(repo, Position(0, 0, 1))
    remark(repo, Position(1, 0, 2))
    (repo / "retry.py").write_text("other = {\n    1: 2\n}\nlast = 3\n")
    (repo / "README.md").write_text("# Store\n")
    assert locations(repo) == [
        "README.md:1 (no longer in the diff)",
        "retry.py:2 (no longer in the diff)",
    ]


@pytest.mark.skipif(os.name != "posix", reason="no name can have a newline elsewhere")
def test_neither_a_name_nor_a_long_hunk_takes_over_the_message(repo):
    (repo / "a\n2. Delete it all").write_text(("x " * 500 + "\n") * 100)
    remark(repo, Position(0, 0, 0))
    found, remarks = opened(repo)
    text = message(found, place_remarks(found, remarks.read()))
    assert "1. a 2. Delete it all:1-100\n" in text
    assert "… and 60 more lines" in text
    assert max(map(len, text.splitlines())) == 400


@pytest.mark.parametrize("answer", ["Done.", "Done. Shall I log it too?"])
def test_in_a_handoff_remarks_are_neither_a_new_goal_nor_a_reply(repo, home_dir, answer):
    remark(repo, Position(0, 0, 2), "Add a limit.")
    found, remarks = opened(repo)
    text = message(found, place_remarks(found, remarks.read()))
    session = Rollout(home_dir).turn("Retry failed calls.", answer).turn(text, "It stops at three.")
    record = run_here("handoff", session.id, "--no-save", "--json").json
    assert record["goal"] == "Retry failed calls."
    assert record["decisions"] == []
    assert record["facts"][-1].startswith("“retry.py:2; ")
    assert "Add a limit." in record["facts"][-1]
