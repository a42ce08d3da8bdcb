"""What goes wrong becomes a message, and a bug is logged as one."""

import errno
import os
import queue
import sqlite3
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from codex_browser.base import log
from codex_browser.base.errors import BrowserError
from codex_browser.base.settings import Settings
from codex_browser.catalogue.tables import Tables
from codex_browser.cli.main import main
from codex_browser.service.indexer import background_indexer
from codex_browser.ui import keys
from codex_browser.ui.keys import Keymap
from codex_browser.ui.worker import Worker
from tests.support.library import unindexed
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

# The real screen, with a bug in a handler of its own thread.
BROKEN_SCREEN = """
from codex_browser.cli.main import main
from codex_browser.ui.main_screen import MainScreen
MainScreen.preview = lambda self: 1 / 0
main([])
input()
"""


def logged():
    return Path(log.log_path()).read_text()


def raising(error):
    def fail(*_):
        raise error

    return fail


@pytest.mark.parametrize("bug", [TypeError("slip"), sqlite3.IntegrityError("slip")])
def test_a_bug_is_logged_and_not_called_a_damaged_index(home_dir, monkeypatch, capsys, bug):
    Rollout(home_dir).turn("heron")
    monkeypatch.setattr(Tables, "unit_sessions", raising(bug))
    assert main(["search", "heron"]) == 1
    said = capsys.readouterr().err
    assert "a bug in codex-browser" in said and log.log_path() in said
    assert "damaged" not in said and "Traceback" not in said
    assert "Traceback" in logged() and "slip" in logged()
    main(["doctor"])
    assert log.log_path() in capsys.readouterr().out


def test_the_log_stays_small_and_private():
    for _ in range(40):
        log.record(ValueError("x" * 20_000))
    files = list(Path(log.log_path()).parent.iterdir())
    assert [path.stat().st_mode & 0o777 for path in files] == [0o600, 0o600]
    assert all(path.stat().st_size <= log.MAX_BYTES for path in files)


def test_the_background_process_logs_its_errors(tmp_path):
    (tmp_path / "file").touch()
    home = replace(unindexed().home.home, cache=f"{tmp_path}/file/cache")
    with background_indexer([home]) as indexer:
        assert "Cannot write the index" in next(indexer.reports()).problem
    assert "Cannot write the index" in logged()


def test_a_bug_that_ends_the_screen_leaves_a_message(terminal):
    terminal([sys.executable, "-c", BROKEN_SCREEN]).wait_for("a bug in codex-browser")
    assert "ZeroDivisionError" in logged()


def test_the_space_bar_can_be_written_as_a_space():
    assert Keymap(Settings("", {"down": [" "], "mark": []})).keys(keys.DOWN) == ["space"]


@pytest.mark.parametrize("key", ["", "\t", "\n", "\u00a0", "alt+,", "alt+ ", "alt+", "a,b"])
def test_a_key_that_cannot_be_bound_is_refused(key):
    with pytest.raises(BrowserError, match="is not a key"):
        Keymap(Settings("config.toml", {"down": [key]}))


@pytest.fixture
def background():
    """A worker, the calls that wait for the screen's thread, and what they deliver."""
    calls, delivered = queue.Queue(), []
    worker = Worker(SimpleNamespace(call_later=calls.put), delivered.append, delivered.append)
    return worker, lambda: calls.get(timeout=10), delivered


def test_a_result_that_was_on_its_way_when_superseded_is_dropped(background):
    worker, next_call, delivered = background
    worker.submit(lambda _: ["stale"])
    stale = next_call()
    worker.submit(lambda _: ["fresh"])
    next_call()()
    stale()
    assert delivered == ["fresh"]


def test_a_superseded_job_is_not_run_to_its_end(background):
    worker, next_call, delivered = background
    started, superseded = threading.Event(), threading.Event()

    def slow(_):
        started.set()
        superseded.wait(10)
        yield "stale"
        delivered.append("went on")

    worker.submit(slow)
    started.wait(10)
    worker.submit(lambda _: ["fresh"])
    superseded.set()
    next_call()()
    assert delivered == ["fresh"]


def test_a_full_disk_in_the_background_is_a_message(background):
    worker, next_call, delivered = background
    worker.submit(raising(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), "/tmp/scratch")))
    next_call()()
    assert list(map(str, delivered)) == ["/tmp/scratch: No space left on device."]


@pytest.mark.slow
async def test_the_screen_outlives_the_folder_that_it_started_in(home_dir, tmp_path, monkeypatch):
    (folder := tmp_path / "doomed").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setenv("PWD", str(folder))
    Rollout(home_dir, cwd=folder).turn("heron")
    Rollout(home_dir).turn("ibis")
    (home_dir / "archived_sessions").symlink_to("unmounted")

    async with open_screen() as ui:
        await ui.sees("1 unreadable")
        folder.rmdir()
        await ui.press("S")
        await ui.until(lambda: ui.titles == ["heron"])
        await ui.press("e")
        await ui.sees("Export")
        await ui.press("enter")
        await ui.sees("The folder that codex-browser was")
