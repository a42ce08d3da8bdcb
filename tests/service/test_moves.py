"""A moved repository is named once."""

import shutil
from datetime import UTC, datetime

import pytest

from codex_browser.base.moves import Move, Moves, remember_move
from codex_browser.base.settings import read_settings
from codex_browser.changes.moved_repositories import move_to
from codex_browser.integrations.mcp_exclusion import Exclusion, read_entries
from codex_browser.service.browser import Browser
from codex_browser.service.scope import ScopeRequest, find_scope
from tests.support.git import git, make_repo
from tests.support.moving import DATA
from tests.support.rollouts import Rollout


@pytest.fixture
def old(tmp_path):
    return make_repo(tmp_path / "code" / "shop", {"api/app.py": "app = 1\n", "shop/x.py": ""})


def worked_in(home, cwd, files=None):
    rollout = Rollout(home, cwd=cwd, commit=git(cwd, "rev-parse", "HEAD"))
    rollout.turn("Raise the rate", patches=files)
    for name, text in (files or {}).items():
        (cwd / name).write_text(text)
    return rollout.id


def browser():
    opened = Browser(find_scope(ScopeRequest()))
    opened.update()
    return opened


@pytest.mark.parametrize(
    ("moves", "path", "now"),
    [
        (["/a /b"], "/a/x/y", "/b/x/y"),
        (["/a /b"], "/ab", "/ab"),
        (["/a /b", "/b /c"], "/a/x", "/c/x"),
        (["/a /b", "/b /a"], "/a/x", "/a/x"),
        (["/a /b", "/b /a"], "/b/x", "/a/x"),
        (["/a /a/old"], "/a/x", "/a/old/x"),
        (["/a /b", "/a/x /c"], "/a/x/y", "/c/y"),
        (["/a/x /a/y", "/a /b"], "/a/x", "/b/y"),
        ([r"C:\Users\me /home/me"], r"c:\users\me\shop\api", "/home/me/shop/api"),
    ],
)
def test_moves_are_followed(moves, path, now):
    assert Moves(tuple(Move(*move.split()) for move in moves)).follow(path) == now


def test_a_folder_that_takes_the_old_place_keeps_its_own_sessions(tmp_path):
    moves = Moves((Move(str(tmp_path), "/new", time=100),))
    assert moves.follow(str(tmp_path), since=50) == "/new"
    assert moves.follow(str(tmp_path), since=150) == str(tmp_path)
    assert moves.follow(str(tmp_path / "gone"), since=150) == "/new/gone"


@pytest.mark.slow
def test_everything_follows_a_tree_that_moved(cli, home_dir, old, tmp_path):
    top = worked_in(home_dir, old, {"rate.py": "RATE = 21\n"})
    below = worked_in(home_dir, old / "api")
    cli("handoff", "decision", top, "Round once.")
    journal = cli("journal", top).stdout
    tree = old.parent.rename(tmp_path / "work")
    new = tree / "shop"

    (move,) = cli("moved", old.parent, tree, "--json").json
    assert (move["old"], move["new"], move["sessions"]) == (str(old.parent), str(tree), 2)
    shown = cli("show", below, "--json").json
    assert (shown["cwd"], shown["moved_from"]) == (str(new / "api"), str(old / "api"))
    assert shown["repo_id"] == str(new)
    launch = cli("resume", below, "--no-launch", "--json").json
    assert launch["cwd"] == str(new / "api") and f"-C {new}/api" in launch["command"]
    assert cli("resume", "--last", "--no-launch", "--json", cwd=new).json["id"] in (top, below)
    changes = cli("changes", top, "--json").json
    assert (changes["limitation"], [file["path"] for file in changes["net"]]) == (None, ["rate.py"])
    assert top in cli("why", "rate.py:1", "--json", cwd=new).stdout
    assert cli("journal", top).stdout == journal and str(old) not in journal
    cli("handoff", top)
    assert "Round once." in cli("handoff", "start", top, "--no-launch").stdout

    assert cli("moved", "--forget", old.parent, "--json").json == []
    assert cli("show", below, "--json").json["cwd"] == str(old / "api")


@pytest.mark.slow
@pytest.mark.parametrize("entry", ["{old}", "{new}", "shop", "store"])
def test_an_exclusion_holds_under_both_paths(cli, home_dir, user_home, old, tmp_path, entry):
    worked_in(home_dir, old)
    visitor = Rollout(home_dir, cwd=tmp_path / "notes")
    visitor.turn("Look there", patches={f"{old}/a.txt": "a\n"})
    other = worked_in(home_dir, make_repo(tmp_path / "blog", {}))
    new = old.rename(tmp_path / "store")
    worked_in(home_dir, new)
    cli("moved", old, new)
    settings = user_home / ".config/codex-browser/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text(f'mcp_exclude = ["{entry.format(old=old, new=new)}"]')
    library = browser().library
    exclusion = Exclusion(read_entries(read_settings()))
    assert set(exclusion.admitted(library.homes, library.sessions)) == {other}


def test_the_repository_with_its_commits_is_offered(cli, home_dir, old, tmp_path):
    session = worked_in(home_dir, old / "api")
    new = old.rename(tmp_path / "store")
    stranger = make_repo(tmp_path / "blog", {"post.md": ""})
    assert "moved" not in cli("resume", session, "--no-launch", cwd=stranger).stderr
    assert f"moved {old} {new}" in cli("resume", session, "--no-launch", cwd=new).stderr


@pytest.mark.parametrize(("ran_in", "named"), [("", ""), ("api", ""), ("api", "api"), ("", "api")])
def test_the_move_is_of_the_whole_repository(home_dir, old, tmp_path, ran_in, named):
    session = worked_in(home_dir, old / ran_in)
    new = old.rename(tmp_path / "store")
    opened = browser()
    transcript = opened.transcript(opened.resolve(session))
    assert move_to(transcript, str(new / named)) == Move(str(old), str(new))


def test_a_session_above_the_repository_moves_no_more_than_that(home_dir, old, tmp_path):
    rollout = Rollout(home_dir, cwd=old.parent)
    rollout.turn("Raise the rate", patches={"shop/api/app.py": "app = 1\n"})
    new = old.rename(tmp_path / "store")
    shutil.rmtree(old.parent)
    opened = browser()
    assert move_to(opened.transcript(opened.resolve(rollout.id)), str(new)).old == str(old)


@pytest.mark.parametrize(
    "words", [["/a"], ["/a", "/nowhere"], ["/", "."], ["", "."], ["--forget"], ["/\udcff", "."]]
)
def test_what_is_no_move_is_refused(cli, words):
    assert cli("moved", *words, check=False).returncode in (1, 2)
    assert cli("moved", "--json").json == []


def test_damaged_moves_are_named_and_never_written_over(cli, user_home, tmp_path):
    cli("moved", "/a", tmp_path)
    path = user_home / DATA / "moves.json"
    path.write_text("{")
    cli("list")
    assert str(path) in cli("moved", "/b", tmp_path, check=False).stderr
    assert str(path) in cli("doctor").stdout
    assert path.read_text() == "{"


def test_a_move_survives_going_back_and_forth_between_machines():
    remember_move("/Users/me", "/home/me")
    remember_move("/home/me/shop", "/home/me/store")
    for _ in range(20):
        moves = remember_move("/home/me", "/Users/me")
        assert moves.follow("/Users/me/shop") == moves.follow("/home/me/shop") == "/Users/me/store"
        moves = remember_move("/Users/me", "/home/me")
        assert moves.follow("/Users/me/shop") == moves.follow("/home/me/shop") == "/home/me/store"
    assert len(moves.moves) == 4
    assert sorted(moves.former("/home/me/store")) == [
        "/Users/me/shop",
        "/Users/me/store",
        "/home/me/shop",
    ]


def test_two_folders_that_left_one_place_each_keep_their_sessions(cli, home_dir, old, tmp_path):
    first = worked_in(home_dir, old)
    cli("moved", old, tmp_path)  # a mistake, which the next one corrects
    cli("moved", old, old.rename(tmp_path / "acme"))
    second = Rollout(home_dir, cwd=make_repo(old, {}), start=datetime.now(UTC)).turn("Start afresh")
    moves = cli("moved", old, old.rename(tmp_path / "globex"), "--json").json
    assert cli("show", first, "--json").json["cwd"] == str(tmp_path / "acme")
    assert cli("show", second.id, "--json").json["cwd"] == str(tmp_path / "globex")
    assert [move["sessions"] for move in moves] == [1, 1]
