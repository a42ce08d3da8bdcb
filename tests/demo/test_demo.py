import json
import os
import shutil
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.demo.sample_history import build_demo, sample_homes
from codex_browser.manage import operations
from codex_browser.sources.registry import recognise
from tests.support.git import git
from tests.support.library import found, indexed_homes
from tests.support.real_codex import Codex

NOW = datetime(2026, 6, 10, 15, 0, tzinfo=UTC)


@pytest.fixture
def home(tmp_path):
    return build_demo(tmp_path / "demo", NOW)


def rollouts(home):
    paths = sorted(home.glob("*sessions/**/rollout-*.jsonl"))
    return {path: [json.loads(line) for line in path.read_bytes().splitlines()] for path in paths}


def names(home):
    entries = map(json.loads, (home / "session_index.jsonl").read_bytes().splitlines())
    return {entry["thread_name"]: entry["id"] for entry in entries}


def moment(record):
    return datetime.fromisoformat(record["timestamp"])


def items(records, kind):
    return [r for r in records if r["payload"].get("item", {}).get("type") == kind]


@pytest.mark.slow
def test_ids_and_file_times_agree_with_the_records(home):
    files = rollouts(home)
    for path, records in files.items():
        times = [moment(record) for record in records]
        assert times == sorted(times)
        assert path.stat().st_mtime == pytest.approx(times[-1].timestamp(), abs=0.01)
        assert int(path.stem[-36:].replace("-", "")[:12], 16) == round(times[0].timestamp() * 1000)
    newest = max(files.values(), key=lambda records: moment(records[-1]))
    assert newest[0]["payload"]["id"] == names(home)["Fix the connection pool"]
    assert NOW - timedelta(minutes=5) < moment(newest[-1]) < NOW


@pytest.mark.slow
def test_the_long_session_compacts_three_times_and_never_overflows(home):
    session_id = names(home)["Move money from float to Decimal"]
    (records,) = (records for path, records in rollouts(home).items() if session_id in path.name)
    counts = [r["payload"]["info"] for r in records if r["payload"].get("type") == "token_count"]
    used = [c["last_token_usage"]["total_tokens"] / c["model_context_window"] for c in counts]
    assert sum(record["type"] == "compacted" for record in records) == 3
    assert used[-1] > 0.85
    assert max(used) < 1


@pytest.mark.slow
def test_git_history_agrees_with_the_rollouts(home):
    for records in rollouts(home).values():
        header = records[0]["payload"]
        repo, start = header["cwd"], header["git"]
        before = f"--before={header['timestamp']}"
        assert git(repo, "rev-list", "-1", before, start["branch"]) == start["commit_hash"]
        for record in items(records, "CommandExecution"):
            command = record["payload"]["item"]
            if "git commit" in command["command"][-1]:
                commit = command["aggregated_output"].split("]")[0].split()[-1]
                committed = int(git(repo, "show", "-s", "--format=%ct", commit))
                assert 0 <= moment(record).timestamp() - committed < 2


@pytest.mark.slow
def test_the_recorded_diffs_rebuild_the_fixed_pool(home, tmp_path):
    shop, replay = home.parent / "projects/shop", tmp_path / "replay"
    git(tmp_path, "clone", "--branch", "main", shop, replay)
    for records in rollouts(home).values():
        for record in items(records, "FileChange"):
            if change := record["payload"]["item"]["changes"].get(str(shop / "db/pool.py")):
                diff = tmp_path / "change.diff"
                diff.write_text(f"--- a/db/pool.py\n+++ b/db/pool.py\n{change['unified_diff']}")
                git(replay, "apply", diff)
    assert (replay / "db/pool.py").read_text() == (shop / "db/pool.py").read_text()


@pytest.mark.slow
def test_the_shop_passes_its_tests_as_the_story_says(home):
    argv = [sys.executable, "-m", "pytest", "-q"]
    done = subprocess.run(argv, cwd=home.parent / "projects/shop", capture_output=True, text=True)
    assert done.returncode == 0
    assert "6 passed" in done.stdout


@pytest.mark.slow
def test_real_codex_resumes_the_sessions_with_their_history(home, request):
    for path in rollouts(home):  # padded, because forks point at byte offsets
        path.write_bytes(path.read_bytes().replace(b'"openai"', b'"mock"  '))
    codex = Codex(home, home.parent / "projects/shop")
    request.addfinalizer(codex.close)
    ids = names(home)
    assert codex.listed(archived=True) == [ids.pop("Is GraphQL worth it?")]
    assert set(ids.values()) <= set(codex.listed())
    for name, turns in [
        ("Fix the connection pool", 6),
        ("Try a semaphore instead", 2),
        ("Move money from float to Decimal", 35),
        ("Upgrade psycopg", 4),
    ]:
        assert len(codex.resume(ids[name]).turn_ids()) == turns
    codex.resume(ids["Retry failed webhooks"]).turn("Where were we?")
    told = codex.model.requests[-1].text
    assert "Retry them with backoff" in told
    assert "a whole day" not in told


@pytest.mark.slow
def test_the_result_depends_only_on_the_time_and_not_on_git_settings(home, user_home, monkeypatch):
    first = rollouts(home)
    shutil.rmtree(home.parent)
    (user_home / ".gitconfig").write_text("[commit]\ngpgsign = true\n[gpg]\nprogram = false\n")
    (user_home / ".config/git").mkdir(parents=True)
    (user_home / ".config/git/ignore").write_text("*.py\n")
    monkeypatch.setenv("GIT_DIR", str(user_home / "elsewhere"))
    assert rollouts(build_demo(home.parent, NOW)) == first
    assert not (user_home / "elsewhere").exists()


def test_it_builds_without_git(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    headers = [records[0]["payload"] for records in rollouts(build_demo(tmp_path)).values()]
    assert len({header["id"] for header in headers}) == 13
    assert not any("git" in header for header in headers)
    assert not list(tmp_path.rglob(".git"))


def test_it_leaves_an_existing_home_alone(user_home, home_dir):
    with pytest.raises(BrowserError, match="already exists"):
        build_demo(user_home)
    assert not list(home_dir.iterdir())


@pytest.mark.slow
def test_the_other_agents_sessions_are_read_whole(home):
    browser = indexed_homes(*sample_homes(home.parent))
    others = [session for session in browser.library.sessions.values() if session.agent != "codex"]
    assert Counter(each.agent for each in others) == {
        "claude-code": 2,
        "opencode": 2,
        "openclaw": 2,
    }
    for session in others:
        assert (session.problem, session.skipped_lines) == (None, 0)
        assert session.context_tokens and session.model
        if session.agent != "opencode":  # a file's time orders the list until the file is read
            assert os.path.getmtime(session.files[0]) == pytest.approx(session.updated_at, abs=0.01)
        assert {turn.status for turn in browser.transcript(session).turns} == {"completed"}
    assert "Make the backup fail loudly" in found(browser, "pipefail")
    for name, path in [
        ("Make the backup fail loudly", "infra/backup.sh"),
        ("Give up on an unreachable database", "billing/billing/db.py"),
    ]:
        session = browser.resolve(name)
        turns = browser.transcript(session).turns
        assert turns[0].changed == [str(home.parent / "projects" / path)]
        assert git(session.cwd, "rev-parse", "HEAD").startswith(turns[-1].commits[0])


@pytest.mark.slow
def test_pins_work_without_running_an_installed_agent(home, tmp_path, monkeypatch):
    programs, ran = tmp_path / "bin", tmp_path / "ran"
    programs.mkdir()
    for name in ("codex", "claude", "opencode", "openclaw"):
        (programs / name).write_text(f"#!/bin/sh\necho {name} >> {ran}\n")
        (programs / name).chmod(0o700)
    monkeypatch.setenv("PATH", str(programs))
    browser = indexed_homes(*sample_homes(home.parent))
    chosen = list(
        {session.agent: session for session in browser.library.sessions.values()}.values()
    )
    for pinned, count in ((True, 4), (False, 0)):
        assert not operations.pin(browser, chosen, pinned).failed
        browser.update()
        assert sum(session.pinned for session in browser.library.sessions.values()) == count
    operations.rename(browser, [each for each in chosen if each.agent != "codex"], "Another name")
    assert not ran.exists()


@pytest.mark.slow
def test_the_command_prints_every_home(cli, tmp_path):
    printed = cli("demo", "--to", tmp_path / "demo", "--json").json
    assert printed["home"] == printed["homes"]["codex"]
    assert {name: recognise(path).agent.name for name, path in printed["homes"].items()} == {
        name: name for name in ("codex", "claude-code", "opencode", "openclaw")
    }
