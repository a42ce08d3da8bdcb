"""Slips of the finger change nothing, and say what to do instead."""

import subprocess

import pytest

from tests.support.cli import PROGRAM
from tests.support.git import contents, make_repo
from tests.support.rollouts import Rollout

ID = "019cadc7-7a80-7123-8456-0123456789ab"


@pytest.fixture(autouse=True)
def session(home_dir):
    return Rollout(home_dir, ID).turn("Run it with --no-cache.").turn("Flaky again.")


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["delete", "-y", "-q", "repo: before:1d"], "“repo:” is not a whole filter"),
        (["delete", "-y", "-q", "size:>100"], "not a whole filter"),
        (["delete", "-y", "b"], "at least 4 characters"),
        (["delete", "-y"], "Name a session"),
        (["rename", ID], "rename ID NAME"),
        (["-q", "flaky", "list"], "put it after list"),
        (["show", ID, "--turns", "2-1"], "backwards"),
        (["export", ID, "-o", "out.pdf"], "no .pdf export"),
        (["handoff", "check", ID], f"`handoff {ID}` writes one"),
        (["hooks", "install", "--home", "typo"], "does not exist"),
        (["memories", "note", "hello", "--home", "typo"], "does not exist"),
        (["rewind", ID, "--turn", "1", "--to", "back"], "--repo"),
    ],
)
def test_a_slip_is_refused_with_the_way_forward(cli, home_dir, words, said):
    before = contents(home_dir)
    done = cli(*words, check=False, cwd=home_dir)
    assert (done.returncode > 0, said in done.stderr) == (True, True), done.stderr
    assert contents(home_dir) == before


def test_dashes_in_a_query_need_no_escaping(cli):
    assert len(cli("search", "--no-cache", "--json", "--limit", 5).json) == 1
    assert cli("search", "--json", "run", "-flaky").json == []


def test_a_trashed_session_is_said_to_be_there(cli):
    cli("delete", ID, "--yes")
    assert f"`restore {ID}`" in cli("show", ID, check=False).stderr


def test_a_name_that_is_anothers_id_is_ambiguous(cli, home_dir):
    Rollout(home_dir).turn("Other.").rename("89ab")
    assert "any of 2 sessions" in cli("show", "89ab", check=False).stderr


def test_a_name_that_is_not_utf_8_is_kept_as_far_as_it_can_be(cli):
    cli("rename", ID, "caf\udce9")
    assert cli("show", ID, "--json").json["name"] == "caf\ufffd"


def test_hooks_are_installed_although_nobody_reads_the_output(cli):
    subprocess.run(["sh", "-c", '"$@" | true', "sh", *PROGRAM, "hooks", "install"], check=True)
    assert cli("hooks", "--json").json["hooks"]["checkpoint"]["installed"]


def test_without_the_repository_a_reverse_patch_removes_no_file(cli, session, tmp_path):
    session.turn("Overwrite.", patches={"settings.ini": "new\n"})
    repo = make_repo(tmp_path / "repo", {"settings.ini": "old\n"})
    assert "+new" in cli("changes", ID, "--patch", cwd=repo).stdout
    done = cli("changes", ID, "--reverse", cwd=repo)
    assert (done.stdout, "Added files stay" in done.stderr) == ("", True)
