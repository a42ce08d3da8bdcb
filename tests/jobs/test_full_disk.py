"""A job on a disk that fills up. Each runs in a mount namespace, on a small file system."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.jobs import control, store
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, CHECK, FIX, PLAN, WORKED, StandIn
from tests.support.real_codex import FILES

pytestmark = [pytest.mark.slow, pytest.mark.sandboxed]

MOUNT = 'mkdir -p "$0" && mount -t tmpfs -o size=4m none "$0" && exec "$@"'


def on_small_disk(*command):
    argv = ["unshare", "-rm", "sh", "-c", MOUNT, store.root(), *command]
    return subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)


@pytest.mark.parametrize("when", ["start", "research", "implementation", "check", "report"])
def test_the_job_names_the_full_disk_and_goes_on_afterwards(tmp_path, user_home, when):
    if not shutil.which("unshare") or on_small_disk("true").returncode:
        pytest.skip("no small file system can be mounted")
    repo = make_repo(user_home / "shop", FILES)
    done = on_small_disk(sys.executable, "-m", __name__, when, repo, tmp_path)
    assert done.returncode == 0, done.stderr
    while_full, afterwards = map(json.loads, done.stdout.splitlines())
    assert while_full["state"] == ("refused" if when == "start" else "failed")
    assert while_full["reason"].startswith(f"The disk that holds {store.root()} is full.")
    assert (afterwards["state"], afterwards["repairs"]) == ("done", 0)
    assert git(repo, "show", f"{afterwards['branch']}:cart.py").count("# price * qty") == 1


def run_job(when, repo, folder):
    """Print the job as it is while the disk is full, and then at its end."""
    filler = store.root() / "filler"
    fill = f"cat /dev/zero > {filler}"
    agent = StandIn(Path(folder), pytest.MonkeyPatch())
    checks = [CHECK]
    match when:
        case "start":
            os.system(fill)
            agent.script(PLAN, (FIX, WORKED), AGREED)
        case "research":  # the agent dies without a word
            agent.script((f"{fill} 2> /dev/null; exit 1", PLAN), PLAN, (FIX, WORKED), AGREED)
        case "implementation":
            agent.script(PLAN, (f"{FIX}; {fill}", WORKED), WORKED, AGREED)
        case "check":  # it needs room for as long as there is a filler
            filler.touch()
            checks.append(f"test ! -e {filler} || cat /dev/zero > output")
            agent.script(PLAN, (FIX, WORKED), AGREED)
        case "report":
            agent.script(PLAN, (FIX, WORKED), (fill, AGREED), AGREED)
    try:
        job = agent.job(repo, preapproved=True, checks=checks)
    except BrowserError as error:
        print(json.dumps({"state": "refused", "reason": str(error)}))
        filler.unlink()
        assert not any(path.is_dir() for path in store.root().iterdir())
        job = agent.job(repo, preapproved=True)
    else:
        print(json.dumps(control.job_json(job)))
        filler.unlink()
        control.resume(job.id)
    print(json.dumps(control.job_json(control.status(job.id))))


if __name__ == "__main__":
    run_job(*sys.argv[1:])
