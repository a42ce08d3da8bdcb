"""What is a check, and what its exit status says."""

import json

import pytest

from codex_browser.model import ToolCall
from codex_browser.model.checks import is_check, result_of, status_of
from codex_browser.model.wording import call_mark
from tests.support.library import indexed, transcript_of
from tests.support.rollouts import Rollout


def ran(command, exit_code, output=""):
    status = "failed" if exit_code else "ok"
    return ToolCall("command", command, status, output=output, exit_code=exit_code)


@pytest.mark.parametrize(
    ("command", "exit_code", "result"),
    [
        ("pytest -q", 0, "passed"),
        ("pytest -q", 1, "failed"),
        ("python -B test_cart.py", 1, "failed"),
        ("pytest -q", None, "unknown"),
        ("pytest -q", -1, "unknown"),
        ("cd api && .venv/bin/pytest -k 'a|b;c' > log 2>&1", 0, "passed"),
        ("ruff check . &&\n  pytest \\\n  -q  # all; of them\n", 0, "passed"),
        ("git status; cat list | python -m pytest", 1, "failed"),
        ("docker exec web sh -c 'cd /app && pytest'", 0, "passed"),
        ("docker exec web sh -c 'pytest | tail'", 0, "unknown"),
        ("pytest 2>&1 | tail -5", 0, "unknown"),
        ("pytest | grep FAILED", 1, "unknown"),
        ("set -o pipefail; pytest | tail -5", 0, "passed"),
        ("pytest || true", 0, "unknown"),
        ("pytest; echo done", 0, "unknown"),
        ("npm test &", 0, "unknown"),
        ("mypy .\npytest", 0, "unknown"),
        ("mypy .\npytest", 1, "failed"),
        ("set -eu\nmypy .\npytest", 0, "passed"),
        ("pytest > log && grep passed log", 1, "failed"),
    ],
)
def test_a_check_passes_only_by_its_own_exit_code(command, exit_code, result):
    assert is_check(ran(command, exit_code))
    assert result_of(ran(command, exit_code)) == result


@pytest.mark.parametrize(
    "command",
    ["rg 'mypy|pytest' .", 'git commit -m "Tidy; pytest passes"', "cat > ci.sh <<'E'\npytest\nE"],
)
def test_naming_a_check_is_not_running_it(command):
    assert not is_check(ran(command, 0))


@pytest.mark.parametrize(
    ("command", "exit_code", "output", "status"),
    [
        ("rg -n 'a|b' src", 1, "", "ok"),
        ("cd src && LC_ALL=C /bin/grep -r heron .", 1, "", "ok"),
        ("ls; git log | grep -c heron", 1, "README\n0\n", "ok"),
        ("git grep heron", 1, "", "ok"),
        ("rg '(' src", 2, "regex parse error", "failed"),
        ("cd gone && rg heron", 1, "cd: gone: No such file or directory", "failed"),
        ("rg heron; false", 1, "", "failed"),
        ("python grep.py", 1, "", "failed"),
    ],
)
def test_a_search_that_finds_nothing_has_not_failed(command, exit_code, output, status):
    call = ran(command, exit_code, output)
    assert (status_of(call), call_mark(call)) == (status, "$" if status == "ok" else "✗")


def test_an_empty_search_is_not_counted_as_a_failure(home_dir):
    rollout = Rollout(home_dir).turn("Look.", commands=[("rg heron", "", 1), ("false", "", 1)])
    (turn,) = transcript_of(indexed(), rollout.id).turns
    assert [(passage.calls, passage.failures) for passage in turn.passages] == [(2, 1)]


@pytest.mark.parametrize(("command", "failures"), [("rg heron", 0), ("false", 1)])
def test_nor_does_it_fail_the_script_that_ran_it(home_dir, command, failures):
    rollout = Rollout(home_dir).turn("Look.", answer=None)
    script = f'for (const cmd of ["ls", "{command}"]) text(await tools.exec_command({{cmd}}));'
    results = [json.dumps({"chunk_id": "a", "exit_code": code, "output": ""}) for code in (0, 1)]
    texts = ["Script completed\nWall time 0.1 seconds\nOutput:\n", *results]
    output = [{"type": "input_text", "text": text} for text in texts]
    rollout.response("custom_tool_call", name="exec", input=script, call_id="script")
    rollout.response("custom_tool_call_output", call_id="script", output=output)
    (turn,) = transcript_of(indexed(), rollout.id).turns
    assert [(passage.calls, passage.failures) for passage in turn.passages] == [(1, failures)]


def test_a_declined_or_unrecorded_check_is_not_reported_as_passed(home_dir, cli):
    rollout = Rollout(home_dir).turn("Test.", answer=None, commands=[("mypy .", "", 0)])
    for command, output in (("pytest", "exec command rejected by user"), ("tox", "Starting")):
        arguments = f'{{"command": "{command}"}}'
        rollout.response(
            "function_call", name="shell_command", arguments=arguments, call_id=command
        )
        rollout.response("function_call_output", call_id=command, output=output)
    results = ["passed", "not run", "unknown"]
    assert [c["result"] for c in cli("journal", rollout.id, "--json").json["checks"]] == results
    (turn,) = cli("show", rollout.id, "--json").json["turns"]
    assert [command["result"] for command in turn["commands"]] == results
    assert cli("handoff", rollout.id, "--json").json["facts"] == [
        "`tox` had an unknown result in turn 1",
        "`pytest` was not run in turn 1",
        "`mypy .` passed in turn 1",
    ]
