import os
import re
import shlex
import subprocess
import sys

import pytest

from codex_browser import __version__
from codex_browser.cli.arguments import EXAMPLES
from codex_browser.cli.parser import MODULES, build_parser, parse
from tests.support.cli import PROGRAM, run_process
from tests.support.rollouts import Rollout

SUMMARY = {
    "id", "title", "name", "cwd", "repo", "branch", "model", "source", "created_at", "updated_at",
    "archived", "live", "forked_from", "parent", "turn_count", "compactions", "context_left",
    "bytes", "files", "skipped_lines",
}  # fmt: skip
NASTY = "[/red] \x1b]52;c;aGk=\x07 \x1b[2J \x9b31m \x1bc \u202e"


def test_the_json_has_the_promised_fields(cli, home_dir):
    rollout = Rollout(home_dir).turn("heron", commands=[("ls", "a\n", 2)], tokens=131_000)
    (listed,) = cli("list", "--json").json
    assert listed.keys() >= SUMMARY
    assert (listed["created_at"], listed["context_left"]) == ("2026-03-02T09:00:00.000Z", 52)
    shown = cli("show", rollout.id, "--json").json
    assert shown.items() >= listed.items() and shown["goal"] is None
    assert shown["context"] == [{"turn": 1, "tokens": 131_000, "window": 258_400, "left": 52}]
    turn = {"number": 1, "id": rollout.turn_id, "prompt": "heron", "answer": "Done."}
    turn |= {"status": "completed", "inherited": False, "undone": False}
    assert shown["turns"][0].items() >= turn.items()
    command = {"command": "ls", "exit_code": 2, "output": "a\n"}
    assert shown["turns"][0]["commands"][0].items() >= command.items()
    (result,) = cli("search", "--json", "--", "heron").json
    assert result.items() >= listed.items()
    assert result["hits"] == [{"turn": 1, "kind": "prompt", "snippet": "heron"}]
    assert cli("index", "--rebuild", "--json").json["sessions"] == 1


def test_list_is_newest_first_and_counts_what_it_hides(cli, recording):
    home = recording("0.177.3").home
    usual, everything = (cli("list", "--json", *more, home=home).json for more in ([], ["--all"]))
    assert usual == [s for s in everything if not s["archived"] and s["source"] != "subagent"]
    assert everything == sorted(everything, key=lambda s: s["updated_at"], reverse=True)
    assert cli("list", "--json", "--limit", 2, home=home).json == usual[:2]
    assert f"{len(everything) - len(usual)} more" in cli("list", home=home).stderr


def test_a_session_is_named_by_id_prefix_suffix_or_name(cli, home_dir):
    first = Rollout(home_dir, "019cadc7-7a80-7123-8456-0123456789ab").turn("one").rename("Heron")
    second = Rollout(home_dir, "019cadc7-7a80-7999-8456-ba9876543210").turn("two")
    for reference in (first.id.upper(), first.id[:17], first.id[-4:], "heron"):
        assert cli("show", reference, "--json").json["id"] == first.id
    ambiguous = cli("show", "019cadc7", check=False)
    assert ambiguous.returncode == 1
    assert first.id in ambiguous.stderr and second.id in ambiguous.stderr
    absent = cli("show", "nothing", check=False).stderr
    assert "No session has the id or name “nothing”. `list` and `recall` show ids." in absent


def test_an_empty_or_missing_home_says_where_it_looked(cli, tmp_path):
    result = cli("--home", tmp_path / "none", "list", "--json")
    assert result.json == []
    assert str(tmp_path / "none") in result.stderr and "demo" in result.stderr
    assert not (tmp_path / "none").exists()


def test_homes_are_kept_apart(cli, tmp_path):
    Rollout(tmp_path / "a/.codex").turn("heron")
    Rollout(tmp_path / "b/.codex").turn("ibis")
    assert cli("search", "heron", "--json", "--home", tmp_path / "a/.codex").json
    miss = cli("search", "heron", "--json", home=tmp_path / "b/.codex")
    assert miss.json == [] and "No match in 1 session" in miss.stderr


@pytest.mark.parametrize(
    "words", [["lst"], ["list", "--limit", "-1"], ["show"], ["search"], ["rewind", "x"], []]
)
def test_wrong_usage_exits_with_2(cli, words):
    result = cli(*words, check=False)
    assert (result.returncode, result.stdout) == (2, "")


@pytest.mark.parametrize(
    "words", ["list", "show ID --output", "search heron", "journal ID", "usage"]
)
def test_control_codes_do_not_reach_the_terminal(cli, home_dir, words):
    rollout = Rollout(home_dir, cwd=f"/p/{NASTY}", branch=NASTY).rename(f"heron {NASTY}")
    rollout.turn(f"heron {NASTY}", NASTY, [(NASTY, NASTY, 1)], {NASTY: NASTY})
    words = words.replace("ID", rollout.id).split()
    printed = cli(*words).stdout
    assert "[/red]" in printed
    assert not set(printed) & set("\x1b\x07\x9b\u202e")
    assert not set(cli(*words, "--json").stdout) & set("\x1b\x07\x9b")


@pytest.mark.slow
def test_a_closed_pipe_is_quiet(home_dir):
    rollout = Rollout(home_dir).turn("x", answer="line\n" * 100_000)
    script = ["bash", "-o", "pipefail", "-c", '"$@" | head -1', "bash", *PROGRAM]
    done = subprocess.run([*script, "show", rollout.id], capture_output=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"x\n", b"")


def test_a_command_with_verbs_has_a_default_one():
    assert parse(["handoff", "abc"]).command == "handoff write"
    assert parse(["--home", "list", "handoff", "--json", "check", "f"]).command == "handoff check"
    assert parse(["hooks", "--json"]).command == "hooks status"


def test_help_names_every_command_and_the_version_prints(cli):
    printed = cli("--help").stdout
    names = [name for names in MODULES.values() for name in names]
    assert sorted(re.findall(r"(?m)^    ([a-z]+)  ", printed)) == sorted(names)
    assert max(map(len, printed.splitlines())) <= 80
    assert sorted(build_parser()[1].parsers) == sorted(names)
    assert cli("--version").stdout == f"codex-browser {__version__}\n"


@pytest.mark.parametrize("command", EXAMPLES)
def test_the_examples_are_commands_and_show_in_their_help(command):
    printed = build_parser()[1].parsers[command].format_help()
    for words, _ in EXAMPLES[command]:
        assert parse(shlex.split(words)).command.split()[0] == command
        assert words in printed


def test_a_mistyped_command_is_corrected(capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["serch", "pool"])
    assert "Did you mean search?" in capsys.readouterr().err


def test_bash_completes_commands_and_flags(cli):
    script = cli("completion", "bash").stdout
    function = script.split("complete ")[-1].split("-F ")[1].split()[0]
    ask = 'COMP_WORDS=(codex-browser "$@"); COMP_CWORD=$#; {}; echo "${{COMPREPLY[@]}}"'

    def complete(*words):
        argv = ["bash", "-c", f"{script}\n{ask.format(function)}", "bash", *words]
        return subprocess.run(argv, capture_output=True, text=True).stdout.split()

    assert complete("rew") == ["rewind"]
    assert complete("delete", "--for") == ["--forever"]
    assert all("rewind" in cli("completion", shell).stdout for shell in ("zsh", "fish"))


@pytest.mark.slow
def test_a_search_loads_no_heavy_library(cli, home_dir):
    Rollout(home_dir).turn("heron")
    cli("index")
    imports = run_process("search", "heron", env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "sqlite3" in loaded
    assert not loaded & {"textual", "rich", "git", "yaml", "rapidfuzz", "multiprocessing"}


@pytest.mark.slow
def test_everything_imports_without_git():
    code = """
import importlib, pkgutil, codex_browser
for module in pkgutil.walk_packages(codex_browser.__path__, "codex_browser."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""
    assert (
        subprocess.run([sys.executable, "-c", code], env=os.environ | {"PATH": ""}).returncode == 0
    )


def test_commands_for_one_home_do_not_promise_all(cli, user_home, home_dir):
    (user_home / ".claude/projects").mkdir(parents=True)
    refused = cli("hooks", "install", "state", "--agent", "all", check=False)
    assert refused.returncode == 2 and "`setup` covers every agent" in refused.stderr
    assert not (home_dir / "hooks.json").exists()

    for words in ([], ["--agent", "all"]):
        said = cli("memories", *words).stderr
        assert f"Left out: Claude Code in {user_home / '.claude'}. --agent NAME" in said
