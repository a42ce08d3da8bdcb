"""From code to the turn that wrote it, in real repositories."""

import os
import re
from datetime import timedelta

import pytest

from codex_browser.changes import changed_files
from codex_browser.changes.timeline import open_timeline
from codex_browser.demo.sample_history import build_demo
from codex_browser.service.overview import Overview, Refinement, refinement_from
from tests.support import claude_recordings, openclaw_recordings, opencode_recordings
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.library import indexed
from tests.support.rollouts import START, Rollout

pytestmark = pytest.mark.slow

RETRY = "def retry(call, times):\n    for _ in range(times):\n        call()\n    return None\n"
BACKOFF = "def backoff(attempt):\n    return 2**attempt + jitter()\n"


class Project:
    """A repository, and sessions that really do to it what their rollouts say."""

    def __init__(self, path, home, monkeypatch):
        self.home, self.now, self._monkeypatch = home, START, monkeypatch
        self.wait()
        self.path = make_repo(path, {"README.md": "# Shop\n"})
        monkeypatch.chdir(path)

    def wait(self):
        self.now += timedelta(hours=1)
        for name in ("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"):
            self._monkeypatch.setenv(name, self.now.isoformat())

    def git(self, *args):
        self.wait()
        return git(self.path, *args)

    def commit(self, subject):
        self.git("add", "-A")
        return self.git("commit", "-m", subject)

    @property
    def head(self):
        return git(self.path, "rev-parse", "HEAD")

    def session(self):
        self.wait()
        branch = git(self.path, "branch", "--show-current")
        return Rollout(self.home, cwd=self.path, commit=self.head, branch=branch, start=self.now)

    def write(self, session, prompt, name, text):
        self.wait()
        session.now = self.now
        (self.path / name).write_text(text)
        return session.turn(prompt, f"Wrote {name}.", patches={name: text})

    def commit_in(self, session, subject, before=()):
        output = self.commit(subject)
        session.now = self.now - timedelta(seconds=4)
        commands = [*((each,) for each in before), (f"git commit -am '{subject}'", output)]
        return session.turn("Commit it.", commands=commands)


@pytest.fixture
def shop(tmp_path, home_dir, monkeypatch):
    return Project(tmp_path / "shop", home_dir, monkeypatch)


def why(*words):
    found = run_here("why", *words, "--json").json
    return [(each["session"]["id"], each["turn"], each["role"], each["exact"]) for each in found]


def test_a_line_leads_to_the_turn_that_wrote_it_and_then_to_the_one_that_committed_it(shop):
    session = shop.write(shop.session(), "Retry failed calls.", "retry.py", RETRY)
    shop.write(session, "Back off too.", "retry.py", RETRY + BACKOFF)
    first, second = ((session.id, turn, "wrote", True) for turn in (1, 2))
    assert (why("retry.py:2"), why("retry.py:6:12:")) == ([first], [second])
    assert "not committed" in run_here("why", "retry.py:2").stdout

    shop.commit_in(session, "Retry calls")
    third = session.id, 3, "committed", True
    assert why("retry.py:4") == [first, third]
    assert why("retry.py") == [first, second, third]
    assert why(shop.head) == why(shop.head[:5]) == why("HEAD") == [third, first, second]
    cause = run_here("why", "retry.py:1", "--json").json[0]
    assert (cause["prompt"], cause["answer"]) == ("Retry failed calls.", "Wrote retry.py.")
    assert cause["commit"] == shop.head


@pytest.mark.parametrize("line", ["}", "", "pool_size = getMaxSize2(x)", "# Налог 购物车 größe"])
def test_any_kind_of_line_is_found(shop, line):
    session = shop.write(shop.session(), "Retry.", "retry.py", f"{RETRY}{line}\n{BACKOFF}")
    shop.session().turn("Later.")
    shop.session().turn("Later still.")
    assert why("retry.py:5") == [(session.id, 1, "wrote", True)]


def test_a_file_needs_only_the_folders_that_tell_it_from_others(shop):
    (shop.path / "net").mkdir()
    session = shop.write(shop.session(), "Retry.", "net/retry.py", RETRY)
    assert why("retry.py:2") == [(session.id, 1, "wrote", True)]
    assert "neither a file" in run_here("why", "try.py:2", check=False).stderr
    (shop.path / "old").mkdir()
    (shop.path / "old/retry.py").write_text(BACKOFF)
    assert "  net/retry.py\n  old/retry.py" in run_here("why", "retry.py:2", check=False).stderr


def test_an_early_turn_of_a_long_session_is_found(shop):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    for number in range(45):
        shop.write(session, "More.", f"other_{number}.py", BACKOFF)
    shop.commit_in(session, "All of it")
    assert why("retry.py:2") == [
        (session.id, 1, "wrote", True),
        (session.id, 47, "committed", True),
    ]


def test_a_line_that_one_session_wrote_and_another_committed(shop):
    writer = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    committer = shop.commit_in(shop.session(), "Retry calls")
    assert why("retry.py:1") == [
        (writer.id, 1, "wrote", True),
        (committer.id, 1, "committed", True),
    ]


def test_the_persons_lines_are_no_sessions_even_where_they_look_alike(shop):
    shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    (shop.path / "retry.py").write_text(f"{RETRY}\n\ndef mine():\n    return None\n")
    assert why("retry.py:8") == []
    shop.commit("Retry, and more")
    assert [len(why(f"retry.py:{line}")) for line in (4, 7, 8)] == [1, 0, 0]
    shop.write(shop.session(), "Write it again.", "README.md", "# Shop\nWe sell things here.\n")
    assert why("README.md:1") == why("HEAD~1") == []
    said = run_here("why", "README.md:1")
    assert (said.stdout, said.stderr) == ("", "No session wrote README.md:1.\n")


def test_a_file_is_followed_through_renames_committed_or_not(shop):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    shop.commit("Retry calls")
    expected = [(session.id, 1, "wrote", True)]
    shop.git("mv", "retry.py", "повтор two.py")
    assert why("повтор two.py:2") == expected
    shop.commit("Rename")
    assert why("повтор two.py:2") == expected
    os.rename("повтор two.py", "again.py")
    assert why("again.py:2") == expected


@pytest.mark.parametrize("rewrite", ["rebase", "squash", "squash and forget"])
def test_a_rewritten_commit_is_followed_by_content_and_labelled(shop, rewrite):
    shop.git("switch", "-c", "retry")
    session = shop.commit_in(shop.write(shop.session(), "Retry.", "retry.py", RETRY), "Retry")
    shop.commit_in(shop.write(session, "Back off.", "backoff.py", BACKOFF), "Back off")
    shop.git("switch", "main")
    if rewrite == "rebase":
        shop.git("commit", "--allow-empty", "-m", "Meanwhile")
        shop.git("rebase", "main", "retry")
        assert why("HEAD") == [(session.id, 4, "committed", False), (session.id, 3, "wrote", False)]
    else:
        shop.git("merge", "--squash", "retry")
        shop.commit("Retry with a back-off (#7)")
    if rewrite == "squash and forget":
        shop.git("branch", "-D", "retry")
        shop.git("reflog", "expire", "--expire=all", "--all")
        shop.git("gc", "--prune=all")
        assert why("HEAD") == [(session.id, 1, "wrote", False), (session.id, 3, "wrote", False)]
    assert why("backoff.py:2")[0] == (session.id, 3, "wrote", False)
    assert "matched by content" in run_here("why", "backoff.py:2").stdout


def test_shell_edits_are_found_by_their_text_or_else_by_their_commit(shop, tmp_path):
    (shop.path / "backoff.py").write_text(BACKOFF)
    (shop.path / "README.md").write_text("# Store\n")
    session = shop.session().turn("Go.", commands=[(f"cat > backoff.py <<EOF\n{BACKOFF}EOF",)])
    assert why("backoff.py:2") == [(session.id, 1, "wrote", False)]
    shop.commit_in(
        session, "Rename it", before=["sed -i s/Shop/Store/ README.md", "rg 'a|b'", "pytest"]
    )
    assert why("README.md:1") == [(session.id, 2, "committed", True)]
    for query in ("file:README.md", *(shop.head[:length] for length in (5, 7, 11, 40))):
        assert [each["id"] for each in run_here("search", query, "--json").json] == [session.id]

    shown = run_here("changes", session.id).stdout
    assert shown.count("shell commands") == 1
    rewound = run_here("rewind", session.id, "--turn", 2, "--to", tmp_path / "back", "--no-fork")
    named = [line.split()[1:3] for line in rewound.stdout.split("\n") if line.startswith("  turn")]
    assert named == [["2:", "sed"], ["1:", "cat"]]


def test_indexing_runs_no_git_for_a_session_without_commits_or_checkpoints(shop, monkeypatch):
    opened, real = [], changed_files.open_repository
    monkeypatch.setattr(changed_files, "open_repository", lambda at: opened.append(at) or real(at))
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    run_here("index")
    assert opened == []
    shop.commit_in(session, "Retry")
    run_here("index")
    run_here("index")
    assert opened == [str(shop.path)]


def test_a_session_in_another_repository_is_no_cause(shop, tmp_path, home_dir, monkeypatch):
    other = Project(tmp_path / "other", home_dir, monkeypatch)
    other.git("commit", "--allow-empty", "-m", "Differ")
    other.write(other.session(), "Retry.", "retry.py", RETRY)
    (shop.path / "retry.py").write_text(RETRY)
    assert why("retry.py:1", "--repo", shop.path) == []


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        ("README.md:2", "README.md has 1 line"),
        ("README.md:0", "no line 0"),
        ("missing.py:1", "neither a file"),
        ("--output=stolen", "neither a file"),
        ("../user/.gitconfig", "not in a git repository"),
    ],
)
def test_a_bad_target_is_named(shop, target, reason):
    done = run_here("why", "--", target, check=False)
    assert (done.returncode, reason in done.stderr) == (1, True), done.stderr


@pytest.mark.parametrize("version", ["0.42.0", "0.177.3"])
def test_recorded_commits_lead_to_their_turns(recording, tmp_path, version):
    recorded = recording(version)
    place = "--home", recorded.home, "--repo", recorded.clone_repo(tmp_path / "moved")
    truth = recorded.truth("coding")
    commits = [(sha, turn) for turn in truth["turns"] for sha in turn.get("commits", [])]
    assert commits
    for sha, turn in commits:
        first = run_here("why", sha, *place, "--json").json[0]
        assert (first["session"]["id"], first["prompt"]) == (truth["id"], turn["prompt"])
        assert (first["commit"], first["exact"]) == (sha, True)


@pytest.mark.parametrize(
    ("agent", "version"), [(claude_recordings, "2.1.358"), (opencode_recordings, "1.19.5")]
)
def test_other_agents_lines_lead_to_their_turns(agent, version, tmp_path):
    folder = agent.extract(tmp_path / "recorded") / version
    git(tmp_path, "clone", folder / "repo.bundle", "shop")
    repo = tmp_path / "shop"
    git(repo, "checkout", git(repo, "log", "--all", "--format=%H", "--grep=Fix the total", "-1"))
    (cart,) = repo.rglob("cart.py")
    found = why(f"{cart}:2", "--home", folder / "home", "--repo", repo)
    assert [each[1:] for each in found] == [(1, "wrote", True), (2, "committed", True)]


def test_a_note_in_openclaws_workspace_leads_to_its_turn(tmp_path):
    home = openclaw_recordings.extract(tmp_path / "recorded") / "2026.9.6" / "home"
    (session,) = run_here("search", "file:docs/money.md", "--home", home, "--json").json
    turns = run_here("export", session["id"], "--home", home, "--json").json["turns"]
    ((turn, diff),) = (
        (turn["number"], change["diff"])
        for turn in turns
        for entry in turn["entries"]
        for change in entry.get("changes", ())
        if change["path"].endswith("docs/money.md")
    )
    text = "".join(line[1:] for line in diff.splitlines(keepends=True)[1:])
    repo = make_repo(tmp_path / "workspace", {"docs/money.md": text})
    found = why("docs/money.md:1", "--home", home, "--repo", repo)
    assert [each[:3] for each in found] == [(session["id"], turn, "wrote")]


def test_a_line_that_git_and_the_patch_align_differently_was_still_written(tmp_path):
    home = build_demo(tmp_path / "demo")
    pool = tmp_path / "demo/projects/shop/db/pool.py"
    line = pool.read_text().split("\n").index("        finally:") + 2
    assert [each[1:] for each in why(f"{pool}:{line}", "--home", home)] == [(2, "wrote", True)]


def test_a_shell_edit_is_unknown_and_its_turn_is_named_however_many_followed(shop):
    (shop.path / "README.md").write_text("# Store\n")
    editor = shop.session().turn("Rename.", commands=[("sed -i s/Shop/Store/ README.md",)])
    for _ in range(45):
        editor.turn("Thanks.")
    for _ in range(4):
        shop.session().turn("Look.", commands=[("cat README.md",), ("pytest",)])
    said = run_here("why", "README.md:1").stderr.splitlines()
    assert said[0] == "It is not known who wrote README.md:1."
    assert said[2:] == [f"  {editor.id[-8:]} turn 1: sed -i s/Shop/Store/ README.md"]


@pytest.mark.parametrize("from_above", [False, True])
def test_a_command_that_names_no_file_still_leaves_it_unknown(shop, from_above):
    (shop.path / "README.md").write_text("# Store\n")
    cwd = shop.path.parent if from_above else shop.path
    Rollout(shop.home, cwd=cwd, start=shop.now).turn("Tidy.", commands=[("make -C shop docs",)])
    for _ in range(3):
        shop.session().turn("Chat.")
    assert "not known who wrote" in run_here("why", "README.md:1").stderr


@pytest.mark.parametrize("removed", [False, True])
@pytest.mark.parametrize("started_in", ["worktree", "checkout"])
def test_work_in_a_worktree_within_the_repository_is_found(shop, started_in, removed):
    worktree = shop.path / ".claude/worktrees/retry"
    shop.git("worktree", "add", "-b", "retry", worktree)
    cwd = worktree if started_in == "worktree" else shop.path
    session = Rollout(shop.home, cwd=cwd, commit=shop.head, start=shop.now)
    (worktree / "retry.py").write_text(RETRY)
    session.turn("Retry.", patches={str(worktree / "retry.py"): RETRY})
    shop.wait()
    git(worktree, "add", "-A")
    git(worktree, "commit", "-m", "Retry")
    shop.git("merge", "retry")
    if removed:
        shop.git("worktree", "remove", worktree)
        shop.git("branch", "-d", "retry")
    assert why("retry.py:2") == [(session.id, 1, "wrote", True)]


def test_work_from_a_folder_above_the_repository_is_found(shop):
    shop.wait()
    session = Rollout(shop.home, cwd=shop.path.parent, start=shop.now)
    (shop.path / "retry.py").write_text(RETRY)
    session.turn("Retry.", patches={"shop/retry.py": RETRY})
    assert why("retry.py:2") == [(session.id, 1, "wrote", True)]
    shop.commit("Retry")
    assert why("retry.py:2") == [(session.id, 1, "wrote", True)]


@pytest.mark.parametrize("command", ["cat ci.log", "./show-last-build"])
def test_a_turn_that_printed_a_log_did_not_make_the_commit_in_it(shop, command):
    session = shop.session().turn("Hello.")
    (shop.path / "retry.py").write_text(RETRY)
    log = shop.commit("By hand")
    shop.wait()
    session.now = shop.now
    session.turn("What did the build say?", commands=[(command, log)])
    assert why("HEAD") == why("retry.py:2") == []
    turn = run_here("changes", session.id, "--json").json["turns"][1]
    assert (turn["commits"], turn["files"]) == ([], [])
    assert run_here("stats", "--json").json["total"]["commits"] == 0
    assert run_here("search", "file:retry.py", "--json").json == []


@pytest.mark.parametrize("answer", ["Done.", None])
@pytest.mark.parametrize("is_made", [True, False])
def test_the_overview_and_the_export_agree_with_the_timeline_on_commits(shop, is_made, answer):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    output = shop.commit("Release")
    session.now = shop.now + timedelta(seconds=-4 if is_made else 600)
    session.turn("Run the script.", answer, commands=[("./script", output)])
    made = [shop.head[:7]] if is_made else []
    for detail in ("chat", "tools"):
        page = run_here("export", session.id, "--format", "html", "--detail", detail).stdout
        assert re.findall(r"● (\w+)", page) == made
    library = indexed().library
    listed = library.sessions[session.id]
    transcript = library.home_of(listed).transcript(listed)
    assert Overview(transcript, Refinement()).commits == {}
    with open_timeline(library, transcript) as timeline:
        overview = Overview(transcript, refinement_from(timeline))
    assert list(overview.commits) == made
    assert [sha[:7] for sha in overview.edits(transcript.turns[1]).commits] == made


def test_a_script_that_commits_counts_in_stats(shop):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    output = shop.commit("Release")
    session.now = shop.now - timedelta(seconds=4)
    session.turn("Release it.", commands=[("./release", output)])
    assert run_here("stats", "--json").json["total"]["commits"] == 1


def test_the_files_of_a_commit_that_a_script_made_are_found(shop):
    session = shop.session()
    (shop.path / "retry.py").write_text(RETRY)
    output = shop.commit("Release")
    session.now = shop.now - timedelta(seconds=4)
    session.turn("Release it.", commands=[("./release", output)])
    shop.wait()
    session.now = shop.now
    session.turn("What did the build say?", commands=[("./show-last-build", output)])
    (found,) = run_here("search", "file:retry.py", "--json").json
    assert found["id"] == session.id
