"""The diff timeline of sessions that record no commit, against the repository's real states."""

import pytest

from codex_browser.changes.activity import Activity, Command
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.changes.timeline import open_timeline
from codex_browser.changes.turn_snapshots import match_checkpoints
from codex_browser.model import Passage, Session, Turn
from tests.support.claude_recordings import VERSIONS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("version", VERSIONS)
def test_turns_are_reconstructed_from_edits_and_commits(shared, version, tmp_path, subtests):
    recording = shared(version)
    repository = recording.clone_repo(tmp_path / "shop")
    for label in sorted(
        {"coding", "subagent-parent", "fork", "file-history"} & {*recording.truths}
    ):
        with (
            subtests.test(label),
            open_timeline(
                recording.browser.library, recording.transcript(label), str(repository)
            ) as found,
        ):
            truths = recording.truths[label]["turns"]
            assert found.limitation is None
            assert found.start.tree == truths[0]["tree_before"]
            steps = [step for step in found.turns if not step.turn.undone]
            for step, truth in zip(steps, truths, strict=True):
                assert step.certainty == "reconstructed"
                assert [commit.sha for commit in step.commits] == truth["commits"]
                if truth["files_changed"] is not None:
                    assert {f.path: f.status for f in step.files} == truth["files_changed"]
                if step.before.tree == truth["tree_before"] and truth["files_changed"] is not None:
                    assert step.after.tree == truth["tree_after"]


def activity(number, began, ended, status="completed", acted=None):
    passage = Passage(0, None, number, False, f"t{number}", status, False, began, ended)
    return Activity(Turn(number, None, [passage]), [Command("x", [], acted, None)] if acted else [])


def test_checkpoints_without_a_turn_id_are_matched_by_time_or_not_at_all():
    events = [
        ("other", 99.9, "start"), ("s", 100.5, "start"), ("s", 105, "start"), ("s", 111, "end"),
        ("s", 112.5, "start"),  # and interrupted
        ("s", 126, "start"), ("s", 131, "end"),  # its first hook failed, and a message came later
    ]  # fmt: skip
    checkpoints = [
        Checkpoint("", session, f"at-{int(at * 1000)}", edge, "", None, at, {}, None)
        for session, at, edge in events
    ]
    activities = [
        activity(1, 100, 110, acted=102),
        activity(2, 112, 115, "interrupted"),
        activity(3, 120, 130, acted=122),
    ]
    session = Session("s", "", 0, 0)
    matched = match_checkpoints(checkpoints, session, session, activities)
    assert {key: each.moment for key, each in matched.items() if key[0].startswith("t")} == {
        ("t1", "start"): 100.5, ("t1", "end"): 111, ("t2", "start"): 112.5, ("t3", "end"): 131,
    }  # fmt: skip
