"""What the first release stored, in tests/data/format-1, still opens whole."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from tests.support.cli import PROGRAM
from tests.support.git import git
from tests.support.rollouts import rollout_bytes

STORED = Path(__file__).parents[1] / "data" / "format-1"


def place(name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    copy = shutil.copytree if (STORED / name).is_dir() else shutil.copy
    return Path(copy(STORED / name, folder / name))


@pytest.fixture
def data_folder(history, user_home):
    """Spelled out here, because under any other name a person's trash and vault would be lost."""
    checksum = zlib.crc32(os.fsencode(history.home.resolve()))
    return user_home / ".local/share/codex-browser" / f"{history.home.name}-{checksum:08x}"


def test_the_trash_is_listed_and_restored(run, history, with_codex, data_folder):
    goal, parent = history.id("goal"), history.id("subagents")
    children = {history.id("subagents-inspect"), history.id("subagents-fix")}
    run(*with_codex, "delete", goal, parent, "--forever", "--yes")
    shutil.rmtree(data_folder / "trash", ignore_errors=True)
    stored = {}
    for entry in place("trash", data_folder).iterdir():
        stored |= rollout_bytes(entry)

    listed = {entry["id"]: set(entry["subagents"]) for entry in run("trash")}
    assert listed == {goal: set(), parent: children}
    assert run(*with_codex, "restore", goal, parent)["failed"] == []

    restored = rollout_bytes(history.home)
    assert len(stored) == 4 and all(restored[name].startswith(stored[name]) for name in stored)
    shown = run("show", goal)
    assert (shown["name"], shown["pinned"]) == ("Kept for later", True)
    assert shown["goal"]["objective"] == "Make every cart test pass"
    assert run("memories", goal)["sessions"][0]["state"] == "disabled"
    assert {s["id"] for s in run("list", "--all") if s["parent"] == parent} == children
    assert run("trash") == []


def test_the_vault_starts_a_session(run, history, data_folder):
    place("vault", data_folder)
    session = history.id("coding-direct")
    (handoff,) = run("handoff", "list")
    assert (handoff["source"]["session"], handoff["problems"]) == (session, [])
    assert handoff["checks_to_run"] == ["python3 test_cart.py"]
    command = run("handoff", "start", session, "--no-launch")["command"]
    for text in ("Prices are whole cents.", "Round once, at the total.", "switch to EUR"):
        assert text in command


def test_checkpoints_make_a_turn_exact(run, history, repo):
    git(repo, "fetch", STORED / "checkpoints.bundle", "refs/*:refs/*")
    (step,) = run("changes", history.id("coding-direct"), "--repo", repo, "--turns", "2")["turns"]
    assert step["exact"]
    assert {"made-by-a-shell.txt", "settings.ini"} <= {file["path"] for file in step["files"]}


def test_the_settings_name_the_vault(run, history, user_home):
    place("config.toml", user_home / ".config/codex-browser")
    shutil.copytree(STORED / "vault", user_home / "notes/codex")
    (handoff,) = run("handoff", "list")
    assert Path(handoff["path"]).is_relative_to(user_home / "notes/codex")


def test_the_screen_keeps_its_keys_and_choices(history, repo, user_home, terminal):
    place("config.toml", user_home / ".config/codex-browser")
    choices = place("habits.json", user_home / ".local/state/codex-browser")
    before = json.loads(choices.read_bytes())
    screen = terminal(PROGRAM, cwd=repo)
    for text in ("Sessions in this repository", "by size", "The cart test fails"):
        screen.wait_for(text)
    screen.press("s")
    screen.wait_for("by turns")
    screen.press("X")
    screen.wait_for("to the trash?")
    assert json.loads(choices.read_bytes()).items() >= (before | {"sort": "turns"}).items()


@pytest.mark.slow
def test_the_installed_hook_lines_still_run(run, history, repo):
    text = (STORED / "hooks.json").read_text()
    text = text.replace("/home/dev/venv/bin/python", shlex.quote(sys.executable))
    text = text.replace("/home/dev/.codex", shlex.quote(str(history.home)))
    (history.home / "hooks.json").write_text(text)
    session = history.id("coding-direct")

    def fire(name, **fields):
        event = {"hook_event_name": name, "session_id": session, "cwd": str(repo), **fields}
        event["transcript_path"] = str(history.files("coding-direct")[0])
        lines = [h["command"] for group in json.loads(text)["hooks"][name] for h in group["hooks"]]
        fed = json.dumps(event)
        return "".join(subprocess.check_output(c, shell=True, input=fed, text=True) for c in lines)

    assert "lease of 2 turns has expired" in fire("UserPromptSubmit", turn_id="next")
    assert fire("Stop", turn_id="next") == ""
    assert "switch to EUR" in fire("SessionStart", source="compact")
    refs = git(repo, "for-each-ref", "--format=%(refname)", "refs/codex-browser").split()
    assert refs == [f"refs/codex-browser/{session}/next/{edge}" for edge in ("end", "start")]
    status = run("hooks")
    assert status["last_error"] is None
    assert all(status["hooks"][name]["installed"] for name in ("checkpoint", "journal", "lease"))
    run("hooks", "uninstall", "--yes")
    assert not (history.home / "hooks.json").exists()
