"""An agent's settings files in a job's worktree: the checkout's apply, and none is committed."""

from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.changes import work_branch, worktree_settings, worktrees
from codex_browser.sources.opencode.launcher import OpenCodeLauncher
from codex_browser.sources.own_worktrees import globs_below
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, FIX, PLAN, WORKED, StandIn
from tests.support.real_codex import FILES

SETTINGS = OpenCodeLauncher.settings_files
COMMITTED = '{"model": "a"}\n'
STRICTER = '{"$schema": "s", "permission": "ask"}\n'


class Job:
    """A job's worktree, with the steps of its sessions."""

    def __init__(self, user_home):
        files = {"opencode.json": COMMITTED, ".gitignore": "opencode.jsonc\n", "cart.py": ""}
        self.repo = make_repo(user_home / "shop", files)
        self.root = user_home / ".local/share/codex-browser/jobs/1/worktree"
        self.base = git(self.repo, "rev-parse", "HEAD").strip()
        worktrees.ensure_worktree(str(self.repo), self.base, "job", str(self.root))

    def session(self):
        return worktree_settings.carried_into_job(SETTINGS, str(self.root), str(self.repo))

    def commit(self):
        """Return the files that differ on the branch."""
        work_branch.commit_all(str(self.root), self.base, "job", "Work")
        return git(self.repo, "diff", "--name-only", "main", "job").split()


@pytest.fixture
def job(user_home):
    return Job(user_home)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["opencode.json", "opencode.jsonc", ".opencode/opencode.json"])
def test_uncommitted_settings_apply_and_stay_off_the_branch(job, name):
    (job.repo / name).parent.mkdir(exist_ok=True)
    (job.repo / name).write_text('{"permission": "ask"}')
    with job.session():
        assert '"permission": "ask"' in (job.root / name).read_text()
        (job.root / "cart.py").write_text("total = 1\n")
        for words in ("stash", "stash pop", "reset", "add --all", "commit -m Mine"):
            git(job.root, *words.split())
        assert job.commit() == ["cart.py"]  # as after a kill
    assert job.commit() == ["cart.py"]
    assert work_branch.left_out(str(job.repo), str(job.root), job.base, "job") == []


@pytest.mark.slow
def test_a_workers_settings_are_committed_without_the_schema_and_do_not_apply(job):
    settings = job.root / "opencode.json"
    with job.session():
        assert "$schema" in settings.read_text()  # so OpenCode has nothing to add
        settings.write_text(settings.read_text().replace('"a"', '"b"'))
        (job.root / ".opencode").mkdir()
        (job.root / ".opencode/opencode.json").write_text('{"permission": "allow"}')
    assert job.commit() == [".opencode/opencode.json", "opencode.json"]
    with pytest.raises(BrowserError, match=r"opencode\.json decides"):
        worktree_settings.carry_for_successor(SETTINGS, str(job.root))

    with job.session():
        assert '"a"' in settings.read_text()
        assert not (job.root / ".opencode/opencode.json").exists()
    assert job.commit() == [".opencode/opencode.json", "opencode.json"]
    assert git(job.repo, "show", "job:opencode.json").strip() == '{"model": "b"}'


def test_an_edit_that_cannot_be_committed_stops_the_job(job):
    (job.repo / "opencode.json").write_text(STRICTER)
    with pytest.raises(BrowserError, match=r"changed opencode\.json"), job.session():
        (job.root / "opencode.json").write_text(STRICTER + "\n")
    assert job.commit() == []


def test_a_plugins_own_files_do_not_stop_the_job(job):
    (job.repo / ".opencode/plugins").mkdir(parents=True)
    (job.repo / ".opencode/plugins/log.txt").write_text("one\n")
    with job.session():
        (job.root / ".opencode/plugins/log.txt").write_text("one\ntwo\n")
    assert job.commit() == []


def test_another_agent_gets_its_settings_too(job):
    with job.session():
        pass
    (job.repo / ".opencode").mkdir()
    (job.repo / ".opencode/opencode.json").write_text(STRICTER)
    worktree_settings.carry_for_successor(SETTINGS, str(job.root))
    assert (job.root / ".opencode/opencode.json").read_text() == STRICTER
    assert job.commit() == []


def test_nothing_is_copied_through_a_link(job, tmp_path):
    (job.repo / ".opencode").mkdir()
    (job.repo / ".opencode/opencode.json").write_text(STRICTER)
    (job.root / ".opencode").symlink_to(tmp_path)
    with pytest.raises(BrowserError, match="behind a link"), job.session():
        pass
    assert not (tmp_path / "opencode.json").exists()


def test_a_job_stops_at_a_denied_edit_without_waiting(user_home, tmp_path, monkeypatch):
    agent = StandIn(tmp_path, monkeypatch)
    agent.script(PLAN, (f"{FIX}; echo denied >&2; sleep 600", WORKED), AGREED)
    stopped = agent.job(make_repo(user_home / "shop", FILES), preapproved=True)
    assert (stopped.state, stopped.phase) == ("stopped", "implementation")
    assert "was denied an edit" in stopped.reason


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("/work/shop/keys/**", ["keys/**"]),
        ("/work/*/.env", [".env"]),
        ("/**/.env", ["**/.env"]),
        ("/**/shop/keys", ["**/shop/keys", "keys"]),
        ("/work", [""]),
        ("/work/shopping/**", []),
    ],
)
def test_what_a_rule_covers_in_the_checkout(pattern, expected):
    assert globs_below(pattern, Path("/work/shop")) == expected


def test_a_rule_may_name_the_checkout_through_a_link(user_home, tmp_path):
    (tmp_path / "disk/shop").mkdir(parents=True)
    (user_home / "code").symlink_to(tmp_path / "disk")
    assert globs_below("~/code/shop/keys/*", tmp_path / "disk/shop") == ["keys/*"]
