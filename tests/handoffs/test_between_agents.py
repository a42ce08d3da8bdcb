"""Handing work from the real Codex to the real Claude Code."""

import shlex
import subprocess
import sys
from contextlib import closing

import pytest

from tests.support.cli import run_here
from tests.support.mock_model import Reply, message
from tests.support.real_claude import TIMEOUT, Claude
from tests.support.real_codex import add_file, run

GOAL = "Make the cart total right for quantities."
CORRECTION = "No, totals are whole cents. Never return a float."
DEAD_END = "I tried rounding inside total(), but that didn't work."
NEXT = "Next I'll multiply each price by its quantity in cart.py."
TEST = "from cart import total\nassert total([250]) == 500, 'two pens cost 500'\n"


def saying(words, step):
    return lambda request: [message(words, "commentary"), *step(request)]


@pytest.mark.slow
def test_a_killed_codex_session_goes_on_in_claude_code(user_home, monkeypatch, request):
    with closing(Claude(user_home, monkeypatch)) as claude:
        codex = request.getfixturevalue("codex")
        thread, started = codex.start(), codex.repo / "started"
        thread.turn(GOAL, add_file("test_cart.py", TEST), answer="I wrote a test first.")
        thread.turn("Commit that.", run("git add -A && git commit -m Test"), answer="Committed.")
        thread.turn(CORRECTION, saying(DEAD_END, run("true")), answer="Understood.")
        failing = run(f"{sys.executable} test_cart.py")
        codex.model.script(Reply(failing), Reply(saying(NEXT, run("true"))), thread_id=thread.id)
        thread.killed_turn("Carry on.", "touch started", started)

        assert run_here("handoff", thread.id, "--json").json["problems"] == []
        start = ("handoff", "start", thread.id, "--agent", "claude-code", "--no-launch", "--json")
        launch = run_here(*start).json
        _, _, _, program, *arguments = shlex.split(launch["command"])
        subprocess.run(
            [program, "-p", *arguments], cwd=launch["cwd"], stdin=subprocess.DEVNULL,
            check=True, timeout=TIMEOUT,
        )  # fmt: skip

    (first,) = claude.model.requests
    heard = "\n".join(map(text_of, first["messages"]))
    for words in (GOAL, CORRECTION, DEAD_END, "AssertionError: two pens cost 500", NEXT):
        assert words in heard
    assert "Commit that." not in heard
    (successor,) = run_here("list", "--agent", "claude-code", "--all", "--json").json
    assert (successor["title"], successor["handed_from"]) == (f"Continue: {GOAL}", thread.id)
    verifier = run_here("handoff", "verify", *start[2:]).json["command"]
    assert "--tools=Read,Grep,Glob" in verifier


def text_of(said):
    content = said["content"]
    return content if isinstance(content, str) else "".join(b.get("text", "") for b in content)


def test_the_sessions_own_agent_fills_in_a_handoff(codex):
    with closing(codex.start()) as thread:
        thread.turn(f"{GOAL} Keep the API.", answer="The quantity is ignored.")
    written = "next_action: Multiply.\ndecisions:\n- Cents: floats drift\nconstraints: [Made up]\n"
    codex.model.script(
        Reply([message(f"Here it is.\n```yaml\n{written}```")]), Reply([message("I cannot say.")])
    )
    asking = ("handoff", thread.id, "--ask", "--json", "--codex", codex.binary)
    done = run_here(*asking)
    assert done.stderr.startswith("This calls a model")
    record = done.json
    assert (record["next_action"], record["decisions"]) == ("Multiply.", ["Cents: floats drift"])
    assert record["constraints"] == ["Keep the API."]
    assert record["facts"] == ["The quantity is ignored. (turn 1)"]

    failed = run_here(*asking, check=False)
    assert (failed.returncode, failed.json["facts"]) == (1, record["facts"])
    assert "Codex gave no usable handoff" in failed.stderr
    assert [each["turn_count"] for each in run_here("list", "--all", "--json").json] == [1]
