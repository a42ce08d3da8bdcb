"""Every command's JSON, against the files in golden/. UPDATE=1 writes them anew.

As the manual promises, a field may be added, but none may go or change.
"""

import json
import os
import re
import shutil
import sys
import time
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.support.rollouts import Rollout

GOLDEN = Path(__file__).with_name("golden")
TIME = r"(\d{4}-\d\d-\d\d)T(\d\d)[:-](\d\d)[:-](\d\d)(?:\.\d+)?Z?"


def kept(expected, actual):
    """`actual` without the fields that were added since."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        return {key: kept(expected[key], actual[key]) for key in expected if key in actual}
    if isinstance(expected, list) and isinstance(actual, list):
        return [*map(kept, expected, actual), *actual[len(expected) :]]
    return actual


def by_type(value, keys):
    """Of the fields in `keys`, only the type is left."""
    if isinstance(value, dict):
        return {
            key: f"<{type(each).__name__}>" if key in keys else by_type(each, keys)
            for key, each in value.items()
        }
    return [by_type(each, keys) for each in value] if isinstance(value, list) else value


@pytest.fixture
def golden(run, tmp_path, subtests):
    """Runs a command and compares. `varying` names the fields that differ from run to run."""
    started = time.time()

    def unless_now(found):
        moment = datetime.fromisoformat("{}T{}:{}:{}".format(*found.groups())).replace(tzinfo=UTC)
        return "<now>" if started - 1 <= moment.timestamp() <= time.time() else found[0]

    def check(name, *words, varying=()):
        printed = run(*words)
        text = json.dumps(by_type(printed, varying), indent=1, ensure_ascii=False) + "\n"
        text = text.replace(os.environ["CODEX_HOME"], "<home>").replace(str(tmp_path), "<tmp>")
        text = re.sub(r"(?<=/codex-browser/)\w+-[0-9a-f]{8}", "<home name>", text)
        text = re.sub(r'-\d{19}"', '-<nanoseconds>"', text)
        text = re.sub(TIME, unless_now, text.replace(sys.executable, "<python>"))
        path = GOLDEN / f"{name}.json"
        if os.environ.get("UPDATE"):
            path.write_text(text, encoding="utf-8")
        expected = json.loads(path.read_bytes())
        with subtests.test(name):
            # As text, because in Python 0 equals false.
            actual = json.dumps(kept(expected, json.loads(text)), indent=1)
            assert actual == json.dumps(expected, indent=1), "if it is meant, run with UPDATE=1"

    return check


def test_browsing(golden, history):
    golden("index", "index", varying=["index_bytes"])
    golden("list", "list", "--all")
    golden("search-exact", "search", "slow job", varying=["snippet"])
    golden("recall", "recall", "--limit", "1", "why did the cart test fail", varying=["hits"])
    golden("search", "search", "chagnelog", varying=["snippet"])
    golden("show", "show", history.id("interrupted"))
    golden("stats", "stats", "--by", "model")
    golden("status", "status")
    golden("usage", "usage", "--limit", "2")
    golden("doctor-id", "doctor", history.id("archived"), varying=["explanation"])


def test_sharing(golden, history, tmp_path):
    golden("export", "export", history.id("coding-direct"), "--turns", "1-2")
    golden("export-tools", "export", history.id("tools-direct"))
    golden("export-goal", "export", history.id("goal"))
    golden("export-file", "export", history.id("goal"), "-o", tmp_path / "goal.md")
    leaky = Rollout(history.home, "019cadc7-9a80-7000-8000-000000000001")
    golden("secrets", "secrets", leaky.turn("Use PASSWORD=hunter2222 for it.").id)


@pytest.mark.slow
def test_changes(golden, history, repo, tmp_path):
    session = history.id("coding-direct"), "--repo", repo
    golden("changes", "changes", *session)
    golden("changes-patch", "changes", *session, "--turns", "2", "--patch")
    golden("why", "why", history.truth("coding-direct")["turns"][1]["commits"][0], "--repo", repo)
    (repo / "notes.txt").write_text("Not committed yet.\n")
    golden("review", "review", "--repo", repo)
    golden("rewind", "rewind", *session, "--turn", "2", "--to", tmp_path / "back", "--no-fork")


def test_journals_and_handoffs(golden, history):
    for label in ("coding-direct", "goal", "subagents"):
        golden(f"journal-{label}", "journal", history.id(label))
    session = history.id("coding-direct")
    golden("handoff-brief", "handoff", "brief", session)
    golden("handoff-decision", "handoff", "decision", session, "Keep prices in cents.")
    golden("handoff-write", "handoff", session)
    golden("handoff-list", "handoff", "list")
    golden("handoff-check", "handoff", "check", session)
    for verb in ("start", "verify"):
        golden(f"handoff-{verb}", "handoff", verb, session, "--no-launch", varying=["command"])


def test_jobs(golden, user_home):
    stored = Path(__file__).parents[1] / "data/format-1/jobs"
    shutil.copytree(stored, user_home / ".local/share/codex-browser/jobs")
    golden("job-list", "job", "list")
    golden("job-report", "job", "report", "91aa40f1")
    golden("job-cancel", "job", "cancel", "91aa40f1", varying=["updated_at"])


def test_memories(golden, recording, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(recording("memories-home").home))
    golden("memories-list", "memories", "--now", "2026-12-25T15:15:00Z")
    golden("memories-show", "memories", "show", "memory_summary.md")
    golden("memories-search", "memories", "search", "webhook")
    golden("memories-note", "memories", "note", "Prefer small commits.")


def test_managing(golden, history, with_codex):
    def manage(name, *words):
        # Codex appends to a session that it opens.
        golden(name, *with_codex, *words, varying=["bytes", "updated_at"])

    session = history.id("goal")
    manage("rename", "rename", session, "A new name")
    for verb in ("pin", "unpin", "archive", "unarchive"):
        manage(verb, verb, session)
    manage("delete", "delete", session, "--yes")
    manage("trash", "trash")
    manage("trash-empty", "trash", "--empty", "--dry-run")
    manage("restore", "restore", session)
    manage("memories-mode", "memories", "mode", session, "disabled")


def test_launching(golden, history, with_codex, repo):
    session = history.id("interrupted"), "--no-launch", "-C", repo
    golden("new", "new", "Add a basket.", "--repo", repo, "--no-launch")
    golden("resume", "resume", *session)
    golden("fork", *with_codex, "fork", *session, "--turn", "1", varying=["id", "files", "bytes"])


def test_setting_up(golden, history, with_codex, repo, tmp_path):
    golden("hooks-install", "hooks", "install", "checkpoint", "lease", "--yes", varying=["diff"])
    golden("hooks-status", *with_codex, "hooks", "status")
    golden("hooks-uninstall", "hooks", "uninstall", "--yes", varying=["diff"])
    golden("hooks-prune", "hooks", "prune", "--repo", repo, "--dry-run")
    golden("retention", "retention")
    golden("setup", "setup")
    golden("setup-install", "setup", "state", "--dry-run", varying=["steps"])
    golden("mcp-install", *with_codex, "mcp", "install", "--dry-run", varying=["steps"])
    varying = ["version", "git", "path", "bytes", "supports", "problems"]
    golden("doctor", *with_codex, "doctor", varying=varying)
    golden("demo", "demo", "--to", tmp_path / "sample")


def test_telegram(golden, user_home):
    (user_home / ".openclaw/agents/main/sessions").mkdir(parents=True)
    golden("telegram-uninstall", "telegram", "uninstall", "--dry-run")


def test_every_command_has_a_golden_file(cli):
    def verbs(*command):
        return re.findall(r"(?m)^    ([a-z]+)\b", cli(*command, "--help").stdout)

    groups = ("handoff", "memories", "hooks")
    names = {*verbs(), *(f"{group}-{verb}" for group in groups for verb in verbs(group))}
    assert {"list", "hooks-prune"} <= names
    assert {name for name in names if not any(GOLDEN.glob(f"{name}*.json"))} == {"completion"}


def test_tags_and_moves(golden, history, repo):
    golden("tag", "tag", history.id("coding-direct"), "acme")
    golden("moved", "moved", "/home/dev/projects/shop", repo)
