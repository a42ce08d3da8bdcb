"""Which disks a job needs room on."""

import shutil
import tempfile
from types import SimpleNamespace

import pytest

from codex_browser.jobs import store
from codex_browser.jobs.job import Job, Role


@pytest.fixture
def job(tmp_path, home_dir):
    roles = {"research": Role("codex", str(home_dir), "codex")}
    return Job("job", "Fix it", str(tmp_path), "main", "fix", (), roles, 0, 0)


def test_each_disk_that_a_job_writes_to_counts(job, home_dir, monkeypatch):
    for full in (job.repo, str(home_dir), tempfile.gettempdir()):

        def usage(place, full=full):
            return SimpleNamespace(total=2**30, free=0 if place == full else 2**30)

        monkeypatch.setattr(shutil, "disk_usage", usage)
        with pytest.raises(store.DiskFullError) as raised:
            store.require_room(job)
        assert f"holds {full} is full" in str(raised.value)


def test_a_disk_that_reports_no_size_is_not_full(job, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=0, free=0))
    assert store.require_room(job) is None
