"""Codex stores the absolute path of each rollout, which is wrong in a copy of its home."""

import shutil
from contextlib import closing

import pytest

from tests.support.git import contents
from tests.support.real_codex import Codex


@pytest.fixture
def thread(codex):
    thread = codex.start()
    thread.turn("Remember the walrus.")
    thread.close()
    return thread


def test_work_in_a_copy_stays_in_the_copy(cli, codex, thread, tmp_path):
    copy = shutil.copytree(codex.home, tmp_path / "laptop", symlinks=True)
    original = contents(codex.home)
    databases = {path: path.read_bytes() for path in copy.glob("*.sqlite")}
    options = "--codex", codex.binary, "--home", copy
    cli(*options, "show", thread.id)
    assert {path: path.read_bytes() for path in databases} == databases

    cli(*options, "resume", thread.id, "--no-launch")
    with closing(Codex(copy, codex.repo)) as other:
        resumed = other.resume(thread.id)
        resumed.turn("Go on.")
        resumed.close()
    assert cli(*options, "show", thread.id, "--json").json["turn_count"] == 2
    assert contents(codex.home) == original


def test_a_moved_session_is_archived_deleted_and_restored(cli, codex, thread, tmp_path):
    moved = codex.home.rename(tmp_path / "moved")
    for words in (["archive"], ["delete", "--yes"], ["restore"]):
        cli("--codex", codex.binary, "--home", moved, *words, thread.id)
    assert cli("--home", moved, "show", thread.id, "--json").json["archived"]


def test_a_database_that_the_copy_shares_with_its_original_is_left_alone(
    cli, codex, thread, tmp_path
):
    copy = shutil.copytree(codex.home, tmp_path / "laptop", symlinks=True)
    shared = {"CODEX_SQLITE_HOME": codex.home}
    cli("--home", copy, "resume", thread.id, "--no-launch", env=shared)
    read = codex.call("thread/read", threadId=thread.id)
    assert read["thread"]["path"].startswith(str(codex.home))
