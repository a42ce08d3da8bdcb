import shutil
import subprocess
import sys

import pytest
from codex_browser.index.library import Library
from codex_browser.sources.codex.home import locate_home

from tests.support.rollouts import Rollout

NO_WATCHES_LEFT = """
import sys, watchfiles
from codex_browser.model import Home
from codex_browser.index.watch import keep_current
def watch(*_, **__):
    raise OSError("OS file watch limit reached")
watchfiles.watch = watch
keep_current(Home(*sys.argv[1:]))
"""


@pytest.mark.parametrize("program", [["-m", "codex_browser.index.watch"], ["-c", NO_WATCHES_LEFT]])
def test_the_index_follows_the_home(home_dir, program):
    library = Library(locate_home())
    argv = ["timeout", "60", sys.executable, *program, *library.home]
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
