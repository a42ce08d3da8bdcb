"""The diff of each turn, from snapshots and from stored diffs, against what git saw."""

import shutil

import pytest

from codex_browser.changes.timeline import open_timeline
from codex_browser.sources.opencode.tool_calls import summarised_change
from tests.support.git import contents, git
from tests.support.opencode_recordings import LATEST, VERSIONS

EDITING = (
    "edits",
    "shell-edit",
    "subdirectory",
    "subagent-parent",
    "revert-pending",
    "unicode-cwd",
)


def timeline(home, label, repo):
    return open_timeline(home.library, home.transcript(label), repo and str(repo))


def changed_lines(patch):
    lines = patch.split("\n")
    return sorted(
        line for line in lines if line[:1] in ("+", "-") and line[:3] not in ("+++", "---")
    )


def true_turns(home, label):
    return home.truths[label]["turns"] + home.truths[label]["removed_turns"]


@pytest.fixture
def repo_of(tmp_path):
    def clone(home, label):
        bundle = "cafe.bundle" if label == "unicode-cwd" else "repo.bundle"
        folder = tmp_path / bundle
        return folder if folder.exists() else home.clone_repo(folder, bundle)

    return clone


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
def test_snapshots_give_the_exact_trees(recorded, repo_of, subtests, version):
    home = recorded(version)
    for label in EDITING:
        with subtests.test(label), timeline(home, label, repo_of(home, label)) as opened:
            for step, truth in zip(opened.turns, true_turns(home, label), strict=True):
                assert step.exact
                assert (step.before.tree, step.after.tree) == (
                    truth["tree_before"],
                    truth["tree_after"],
                )
                assert (
                    sorted(p for file in step.files for p in file.paths) == truth["files_changed"]
                )
                assert [commit.sha for commit in step.commits] == truth.get("commits", [])
    assert contents(home.path) == contents(home.folder / "home")


def test_an_edit_by_hand_is_between_turns_and_commits_are_followed(recorded, repo_of):
    home = recorded(LATEST)
    repo = repo_of(home, "edits")
    with timeline(home, "edits", repo) as opened:
        (between,) = (step for step in opened.steps if not step.turn)
        assert ([file.path for file in between.files], between.exact) == (["README.md"], True)
        assert "README.md" not in [file.path for file in opened.net]
        main, edits = git(repo, "rev-parse", "main", "edits").split()
        assert [step.after.head for step in opened.turns] == [main, edits, edits]


@pytest.mark.slow
@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("with_repository", [True, False])
def test_stored_diffs_outlast_the_snapshots(recorded, repo_of, subtests, version, with_repository):
    home = recorded(version)
    shutil.rmtree(home.path / "snapshot")
    for label in ("edits", "subagent-parent", "unicode-cwd"):
        repo = repo_of(home, label) if with_repository else home.path / "gone"
        with subtests.test(label), timeline(home, label, repo) as opened:
            for step, truth in zip(opened.turns, true_turns(home, label), strict=True):
                # Older versions store no text for a file with such a name, which leaves its edit.
                assert step.exact == (label != "unicode-cwd" or version == LATEST)
                assert [file.path for file in step.files] == truth["files_changed"]
                shown = "".join(file.patch for file in step.files)
                assert changed_lines(shown) == changed_lines(truth["diff"])


@pytest.mark.slow
def test_stored_diffs_rebuild_what_a_command_changed(recorded, repo_of):
    home = recorded(LATEST)
    shutil.rmtree(home.path / "snapshot")
    with timeline(home, "shell-edit", repo_of(home, "shell-edit")) as opened:
        first, second = opened.turns
        assert [first.after.tree, second.after.tree] == [
            turn["tree_after"] for turn in true_turns(home, "shell-edit")
        ]
        assert not first.after.exact  # what the person changed meanwhile is not known


@pytest.mark.slow
def test_the_reflog_names_the_commit_and_ignored_files_stay(recorded, repo_of, monkeypatch):
    home = recorded(LATEST)
    repo = repo_of(home, "subagent-parent")
    (repo / "kept.log").write_text("Tracked, though ignored.")
    git(repo, "add", "--force", "kept.log")
    began = int(home.session("subagent-parent").created_at)
    for moment, subject in ((began - 1, "Just before"), (began + 60, "Later")):
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"@{moment} +0000")
        git(repo, "commit", "--allow-empty", "-m", subject)
    with timeline(home, "subagent-parent", repo) as opened:
        (step,) = opened.steps
        assert step.after.head == git(repo, "rev-parse", "HEAD~")
        assert [file.path for file in step.files] == ["docs/faq.md"]
        assert "kept.log" in opened.git.text("ls-tree", "--name-only", step.after.tree)


def test_a_turn_that_was_killed_in_a_command_is_not_exact(recorded, repo_of):
    home = recorded(LATEST)
    with timeline(home, "unfinished", repo_of(home, "unfinished")) as opened:
        assert [step.exact for step in opened.turns] == [True, False]


def test_outside_git_there_are_only_the_edits(recorded):
    home = recorded(LATEST)
    with timeline(home, "outside-git", home.path) as opened:
        assert [(step.exact, len(step.files)) for step in opened.turns] == [(False, 1), (False, 0)]


def test_a_stored_patch_is_cut_down_to_its_changes():
    context = "".join(f" {number}\n" for number in range(1, 10))
    end = "\\ No newline at end of file\n"
    patch = f"Index: a\n@@ -1,10 +1,10 @@\n{context}-old\n{end}+new\n"
    change = summarised_change({"file": "a", "status": "modified", "patch": patch})
    assert change.text == f"@@ -7,4 +7,4 @@\n 7\n 8\n 9\n-old\n{end}+new\n"
