"""The screen beside the real Codex and Claude Code, each in a window of one tmux."""

import json
import os
import signal
import time
from contextlib import closing

import pytest

from tests.support import mock_anthropic
from tests.support.cli import PROGRAM, run_here
from tests.support.mock_model import Reply, message
from tests.support.real_claude import Claude
from tests.support.real_codex import tool


def wait_until(holds, screen):
    deadline = time.monotonic() + 30
    while not holds():
        assert time.monotonic() < deadline, screen.screen()
        time.sleep(0.03)


def skip_first_run(claude):
    (claude.home / "settings.json").write_text('{"permissions": {"defaultMode": "default"}}')
    answers = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,
        "customApiKeyResponses": {"approved": ["made-up"]},
        "projects": {str(claude.repo): {"hasTrustDialogAccepted": True}},
    }
    (claude.home.parent / ".claude.json").write_text(json.dumps(answers))


def trust_hooks(codex):
    with open(codex.home / "config.toml", "a") as config:
        for hook in codex.call("hooks/list", cwds=[str(codex.repo)])["data"][0]["hooks"]:
            config.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


@pytest.mark.sandboxed
def test_each_state_shows_and_r_goes_to_the_pane(user_home, monkeypatch, request, terminal):
    claude = Claude(user_home, monkeypatch)
    codex = request.getfixturevalue("codex")  # after Claude Code, which makes the repository
    skip_first_run(claude)
    (claude.home / "projects").mkdir()
    run_here("hooks", "install", "state", "--yes")
    trust_hooks(codex)
    gate = "until [ -e {0} ]; do sleep 0.1; done; rm {0}".format
    asking = tool(
        "exec_command", cmd=gate("one"), login=False, yield_time_ms=30_000,
        sandbox_permissions="require_escalated", justification="May I?",
    )  # fmt: skip

    def ask_once(request):  # Codex also asks the model for a title, at no set moment
        is_first = "exec_command" in request.tools() and "May I?" not in str(request.body)
        return asking(request) if is_first else [message("Seven herons.")]

    codex.model.script(*[Reply(ask_once)] * 4)
    claude.model.script.append(mock_anthropic.use("Bash", command=gate("two")))

    with closing(claude):
        screen = terminal([*PROGRAM, "--codex", codex.binary], size=(140, 30), sees_tmux=True)
        screen.wait_for("No sessions yet")
        browser = screen.ask("pane_id")
        agents = {
            "one": [codex.binary, "-a", "on-request", "-s", "read-only", "Count the herons."],
            "two": ["claude", "Count the ibises."],
        }
        for count, (marker, argv) in enumerate(agents.items(), 1):
            pane = screen.new_window(argv, codex.repo)
            pid = int(screen.ask("pane_pid"))
            screen.wait_for("1. Yes")
            assert screen.ask("pane_id") == pane
            screen.go_to(browser)
            assert "approve?" not in screen.wait_for(f"  until [ -e {marker}")
            assert screen.ask("pane_title") == f"({count}) codex-browser"
            screen.press("g")  # approvals lead
            screen.wait_for("◆ needs approval")
            screen.press("r")
            wait_until(lambda pane=pane: screen.ask("pane_id") == pane, screen)
            screen.press("Enter")
            screen.go_to(browser)
            assert "Working" in screen.wait_for(f"runs until [ -e {marker}")
            screen.go_to(pane)
            (codex.repo / marker).touch()
            wait_until(lambda: screen.ask("window_bell_flag", browser) == "1", screen)
            screen.go_to(browser)
            assert "Finished" in screen.wait_for("Working", gone=True)
        waiting = run_here("search", "--agent", "all", "is:waiting", "--json").json
        assert [session["state"] for session in waiting] == ["idle", "idle"]

        os.kill(pid, signal.SIGKILL)
        screen.wait_for("Earlier")
        assert screen.ask("pane_title") == "(1) codex-browser"
