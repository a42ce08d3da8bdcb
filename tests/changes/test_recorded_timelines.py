"""Timelines and rewinds of real recorded sessions, against what git said at the time."""

import codecs
import subprocess

import pytest

from codex_browser.changes.rewind import rewind
from codex_browser.changes.timeline import open_timeline
from tests.support.cli import run_process
from tests.support.git import contents, git, working_tree
from tests.support.library import indexed, transcript_of
from tests.support.recordings import VERSIONS

pytestmark = pytest.mark.slow

TIMED_VERSIONS = VERSIONS[1:]


def unquoted(name):
    return codecs.escape_decode(name[1:-1])[0].decode() if name.startswith('"') else name


def statuses(files):
    """As the truth has them: a move is a delete and an add."""
    found = {}
    for file in files:
        found |= {file.old_path: "D", file.path: "A"} if file.old_path else {file.path: file.status}
    return found


def prompted(timeline):
    return [s for s in timeline.turns if s.turn.passages[0].prompted and not s.turn.undone]


@pytest.mark.parametrize("version", TIMED_VERSIONS)
def test_each_editing_turn_has_its_files_and_commits_and_can_be_rewound_to(
    version, recording, tmp_path
):
    recorded, repo = recording(version), tmp_path / "shop"
    git(tmp_path, "clone", recorded.bundle, repo)  # a plain clone has no refs/truth
    library, checked = indexed(recorded.home), 0
    for truth in recorded.sessions:
        turns = [turn for turn in truth["turns"] if turn["prompt"]]
        if truth["parent"] or not any(turn.get("files_changed") for turn in turns):
            continue
        transcript = transcript_of(library, truth["id"])
        with open_timeline(library, transcript, str(repo)) as timeline:
            for step, turn in zip(prompted(timeline), turns, strict=True):
                where = f"{truth['label']}, turn {step.turn.number}"
                changed = {unquoted(k): v for k, v in turn.get("files_changed", {}).items()}
                assert statuses(step.files) == changed, where
                assert [commit.sha for commit in step.commits] == turn.get("commits", []), where
                assert not step.exact
                if changed:
                    target = tmp_path / f"{truth['label']}-{step.turn.number}"
                    rewind(transcript.session, timeline, step.turn.number, str(target))
                    assert working_tree(target) == turn["tree_after"], where
                    checked += 1
    assert checked >= 3


@pytest.fixture
def coding(recording, tmp_path, cli, monkeypatch):
    """Runs a command on the latest recording's coding session, with its repository moved."""
    recorded = recording("0.177.3")
    repo = recorded.clone_repo(tmp_path / "moved shop")
    monkeypatch.setenv("CODEX_HOME", str(recorded.home))

    def run(command, *args, repo=repo, runner=cli, **options):
        where = ["--repo", repo] if repo else []
        return runner(command, recorded.id("coding"), *where, *args, **options)

    run.repo, run.truth = repo, recorded.truth("coding")
    return run


def test_the_json_names_moves_and_keeps_the_persons_commit_apart(coding):
    shown = coding("changes", "--json").json
    files = {file["path"]: file for file in shown["turns"][1]["files"]}
    assert (files["money.py"]["status"], files["money.py"]["old_path"]) == ("R", "util.py")
    assert "-currency = USD\n+currency = EUR" in files["settings.ini"]["diff"]
    assert files["docs/налоги 税.md"]["status"] == "A"
    theirs = coding.truth["git"]["commit_by_user_between_turns"]
    assert [step["commits"] for step in shown["between_turns"]] == [[theirs]]
    assert all(theirs not in turn["commits"] for turn in shown["turns"])


def test_a_failed_patch_is_marked_and_not_counted(coding):
    first = coding("changes", "--json").json["turns"][0]
    assert [file["path"] for file in first["failed"]] == ["cart.py"]
    assert [(file["added"], file["removed"]) for file in first["files"]] == [(1, 1)]


def test_a_patch_applies_forward_and_in_reverse(coding):
    def apply(*flags):
        patch = coding("changes", "--turns", "1-2", *flags).stdout.encode()
        subprocess.run(["git", "-C", coding.repo, "apply"], input=patch, check=True)
        return working_tree(coding.repo)

    start = working_tree(coding.repo)
    assert apply("--patch") == coding.truth["turns"][1]["tree_after"]
    assert apply("--reverse") == start


def test_turn_0_is_the_state_before_and_the_checkout_is_untouched(coding, tmp_path):
    (coding.repo / "cart.py").write_text("work in progress\n")
    git(coding.repo, "add", "cart.py")
    before = contents(coding.repo), (coding.repo / ".git/index").read_bytes()
    made = coding("rewind", "--turn", 0, "--to", tmp_path / "back", "--json").json
    assert (made["fork"], made["exact"]) == (None, False)
    assert working_tree(made["worktree"]) == coding.truth["turns"][0]["tree_before"]
    assert git(made["worktree"], "branch", "--show-current") == made["branch"]
    assert (contents(coding.repo), (coding.repo / ".git/index").read_bytes()) == before
    assert git(coding.repo, "branch", "--show-current") == "main"


@pytest.mark.parametrize(
    ("program", "said"),
    # The first is refused at once. The second fails to fork once the worktree is made.
    [("codex", "Codex was not found"), ("false", "app-server (0.98 or newer is needed) stopped")],
)
def test_a_rewind_that_fails_leaves_nothing(coding, tmp_path, program, said):
    before = git(coding.repo, "for-each-ref"), git(coding.repo, "worktree", "list")
    to = tmp_path / "new" / "back"
    failed = coding("rewind", "--turn", 2, "--to", to, "--codex", program, check=False)
    assert failed.returncode == 1
    assert said in failed.stderr
    assert not (tmp_path / "new").exists()
    assert (git(coding.repo, "for-each-ref"), git(coding.repo, "worktree", "list")) == before


def test_a_rewind_refuses_a_directory_in_use_and_a_turn_that_is_not_there(coding, tmp_path):
    taken = coding("rewind", "--turn", 1, "--to", coding.repo, "--no-fork", check=False)
    assert "already exists" in taken.stderr
    assert (coding.repo / "cart.py").exists()
    beyond = coding("rewind", "--turn", 9, "--to", tmp_path / "back", "--no-fork", check=False)
    assert beyond.returncode and "4" in beyond.stderr


@pytest.mark.parametrize(
    ("trouble", "reason"),
    [
        ("gone", "There is no directory"),
        ("no repository", "not in a git repository"),
        ("shallow", "a shallow clone"),
        ("rebased", "was rebased"),
        ("no git", "Git is not installed"),
    ],
)
def test_without_its_history_the_recorded_patches_show_with_the_reason(
    coding, tmp_path, trouble, reason
):
    other, options = tmp_path / "other", {}
    if trouble == "shallow":
        git(tmp_path, "clone", "--depth=1", "--branch=coding", f"file://{coding.repo}", other)
    elif trouble != "gone":
        other.mkdir()
    if trouble == "rebased":
        git(other, "init")
    if trouble == "no git":
        other, options = coding.repo, {"runner": run_process, "env": {"PATH": tmp_path}}
    done = coding("changes", "--json", repo=other, **options)
    assert reason in done.json["limitation"]
    assert reason in done.stderr
    assert [[file["path"] for file in turn["files"]] for turn in done.json["turns"][:2]] == [
        ["cart.py"],
        ["docs/налоги 税.md", "legacy.py", "money.py"],
    ]
    to = tmp_path / "back"
    refused = coding("rewind", "--turn", 1, "--to", to, repo=other, check=False, **options)
    assert (refused.returncode, reason in refused.stderr, to.exists()) == (1, True, False)


def test_edits_of_subagents_and_of_undone_turns_are_labelled(recording, tmp_path, cli):
    recorded = recording("0.177.3")
    repo = recorded.clone_repo(tmp_path / "shop")

    def turns(label):
        shown = cli("changes", recorded.id(label), "--repo", repo, "--json", home=recorded.home)
        return [turn for turn in shown.json["turns"] if turn["files"]]

    assert "fix" in turns("subagents")[0]["files"][0]["subagent"]
    assert [turn["undone"] for turn in turns("undo")] == [True]


def test_nothing_that_a_repository_configures_is_run(coding, tmp_path, home_dir):
    marker, script = tmp_path / "ran", tmp_path / "marker.sh"
    script.write_text(f'#!/bin/sh\necho "$0 $@" >> "{marker}"\ncat\n')
    script.chmod(0o755)
    for key in (
        "core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "filter.x.smudge",
        "gpg.program", "core.pager",
    ):  # fmt: skip
        git(coding.repo, "config", key, script)
    git(coding.repo, "config", "log.showSignature", "true")
    (coding.repo / ".git/info/attributes").write_text("* diff=x filter=x\n")
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        (coding.repo / ".git/hooks" / hook).symlink_to(script)
    (coding.repo / "cart.py").write_text("changed\n")

    assert coding("changes", "--patch").stdout
    coding("rewind", "--turn", 2, "--to", tmp_path / "back", "--no-fork")
    event = f'{{"hook_event_name":"Stop","cwd":"{coding.repo}","session_id":"s","turn_id":"t"}}'
    run_process("hook", "checkpoint", home_dir, input=event)
    assert not marker.exists(), marker.read_text()
    assert git(coding.repo, "for-each-ref", "refs/codex-browser")
