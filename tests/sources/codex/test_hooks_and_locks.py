"""Our hooks and our lock probe, beside the real Codex."""

import fcntl
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from codex_browser.changes.checkpoints import read_checkpoints
from codex_browser.changes.git import open_repository
from codex_browser.sources.codex import locks
from tests.support.library import unindexed
from tests.support.real_codex import run


@pytest.mark.parametrize("switch", ["hook", "feature"])
def test_a_disabled_hook_is_not_called_trusted(codex, cli, switch):
    def status(*flags):
        return cli("--codex", codex.binary, "hooks", "status", *flags)

    cli("hooks", "install")
    codex.trust_hooks()
    assert "checkpoint: installed, trusted" in status().stdout
    off = {
        "hook": ("hooks.state", {codex.hooks()[0]["key"]: {"enabled": False}}),
        "feature": ("features.hooks", False),
    }
    key, value = off[switch]
    codex.call("config/value/write", keyPath=key, value=value, mergeStrategy="upsert")
    assert "checkpoint: installed, but disabled" in status().stdout
    hook = status("--json").json["hooks"]["checkpoint"]
    assert (hook["installed"], hook["enabled"], hook["trusted"]) == (True, False, None)


def test_hooks_do_nothing_inside_a_subagent(codex, cli, tmp_path):
    log = tmp_path / "events"
    witness = {"type": "command", "command": f"(cat; echo) >> {log}"}
    hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [witness]}]}}
    (codex.home / "hooks.json").write_text(json.dumps(hooks))
    cli("hooks", "install", "checkpoint", "lease", "--turns", 1)
    codex.trust_hooks()
    thread = codex.start()
    thread.turn("Use up the lease.")
    child = thread.spawn_subagent("inspect", run("echo x > by-child"))

    events = [json.loads(line) for line in log.read_text().splitlines() if line]
    assert [event.get("agent_id") for event in events] == [None, None, child]
    checkpoints = read_checkpoints(open_repository(str(codex.repo)))
    assert {each.turn for each in checkpoints} == set(thread.turn_ids())
    reminded = {r.thread_id for r in codex.model.requests if "handoff" in r.text.lower()}
    assert reminded == {thread.id}


def test_a_session_is_live_until_its_codex_is_killed(codex):
    thread = codex.start()
    thread.turn("Hello.")
    assert locks.live_sessions(unindexed().home.home) == {thread.id}
    thread.server.kill()
    assert locks.live_sessions(unindexed().home.home) == set()


def test_a_resume_during_a_probe_waits_instead_of_failing(codex, monkeypatch):
    thread = codex.start()
    thread.turn("Hello.")
    thread.server.kill()
    server, resumes = codex.server(), []

    with ThreadPoolExecutor() as pool:

        def slow_probe(path):
            with open(path, "rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                resumes.append(pool.submit(server.call, "thread/resume", threadId=thread.id))
                with pytest.raises(TimeoutError):
                    resumes[0].result(timeout=1)
            return False

        monkeypatch.setattr(locks, "_is_held", slow_probe)
        locks.live_sessions(unindexed().home.home)
    assert resumes[0].result()["thread"]["id"] == thread.id


def test_a_lock_that_cannot_be_probed_safely_counts_as_held(home_dir, monkeypatch):
    monkeypatch.setattr(locks, "_GUARD_ATTEMPTS", 2)
    folder = home_dir / "thread-writer-locks"
    folder.mkdir()
    (folder / "opening.lock").touch()
    with open(folder / ".coordination.lock", "wb") as guard:
        fcntl.flock(guard, fcntl.LOCK_SH)
        assert locks.live_sessions(unindexed().home.home) == {"opening"}
    assert locks.live_sessions(unindexed().home.home) == set()
