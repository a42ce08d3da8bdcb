"""A delete or a restore that is killed at any step loses nothing."""

import itertools
import subprocess
import sys

import pytest

from tests.support.rollouts import rollout_bytes

# Dies without cleaning up, just before its nth change to a rollout or the trash, or call to Codex.
MORTAL = """
import os, sys
from codex_browser.cli.main import main
from codex_browser.sources.codex.server import Server

left = int(sys.argv[1])

def step():
    global left
    if (left := left - 1) < 0:
        os._exit(9)

def audit(event, args):
    changes = event in ("os.link", "os.rename", "os.remove", "shutil.rmtree")
    if changes and any("/trash/" in str(a) or "rollout-" in str(a) for a in args):
        step()

def call(*args, original=Server.call, **params):
    step()
    return original(*args, **params)

Server.call = call
sys.addaudithook(audit)
sys.exit(main(sys.argv[2:]))
"""


@pytest.mark.parametrize("verb", ["delete", "restore"])
def test_a_kill_at_each_step_loses_nothing(manage, codex, agreed, verb):
    thread = codex.start()
    child = thread.spawn_subagent()
    thread.rename("Precious")
    thread.close()
    files = rollout_bytes(codex.home)
    for steps in itertools.count():
        if verb == "restore":
            manage("delete", thread.id, "--yes")
        command = ["--codex", codex.binary, verb, thread.id, "--yes"]
        done = subprocess.run(
            [sys.executable, "-c", MORTAL, str(steps), *command], capture_output=True
        )
        assert done.returncode in (0, 9), done.stderr
        if manage("trash", "--json").json:
            manage("restore", thread.id)
        assert rollout_bytes(codex.home) == files, steps
        assert codex.call("thread/read", threadId=thread.id)["thread"]["name"] == "Precious", steps
        if not done.returncode:
            break
    assert steps >= 6
    assert agreed()[0] == {thread.id, child}
