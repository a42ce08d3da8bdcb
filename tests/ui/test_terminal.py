"""The app in a real terminal."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.cli import PROGRAM
from tests.support.rollouts import Rollout


def test_a_new_codex_session_appears_and_resuming_continues_it(codex, terminal, cli):
    screen = terminal([*PROGRAM, "--codex", codex.binary])
    screen.wait_for("No sessions yet")
    thread = codex.start()
    thread.turn("Count the herons.", answer="Seven herons.")
    screen.wait_for("Seven herons.")
    screen.wait_for("◇ finished")
    thread.close()
    screen.wait_for("◇ finished", gone=True)
    screen.press("r")
    screen.wait_for("Sessions", gone=True)
    screen.wait_for("Seven herons.")
    screen.submit("And the ibises?")
    screen.wait_for("(unscripted reply)")
    screen.submit("/quit")
    screen.wait_for("turn 2/2")
    assert [(s["id"], s["turn_count"]) for s in cli("list", "--json").json] == [(thread.id, 2)]
    request = next(each for each in codex.model.requests if "And the ibises?" in each.text)
    assert "Seven herons." in request.text


def test_forking_from_a_turn_opens_codex_on_the_earlier_turns(codex, terminal):
    thread = codex.start()
    for number in ("one", "two"):
        thread.turn(f"Prompt {number}.", answer=f"Answer {number}.")
    thread.close()
    screen = terminal([*PROGRAM, "--codex", codex.binary])
    screen.wait_for("turn 2/2")
    screen.press("Enter", "[", "f")
    screen.wait_for("Fork from turn 1?")
    screen.press("y")
    screen.wait_for("Sessions", gone=True)
    assert "Answer two." not in screen.wait_for("Answer one.")
    screen.submit("/quit")
    screen.wait_for("└ fork")


@pytest.mark.parametrize(("key", "verb"), [("r", "resume"), ("f", "fork")])
def test_codex_gets_the_terminal_in_the_directory_with_no_permission_flags(
    home_dir, tmp_path, terminal, fake_codex, key, verb
):
    directory = tmp_path / "my $(project)"
    directory.mkdir()
    rollout = Rollout(home_dir, cwd=directory).turn("heron")
    screen = terminal([*PROGRAM, "--codex", fake_codex], size=(80, 24))
    screen.wait_for("heron")
    screen.press(key)
    screen.wait_for("fake Codex is here")
    screen.press("3", "Enter")
    screen.wait_for("Codex ended with status 3")
    screen.press("Enter")
    screen.wait_for("Sessions")
    called = fake_codex.with_suffix(".log").read_text().splitlines()
    kept = ["-c", 'model_provider="mock"', "-c", f'model="{rollout.model}"']
    options = kept if verb == "fork" else []
    assert called == [str(directory), str(home_dir), verb, rollout.id, *options]


def test_letters_typed_straight_after_the_slash_are_not_commands(home_dir, terminal):
    Rollout(home_dir).turn("add a squad")
    screen = terminal(PROGRAM, size=(80, 24))
    screen.wait_for("add a squad")
    screen.type("/add squad")
    assert "/ add squad" in screen.wait_for("1 of 1")
    screen.press("Escape")
    screen.wait_for("1 session")
    screen.type("/\x1b[200~add a\nsquad\x1b[201~")
    screen.wait_for("/ add a squad")


@pytest.mark.parametrize("how", ["q", "C-q", signal.SIGTERM, signal.SIGHUP])
def test_the_terminal_is_put_back_and_nothing_stays_running(home_dir, tmp_path, terminal, how):
    Rollout(home_dir).turn("heron")
    script = f'stty -g; sh -c \'echo $$ > {tmp_path}/pid; exec "$@"\' sh "$@"; stty -g'
    screen = terminal(["sh", "-c", script, "sh", *PROGRAM], size=(200, 24))
    screen.wait_for("turn 1/1")
    if isinstance(how, str):
        screen.press(how)
    else:
        os.kill(int((tmp_path / "pid").read_text()), how)
    before, after, _ = screen.wait_for("[exited").strip().split("\n")
    assert before == after
    assert str(home_dir) not in subprocess.check_output(["ps", "axww"], text=True)


@pytest.mark.parametrize("keys", ["q", "jj3q", "?qq"])
def test_quitting_at_the_first_paint_is_clean(home_dir, terminal, cli, keys):
    Rollout(home_dir).turn("heron")
    cli("index")
    screen = terminal(PROGRAM)
    screen.wait_for("Sessions")
    screen.type(keys)
    assert "[exited 0]" in screen.wait_for("[exited")


def test_nothing_stays_running_when_the_terminal_is_closed(home_dir, terminal):
    Rollout(home_dir).turn("heron")
    screen = terminal([*PROGRAM, "--home", home_dir])
    screen.wait_for("turn 1/1")
    screen.close()
    deadline = time.monotonic() + 30
    while str(home_dir) in subprocess.check_output(["ps", "axww"], text=True):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def test_no_color_leaves_colour_out(home_dir, terminal):
    Rollout(home_dir).turn("heron", commands=[("make", "", 1)], tokens=20_000)
    screen = terminal(PROGRAM, env={"NO_COLOR": "1", "COLORTERM": "truecolor"})
    screen.wait_for("turn 1/1")
    screen.press("1")
    screen.wait_for("exit 1")
    colours = re.findall(r"[34]8;2;(\d+);(\d+);(\d+)", screen.screen(colours=True))
    assert all(red == green == blue for red, green, blue in colours)


def test_the_demo_is_live_opens_no_agent_and_leaves_nothing_behind(terminal, tmp_path, user_home):
    (tmp_path / "tmp").mkdir()
    program = Path(sys.executable).with_name("codex-browser")  # a name with `codex` in it
    screen = terminal([program, "demo"], size=(80, 24), env={"TMPDIR": str(tmp_path / "tmp")})
    for text in ("Needs you", "Finished", "Working", "Fix the connection pool"):
        screen.wait_for(text)
    screen.press("r")
    screen.wait_for("The demo opens no agent.")
    screen.press("q")
    screen.wait_for("[exited 0]")
    assert not [*(tmp_path / "tmp").iterdir(), *user_home.glob(".cache/*")]
