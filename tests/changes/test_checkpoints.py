"""Hooks, checkpoints, rewinds and forks, with the real Codex."""

import json
import os
import subprocess
import sys

import pytest

from codex_browser.changes.checkpoints import read_checkpoints
from codex_browser.changes.git import open_repository
from codex_browser.changes.snapshots import MAX_FILE_BYTES
from tests.support.cli import run_here, run_process
from tests.support.git import contents, git, make_repo
from tests.support.real_codex import FIX_CART, add_file, patch, run

pytestmark = pytest.mark.slow

THEIRS = {"type": "command", "command": "echo theirs"}


@pytest.fixture
def hooked(codex, cli):
    cli("hooks", "install")
    codex.trust_hooks()
    return codex


@pytest.fixture
def fire(home_dir):
    def send(repo, event="Stop", turn="t1", session="s1"):
        facts = {"hook_event_name": event, "cwd": str(repo), "session_id": session, "turn_id": turn}
        return run_process("hook", "checkpoint", home_dir, input=json.dumps(facts))

    return send


def test_a_shell_edit_in_a_dirty_repository_is_exact_and_can_be_rewound(hooked, cli, tmp_path):
    repo = hooked.repo
    (repo / "README.md").write_bytes(b"# Shop\r\nUncommitted, with no final newline")
    (repo / "scratch.bin").write_bytes(bytes(range(256)))
    (repo / "run.sh").write_text("#!/bin/sh\n")
    (repo / "run.sh").chmod(0o755)
    at_start = contents(repo)
    thread = hooked.start()
    thread.turn("Fix the cart.", patch(FIX_CART), answer="The cart is fixed.")
    after_first = contents(repo)
    thread.turn("Use euros.", run("sed -i s/USD/EUR/ settings.ini && echo new > notes.txt"))
    thread.close()
    rollout, at_end = next(hooked.home.rglob("rollout-*")), contents(repo)
    original = rollout.read_bytes()

    turns = cli("changes", thread.id, "--json").json["turns"]
    assert [turn["exact"] for turn in turns] == [True, True]
    assert [[(file["status"], file["path"]) for file in turn["files"]] for turn in turns] == [
        [("M", "cart.py")],
        [("A", "notes.txt"), ("M", "settings.ini")],
    ]
    reviewed = cli("review", "--repo", repo, "--json").json["files"]
    assert {f["path"]: [(by["turn"], by["exact"]) for by in f["by"]] for f in reviewed} == {
        "cart.py": [(1, True)], "notes.txt": [(2, True)], "settings.ini": [(2, True)],
        "README.md": [], "run.sh": [], "scratch.bin": [],
    }  # fmt: skip

    def rewind(turn):
        to = tmp_path / f"turn-{turn}"
        return cli(
            "--codex", hooked.binary, "rewind", thread.id, "--turn", turn, "--to", to, "--json"
        ).json

    made = rewind(1)
    assert made["exact"] and made["left_behind"] == ["notes.txt", "settings.ini"]
    assert contents(tmp_path / "turn-1") == after_first
    assert rewind(0)["fork"] is None
    assert contents(tmp_path / "turn-0") == at_start
    assert (contents(repo), rollout.read_bytes()) == (at_end, original)

    assert cli("show", made["fork"], "--json").json["cwd"] == made["worktree"]
    hooked.resume(made["fork"]).turn("Use pounds.")
    told = hooked.model.requests[-1].text
    assert "The cart is fixed." in told and "Use pounds." in told
    assert "Use euros." not in told


def test_commits_and_the_persons_edits_between_turns_are_told_apart(hooked, cli):
    thread = hooked.start()
    thread.turn("Commit.", add_file("a.txt", "a"), run("git add -A && git commit -qm Add"))
    committed = hooked.git("rev-parse", "HEAD")
    (hooked.repo / "mine.txt").write_text("by hand\n")
    thread.turn("Binary.", run("printf '\\0\\1' > logo.bin && git mv a.txt b.txt && rm README.md"))
    shown = cli("changes", thread.id, "--json").json
    assert [turn["commits"] for turn in shown["turns"]] == [[committed], []]
    assert [file["path"] for file in shown["between_turns"][0]["files"]] == ["mine.txt"]
    assert [(f["status"], f["path"], f["binary"]) for f in shown["turns"][1]["files"]] == [
        ("D", "README.md", False),
        ("R", "b.txt", False),
        ("A", "logo.bin", True),
    ]
    assert "mine.txt" not in [file["path"] for file in shown["net"]]
    undo = cli("changes", thread.id, "--turn", 2, "--reverse").stdout.encode()
    subprocess.run(["git", "apply"], cwd=hooked.repo, input=undo, check=True)
    assert sorted(contents(hooked.repo)) == [
        "README.md", "a.txt", "cart.py", "mine.txt", "settings.ini",
    ]  # fmt: skip


def test_an_interrupted_turn_and_a_failed_one_are_exact_too(hooked, cli):
    thread = hooked.start()
    thread.interrupted_turn("Go wrong.", "echo oops > oops.txt", hooked.repo / "oops.txt")
    thread.turn("Stop that.")
    thread.turn("Fail.", run("echo half > half.txt"), error="The model is overloaded.")
    shown = cli("changes", thread.id, "--json").json
    assert [(t["exact"], len(t["files"])) for t in shown["turns"]] == [
        (True, 1),
        (True, 0),
        (True, 1),
    ]
    (cause,) = run_here("why", hooked.repo / "half.txt:1", "--json").json
    assert (cause["turn"], cause["role"], cause["exact"]) == (3, "wrote", True)
    assert [each["id"] for each in run_here("search", "file:oops.txt", "--json").json] == [
        thread.id
    ]
    assert shown["between_turns"] == []
    listed = hooked.call("hooks/list", cwds=[str(hooked.repo)])["data"][0]
    assert listed["warnings"] == listed["errors"] == []


@pytest.mark.parametrize("mode", ["paginated", "legacy"])
def test_a_fork_from_a_turn_ends_with_that_turn(codex, cli, mode, tmp_path):
    thread = codex.start(historyMode=mode)
    for word in ("alpha", "beta", "gamma"):
        thread.turn(f"Say {word}.")
    options = "--turn", 2, "-C", tmp_path, "--no-launch", "--json"
    fork = cli("--codex", codex.binary, "fork", thread.id, *options)
    assert (fork.json["forked_from"], fork.json["turn_count"]) == (thread.id, 2)
    assert fork.json["cwd"] == str(tmp_path)
    codex.resume(fork.json["id"]).turn("Go on.")
    told = codex.model.requests[-1].text
    assert "Say beta." in told and "Say gamma." not in told


def test_a_codex_that_would_ignore_the_turn_is_refused(codex, cli, tmp_path):
    thread = codex.start()
    thread.turn("One.")
    thread.turn("Two.")
    thread.close()
    # The real Codex behind a filter that drops the parameter, as 0.98 does by not knowing it.
    old = tmp_path / "old-codex"
    drop = (
        "import json, sys\nfor line in sys.stdin:\n"
        "    m = json.loads(line); m.get('params', {}).pop('lastTurnId', 0)\n"
        "    print(json.dumps(m), flush=True)"
    )
    old.write_text(f'#!/bin/sh\n{sys.executable} -c "{drop}" | {codex.binary} "$@"\n')
    old.chmod(0o755)
    done = cli("--codex", old, "fork", thread.id, "--turn", 1, "--no-launch", check=False)
    assert (done.returncode, "too old to fork from a turn" in done.stderr) == (1, True)
    assert codex.listed() == [thread.id]


def test_a_checkpoint_leaves_head_the_index_and_the_stash_alone(fire, tmp_path):
    repo = make_repo(tmp_path / "repo", {".gitignore": "*.log\n", "a.txt": "a\n", "b.txt": "b\n"})
    (repo / "a.txt").write_text("stashed\n")
    git(repo, "stash")
    (repo / "a.txt").write_text("staged\n")
    git(repo, "add", "a.txt")
    (repo / "a.txt").write_text("on disk\n")
    (repo / "b.txt").unlink()
    (repo / "ignored.log").write_text("x")
    (repo / "новый.txt").write_text("x")
    (repo / "large.bin").write_bytes(bytes(MAX_FILE_BYTES + 1))

    def state():
        return (repo / ".git/index").read_bytes(), git(repo, "log", "--all", "--format=%H %D")

    before = state()
    assert fire(repo).stdout == ""
    (taken,) = read_checkpoints(open_repository(str(repo)))
    names = git(repo, "ls-tree", "-z", "--name-only", taken.tree).split("\0")[:-1]
    assert (names, list(taken.skipped)) == ([".gitignore", "a.txt", "новый.txt"], ["large.bin"])
    assert git(repo, "show", f"{taken.tree}:a.txt") == "on disk"
    assert state() == before
    git(repo, "gc", "--prune=now", "--quiet")
    git(repo, "fsck", "--strict")
    assert git(repo, "show", f"{taken.tree}:a.txt") == "on disk"


def test_a_checkpoint_of_format_1_is_read(tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "a\n"})
    tree, head = git(repo, "rev-parse", "HEAD^{tree}", "HEAD").split()
    message = f'{{"format": 1, "head": "{head}", "skipped": ["big.iso"]}}'
    git(repo, "tag", "-m", message, "checkpoint", tree)
    git(repo, "update-ref", "refs/codex-browser/s1/t1/end", "checkpoint")
    (found,) = read_checkpoints(open_repository(str(repo)))
    assert (found.session, found.turn, found.edge) == ("s1", "t1", "end")
    assert (found.tree, found.head, list(found.skipped)) == (tree, head, ["big.iso"])


@pytest.mark.parametrize("sent", ["", "not JSON", "[]", '{"cwd": "/nowhere"}'])
@pytest.mark.parametrize("name", ["checkpoint", "journal", "lease", "unheard-of"])
def test_a_hook_never_fails_a_turn(home_dir, name, sent):
    done = run_process("hook", name, home_dir, input=sent)
    assert (done.stdout, done.stderr) == ("", "")


def test_a_hook_is_silent_outside_a_repository_and_reports_other_trouble_later(fire, cli, tmp_path):
    fire(tmp_path)
    assert cli("hooks", "--json").json["last_error"] is None
    fire(make_repo(tmp_path / "repo", {}), turn="../../heads/main")
    assert "is not an id" in cli("hooks", "status").stdout


def test_installing_keeps_the_persons_hooks_and_leaves_trust_to_codex(codex, cli):
    path = codex.home / "hooks.json"
    original = {"hooks": {"Stop": [{"hooks": [THEIRS]}], "SessionEnd": [{"hooks": [THEIRS]}]}}
    path.write_text(json.dumps(original))
    codex.trust_hooks()
    config = (codex.home / "config.toml").read_text()

    def status():
        return cli("--codex", codex.binary, "hooks", "status", "--json").json["hooks"]

    assert "codex_browser hook checkpoint" in cli("hooks", "install", "--dry-run").stdout
    assert json.loads(path.read_text()) == original
    cli("hooks", "install")
    assert not cli("hooks", "install", "--json").json["changed"]
    trust = {(hook["command"] == "echo theirs", hook["trustStatus"]) for hook in codex.hooks()}
    assert trust == {(True, "trusted"), (False, "untrusted")}
    assert (codex.home / "config.toml").read_text() == config
    assert (status()["checkpoint"]["trusted"], status()["journal"]["installed"]) == (False, False)
    codex.trust_hooks()
    assert status()["checkpoint"]["trusted"]
    cli("hooks", "uninstall")
    assert json.loads(path.read_text()) == original


@pytest.mark.parametrize("text", ["{broken", '{"hooks": {"Stop": 3}}', "[]"])
def test_a_hooks_file_that_cannot_be_understood_is_left_alone(cli, home_dir, text):
    (home_dir / "hooks.json").write_text(text)
    done = cli("hooks", "install", check=False)
    assert (done.returncode, "left alone" in done.stderr) == (1, True)
    assert (home_dir / "hooks.json").read_text() == text


def test_only_old_checkpoints_are_pruned(fire, cli, tmp_path):
    repo = make_repo(tmp_path / "repo", {"a.txt": "a\n"})
    fire(repo)
    long_ago = os.environ | {"GIT_COMMITTER_DATE": "2020-01-01T00:00:00Z"}
    message = '{"format": 1, "head": null, "skipped": []}'
    subprocess.run(
        ["git", "tag", "-m", message, "old", "HEAD:"], cwd=repo, env=long_ago, check=True
    )
    git(repo, "update-ref", "refs/codex-browser/s0/t0/end", "old")
    assert cli("hooks", "prune", "--repo", repo, check=False).returncode == 2
    assert cli("hooks", "prune", "--repo", repo, "--yes", "--json").json["checkpoints"] == 1
    assert [each.session for each in read_checkpoints(open_repository(str(repo)))] == ["s1"]
