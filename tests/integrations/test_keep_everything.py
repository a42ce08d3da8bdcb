"""With `setup keep`, no session goes when its agent sweeps it."""

import shutil
import tarfile
from pathlib import Path

import pytest

from codex_browser.base import stored_file
from codex_browser.catalogue import indexing
from codex_browser.catalogue.kept import Manifest
from codex_browser.cli import terminal
from codex_browser.sources.jsonl import is_packed
from tests.support.claude_chats import Chat
from tests.support.file_recordings import install
from tests.support.moving import DATA

LOG = "a walrus in the log\n" * 2000


@pytest.fixture
def chat(user_home, cli):
    chat = Chat(user_home / ".claude", "Design the cart")
    chat.turn("Build it. " * 2000, long_output=LOG)
    cli("setup", "keep", "--yes")
    return chat


def kept(cli):
    return {session["id"] for session in cli("search", "is:kept", "--json").json}


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.slow
def test_what_only_we_hold_is_compressed_and_comes_back_the_same(cli, chat):
    later = Chat(chat.home, "Find the heron")
    stats = cli("stats", "--json").json
    originals = files(chat.home / "projects")
    assert cli("usage", "--json").json["kept_bytes"] == 0
    chat.sweep()
    later.sweep()

    assert kept(cli) == {chat.id, later.id}
    assert 0 < cli("usage", "--json").json["kept_bytes"] < sum(map(len, originals.values())) / 10
    assert cli("stats", "--json").json == stats
    assert chat.id in cli("search", "walrus", "--json").stdout
    assert cli("export", chat.id, "--format", "json", "-o", "-").stdout.count("walrus") >= 2000
    cli("resume", chat.id, "--no-launch")
    cli("resume", later.id, "--no-launch")
    assert files(chat.home / "projects") == originals
    assert kept(cli) == set()


def test_a_title_in_a_new_file_does_not_hide_a_compressed_copy(cli, chat):
    chat.sweep()
    kept(cli)
    chat.note(type="ai-title", aiTitle="A long title. " * 200)
    assert cli("show", chat.id, "--json").json["turn_count"] == 2


def test_delete_removes_the_copy(cli, chat, user_home):
    chat.sweep()
    kept(cli)
    cli("delete", chat.id, "--forever", "--yes")
    assert not list((user_home / DATA).glob("*/kept/files/**/*.*"))
    assert cli("list", "--json").json == []


@pytest.mark.parametrize("answer", [None, "n", "y"])
def test_turning_it_off_drops_a_last_copy_only_if_asked_to(cli, chat, monkeypatch, answer):
    pinned = Chat(chat.home, "Keep this")
    present = Chat(chat.home, "Still there")
    cli("pin", pinned.id)
    chat.sweep()
    pinned.sweep()
    if answer:
        monkeypatch.setattr(terminal, "ask", lambda question: answer)
    result = cli("setup", "--undo", "keep", *([] if answer else ["--yes"]))
    assert "Only our copy is left of 1 session" in result.stderr
    assert kept(cli) == ({pinned.id} if answer == "y" else {pinned.id, chat.id})
    assert present.path.stat().st_nlink == 1


@pytest.mark.parametrize(
    ("agent", "version", "swept"),
    [
        ("gemini", "0.30.0", "tmp"),
        ("gemini", "0.72.0", "tmp"),
        ("openclaw", "2026.3.24", "agents/*/sessions"),
    ],
)
def test_the_other_agents_that_sweep_read_the_same_afterwards(
    cli, user_home, tmp_path, agent, version, swept
):
    with tarfile.open(Path(__file__).parents[1] / "data" / f"{agent}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home = (tmp_path / version / "home").rename(user_home / f".{agent}")

    def turns_of(ids):
        return {session: cli("show", session, "--json").json["turns"] for session in ids}

    before = turns_of(session["id"] for session in cli("list", "--json").json)
    cli("setup", "keep", "--yes")
    for folder in list(home.glob(swept)):
        shutil.rmtree(folder)
    assert kept(cli) >= before.keys() != set()
    assert turns_of(before) == before
    assert any(map(is_packed, files(user_home / DATA)))


def test_compressing_a_copy_does_not_index_it_again(cli, chat, monkeypatch):
    chat.sweep()
    (first,) = cli("list", "--json").json
    monkeypatch.setattr(indexing, "_read", None)
    (second,) = cli("list", "--json").json
    assert is_packed(first["files"][0]) and second["turn_count"] == 2
    assert second["bytes"] == Path(first["files"][0]).stat().st_size
    assert "walrus" in cli("export", chat.id, "--format", "json", "-o", "-").stdout


@pytest.mark.parametrize("options", [[], ["--forever"]])
def test_a_delete_of_many_does_not_go_through_the_manifest_for_each(
    cli, chat, monkeypatch, options
):
    def uses_for(count):
        chats = [Chat(chat.home, "Count the herons") for _ in range(count)]
        cli("list")
        uses = []
        with monkeypatch.context() as patch:
            load = stored_file.load
            patch.setattr(stored_file, "load", lambda *args: uses.append(args[1]) or load(*args))
            cli("delete", *(each.id for each in chats), "--yes", *options)
        return uses.count(Manifest)

    assert uses_for(6) == uses_for(2)


def test_a_copy_that_has_gone_is_made_again(cli, chat, user_home):
    (folder,) = (user_home / DATA).glob("*/kept/files")
    shutil.rmtree(folder)
    cli("list")
    chat.sweep()
    assert kept(cli) == {chat.id}


def test_a_delete_leaves_the_file_that_tells_other_sessions_their_directory(cli, user_home):
    truths = install("gemini", "0.72.0", user_home)
    cli("setup", "keep", "--yes")
    shutil.rmtree(user_home / ".gemini/tmp")
    (user_home / ".gemini/projects.json").unlink(missing_ok=True)
    staying = truths["subagent-parent"]["id"]
    directory = cli("show", staying, "--json").json["cwd"]
    cli("delete", truths["tools"]["id"], "--forever", "--yes")
    shutil.rmtree(user_home / ".cache")
    assert cli("show", staying, "--json").json["cwd"] == directory is not None
    cli("delete", "--query", "agent:gemini", "--forever", "--yes")
    assert not list((user_home / DATA).glob("*/kept/files/*"))
