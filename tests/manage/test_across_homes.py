"""A session that two homes hold, as a copy or through a link, and paths in the trash."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

import pytest

from codex_browser.base import system
from codex_browser.service import attention
from codex_browser.sources.codex.locks import LOCKS_FOLDER
from tests.support.cli import run_here
from tests.support.library import indexed
from tests.support.rollouts import Rollout

ID = "11111111-2222-4333-8444-555555555555"
WAYS = ("copy", "hard link", "linked file", "linked folder")


def second_home(first, second, folder, way):
    second.mkdir()
    if way == "linked folder":
        (second / folder).symlink_to(first / folder)
    else:
        place = {"copy": shutil.copy, "hard link": os.link, "linked file": os.symlink}[way]
        shutil.copytree(first / folder, second / folder, copy_function=place)
    return second


def claude_home(path):
    project = path / "projects" / "-nowhere-shop"
    project.mkdir(parents=True)
    prompt = {"type": "user", "uuid": "1", "parentUuid": None, "sessionId": ID}
    prompt |= {"cwd": "/nowhere/shop", "timestamp": "2026-03-02T09:00:00.000Z"}
    prompt["message"] = {"role": "user", "content": "Count the herons."}
    (project / f"{ID}.jsonl").write_text(json.dumps(prompt) + "\n")
    return path


@contextmanager
def opened_in(home, session_id):
    (home / LOCKS_FOLDER).mkdir()
    with (home / LOCKS_FOLDER / f"{session_id}.lock").open("wb") as lock:
        assert system.lock(lock.fileno())
        yield


@pytest.mark.parametrize("way", WAYS)
def test_a_session_that_is_open_in_another_home_stays(home_dir, tmp_path, way):
    rollout = Rollout(home_dir).turn("heron")
    other = second_home(home_dir, tmp_path / "other", "sessions", way)
    with opened_in(home_dir, rollout.id):
        for words in (["archive"], ["delete"], ["delete", "--forever"]):
            refused = run_here("--home", other, *words, rollout.id, "--yes", check=False)
            assert f"Codex has it open in {home_dir}." in refused.stderr
        browser = indexed(other)
        assert attention.with_present_state(browser, browser.resolve(rollout.id)).live
    assert (other / rollout.path.relative_to(home_dir)).exists()


def test_a_home_that_is_known_only_by_a_link_is_asked_too(home_dir, tmp_path):
    rollout = Rollout(tmp_path / "real").turn("heron")
    (home_dir / "sessions").symlink_to(tmp_path / "real" / "sessions")
    with opened_in(tmp_path / "real", rollout.id):
        assert run_here("delete", rollout.id, "--yes", check=False).returncode == 1
    assert rollout.path.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="a script has its own name only on Linux")
@pytest.mark.parametrize("way", ["hard link", "linked folder"])
def test_a_codex_that_leaves_no_lock_is_found_by_its_open_file(home_dir, tmp_path, way):
    rollout = Rollout(home_dir).turn("heron")
    unknown = second_home(home_dir, tmp_path / "unknown", "sessions", way)
    program = tmp_path / "codex"
    program.write_text('#!/bin/sh\nexec 3>>"$1"\necho ready\nread line\n')
    program.chmod(0o755)
    words = [program, unknown / rollout.path.relative_to(home_dir)]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        refused = run_here("delete", rollout.id, "--yes", check=False)
    assert "Codex has its file open" in refused.stderr
    run_here("delete", rollout.id, "--yes")


def test_no_delete_while_the_open_sessions_cannot_be_listed(user_home, monkeypatch):
    folder, listdir = claude_home(user_home / ".claude") / "sessions", os.listdir

    def refusing(path):
        if str(path) == str(folder):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", refusing)
    refused = run_here("delete", ID, "--yes", check=False)
    assert "Cannot tell whether Claude Code has it open" in refused.stderr


def test_a_delete_says_beforehand_that_a_goal_loses_its_counters(recording):
    copy = recording("0.177.3")
    said = run_here("--home", copy.home, "delete", copy.id("goal"), "--dry-run").stderr
    assert "A restore will not bring back the usage counters of its goal" in said


@pytest.mark.parametrize("way", WAYS)
def test_a_pin_in_any_home_holds_in_all_until_it_is_taken_off(user_home, tmp_path, way):
    usual = claude_home(user_home / ".claude")
    other = second_home(usual, tmp_path / "other", "projects", way)
    run_here("--home", usual, "pin", ID)
    erase = ("--home", other, "delete", "--forever", "--query", "herons", "--yes", "--json")
    skipped = run_here(*erase).json
    assert (skipped["sessions"], skipped["notes"][0][:17]) == ([], "Skipping 1 pinned")
    both = ("--home", other, "--add-home", usual)
    assert [session["pinned"] for session in run_here(*both, "list", "--json").json] == [True]
    run_here(*both, "unpin", ID)
    assert len(run_here(*erase).json["sessions"]) == 1


def test_unreadable_pins_in_another_home_stop_a_delete_by_query(user_home, tmp_path):
    usual = claude_home(user_home / ".claude")
    other = second_home(usual, tmp_path / "other", "projects", "linked folder")
    run_here("--home", usual, "pin", ID)
    next(user_home.rglob("labels.json")).write_text("{")
    refused = run_here("--home", other, "delete", "--query", "herons", "--yes", check=False)
    assert f"Cannot tell whether it is pinned in {usual}." in refused.stderr
    assert list(usual.rglob("*.jsonl"))


@pytest.mark.parametrize("way", WAYS)
def test_a_delete_says_whether_the_other_home_keeps_the_session(home_dir, tmp_path, way):
    rollout = Rollout(home_dir).turn("heron")
    other = second_home(home_dir, tmp_path / "other", "sessions", way)
    said = run_here("--home", other, "delete", rollout.id, "--yes").stderr
    assert rollout.path.exists() == (way != "linked folder")
    assert (f"A copy stays in {home_dir}:" in said) == rollout.path.exists()
    assert (f"Also gone from {home_dir}," in said) != rollout.path.exists()


def test_erasing_names_a_copy_in_the_trash_of_another_home(home_dir, tmp_path):
    rollout = Rollout(home_dir).turn("heron")
    other = second_home(home_dir, tmp_path / "other", "sessions", "copy")
    run_here("delete", rollout.id, "--yes")
    said = run_here("--home", other, "delete", "--forever", rollout.id, "--yes").stderr
    assert f"A copy stays in the trash of {home_dir}:" in said


def test_erasing_through_a_shared_folder_clears_both_indexes(home_dir, user_home, tmp_path):
    rollout = Rollout(home_dir).turn("spoonbill")
    other = second_home(home_dir, tmp_path / "other", "sessions", "linked folder")
    run_here("index")
    run_here("--home", other, "delete", "--forever", rollout.id, "--yes")
    cached = [path for path in (user_home / ".cache").rglob("*") if path.is_file()]
    assert [path for path in cached if b"spoonbill" in path.read_bytes()] == []


def test_a_fork_in_another_home_keeps_a_shared_source(home_dir, tmp_path):
    source = Rollout(home_dir, paginated=True).turn("heron")
    base = {"thread_id": source.id, "end_byte_offset": source.path.stat().st_size}
    Rollout(home_dir, paginated=True, archived=True, history_base=base).turn("ibis")
    other = second_home(home_dir, tmp_path / "other", "sessions", "linked folder")
    refused = run_here("--home", other, "delete", source.id, "--yes", check=False)
    assert "A fork still needs its history" in refused.stderr


@pytest.mark.parametrize("name", ["../outside.jsonl", "sessions/../../outside.jsonl", None])
def test_a_restore_writes_nothing_outside_the_home(home_dir, user_home, name):
    rollout = Rollout(home_dir).turn("heron")
    run_here("delete", rollout.id, "--yes")
    path = next(user_home.rglob("manifest.json"))
    shutil.copy(next(path.parent.rglob("*.jsonl")), path.parents[1] / "outside.jsonl")
    manifest = json.loads(path.read_text())
    manifest["sessions"][0]["files"] = [name or str(user_home / "outside.jsonl")]
    path.write_text(json.dumps(manifest))
    refused = run_here("restore", rollout.id, check=False)
    assert "names a file outside the home" in refused.stderr
    assert not (user_home / "outside.jsonl").exists()
    assert path.exists()


def test_a_restore_does_not_write_through_a_link_that_it_made(user_home, tmp_path):
    claude_home(user_home / ".claude")
    run_here("delete", ID, "--yes")
    path = next(user_home.rglob("manifest.json"))
    manifest = json.loads(path.read_text())
    manifest["sessions"][0]["links"] = {"door": str(tmp_path), "door/outside": "anything"}
    path.write_text(json.dumps(manifest))
    assert "outside the home" in run_here("restore", ID, check=False).stderr
    assert not os.path.lexists(tmp_path / "outside")


def test_a_session_that_is_open_in_another_home_is_not_resumed(home_dir, tmp_path):
    rollout = Rollout(home_dir).turn("heron")
    other = second_home(home_dir, tmp_path / "other", "sessions", "copy")
    with opened_in(home_dir, rollout.id):
        refused = run_here("--home", other, "resume", rollout.id, check=False)
    assert "Another Codex has this session open." in refused.stderr


def test_a_restore_refuses_an_id_that_an_agent_would_take_for_an_option(user_home):
    claude_home(user_home / ".claude")
    run_here("delete", ID, "--yes")
    path = next(user_home.rglob("manifest.json"))
    manifest = json.loads(path.read_text())
    manifest["sessions"].append(manifest["sessions"][0] | {"id": "--help", "files": []})
    path.write_text(json.dumps(manifest))
    assert "no valid id" in run_here("restore", ID, check=False).stderr
