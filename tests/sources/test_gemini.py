"""What is particular to Gemini CLI's sessions."""

import hashlib
import json
import shutil
import subprocess
import sys

import pytest

from tests.support.file_recordings import append, install


@pytest.fixture
def truths(user_home):
    return install("gemini", "0.72.0", user_home)


def file_of(user_home, truth):
    (path,) = user_home.glob(f".gemini/tmp/*/chats/*{truth['id'][:8]}.json*")
    return path


def message(kind, words, **fields):
    stamp = "2027-01-01T09:00:00Z"
    return {"id": words, "timestamp": stamp, "type": kind, "content": words, **fields}


def sweep(user_home):
    for name in ("chats", "tool-outputs"):
        shutil.rmtree(user_home / ".gemini/tmp/shop" / name)


def test_a_long_output_is_whole_and_the_gauge_an_estimate(cli, truths):
    assert [each["id"] for each in cli("search", "wombat", "--json").json] == [
        truths["tools"]["id"]
    ]
    shown = cli("show", truths["tools"]["id"], "--json").json
    assert "line 1000 of a long output" in shown["turns"][1]["commands"][0]["output"]
    assert shown["context_left"] == 99
    assert {each["context_left"] for each in cli("list", "--json").json} == {99}


def test_a_subagent_is_a_session_with_its_task_and_answer(cli, truths):
    (child,) = [each for each in cli("list", "--all", "--json").json if each["parent"]]
    assert child["parent"] == truths["subagent-parent"]["id"]
    (turn,) = cli("show", child["id"], "--json").json["turns"]
    assert (turn["prompt"], turn["answer"]) == ("Count the lines of cart.py.", "It has two lines.")


def test_a_json_session_that_went_on_as_jsonl_shows_once(cli, user_home):
    plain = install("gemini", "0.30.0", user_home)["plain"]
    old = file_of(user_home, plain)
    header = json.loads(old.read_bytes())
    messages = header.pop("messages")
    append(old.with_suffix(".jsonl"), header, *messages, message("user", "More"))
    assert old.with_suffix(".jsonl").stat().st_size < old.stat().st_size
    assert [each["id"] for each in cli("list", "--json").json].count(plain["id"]) == 1
    assert cli("show", plain["id"], "--json").json["turns"][-1]["prompt"] == "More"
    cli("delete", plain["id"], "--yes")
    assert not list(old.parent.glob(f"{old.stem}*"))


def test_an_early_folder_is_named_by_a_hash(cli, user_home):
    home = user_home / ".gemini"
    path = home / "tmp" / hashlib.sha256(b"/shop").hexdigest() / "chats/session-1.json"
    append(path, {"sessionId": "early", "messages": [message("user", "Hello")]})
    append(home / "projects.json", {"projects": {"/shop": "shop"}})
    assert cli("show", "early", "--json").json["cwd"] == "/shop"


def test_a_rewind_undoes_every_turn_from_its_message_on(cli, user_home):
    turns = [[message("user", word), message("gemini", f"{word}.")] for word in "ABCD"]
    path = user_home / ".gemini/tmp/shop/chats/session-1.jsonl"
    append(path, {"sessionId": "one"}, *turns[0], *turns[1], *turns[2], {"$rewindTo": "B"})
    append(path, *turns[3])
    shown = cli("show", "one", "--json").json["turns"]
    assert [turn["prompt"] for turn in shown if not turn["undone"]] == ["A", "D"]


def test_a_pinned_session_outlives_the_sweep(cli, user_home, truths):
    tools = truths["tools"]
    cli("pin", tools["id"])
    shutil.rmtree(user_home / ".gemini/tmp")
    shown = cli("show", tools["id"], "--json").json
    assert (shown["kept"], shown["cwd"]) == (True, tools["cwd"])
    assert "line 1000 of a long output" in shown["turns"][1]["commands"][0]["output"]


@pytest.mark.slow
def test_a_resumed_session_outlives_the_empty_twin_of_0_58(cli, user_home, truths):
    plain = truths["plain"]
    path = file_of(user_home, plain)
    assert cli("resume", plain["id"], "--no-launch").stdout.endswith(f"--resume {plain['id']}\n")
    append(path.with_name(f"session-later-{plain['id'][:8]}.jsonl"), {"sessionId": plain["id"]})
    assert cli("show", plain["id"], "--json").json["files"] == [str(path)]
    append(path, message("user", "More"))
    sweep(user_home)
    shown = cli("show", plain["id"], "--json").json
    assert shown["kept"]
    assert shown["turns"][-1]["prompt"] == "More"
    cli("resume", plain["id"], "--no-launch")
    assert list(path.parent.iterdir()) == [path]
    cli("delete", plain["id"], "--yes")
    assert plain["id"] not in [each["id"] for each in cli("list", "--all", "--json").json]


@pytest.mark.skipif(sys.platform == "win32", reason="its stand-in is a script")
def test_a_process_and_its_relaunch_have_one_session_open(cli, user_home):
    script = user_home / "gemini"
    script.write_text(
        "import os, sys\n"
        "child = os.fork()\n"
        "print(flush=True) if not child else None\n"
        "sys.stdin.read()\n"
    )
    chats = user_home / ".gemini/tmp/shop/chats"
    for name in ("one", "two"):
        stamp = {"timestamp": "2200-01-01T00:00:00Z"}
        append(chats / f"session-{name}.jsonl", {"sessionId": name}, message("user", name) | stamp)
    (chats.parent / ".project_root").write_text(str(user_home))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], cwd=user_home, **pipes) as process:
        process.stdout.readline()
        states = [each["state"] for each in cli("list", "--json").json]
    assert sorted(states) == ["closed", "working"]
