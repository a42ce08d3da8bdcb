"""Whose a change is, with checkpoints: above all with two sessions in one checkout."""

from datetime import timedelta

import pytest

from codex_browser.changes.checkpoints import take_checkpoint
from codex_browser.changes.git import open_repository
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.rollouts import START, Rollout, new_id

pytestmark = pytest.mark.slow

SETTINGS = "currency = EUR\nlanguage = de\n"


class Agent:
    """A session with checkpoints. Its turn is open from `begin` until `end`."""

    def __init__(self, home, repo, start):
        self.repo = repo
        self.log = Rollout(home, cwd=repo, commit=git(repo, "rev-parse", "HEAD"), start=start)

    def begin(self, prompt):
        self.log.turn_id = new_id(self.log.now)
        self._checkpoint("start")
        self.log.event("task_started", turn_id=self.log.turn_id)
        self.log.prompt(prompt)
        return self

    def run(self, command, files, output=""):
        for name, text in files.items():
            (self.repo / name).write_text(text)
        self.log.command(command, output)
        return self

    def add(self, name, text):
        (self.repo / name).write_text(text)
        self.log.patch({name: text})
        return self

    def replace(self, name, old, new):
        path = self.repo / name
        path.write_text(path.read_text().replace(old, new))
        changes = {str(path): {"type": "update", "unified_diff": f"@@ -1 +1 @@\n-{old}\n+{new}\n"}}
        self.log.event("patch_apply_end", call_id=new_id(), success=True, changes=changes)
        return self

    def end(self):
        self.log.now += timedelta(minutes=1)
        self.log.answer("Done.")
        self.log.event("task_complete", turn_id=self.log.turn_id)
        self._checkpoint("end")
        return self

    def _checkpoint(self, edge):
        take_checkpoint(open_repository(str(self.repo)), self.log.id, self.log.turn_id, edge)

    def changes(self):
        return run_here("changes", self.log.id, "--json").json


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "shop", {"settings.ini": SETTINGS})


@pytest.fixture
def slow(home_dir, repo):
    return Agent(home_dir, repo, START).begin("Switch to pounds.")


@pytest.fixture
def quick(home_dir, repo, slow):
    return Agent(home_dir, repo, START + timedelta(seconds=20))


def paths(files):
    return [file["path"] for file in files]


def test_a_neighbours_patch_is_left_out(slow, quick, repo):
    slow.run("make pounds", {"settings.ini": SETTINGS.replace("EUR", "GBP")})
    quick.begin("Write the news.").add("NEWS.md", "Discounts on everything today\n").end()
    changes = slow.end().changes()
    (turn,) = changes["turns"]
    assert paths(turn["files"]) == paths(changes["net"]) == ["settings.ini"]
    assert not turn["exact"]
    assert quick.log.id[-8:] in turn["notes"][0]
    (cause,) = run_here("why", f"{repo}/NEWS.md:1", "--json").json
    assert cause["session"]["id"] == quick.log.id
    assert quick.changes()["turns"][0]["exact"]


def test_two_sessions_lines_in_one_file_are_told_apart(slow, quick, repo, tmp_path):
    slow.replace("settings.ini", "currency = EUR", "currency = GBP")
    quick.begin("Speak English.").replace("settings.ini", "language = de", "language = en").end()
    changes = slow.end().changes()
    for (file,) in (changes["turns"][0]["files"], changes["net"]):
        assert (file["added"], file["removed"]) == (1, 1)
        assert "+currency = GBP" in file["diff"]
    undo = tmp_path / "undo.patch"
    undo.write_text(run_here("changes", slow.log.id, "--reverse", "--json").json["patch"])
    git(repo, "apply", undo)
    assert (repo / "settings.ini").read_text() == "currency = EUR\nlanguage = en\n"


def test_a_shell_edit_goes_to_the_command_that_names_its_file_or_is_marked(slow, quick):
    slow.run("make pounds", {"settings.ini": SETTINGS.replace("EUR", "GBP")})
    quick.begin("Write the news.").run("echo Hi > NEWS.md", {"NEWS.md": "Hi\n"}).end()
    (turn,) = slow.end().changes()["turns"]
    assert paths(turn["files"]) == ["settings.ini"]
    assert not turn["exact"]
    assert turn["notes"][1].startswith("May be the work of session")


def test_a_neighbours_commit_is_not_the_turns(slow, quick, repo):
    slow.replace("settings.ini", "currency = EUR", "currency = GBP")
    quick.begin("Commit.")
    quick.run("git commit -am Save", {}, git(repo, "commit", "-am", "Save")).end()
    (turn,) = slow.end().changes()["turns"]
    assert (turn["commits"], paths(turn["files"]), turn["exact"]) == ([], ["settings.ini"], True)


def test_a_session_in_another_worktree_is_no_neighbour(slow, home_dir, repo):
    worktree = repo / ".claude/worktrees/news"
    (repo / ".git/info/exclude").write_text(".claude\n")
    git(repo, "worktree", "add", worktree)
    slow.run("make pounds", {"settings.ini": SETTINGS.replace("EUR", "GBP")})
    other = Agent(home_dir, worktree, START + timedelta(seconds=20)).begin("Tidy.")
    other.run("sed -i /language/d settings.ini", {"settings.ini": "currency = EUR\n"}).end()
    (turn,) = slow.end().changes()["turns"]
    assert (paths(turn["files"]), turn["exact"]) == (["settings.ini"], True)


def test_the_net_change_leaves_out_what_was_done_between_turns(slow, repo):
    slow.replace("settings.ini", "currency = EUR", "currency = GBP").end()
    (repo / "settings.ini").write_text("currency = GBP\nlanguage = en\n")
    changes = slow.begin("Thanks.").end().changes()
    (file,) = changes["net"]
    assert (file["added"], file["removed"]) == (1, 1)


def test_a_patch_to_an_ignored_file_is_still_the_turns(slow, repo):
    (repo / ".git/info/exclude").write_text("local.ini\n")
    changes = slow.add("local.ini", "database = postgres on this machine\n").end().changes()
    assert paths(changes["turns"][0]["files"]) == paths(changes["net"]) == ["local.ini"]
    (cause,) = run_here("why", f"{repo}/local.ini:1", "--json").json
    assert cause["session"]["id"] == slow.log.id


def test_edits_of_a_turn_with_no_closing_checkpoint_are_not_denied(slow):
    slow.run("make pounds", {"settings.ini": SETTINGS.replace("EUR", "GBP")})
    slow.log.event("turn_aborted", turn_id=slow.log.turn_id, reason="interrupted")
    slow.begin("Go on.").end()
    shown = run_here("changes", slow.log.id).stdout
    assert "Between turns, perhaps by the commands of turn 1\n  M settings.ini" in shown
