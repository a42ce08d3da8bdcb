"""Deletes and restores that are refused before OpenCode's files are touched."""

import json

import pytest

from codex_browser.base import wsl
from tests.support.cli import run_here
from tests.support.git import contents
from tests.support.opencode_recordings import JSON_FILES


@pytest.mark.parametrize("flags", [[], ["--forever"]])
def test_a_home_on_a_windows_drive_is_not_deleted_from(recorded, monkeypatch, flags):
    home = recorded(JSON_FILES)
    before = contents(home.path)
    monkeypatch.setattr(wsl, "is_on_windows", lambda path: True)
    refused = run_here("delete", home.id("todos"), "--yes", *flags, check=False)
    assert refused.returncode == 1
    assert "Cannot tell whether OpenCode on Windows has it open" in refused.stderr
    assert contents(home.path) == before


@pytest.mark.parametrize(
    "fields",
    [
        {"files": ["../outside.json"]},
        {"export": "../outside.json", "database": "opencode.db"},
        {"export": "export.json", "database": "../outside.db"},
    ],
)
def test_a_restore_refuses_a_path_outside_the_home(recorded, user_home, fields):
    home = recorded(JSON_FILES)
    run_here("delete", home.id("todos"), "--yes")
    path = next(user_home.rglob("trash/*/manifest.json"))
    manifest = json.loads(path.read_text())
    manifest["sessions"][0].update(fields)
    path.write_text(json.dumps(manifest))
    (path.parents[1] / "outside.json").write_text("{}")
    refused = run_here("restore", home.id("todos"), check=False)
    assert "names a file outside the home" in refused.stderr
    assert not list(home.path.parent.glob("outside.*"))
    assert path.exists()
