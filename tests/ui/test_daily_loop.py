"""Start, review and answer from the screen, with the real Codex and Claude Code in tmux."""

import time
from contextlib import closing

import pytest

from tests.support import mock_anthropic
from tests.support.cli import PROGRAM
from tests.support.mock_model import Reply, message
from tests.support.real_claude import Claude
from tests.support.real_codex import add_file
from tests.ui.test_real_agents import skip_first_run, wait_until


def start(screen, prompt, answer, agent):
    """Start a session, see it finish in its own window, and come back."""
    browser = screen.ask("pane_id")
    screen.press("+")
    screen.wait_for("New session")
    screen.type(prompt)
    if f"● {agent}" not in screen.screen():
        screen.wait_for(prompt)
        screen.press("Tab")
        time.sleep(1)  # the focus shows only as a colour
        screen.press("Right")
        screen.wait_for(f"● {agent}")
    screen.press("Enter")
    wait_until(lambda: screen.ask("pane_id") != browser, screen)
    screen.wait_for(answer)
    pane = screen.ask("pane_id")
    screen.go_to(browser)
    screen.wait_for(f"→ {answer}")  # it is selected
    screen.wait_for(f"◇ {prompt}")
    return pane


def remark(screen, text):
    screen.press("M")
    screen.wait_for("Remark on")
    screen.type(text)
    screen.press("Enter")
    screen.wait_for(f"✎ {text}")


def review_and_send(screen, bird):
    """Remark on the first two lines that the selected session wrote."""
    screen.press("W")
    shown = screen.wait_for("Uncommitted · 2 files")
    assert "herons.py" in shown and "ibises.py" in shown
    screen.wait_for(f"▎1 + {bird} = 7")
    remark(screen, f"Count the {bird} again.")
    screen.press("j")
    remark(screen, f"Name the bank of the {bird}.")
    screen.wait_for("2 remarks")
    screen.press(">")


def has_remarks(request, bird):
    wanted = (f"Count the {bird} again.", f"Name the bank of the {bird}.", f"{bird}.py:1")
    return all(text in request for text in (*wanted, f"{bird} = 7", "bank = None"))


@pytest.mark.slow
@pytest.mark.sandboxed
def test_remarks_on_a_new_sessions_work_reach_its_model(user_home, monkeypatch, request, terminal):
    claude = Claude(user_home, monkeypatch)
    codex = request.getfixturevalue("codex")  # after Claude Code, which makes the repository
    skip_first_run(claude)
    (claude.home / "settings.json").write_text('{"permissions": {"defaultMode": "acceptEdits"}}')
    (claude.home / "projects").mkdir()

    def write_once(request):  # Codex also asks the model for a title, at no set moment
        if "exec_command" not in request.tools():
            return [message("")]
        if (codex.repo / "herons.py").exists():
            return [message("Seven herons.")]
        return add_file("herons.py", "herons = 7\nbank = None\n")(request)

    def codex_requests():
        return [each.text for each in codex.model.requests if "exec_command" in each.tools()]

    codex.model.script(*[Reply(write_once)] * 8)
    ibises = {"file_path": str(codex.repo / "ibises.py"), "content": "ibises = 7\nbank = None\n"}
    claude.model.script.append(mock_anthropic.use("Write", **ibises))
    claude.model.script.append(mock_anthropic.say("Seven ibises."))

    with closing(claude):
        program = [*PROGRAM, "--codex", codex.binary]
        screen = terminal(program, size=(140, 36), cwd=codex.repo, sees_tmux=True)
        screen.wait_for("No sessions yet")
        browser = screen.ask("pane_id")
        codex_pane = start(screen, "Count herons", "Seven herons.", "Codex")
        claude_pane = start(screen, "Count ibises", "Seven ibises.", "Claude Code")

        def answer(bird, pane, requests):
            review_and_send(screen, bird)
            wait_until(lambda: screen.ask("pane_id") == pane, screen)
            screen.wait_for("Pasted text" if pane == claude_pane else "Name the bank")
            sent = len(requests())
            assert not any("Name the bank" in each for each in requests())
            screen.press("Enter")
            wait_until(lambda: len(requests()) > sent, screen)
            assert has_remarks(requests()[sent], bird)
            screen.go_to(browser)
            screen.wait_for("2 remarks", gone=True)

        answer("ibises", claude_pane, lambda: [str(each) for each in claude.model.requests])
        screen.press("Escape", "Escape", "/")
        screen.type("agent:codex\r")
        screen.wait_for("─ Count herons ─")
        answer("herons", codex_pane, codex_requests)

        # A session that is closed is resumed with the message.
        screen.go_to(codex_pane)
        screen.submit("/quit")
        wait_until(lambda: screen.ask("pane_id") != codex_pane, screen)
        screen.go_to(browser)
        screen.press("Y")
        screen.wait_for("Reply to")
        screen.type("Thank you, and count the egrets.\r")
        wait_until(lambda: "count the egrets" in codex_requests()[-1], screen)
        assert has_remarks(codex_requests()[-1], "herons")
