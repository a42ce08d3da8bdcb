"""What a checkpoint stores, what it leaves out, and when a turn may be called exact."""

import os
import shutil
import stat
from contextlib import contextmanager

import pytest

from codex_browser.changes import snapshots
from codex_browser.changes.checkpoints import drop_checkpoints, read_checkpoints, take_checkpoint
from codex_browser.changes.git import open_repository
from codex_browser.changes.rewind import rewind
from codex_browser.changes.timeline import open_timeline
from tests.support.cli import run_process
from tests.support.git import contents, git, make_repo
from tests.support.library import indexed, transcript_of
from tests.support.rollouts import Rollout

pytestmark = pytest.mark.slow

LINES = "".join(f"line {number}\r\n" for number in range(20))


class Work:
    """A session in a repository, with a checkpoint at each end of each turn."""

    def __init__(self, home, repo):
        self.repo = repo
        self.rollout = Rollout(home, cwd=repo, commit=git(repo, "rev-parse", "HEAD"))

    def checkpoint(self, edge):
        repository = open_repository(str(self.repo))
        take_checkpoint(repository, self.rollout.id, self.rollout.turn_id, edge)

    @contextmanager
    def turn(self, **recorded):
        self.rollout.turn("Work.", **recorded)
        self.checkpoint("start")
        yield
        self.checkpoint("end")

    @contextmanager
    def timeline(self):
        library = indexed()
        self.transcript = transcript_of(library, self.rollout.id)
        with open_timeline(library, self.transcript) as timeline:
            assert timeline.limitation is None
            yield timeline

    def steps(self):
        with self.timeline() as timeline:
            return timeline.steps

    def rewound(self, number):
        directory = self.repo.with_name(f"turn-{number}")
        with self.timeline() as timeline:
            rewind(self.transcript.session, timeline, number, str(directory))
        return directory

    def write(self, name, text, mode=None):
        (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (self.repo / name).write_bytes(text.encode())
        if mode:
            (self.repo / name).chmod(mode)

    def stores(self, text):
        run = open_repository(str(self.repo)).git
        return text.encode() in run("cat-file", "--batch-all-objects", "--batch")


@pytest.fixture
def start(home_dir, tmp_path):
    usual = os.umask(0o022)
    yield lambda files: Work(home_dir, make_repo(tmp_path / "repo", files))
    os.umask(usual)


@pytest.fixture
def work(start):
    return start({"a.txt": "a\n"})


def changes(step):
    return [(file.status, file.path, *file.counts) for file in step.files]


def test_a_message_in_mid_turn_keeps_the_first_checkpoint(work):
    with work.turn():
        work.write("a.txt", "edited before the message\n")
        work.checkpoint("start")
    assert [(step.number, changes(step)) for step in work.steps()] == [(1, [("M", "a.txt", 1, 1)])]


@pytest.mark.parametrize("rule", ["text eol=crlf", "text=auto", "autocrlf"])
def test_line_endings_make_no_changes_and_a_rewind_keeps_them(start, user_home, rule):
    if rule == "autocrlf":
        git(user_home, "config", "--global", "core.autocrlf", "true")
    work = start({".gitattributes": f"* {rule}\n", "run.bat": LINES})
    git(work.repo, "config", "core.safecrlf", "true")
    with work.turn():
        work.write("run.bat", LINES.replace("line 7", "seven"))
        work.write("unix.sh", "one\ntwo\n")
        work.write("mixed.txt", "one\r\ntwo\n")
    git(work.repo, "config", "core.safecrlf", "false")
    with work.turn():
        git(work.repo, "add", "-A")
    with work.turn():
        git(work.repo, "commit", "-m", "All")
    git(work.repo, "gc", "--prune=now", "--quiet")
    steps = work.steps()
    edits = [("A", "mixed.txt", 2, 0), ("M", "run.bat", 1, 1), ("A", "unix.sh", 2, 0)]
    assert [(step.exact, changes(step)) for step in steps] == [
        (True, edits),
        (True, []),
        (True, []),
    ]
    for number in (1, 2):
        rewound = work.rewound(number)
        for _, name, *_ in edits:
            assert (rewound / name).read_bytes() == (work.repo / name).read_bytes()
    repository = open_repository(str(work.repo))
    drop_checkpoints(repository, read_checkpoints(repository))
    assert git(work.repo, "for-each-ref", "refs/codex-browser") == ""


def test_modes_that_the_repository_ignores_make_no_changes(work):
    git(work.repo, "config", "core.fileMode", "false")
    (work.repo / "a.txt").chmod(0o755)
    with work.turn():
        work.write("a.txt", "b\n")
    with work.turn():
        git(work.repo, "commit", "-am", "Edit")
    with work.timeline() as timeline:
        assert [changes(step) for step in timeline.steps] == [[("M", "a.txt", 1, 1)], []]
        assert b"mode" not in timeline.patch(1, 1)


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_an_edit_that_git_is_told_to_overlook_is_seen(work, flag):
    git(work.repo, "update-index", flag, "a.txt")
    with work.turn():
        work.write("a.txt", "b\n")
    assert [(step.exact, changes(step)) for step in work.steps()] == [
        (True, [("M", "a.txt", 1, 1)])
    ]


def test_files_outside_a_sparse_checkout_are_not_deleted(start):
    work = start({"in/a.txt": "a\n", "out/b.txt": "b\n"})
    with work.turn():
        git(work.repo, "sparse-checkout", "set", "--cone", "--sparse-index", "in")
        work.write("in/a.txt", "b\n")
    assert [changes(step) for step in work.steps()] == [[("M", "in/a.txt", 1, 1)]]


@pytest.mark.parametrize("submodule", [False, True])
def test_a_turn_that_edits_a_nested_repository_is_not_exact(work, submodule):
    make_repo(work.repo / "app", {"main.py": "x\n"})
    if submodule:
        git(work.repo, "add", "app")
    with work.turn():
        work.write("a.txt", "b\n")
    with work.turn(patches={"app/new.py": "y\n"}):
        work.write("app/new.py", "y\n")
    with work.turn():
        work.write("app/main.py", "by a shell\n")
        git(work.repo / "app", "commit", "-am", "Edit")
    with work.timeline() as timeline:
        assert [(step.exact, changes(step)) for step in timeline.steps] == [
            (True, [("M", "a.txt", 1, 1)]),
            (False, [("A", "app/new.py", 1, 0)]),
            (False, []),
        ]
        assert timeline.steps[2].notes == [
            "Changed, but not stored: app/ (a repository of its own)."
        ]
        assert [file.path for file in timeline.net] == ["a.txt", "app/new.py"]


def test_a_filtered_file_is_never_stored_as_it_is_on_disk(work, tmp_path):
    git(work.repo, "config", "filter.crypt.clean", f"touch {tmp_path}/ran; tr a-z n-za-m")
    work.write(".gitattributes", "*.key filter=crypt\n")
    work.write("old.key", "first secret\n")
    work.write("staged.key", "staged secret\n")
    git(work.repo, "add", "old.key", ".gitattributes")
    git(work.repo, "commit", "-m", "Add a key")
    git(work.repo, "add", "staged.key")
    (tmp_path / "ran").unlink()
    with work.turn():
        work.write("old.key", "the second secret\n")
        work.write("new.key", "the third secret\n")
    assert not work.stores("secret") and not (tmp_path / "ran").exists()
    for checkpoint in read_checkpoints(open_repository(str(work.repo))):
        assert git(work.repo, "show", f"{checkpoint.tree}:old.key") == "svefg frperg"
    (step,) = work.steps()
    assert (step.exact, step.files) == (False, [])
    assert {"old.key", "new.key"} <= set(step.after.missing)
    assert "new.key (has a git filter)" in step.notes[0]


def test_a_private_file_gets_no_copy_that_others_can_read(work):
    work.write("local.env", "first secret\n", 0o600)
    work.write("keys/id", "second secret\n")
    (work.repo / "keys").chmod(0o700)
    with work.turn():
        work.write("b.txt", "b\n")
    with work.turn():
        work.write("b.txt", "third secret\n", 0o640)
    assert not work.stores("secret")
    first, second = work.steps()
    assert first.exact and first.notes == ["Not stored: keys/id (private), local.env (private)."]
    assert (second.exact, second.files) == (False, [])  # and b.txt is not shown as deleted


def test_a_private_repository_stores_private_files_and_rewinds_privately(work):
    (work.repo / ".git").chmod(0o700)
    with work.turn():
        work.write("local.env", "secret\n", 0o600)
    rewound = work.rewound(1)
    assert contents(rewound) == contents(work.repo)
    assert stat.S_IMODE(rewound.stat().st_mode) == 0o700


def test_objects_are_shared_as_the_repository_asks(work):
    git(work.repo, "config", "core.sharedRepository", "0660")
    with work.turn():
        work.write("b.txt", "b\n")
    sha = git(work.repo, "hash-object", "b.txt")
    stored = work.repo / ".git/objects" / sha[:2] / sha[2:]
    assert (stored.stat().st_mode & 0o777, stored.parent.stat().st_mode & 0o777) == (0o440, 0o770)


def test_the_largest_untracked_folders_give_way_to_the_cap(work, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_UNTRACKED_BYTES", 20_000)
    work.write("vendor/first.js", "first\n")
    with work.turn():
        work.write("a.txt", "tracked\n" * 5000)
        work.write("new.py", "x\n")
        for number in range(10):
            work.write(f"vendor/lib/{number}.js", "bulk\n")
    (step,) = work.steps()
    assert changes(step) == [("M", "a.txt", 5000, 1), ("A", "new.py", 1, 0)]
    assert (step.exact, step.after.missing, work.stores("bulk")) == (False, ("vendor/",), False)


def test_a_conflict_in_a_skipped_file_does_not_stop_a_checkpoint(work):
    for branch in ("one", "two"):
        git(work.repo, "checkout", "-b", branch, "main")
        work.write("a.txt", f"{branch}\n")
        git(work.repo, "commit", "-am", branch)
    with work.turn():
        open_repository(str(work.repo)).git("merge", "one", ok=(1,))
        (work.repo / "a.txt").chmod(0o600)
    assert work.steps()[-1].after.missing == ("a.txt",)


def test_undoing_a_turn_leaves_a_skipped_file_alone(work):
    work.write("local.env", "secret\n", 0o600)
    with work.turn(patches={"local.env": "another\n"}):
        work.write("local.env", "another\n")
        work.write("a.txt", "b\n")
        git(work.repo, "add", "-A")
        git(work.repo, "commit", "-m", "All")
    with work.timeline() as timeline:
        undo = timeline.patch(1, 1, reverse=True)
    assert b"a.txt" in undo and b"local.env" not in undo  # it would have deleted the file


def test_a_sha256_repository_has_a_timeline_and_rewinds(start, monkeypatch):
    monkeypatch.setenv("GIT_DEFAULT_HASH", "sha256")
    work = start({"a.txt": "a\n"})
    monkeypatch.delenv("GIT_DEFAULT_HASH")
    work.rollout.turn("Without checkpoints.", patches={"b.txt": "b\n"})
    work.write("b.txt", "b\n")
    with work.turn():
        work.write("a.txt", "edited\n")
        git(work.repo, "commit", "-am", "Édit\nwith a second line")
    first, second = work.steps()
    assert (changes(first), changes(second)) == ([("A", "b.txt", 1, 0)], [("M", "a.txt", 1, 1)])
    assert [(len(commit.sha), commit.subject) for commit in second.commits] == [(64, "Édit")]
    assert contents(work.rewound(2)) == contents(work.repo)


def test_gits_variables_and_odd_folder_names_lead_nowhere_else(home_dir, tmp_path, monkeypatch):
    work = Work(home_dir, make_repo(tmp_path / "$HOME", {"a.txt": "a\n"}))
    other = make_repo(tmp_path / "other", {})
    before = contents(other, without="")
    monkeypatch.setenv("GIT_DIR", str(other / ".git"))
    monkeypatch.setenv("GIT_INDEX_FILE", str(other / ".git/index"))
    with work.turn():
        work.write("a.txt", "b\n")
    assert [changes(step) for step in work.steps()] == [[("M", "a.txt", 1, 1)]]
    assert contents(other, without="") == before


@pytest.mark.parametrize(
    ("version", "said"),
    [("2.30.2", "Git 2.30.2 is too old: install 2.31"), (None, "not installed")],
)
def test_an_old_or_missing_git_is_named(work, tmp_path, version, said):
    work.rollout.turn("Add.", patches={"b.txt": "b\n"})
    (programs := tmp_path / "bin").mkdir()
    if version:
        (programs / "git").write_text(f"#!{shutil.which('sh')}\necho git version {version}\n")
        (programs / "git").chmod(0o755)
    shown = run_process("changes", work.rollout.id, env={"PATH": str(programs)})
    assert said in shown.stdout + shown.stderr and "b.txt" in shown.stdout
    assert said in run_process("doctor", env={"PATH": str(programs)}, check=False).stdout
