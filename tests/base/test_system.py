"""What differs by platform, on whichever this is."""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager

import psutil
import pytest

from codex_browser.base import processes, system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import exclusively, replace_file
from codex_browser.sources.codex import locks
from tests.support.cli import run_here
from tests.support.library import found, indexed
from tests.support.rollouts import Rollout

only_windows = pytest.mark.skipif(not system.WINDOWS, reason="it is about Windows")

# As Codex takes its locks, and as every release takes ours.
HOLD = """
import ctypes, sys
file = open(sys.argv[1], "ab")
if sys.platform == "win32":
    import msvcrt
    handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
    assert ctypes.windll.kernel32.LockFileEx(handle, 3, 0, -1, -1, ctypes.create_string_buffer(32))
else:
    import fcntl
    fcntl.flock(file, fcntl.LOCK_EX)
print(flush=True)
sys.stdin.read()
"""


@contextmanager
def held(path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLD, path], **pipes) as holder:
        assert holder.stdout.readline()
        yield holder


@pytest.fixture
def session(home_dir):
    rollout = Rollout(home_dir)
    rollout.turn("Fix the heron.")
    (home_dir / locks.LOCKS_FOLDER).mkdir()
    return rollout


def refusal_to_delete(session):
    done = run_here("delete", session.id, "--yes", check=False)
    assert done.returncode and session.path.exists()
    return done.stderr


def test_our_lock_waits_for_a_holder_until_it_is_killed(tmp_path):
    path = str(tmp_path / "lock")
    with held(path) as holder, exclusively(path, on_wait=holder.kill):
        assert holder.wait(30) != 0


@pytest.mark.parametrize("guarded", [True, False])
def test_a_session_is_deleted_only_once_its_lock_is_free(session, guarded):
    folder = session.home / locks.LOCKS_FOLDER
    if guarded:
        (folder / ".coordination.lock").touch()
    with held(folder / f"{session.id}.lock"):
        assert "has it open" in refusal_to_delete(session)
    run_here("delete", session.id, "--yes")
    assert not session.path.exists()
    run_here("restore", session.id)
    assert session.path.exists()


@pytest.mark.parametrize("unopenable", ["guard", "lock"])
def test_a_session_whose_lock_cannot_be_tried_is_not_deleted(session, unopenable):
    folder = session.home / locks.LOCKS_FOLDER
    paths = {"guard": folder / ".coordination.lock", "lock": folder / f"{session.id}.lock"}
    paths.pop(unopenable).mkdir()
    paths.popitem()[1].touch()
    assert "has it open" in refusal_to_delete(session)


def test_nothing_is_deleted_while_the_locks_cannot_be_listed(session, monkeypatch):
    def listdir(path, real=os.listdir):
        if str(path).endswith(locks.LOCKS_FOLDER):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "listdir", listdir)
    assert "Cannot tell whether Codex has it open" in refusal_to_delete(session)


def test_a_file_is_replaced_though_it_is_being_read(tmp_path):
    (path := tmp_path / "words").write_bytes(b"old")
    threading.Timer(0.1, path.open("rb").close).start()
    replace_file(str(path), b"new")
    assert path.read_bytes() == b"new"


def test_an_index_that_is_being_searched_is_rebuilt_and_erased(session):
    other = Rollout(session.home)
    other.turn("Feed the egret.")
    reader = indexed()
    assert found(reader, "heron")
    run_here("index", "--rebuild")
    assert found(reader, "egret")
    done = run_here("delete", session.id, "--forever", "--yes")
    assert "may still have" not in done.stdout + done.stderr
    assert [each["id"] for each in run_here("search", "the", "--json").json] == [other.id]


def test_a_command_runs_without_the_variables_that_are_named(monkeypatch):
    for name in ("GIT_DIR", "GIT_INDEX_FILE", "GIT_KEPT"):
        monkeypatch.setenv(name, "set")
    code = "import os, sys; print(*(n for n in os.environ if 'GIT_' in n), input()); sys.exit(3)"
    argv = [*system.without_variables(["GIT_DIR", "GIT_INDEX_FILE"]), sys.executable, "-c", code]
    done = subprocess.run(argv, input="fed", capture_output=True, text=True)
    assert done.returncode == 3
    assert set(done.stdout.split()) == {"GIT_CONFIG_NOSYSTEM", "GIT_KEPT", "fed"}


def test_a_tied_process_ends_when_its_input_closes():
    code = "import os, time; print(os.getpid(), flush=True); time.sleep(120)"
    with subprocess.Popen(
        system.tied_to_input([sys.executable, "-c", code]), stdin=subprocess.PIPE,
        stdout=subprocess.PIPE, start_new_session=True, creationflags=system.NEW_SESSION,
    ) as process:  # fmt: skip
        pid = int(process.stdout.readline())
    deadline = time.monotonic() + 30
    while psutil.pid_exists(pid) and processes.started_at(pid):
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_program_is_found_by_its_script_or_by_the_file_it_has_open(tmp_path):
    folder = tmp_path.resolve()
    (script := folder / "heron").write_text("f = open(__file__); print(flush=True); input()")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script, "--resume"], **pipes) as process:
        process.stdout.readline()
        by_script = processes.named("heron")
        by_file = processes.using_folder("python", str(folder))
        by_argument = processes.named("--resume")
        process.communicate(b"\n")
    assert {tuple(running.arguments) for running in by_script} == {("--resume",)}
    assert {tuple(running.arguments) for running in by_file} == {(str(script), "--resume")}
    assert by_argument == processes.named("heron") == []


def test_the_editor_gets_the_path_as_one_word(tmp_path):
    (script := tmp_path / "editor.py").write_text("import sys; open(sys.argv[1], 'x').close()")
    path = tmp_path / "a b & %OS% $HOME.md"
    assert system.run_editor(f'"{sys.executable}" "{script}"', str(path)) == 0
    assert path.exists()


def test_an_installed_hook_runs_in_the_shell(tmp_path):
    (home := tmp_path / "a home").mkdir()
    rollout = Rollout(home)
    rollout.turn("Fix the heron.")
    run_here("hooks", "install", "lease", "--turns", "1", "--home", home)
    (group,) = json.loads((home / "hooks.json").read_bytes())["hooks"]["UserPromptSubmit"]
    event = {"hook_event_name": "UserPromptSubmit", "session_id": rollout.id, "turn_id": "next"}
    event |= {"cwd": str(tmp_path), "transcript_path": str(rollout.path)}
    command, given = group["hooks"][0]["command"], json.dumps(event).encode()
    done = subprocess.run(command, shell=True, input=given, capture_output=True, check=True)
    assert "handoff" in json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"].lower()


@only_windows
def test_no_text_reaches_cmd_through_a_batch_file(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "node.exe").touch()
    (tmp_path / "agent").write_text("#!/bin/sh")
    (shim := tmp_path / "agent.cmd").write_text(r'"%_prog%"  "%dp0%\node_modules\agent.js" %*')
    script, text = tmp_path / "node_modules" / "agent.js", '" & echo %PATH%'
    expected = [str(tmp_path / "node.exe"), str(script), text]
    assert system.argv(system.which("agent"), [text]) == expected
    shim.write_text("agent.exe %*")
    assert system.argv(str(shim), ["resume"]) == [str(shim), "resume"]
    with pytest.raises(BrowserError, match="batch file"):
        system.argv(str(shim), [text])


@only_windows
def test_a_program_in_the_current_directory_is_not_found(tmp_path, monkeypatch):
    (tmp_path / "agent.exe").touch()
    monkeypatch.chdir(tmp_path)
    assert system.which("agent") is None
    assert shutil.which("agent.exe", path=tmp_path)


def test_the_command_for_powershell_keeps_text_as_text(monkeypatch):
    monkeypatch.setattr(system, "WINDOWS", True)
    assert system.command_to_paste(r"C:\it’s $x", {"HOME": "a'b"}, ["agent", "resume"]) == (
        r"cd -LiteralPath 'C:\it’’s $x'; if ($?) { $env:HOME = 'a''b'; & 'agent' 'resume' }"
    )
