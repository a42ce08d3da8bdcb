"""A delete or a restore that is killed at any step loses nothing."""

import itertools

import pytest

from tests.support.dying import is_killed, session_changes
from tests.support.rollouts import rollout_bytes

pytestmark = pytest.mark.slow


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
        killed = is_killed(session_changes, steps, *command)
        if manage("trash", "--json").json:
            manage("restore", thread.id)
        assert rollout_bytes(codex.home) == files, steps
        assert codex.call("thread/read", threadId=thread.id)["thread"]["name"] == "Precious", steps
        if not killed:
            break
    assert steps >= 6
    assert agreed()[0] == {thread.id, child}
