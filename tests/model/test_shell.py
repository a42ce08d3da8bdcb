import pytest

from codex_browser.model import ToolCall
from codex_browser.model.shell import count_git_commits, may_edit, only_reads
from tests.support.rollouts import Rollout

LOG = "Running the release\n[main 1a2b3c4] Raise the rate\n 1 file changed\n"


@pytest.mark.parametrize(
    "command",
    [
        "cat ci.log",
        "cd build && tail -n 50 ci.log 2>&1 | grep -E 'main|git commit'",
        "gh run view 7 --log | tee run.txt",
        "docker logs builder",
        "python show_log.py",
        "ssh builder tail ci.log",
        "git log --grep=commit",
        "git -C shop reflog",
        "curl -s https://ci.example/7",
    ],
)
def test_a_printed_log_announces_no_commit(command):
    assert ToolCall("command", command, "ok", output=LOG).commits == []


@pytest.mark.parametrize(
    "command",
    [
        "git add -A && git commit -m 'Fix the log; again'",
        "git commit -m \"$(cat <<'EOF'\nRaise the rate\nEOF\n)\"",
        "git -c user.name=Dev cherry-pick 1234567",
        "./release.sh | tail",
        "./save.sh 'Shorten the log' 2> errors.log",
        "bash -lc 'git commit -am log'",
    ],
)
def test_a_command_that_can_commit_announces_it(command):
    assert ToolCall("command", command, "ok", output=LOG).commits == ["1a2b3c4"]


def test_a_separator_in_quotes_starts_no_program():
    assert only_reads("rg 'a|b' src; ls")
    assert not only_reads("rg 'a|b' src; make")
    assert not only_reads('echo "$(make)"')


def test_each_run_of_git_counts_once():
    assert count_git_commits("git commit -m merge && git status; git pull") == 2


def test_stats_count_no_commit_from_a_printed_log(home_dir, cli):
    Rollout(home_dir).turn("What did the build say?", commands=[("cat ci.log", LOG)])
    assert "commit" not in cli("stats", "--format", "md").stdout.lower()
    Rollout(home_dir).turn("Commit.", commands=[("git commit -am Raise", LOG)])
    assert "1 commit" in cli("stats", "--format", "md").stdout


@pytest.mark.parametrize(
    ("command", "edits"),
    [
        ("pytest -q", False),
        ("cd api && uv run python -m pytest tests/test_cart.py 2>&1 | tail -5", False),
        (".venv/bin/mypy && ruff check . && cargo test", False),
        ("pytest -q && sed -i s/a/b/ cart.py", True),
        ("pytest > report.txt", True),
        ("pytest --snapshot-update", True),
        ("npx jest -u", True),
        ("ruff check --fix", True),
        ("npm run build", True),
    ],
)
def test_a_test_run_edits_nothing_unless_it_is_told_to(command, edits):
    assert may_edit(command) == edits
