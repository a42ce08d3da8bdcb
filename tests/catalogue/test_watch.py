import shutil
import subprocess
import sys

import pytest

from tests.support.library import unindexed
from tests.support.rollouts import Rollout

NO_WATCHES_LEFT = """
import runpy, watchfiles
def watch(*_, **__):
    raise OSError("OS file watch limit reached")
watchfiles.watch = watch
runpy.run_module("codex_browser.service.watcher", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "program", [["-m", "codex_browser.service.watcher"], ["-c", NO_WATCHES_LEFT]]
)
def test_the_index_follows_the_home(home_dir, program):
    library = unindexed().library
    home = library.homes[0].home
    described = home.agent.name, home.path, home.program, home.cache, home.data
    argv = ["timeout", "60", sys.executable, *program, *described]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def wait_for(*turn_counts):
            for _ in process.stdout:
                library.refresh()
                if [s.turn_count for s in library.sessions.values()] == list(turn_counts):
                    return True
            return False

        assert wait_for()
        rollout = Rollout(home_dir).turn("first")
        assert wait_for(1)
        rollout.turn("second")
        assert wait_for(2)
        shutil.rmtree(home_dir / "sessions")
        assert wait_for()
        Rollout(home_dir).turn("in a folder made anew")
        assert wait_for(1)
        process.terminate()
