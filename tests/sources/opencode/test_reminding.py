"""The journal and the lease in OpenCode, and the levels of its configuration."""

import json
from contextlib import closing

import pytest

from codex_browser.sources import registry
from codex_browser.sources.headless import run
from tests.support.cli import run_here
from tests.support.git import make_repo
from tests.support.real_opencode import ChatModel, configure, find_opencode

pytestmark = pytest.mark.slow

RULE = "Never touch legacy.py."


def test_a_compaction_in_mid_turn_brings_the_journal_and_ends_the_lease(user_home, monkeypatch):
    program, repo = find_opencode(), make_repo(user_home / "shop", {"legacy.py": "\n"})
    (home := user_home / ".local/share/opencode").mkdir(parents=True)
    driver = registry.driver_named("opencode")
    headless = registry.open_source(registry.make_home(driver, home, program)).headless()
    with closing(ChatModel()) as model:
        configure(user_home, model, monkeypatch)
        run_here("hooks", "install", "journal", "--compactions", "1", "--agent", "opencode")
        model.replies += [("bash", {"command": "true", "description": "Look"}), "Stopped."]
        model.tokens += [199_000]
        assert run(headless, headless.start(str(repo), False), RULE, 120).answer == "Stopped."
    before, after = (json.dumps(request["messages"]) for request in model.requests)
    assert any("End the summary" in text and RULE in text for text in map(str, model.errands))
    assert "has expired" not in before
    assert f"(turn 1) {RULE}" in after  # the scripted summary does not have it
    assert "lease of 1 compaction has expired" in after


def test_doctor_says_which_level_won(user_home, monkeypatch):
    repo = make_repo(user_home / "shop", {"opencode.jsonc": '{"compaction": {"auto": false,}} //'})
    (user_home / ".local/share/opencode").mkdir(parents=True)
    (usual := user_home / ".config/opencode").mkdir(parents=True)
    (usual / "opencode.json").write_text('{"compaction": {"auto": true, "prune": true}}')
    run_here("hooks", "install", "journal", "--agent", "opencode")
    monkeypatch.chdir(repo)
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"plugin": ["theirs"]}')
    lines = [line.strip() for line in run_here("doctor", "--agent", "opencode").stdout.split("\n")]
    start = lines.index(f"Setting     compaction.auto: false, from project {repo}/opencode.jsonc")
    assert lines[start + 1 : start + 5] == [
        f"overrides true from global {usual}/opencode.json",
        f"Setting     compaction.prune: true, from global {usual}/opencode.json",
        f"Setting     plugin: codex-browser.js, from global {usual}",
        "Setting     plugin: theirs, from OPENCODE_CONFIG_CONTENT",
    ]
    (repo / "opencode.jsonc").write_text("{open")
    assert "opencode.jsonc is not valid JSON" in run_here("doctor", "--agent", "opencode").stdout
