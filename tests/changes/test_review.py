"""The working tree with the turn behind each hunk, in real repositories."""

import os
import sys

import pytest

from codex_browser.changes.git import Git
from codex_browser.model.shell import may_write_to
from tests.changes.test_concurrent_sessions import Agent
from tests.changes.test_why import BACKOFF, RETRY, Project
from tests.support import claude_recordings, opencode_recordings
from tests.support.cli import run_here
from tests.support.git import contents, git
from tests.support.rollouts import Rollout

LIMITS = "".join(f"LIMIT_OF_KIND_{number} = {number}\n" for number in range(1, 40))


@pytest.fixture
def shop(tmp_path, home_dir, monkeypatch):
    return Project(tmp_path / "shop", home_dir, monkeypatch)


def files(*words):
    return {file["path"]: file for file in run_here("review", *words, "--json").json["files"]}


def turns(authors):
    return [(author["session"], author["turn"], author["exact"]) for author in authors]


def hunks(*words):
    """For each file, who wrote each of its hunks."""
    found = files(*words).items()
    return {path: [turns(hunk["by"]) for hunk in file["hunks"]] for path, file in found}


def commit_limits(shop):
    (shop.path / "limits.py").write_text(LIMITS)
    shop.commit("Add limits")


def run_command(shop, session, command, name, text):
    shop.wait()
    session.now = shop.now
    (shop.path / name).write_text(text)
    return session.turn("Do it.", commands=[(command,)])


@pytest.mark.slow
def test_each_hunk_is_surely_probably_or_not_known(shop):
    commit_limits(shop)
    first = LIMITS.replace("= 2\n", "= 200\n")
    one = shop.write(shop.session(), "Raise it.", "limits.py", first)
    second = first.replace("LIMIT_OF_KIND_20 = 20\n", "")
    two = shop.write(shop.session().turn("Hello."), "Drop one.", "limits.py", second)
    shop.git("add", "limits.py")
    (shop.path / "limits.py").write_text(second + "MINE_AND_BY_HAND = True\n")
    shop.write(one, "Retry.", "retry.py", RETRY)
    run_command(shop, two, "sed -i s/Shop/Store/ README.md", "README.md", "# Store\n")
    assert hunks() == {
        "README.md": [[(two.id, 3, False)]],
        "limits.py": [[(one.id, 1, True)], [(two.id, 2, True)], []],
        "retry.py": [[(one.id, 2, True)]],
    }
    text = run_here("review").stdout
    assert text.startswith("Uncommitted · 3 files\n\nM README.md  +1 −1\n")
    credit = f"── probably {two.id[-8:]} “Drop one.”, turn 3, by shell"
    assert f"{credit}\n@@ -1 +1 @@\n-# Shop\n" in text
    assert "── not known\n" in text


def test_a_file_is_credited_first_to_the_turn_that_its_hunk_is(shop):
    commit_limits(shop)
    session = shop.session()
    for value in (200, 20):
        shop.write(session, "Change it.", "limits.py", LIMITS.replace("= 2\n", f"= {value}\n"))
    file = files()["limits.py"]
    assert turns(file["by"]) == [(session.id, 2, True), (session.id, 1, True)]
    assert file["by"] == file["hunks"][0]["by"]


@pytest.mark.parametrize("by_the_agent", [True, False])
def test_a_line_that_a_whole_file_only_repeated_is_not_surely_moved_by_it(shop, by_the_agent):
    commit_limits(shop)
    first, *rest = LIMITS.splitlines(keepends=True)
    moved = "".join([*rest[:20], first, *rest[20:]])
    written = moved if by_the_agent else LIMITS + BACKOFF
    session = shop.write(shop.session(), "Tidy it.", "limits.py", written)
    (shop.path / "limits.py").write_text(moved)
    assert turns(files()["limits.py"]["by"]) == [(session.id, 1, by_the_agent)]


@pytest.mark.slow
def test_a_command_that_ran_when_the_file_was_written_probably_wrote_it(shop):
    session = run_command(shop, shop.session(), "make generate", "schema.py", RETRY)
    for _ in range(5):
        shop.session().turn("Something else.")
    assert hunks() == {"schema.py": [[]]}
    os.utime(shop.path / "schema.py", (session.now.timestamp() - 4,) * 2)
    assert hunks() == {"schema.py": [[(session.id, 1, False)]]}


@pytest.mark.parametrize(
    ("command", "writes"),
    [
        ("sed -i s/a/b/ app.py", True),
        ("cat > app.py <<E\nx\nE", True),
        ("ruff check --fix app.py", True),
        ("python - <<E\nopen('app.py', 'w')\nE", True),
        ("cat app.py > copy.py", False),
        ("cat app.py && make", False),
        ("python app.py", False),
        ("uv run pytest app.py 2>&1", False),
        ("git add app.py", False),
    ],
)
def test_reading_or_running_a_file_is_no_edit(command, writes):
    assert may_write_to(command, "src/app.py") is writes


def test_what_was_committed_since_explains_nothing(shop):
    run_command(shop, shop.session(), "sed -i s/Shop/Store/ README.md", "README.md", "# Store\n")
    shop.commit("Rename the shop")
    (shop.path / "README.md").write_text("# Market\n")
    assert hunks() == {"README.md": [[]]}


def test_lines_stay_sure_while_other_files_are_committed(shop):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    shop.git("commit", "--allow-empty", "-m", "Something else")
    assert hunks() == {"retry.py": [[(session.id, 1, True)]]}


@pytest.mark.slow
def test_the_same_lines_in_another_worktree_are_not_taken_for_these(shop, tmp_path):
    ours = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    shop.git("worktree", "add", str(tmp_path / "attempt"))
    theirs = Rollout(shop.home, cwd=tmp_path / "attempt", commit=shop.head, start=shop.now)
    theirs.turn("Retry.", patches={"retry.py": RETRY})
    (tmp_path / "attempt/retry.py").write_text(RETRY)
    assert hunks() == {"retry.py": [[(ours.id, 1, True)]]}
    assert hunks("--repo", tmp_path / "attempt") == {"retry.py": [[(theirs.id, 1, True)]]}


@pytest.mark.slow
def test_lines_that_only_another_checkout_wrote_are_not_sure(shop, tmp_path):
    shop.git("worktree", "add", str(tmp_path / "attempt"))
    shop.git("worktree", "add", "inner")
    theirs = Rollout(shop.home, cwd=tmp_path / "attempt", commit=shop.head, start=shop.now)
    theirs.turn("Retry.", patches={"retry.py": RETRY, "empty.py": ""})
    theirs.turn("Rename.", commands=[("sed -i s/Shop/Store/ README.md",)])
    inside = shop.write(shop.session(), "Back off.", "inner/backoff.py", BACKOFF)
    copies = {"retry.py": RETRY, "backoff.py": BACKOFF, "empty.py": "", "README.md": "# Store\n"}
    for name, text in copies.items():
        (shop.path / name).write_text(text)
    os.utime(shop.path / "README.md", (theirs.now.timestamp() - 1,) * 2)
    found = files()
    assert turns(found["retry.py"]["by"]) == [(theirs.id, 1, False)]
    assert turns(found["backoff.py"]["by"]) == [(inside.id, 1, False)]
    assert found["empty.py"]["by"] == found["README.md"]["by"] == []


def test_lines_that_were_written_before_the_files_last_commit_are_not_sure(shop):
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    run_command(shop, session, "sed -i s/Shop/Store/ README.md", "README.md", "# Store\n")
    (shop.path / "retry.py").write_text("pass\n")
    shop.commit("Do without")
    (shop.path / "retry.py").write_text(RETRY)
    (shop.path / "README.md").write_text("# Market\n")
    assert hunks() == {"README.md": [[]], "retry.py": [[(session.id, 1, False)]]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "seconds_before"),
    [("git add -A", 4), ("pytest", 4), ("sed -i s/a/b/ schema.py", 600)],
)
def test_a_command_that_cannot_have_written_a_file_is_not_credited(shop, command, seconds_before):
    session = run_command(shop, shop.session(), command, "schema.py", RETRY)
    os.utime(shop.path / "schema.py", (session.now.timestamp() - seconds_before,) * 2)
    assert hunks() == {"schema.py": [[]]}


@pytest.mark.slow
def test_lines_that_may_be_a_concurrent_sessions_are_not_sure(shop):
    shop.wait()
    mine, theirs = (Agent(shop.home, shop.path, shop.now).begin(task) for task in ("One.", "Two."))
    mine.run("make one", {"retry.py": RETRY})
    theirs.run("make two", {}).end()
    mine.end()
    assert [author["exact"] for author in files()["retry.py"]["by"]] == [False]


def test_a_base_that_cannot_be_compared_with_is_refused(shop):
    shop.git("switch", "--orphan", "pages")
    shop.git("commit", "--allow-empty", "-m", "Start anew")
    assert "no commit in common" in run_here("review", "--base=main", check=False).stderr
    assert "no branch or commit" in run_here("review", "--base=a\0b", check=False).stderr


@pytest.mark.slow
def test_a_base_adds_the_commits_of_the_branch_and_none_of_its_own(shop):
    shop.git("switch", "-c", "retry")
    session = shop.write(shop.session(), "Retry.", "retry.py", RETRY)
    shop.commit_in(session, "Retry calls")
    shop.git("switch", "main")
    commit_limits(shop)
    shop.git("switch", "retry")
    shop.write(session, "Back off.", "backoff.py", BACKOFF)
    assert list(hunks()) == ["backoff.py"]
    assert hunks("--base", "main") == {
        "backoff.py": [[(session.id, 3, True)]],
        "retry.py": [[(session.id, 1, True)]],
    }
    refused = run_here("review", "--base=--all", check=False)
    assert "There is no branch or commit “--all”" in refused.stderr


@pytest.mark.slow
def test_files_without_lines_and_with_odd_names(shop):
    commit_limits(shop)
    session = shop.session()
    session.turn("Tidy.", commands=[("git mv limits.py bounds.py",), ("rm README.md",)])
    shop.git("mv", "limits.py", "bounds.py")
    (shop.path / "README.md").unlink()
    (shop.path / "logo.png").write_bytes(b"\x89PNG\0\0")
    (shop.path / "dump.sql").write_bytes(b"x" * (10**7 + 1))
    (shop.path / "secret.env").write_text("A=1\n")
    (shop.path / "secret.env").chmod(0o600)
    odd = '-ü "a"\x1b[2J *.py' if os.name == "posix" else "-ü a.py"
    shop.write(session, "Odd.", odd, RETRY)
    found = files()
    assert {path: file["status"] for path, file in found.items()} == {
        odd: "A", "README.md": "D", "bounds.py": "R", "dump.sql": "A", "logo.png": "A",
        "secret.env": "A",
    }  # fmt: skip
    assert turns(found[odd]["by"]) == [(session.id, 2, True)]
    for path in ("README.md", "bounds.py"):
        assert turns(found[path]["by"]) == [(session.id, 1, False)]
    assert (found["logo.png"]["binary"], found["logo.png"]["by"]) == (True, [])
    assert found["dump.sql"]["not_compared"] == "over 10 MB"
    assert found["secret.env"]["added"] == 1
    assert "\x1b" not in run_here("review").stdout


def test_a_file_that_vanishes_as_it_is_read_is_left_out(shop, monkeypatch):
    for name in ("build.tmp", "retry.py"):
        (shop.path / name).write_text(RETRY)
    run = Git.__call__

    def remove_first(git, command, *words, **options):
        if command == "hash-object":
            (shop.path / "build.tmp").unlink(missing_ok=True)
        return run(git, command, *words, **options)

    monkeypatch.setattr(Git, "__call__", remove_first)
    assert list(files()) == ["retry.py"]


def test_a_repository_without_a_commit(tmp_path, home_dir):
    git(tmp_path, "init", "new")
    path = tmp_path / "new"
    assert run_here("review", "--repo", path).stdout == "Nothing is uncommitted.\n"
    (path / "retry.py").write_text(RETRY)
    session = Rollout(home_dir, cwd=path).turn("Begin.", patches={"retry.py": RETRY})
    assert hunks("--repo", path) == {"retry.py": [[(session.id, 1, True)]]}


def test_nothing_is_written_and_no_filter_is_run(shop, tmp_path):
    (shop.path / ".gitattributes").write_text("*.md filter=spy diff=spy\n")
    shop.commit("Filter")
    for key in ("filter.spy.clean", "diff.spy.textconv", "diff.external", "core.fsmonitor"):
        shop.git("config", key, f"touch {tmp_path}/ran; cat")
    (shop.path / "README.md").write_text("# Store\n")
    (shop.path / "retry.py").write_text(RETRY)
    before = contents(shop.path, without="")
    found = files()
    assert found["README.md"]["not_compared"] == "has a git filter"
    assert found["retry.py"]["added"] == 4
    assert contents(shop.path, without="") == before
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_clean_submodule_is_no_change(shop, tmp_path):
    git(tmp_path, "clone", "shop", "library")
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "library"))
    assert list(files()) == [".gitmodules", "library"]
    shop.commit("Add a library")
    assert files() == {}


@pytest.mark.slow
def test_work_in_a_submodule_is_listed_once(shop, tmp_path):
    git(tmp_path, "clone", "shop", "library")
    shop.git("-c", "protocol.file.allow=always", "submodule", "add", str(tmp_path / "library"))
    shop.commit("Add a library")
    library = shop.path / "library"
    (library / "README.md").write_text("# Library\n")
    assert files()["library/"]["not_compared"] == "a repository of its own"
    git(library, "commit", "-am", "Rename it")
    shop.git("add", "library")
    (library / "more.py").touch()
    assert list(files()) == ["library"]


@pytest.mark.skipif(sys.platform != "linux", reason="names must be Unicode elsewhere")
def test_names_that_differ_only_in_bytes_that_are_not_utf_8(shop):
    texts = {os.fsdecode(b"caf\xe8"): "grave", os.fsdecode(b"caf\xe9"): "acute", "z": "last"}
    for name, text in texts.items():
        (shop.path / name).write_text(f"{text}\n")
    assert {path: file["diff"].split("+")[-1].strip() for path, file in files().items()} == texts


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "version"), [(claude_recordings, "2.1.358"), (opencode_recordings, "1.19.5")]
)
def test_other_agents_hunks_lead_to_their_turns(agent, version, tmp_path):
    folder = agent.extract(tmp_path / "recorded") / version
    git(tmp_path, "clone", folder / "repo.bundle", "shop")
    repo = tmp_path / "shop"
    git(repo, "checkout", git(repo, "log", "--all", "--format=%H", "--grep=Fix the total", "-1"))
    where = "--home", folder / "home", "--repo", repo
    (cart,) = (str(path.relative_to(repo)) for path in repo.rglob("cart.py"))
    writer = run_here("why", f"{cart}:2", *where, "--json").json[0]["session"]["id"]
    assert hunks(*where, "--base", "HEAD~1")[cart] == [[(writer, 1, True)]]
    git(repo, "reset", "HEAD~1")
    assert hunks(*where)[cart] == [[(writer, 1, True)]]
