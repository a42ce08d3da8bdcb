"""These tests know the program by its command line alone, so that any module can move."""

import json
import runpy
import shutil
import sys

import pytest

LABELS = (
    "coding-direct", "tools-direct", "interrupted", "goal", "archived", "fork-of-archived",
    "subagents", "subagents-inspect", "subagents-fix",
)  # fmt: skip


@pytest.fixture
def run(monkeypatch, capfd):
    """What `python -m codex_browser --json …` prints, without the cost of a new process."""

    def command(*words):
        monkeypatch.setattr(sys, "argv", ["codex-browser", "--json", *map(str, words)])
        with pytest.raises(SystemExit) as exited:
            runpy.run_module("codex_browser", run_name="__main__")
        printed = capfd.readouterr()
        assert exited.value.code == 0, f"{words}: {printed.err}"
        return json.loads(printed.out)

    return command


@pytest.fixture
def history(recording, monkeypatch):
    """A few recorded sessions, as the Codex home."""
    recorded = recording("0.147.0")
    for session in recorded.sessions:
        for path in recorded.files(session["label"]) if session["label"] not in LABELS else ():
            path.unlink()
    monkeypatch.setenv("CODEX_HOME", str(recorded.home))
    return recorded


@pytest.fixture
def with_codex(history, codex, home_dir):
    """The flags that let the real Codex work in that home."""
    shutil.copy(home_dir / "config.toml", history.home)
    return "--codex", codex.binary


@pytest.fixture
def repo(history, tmp_path):
    return history.clone_repo(tmp_path / "shop")
