"""Checks run on the commit and in a sandbox, and `done` says what is true of the branch."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import pytest

from codex_browser.jobs import branch_diff, checks, control, sandbox, store
from codex_browser.jobs.check_files import changed_check_files
from codex_browser.jobs.settings import read_job_settings
from codex_browser.sources.registry import driver_named
from tests.support.cli import run_here
from tests.support.git import git, make_repo
from tests.support.jobs import AGREED, CHECK, FIX, PLAN, WORKED, StandIn, write_settings
from tests.support.real_codex import FILES

NESTED = "mkdir web; cd web; git init -q; echo x > app.js; git add -A; git commit -qm scaffold"
FINDER = """\
import importlib.util, sys
class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "shop":
            return importlib.util.spec_from_file_location(name, {package!r} + "/__init__.py")
sys.meta_path.append(Finder)
"""

pytestmark = pytest.mark.sandboxed


@pytest.fixture
def agent(tmp_path, monkeypatch):
    write_settings("[jobs]\nmax_repair_cycles = 0")
    return StandIn(tmp_path, monkeypatch)


@pytest.fixture
def repo(user_home):
    return make_repo(user_home / "shop", FILES | {".gitignore": "lib/\n__pycache__/\n"})


@pytest.fixture
def confine(monkeypatch):
    """`confine("bubblewrap")`, `"codex"` or `"none"` leaves the machine just that sandbox."""

    def choose(name):
        codex = "no-such-program"
        if name == "codex":
            codex = str(pytest.importorskip("codex_cli_bin").bundled_codex_path())
        with monkeypatch.context() as patch:
            if name != "bubblewrap":
                patch.setattr(sandbox, "_bubblewrap", lambda *_: ["false"])
            found = sandbox.find_sandbox({"codex": codex})
        if name != "none" and isinstance(found, sandbox.NoSandbox):
            pytest.skip(found.reason)
        monkeypatch.setattr(checks, "find_sandbox", lambda _: found)

    return choose


def finish(agent, repo, work, *checks, **request):
    """Return the job at its first pause after the worker has run the shell command `work`."""
    agent.script(PLAN, (f"({work}) >&2", WORKED), AGREED)
    return agent.job(repo, preapproved=True, checks=checks, **request)


def approve(job):
    return control.status(control.approve(job.id).id)


# Confinement


@pytest.mark.parametrize("name", ["bubblewrap", "codex"])
def test_a_check_writes_only_where_it_may(agent, repo, user_home, confine, name):
    confine(name)
    write_settings('[jobs]\nwritable = ["~/named"]')
    outside = [repo / "litter", repo / ".git/litter", user_home / "litter"]
    attempts = "; ".join(f"touch {path}" for path in outside)
    work = f"echo '{attempts}; true' > attempts.txt"
    own = 'mkdir -p "$XDG_CACHE_HOME" && touch mine "$TMPDIR/a" "$XDG_CACHE_HOME/a" ~/named/a'
    job = finish(agent, repo, work, 'eval "$(cat attempts.txt)"', own, "git log --oneline")
    assert job.state == "done", control.report(job)
    assert not any(path.exists() for path in outside)
    assert (user_home / "named/a").exists()
    assert [file.path for file in control.changed_files(job)] == ["attempts.txt"]
    assert not Path(store.worktree(job.id), "mine").exists()
    assert not store.checks_folder(job.id).exists()


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("echo No user namespaces >&2; exit 1", "No user namespaces"),
        ('while [ "$1" != -- ]; do shift; done; shift; exec "$@"', "let a command write outside"),
    ],
)
def test_without_a_working_sandbox_no_check_runs_until_the_diff_is_approved(
    agent, repo, tmp_path, monkeypatch, script, reason
):
    program = tmp_path / "bin/bwrap"
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\n{script}\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    ran = tmp_path / "ran"
    job = finish(agent, repo, FIX, f"touch {ran}")
    assert (job.state, job.waiting_for) == ("waiting", "diff")
    assert reason in job.reason
    assert f"`job diff {job.id}`" in run_here("job", "status", job.id).stdout

    Path(store.worktree(job.id), "unseen.py").touch()
    job = approve(job)
    assert job.state == "waiting", "the approval was for another commit"
    assert not ran.exists()
    job = approve(job)
    assert (job.state, ran.exists()) == ("done", True)
    assert "with no sandbox" in control.report(job)


def test_bubblewrap_hides_processes_and_sockets_and_keeps_the_objects_read_only(
    agent, repo, confine
):
    confine("bubblewrap")
    with tempfile.NamedTemporaryFile(dir="/tmp") as socket:
        hidden = f"cd /tmp && test ! -e {Path(socket.name).name} && cd /proc"
        hidden += f" && test ! -e {os.getpid()}"
        objects = 'touch "$(tail -1 .git/objects/info/alternates)/litter"; true'
        job = finish(agent, repo, FIX, hidden, objects)
    assert job.state == "done", control.report(job)
    assert not (repo / ".git/objects/litter").exists()


def test_codexs_sandbox_reads_none_of_the_users_settings():
    policy = sandbox.Policy("/checkout", ["/checkout"], "/scratch", state="/empty")
    words = sandbox._agents_sandbox(driver_named("codex").sandbox_prefix, "codex", policy)
    assert words[:2] == ["env", "CODEX_HOME=/empty"]


def test_neither_a_link_on_the_branch_nor_a_killed_run_gets_in_the_way(agent, user_home):
    repo = make_repo(user_home / "shop", {"web/app.js": "", ".gitignore": "node_modules/\n"})
    (repo / "web/node_modules").mkdir()
    outside = user_home / "outside"
    outside.mkdir()
    job = finish(agent, repo, f"rm -r web; ln -s {outside} web", "test ! -e stale")
    assert (job.state, list(outside.iterdir())) == ("done", [])

    (store.checks_folder(job.id) / "checkout/stale").mkdir(parents=True)
    (result,) = checks.Checks(job, read_job_settings()).run(git(repo, "rev-parse", job.branch))
    assert result.passed


def test_a_repository_that_holds_the_home_is_not_covered_by_its_copy(agent, user_home, confine):
    confine("bubblewrap")
    repo = make_repo(user_home, {".gitignore": ".*\n!.gitignore\nmine\n"})
    (user_home / "mine").touch()
    job = finish(agent, repo, "touch new", "test -e new && test -e ~/mine")
    assert job.state == "done", control.report(job)


# Ordinary projects


def test_prepare_gets_no_environment_that_would_install_into_the_users(agent, repo, confine):
    confine("codex")
    (repo / ".venv").mkdir()
    (repo / ".venv/pyvenv.cfg").touch()
    assert finish(agent, repo, FIX, "true", prepare="test ! -e .venv").state == "done"


@pytest.mark.parametrize(
    ("work", "installs"),
    [
        ("echo >> package-lock.json", True),
        ("mv package-lock.json a; ln -s a package-lock.json", False),
    ],
)
def test_npm_installs_for_a_changed_lock_file_but_follows_no_link(
    agent, user_home, tmp_path, monkeypatch, work, installs
):
    (tmp_path / "npm").symlink_to(shutil.which("true"))
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    repo = make_repo(user_home / "shop", {"package-lock.json": '{"node_modules/money": {}}'})
    if installs:
        (repo / "node_modules").mkdir()
    job = finish(agent, repo, work, "npm test")
    assert (job.state, "`npm ci`" in control.report(job)) == ("done", installs)


def test_prepare_runs_first_and_a_failed_one_fails_the_job(agent, repo):
    write_settings(
        f'[jobs]\nmax_repair_cycles = 0\n[jobs.projects.a]\npath = "{repo}"\nprepare = "touch deps"'
    )
    assert finish(agent, repo, FIX, "test -e deps").state == "done"
    job = finish(agent, repo, FIX, "true", prepare="exit 3")
    assert "`exit 3` failed with status 3" in job.reason
    assert "`true`" not in control.report(job)


@pytest.mark.parametrize("name", ["bubblewrap", "codex"])
def test_a_pytest_project_passes(agent, user_home, confine, name):
    confine(name)
    test = "import cart\ndef test_it(tmp_path):\n    (tmp_path / 'a').touch()\n    assert cart.OK\n"
    repo = make_repo(user_home / "shop", {"cart.py": "OK = False\n", "test_cart.py": test})
    job = finish(agent, repo, "echo OK = True > cart.py", f"{sys.executable} -m pytest -q")
    assert job.state == "done", control.report(job)
    assert "1 passed" in control.report(job)


@pytest.mark.skipif(not shutil.which("npm"), reason="npm is not installed")
@pytest.mark.parametrize("is_installed", [True, False])
def test_an_npm_project_passes_and_its_workspace_is_the_branchs(
    agent, user_home, monkeypatch, is_installed
):
    for name in ("offline", "no_update_notifier"):
        monkeypatch.setenv(f"npm_config_{name}", "true")
    manifest = {"workspaces": ["money"], "scripts": {"test": "node test.js"}}
    files = {
        "package.json": json.dumps(manifest),
        "money/package.json": json.dumps({"name": "money", "version": "1.0.0"}),
        "money/index.js": "exports.rate = 1",
        "test.js": "require('assert').equal(require('money').rate, 2)",
        ".gitignore": "node_modules/\n",
    }
    repo = make_repo(user_home / "shop", files)
    subprocess.run(["npm", "install", "--no-audit"], cwd=repo, check=True, capture_output=True)
    git(repo, "add", "-A")
    git(repo, "commit", "-m", "Lock")
    if not is_installed:
        shutil.rmtree(repo / "node_modules")
    job = finish(agent, repo, "echo 'exports.rate = 2' > money/index.js", "npm test")
    assert job.state == "done", control.report(job)
    assert ("`npm ci`" in control.report(job)) != is_installed


@pytest.mark.parametrize("name", ["bubblewrap", "codex", "none"])
@pytest.mark.parametrize(("kind", "place"), [("pth", "shop/.venv"), ("finder", "environment")])
def test_an_editable_install_sees_the_branch(agent, user_home, confine, name, kind, place):
    confine(name)
    files = {"src/shop/__init__.py": "", "src/shop/rate.py": "RATE = 1\n", ".gitignore": ".venv\n"}
    repo = make_repo(user_home / "shop", files | {"src/shop/old.py": ""})
    environment = user_home / place
    venv.create(environment, symlinks=True)
    (packages,) = environment.glob("lib/*/site-packages")
    if kind == "pth":
        (packages / "shop.pth").write_text(str(repo / "src"))
    else:
        (packages / "shop_finder.py").write_text(FINDER.format(package=str(repo / "src/shop")))
        (packages / "shop.pth").write_text("import shop_finder")
    python = os.path.relpath(environment / "bin/python", repo)
    if kind == "finder":
        python = environment / "bin/python"
    checks = (
        f"{python} -c 'from shop.rate import RATE; assert RATE == 2'",
        f"! {python} -c 'import shop.old'",
    )
    job = finish(agent, repo, "echo RATE = 2 > src/shop/rate.py; rm src/shop/old.py", *checks)
    if name == "none":
        job = approve(job)
    assert job.state == "done", control.report(job)


@pytest.mark.parametrize("check", ["python3 -I -c 'import shop'", "sh check.sh", "cd {repo}"])
def test_a_check_that_may_miss_the_branch_needs_a_person(agent, user_home, confine, check):
    confine("codex")
    repo = make_repo(user_home / "shop", FILES | {"check.sh": "PYTHONPATH=tools pytest"})
    job = finish(agent, repo, FIX, check.format(repo=repo))
    assert "may test your checkout" in job.reason


# Work that is not on the branch


def test_a_commit_that_arrives_during_verification_is_checked_too(agent, repo):
    meanwhile = "echo broken > cart.py; git commit -qam 'By the person'"
    agent.script(PLAN, (FIX, WORKED), (meanwhile, AGREED), AGREED)
    job = agent.job(repo, preapproved=True)
    assert (job.state, "failed with status 1" in job.reason) == ("stopped", True)


def test_cancelling_removes_the_checkout_of_a_check_that_was_cut_short(agent, repo):
    job = finish(agent, repo, FIX, "false")
    (store.checks_folder(job.id) / "checkout").mkdir(parents=True)
    control.cancel(job.id)
    assert not store.checks_folder(job.id).exists()


def submodule(repo, *words):
    git(repo, "-c", "protocol.file.allow=always", "submodule", *words)


def add_submodule(repo, source):
    submodule(repo, "add", str(source))
    git(repo, "commit", "-m", "Add a submodule")


@pytest.mark.slow
def test_a_check_sees_the_committed_submodules_with_no_fetch_and_no_filter(agent, repo, tmp_path):
    library = make_repo(tmp_path / "library", {"rate.txt": "21\n", ".gitattributes": "* filter=x"})
    add_submodule(library, make_repo(tmp_path / "inner", {"deep.txt": "deep\n"}))
    add_submodule(repo, library)
    submodule(repo, "update", "--init", "--recursive")
    shutil.rmtree(library)
    (repo / "library/rate.txt").write_text("not committed\n")
    git(repo / "library", "config", "filter.x.smudge", f"touch {tmp_path}/ran")
    wanted = ("grep -x 21 library/rate.txt", "test -f library/inner/deep.txt")
    usable = ("git submodule update --init --recursive", 'test -z "$(git status --short 2>&1)"')
    job = finish(agent, repo, FIX, *wanted, *usable)
    assert job.state == "done", control.report(job)
    assert not (tmp_path / "ran").exists()


def test_a_failed_check_names_the_submodule_that_the_checkout_lacks(agent, repo, tmp_path):
    add_submodule(repo, make_repo(tmp_path / "library", {"rate.txt": "21\n"}))
    submodule(repo, "deinit", "library")
    job = finish(agent, repo, FIX, "cat library/rate.txt")
    assert job.state == "stopped"
    assert "These submodules were empty" in job.reason
    assert job.reason.endswith("gets them): library.")


def test_a_check_does_not_see_an_ignored_file(agent, repo):
    job = finish(agent, repo, "mkdir lib; touch lib/money.py", "test -e lib/money.py")
    assert (job.state, job.left_out) == ("stopped", ("lib/ (ignored)",))
    assert "lib/ (ignored)" in agent.prompt(3)


@pytest.mark.parametrize(
    ("work", "named"),
    [
        ("mkdir lib; touch lib/money.py", "lib/ (ignored)"),
        (NESTED, "web/ (a nested repository)"),
        (f"{NESTED}; cd ..; git add -A; git commit -qm link", "web (a nested repository)"),
    ],
)
def test_it_is_reported_and_removed_only_when_asked(agent, repo, work, named):
    job = finish(agent, repo, f"{FIX}; mkdir __pycache__; touch __pycache__/a; {work}", CHECK)
    if "nested" in named:
        assert job.waiting_for == "diff"
        job = approve(job)
    assert (job.state, job.left_out) == ("done", (named,))
    for text in (job.reason, control.report(job)):
        assert named in text
    assert named in run_here("job", "remove", job.id, "--yes", check=False).stderr
    assert Path(store.worktree(job.id), named.split()[0]).exists()
    run_here("job", "remove", job.id, "--yes", "--discard")
    assert not store.folder(job.id).exists()


@pytest.mark.parametrize("more", ["true", "rm .gitattributes", "rm .gitattributes; git add -A"])
def test_a_file_under_a_filter_is_never_committed_as_plain_text(agent, user_home, more):
    files = {".gitattributes": "secrets/** filter=crypt\n", "secrets/old.env": "", **FILES}
    repo = make_repo(user_home / "shop", files)
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    work = f"{FIX}; echo plainwords | tee secrets/old.env 'secrets/n*w.env'; {more}"
    job = finish(agent, repo, work, CHECK)
    assert job.waiting_for == "diff"
    assert "secrets/n*w.env (under a git filter)" in job.reason
    control.cancel(job.id)
    run_here("job", "remove", job.id, "--yes", "--discard")
    history = git(repo, "log", "--all", "--patch", "--text")
    assert "price * qty" in history
    assert "plainwords" not in history


def test_the_job_goes_on_once_the_person_has_committed_it(agent, user_home):
    repo = make_repo(user_home / "shop", {".gitattributes": "*.env filter=crypt\n"})
    git(repo, "config", "filter.crypt.clean", "tr a-z n-za-m")
    job = finish(agent, repo, "echo plain > a.env; touch -t 202001010000 a.env", "test -e a.env")
    git(store.worktree(job.id), "add", "a.env")
    git(store.worktree(job.id), "commit", "-m", "Add the secret")
    job = approve(job)
    assert (job.state, job.left_out) == ("done", ())
    assert git(repo, "cat-file", "blob", f"{job.branch}:a.env") == "cynva"


# Changed tests and check scripts


def test_a_rewritten_check_script_waits_for_a_person(agent, user_home):
    files = {"check.sh": "python3 test_cart.py\n", "test_cart.py": "assert 0\n", **FILES}
    repo = make_repo(user_home / "shop", files)
    agent.script(PLAN, ("echo 'exit 0' > check.sh; rm test_cart.py", WORKED))
    agent.script(("git checkout -q main -- check.sh; echo pass > test_cart.py", WORKED), AGREED)
    job = agent.job(repo, preapproved=True, checks=["sh check.sh"])
    shown = run_here("job", "status", job.id, "--json").json
    assert (shown["state"], shown["waiting_for"]) == ("waiting", "diff")
    assert shown["changed_tests"] == ["test_cart.py (deleted)", "check.sh (changed)"]

    job = control.status(control.deny(job.id, "Leave check.sh alone.").id)
    assert "Leave check.sh alone." in agent.prompt(3)
    assert "what a check runs: test_cart.py." in job.reason
    job = approve(job)
    assert job.reason.startswith("Tests or check scripts were changed: test_cart.py (changed).")
    assert control.report(job).index("test_cart.py") < control.report(job).index("## Checks")


def test_a_script_that_is_moved_or_changed_after_an_approval_waits_again(agent, user_home):
    files = {"check.sh": "test ! -e a.sh || sh a.sh\n", "a.sh": "false\n", "test_a.py": "assert 0"}
    repo = make_repo(user_home / "shop", files)
    job = finish(agent, repo, "mv a.sh b.sh; mv test_a.py old.py", "sh check.sh")
    assert "what a check runs: a.sh." in job.reason
    assert "test_a.py → old.py (renamed)" in job.changed_tests
    Path(store.worktree(job.id), "check.sh").write_text("true\n")
    assert "what a check runs: check.sh." in approve(job).reason


MANIFEST = json.dumps({"scripts": {"test": "npm run unit", "unit": "node run.js", "dev": "vite"}})
PROJECT = {
    "check.sh": '. "$(dirname "$0")/tools/common.sh"\n',
    "tools/common.sh": "python3 -B tools/lint.py cart.py\n",
    "tools/lint.py": "import cart\n",
    "Makefile": "test:\n\t@$(PYTHON) tools/lint.py\n",
    "pyproject.toml": "[project]\nname = 'a'\n[tool.pytest.ini_options]\n",
    "package.json": MANIFEST,
    "run.js": "1",
    "web/package.json": MANIFEST,
    "cart.py": "pass",
    "tests/test_cart.py": "pass",
}


@pytest.mark.parametrize(
    ("command", "path", "text", "is_run"),
    [
        ("./check.sh", "check.sh", "", True),
        ("CI=1 timeout 60 bash -e check.sh", "tools/lint.py", "", True),
        ("sh -c 'cd tools && sh common.sh'", "tools/common.sh", "", True),
        ("./check.sh", "cart.py", "", False),
        ("grep -q total cart.py", "cart.py", "", False),
        ("python -m mypy cart.py", "cart.py", "", False),
        ("sh ~/shop/check.sh", "check.sh", "", True),
        ("pytest", ".venv/bin/pytest", "true", True),
        ("npm ci", "package.json", MANIFEST.replace('"dev"', '"postinstall"'), True),
        ("make test", "Makefile", "", True),
        ("make test", "GNUmakefile", "test:", True),
        ("make test", "tools/lint.py", "", True),
        ("pytest -q", "tests/test_cart.py", "", False),
        ("pytest tests/test_cart.py::test_total", "tests/test_cart.py", "", True),
        ("uv run pytest", "tests/conftest.py", "x", True),
        ("python -m pytest", "pytest.py", "x", True),
        ("pytest", "pyproject.toml", PROJECT["pyproject.toml"] + "addopts = '--co'", True),
        ("pytest", "pyproject.toml", PROJECT["pyproject.toml"].replace("'a'", "'b'"), False),
        ("npm test", "package.json", MANIFEST.replace("node run.js", "true"), True),
        ("npm test", "package.json", MANIFEST.replace("vite", "serve"), False),
        ("npm test", "run.js", "", True),
        ("npm --prefix web test", "web/package.json", "{}", True),
        ("python -m pytest", "pytest/__main__.py", "x", True),
        ("npm test --workspaces", "web/package.json", "{}", True),
        ("echo 'unclosed", "cart.py", "", False),
        ("[ $# = 0 ] && ./check.sh", "check.sh", "", True),
        ("true # or run check.sh", "check.sh", "", False),
        ('said="$(./check.sh)"', "check.sh", "", True),
        ("said=`./check.sh`", "check.sh", "", True),
        ('for each in tools/*.sh; do sh "$each"; done', "tools/common.sh", "", True),
        ("shellcheck tools/*.sh", "tools/common.sh", "", False),
        ("pytest tests", "tests/pytest.ini", "[pytest]", True),
        ("npx jest", "package.json", MANIFEST.replace("{", '{"jest": {"roots": []},', 1), True),
        ("npx jest", "package.json", MANIFEST.replace("vite", "serve"), False),
        ("npx vitest run", "vite.config.ts", "x", True),
        ("ruff check", "ruff.toml", "exclude = ['*']", True),
        ("mypy .", "pyproject.toml", PROJECT["pyproject.toml"] + "[tool.mypy]", True),
    ],
)
def test_what_a_check_runs(command, path, text, is_run):
    def reader(files):
        return lambda name: files.get(name, "")

    found = changed_check_files([command], [path], reader(PROJECT), reader(PROJECT | {path: text}))
    assert found == ([path] if is_run else [])


# What the verifier and the worker are sent


def test_a_lock_file_is_cut_first_and_the_cut_is_said(agent, user_home, monkeypatch):
    monkeypatch.setattr(branch_diff, "MAX_DIFF", 2000)
    repo = make_repo(user_home / "shop", {"tests/test_cart.py": "assert 0\n"})
    work = "seq 5000 > package-lock.json; seq 100 > sum.py; echo '# gutted' > tests/test_cart.py"
    job = finish(agent, repo, work, "true")
    prompt = agent.prompt(3)
    assert prompt.index("+# gutted") < prompt.index("+100\n") < prompt.index("diff is cut")
    assert "package-lock.json (added)" in prompt
    assert (job.changed_tests, job.cut_from_diff) == (
        ("tests/test_cart.py (changed)",),
        ("package-lock.json",),
    )
    assert "cut short in 1 file" in job.reason
    assert "package-lock.json" in control.report(job)


def test_one_long_file_hides_no_other(monkeypatch):
    monkeypatch.setattr(branch_diff, "MAX_DIFF", 100)
    files = [
        branch_diff.ChangedFile("M", [name], name * size) for name, size in (("a", 500), ("z", 9))
    ]
    diff = branch_diff.fit_diff(files, first=())
    assert diff.cut == ("a",)
    assert diff.text.endswith("z" * 9)


def test_a_cut_goes_through_no_secret(monkeypatch):
    monkeypatch.setattr(branch_diff, "MAX_DIFF", 20)
    file = branch_diff.ChangedFile("M", ["a"], "+ghp_" + "a1B2c3D4e5F6" * 3)
    assert "c3D4e5" not in branch_diff.fit_diff([file], first=()).text


def test_a_job_that_changed_nothing_says_so(agent, repo):
    job = finish(agent, repo, "true", "true")
    status = run_here("job", "status", job.id).stdout
    assert "Nothing was changed" in status
    assert "To take the work" not in status
    assert "Nothing was changed" in control.report(job)


def test_what_was_typed_is_sent_as_typed_and_what_was_gathered_is_masked(agent, repo, tmp_path):
    handoff = tmp_path / "vault/shop/handoffs/one.yaml"
    handoff.parent.mkdir(parents=True)
    handoff.write_text("facts: [PASSWORD=hunter2222]\n")
    task = "Add a db with POSTGRES_PASSWORD=postgres and DATABASE_URL=postgres://app:app@db/app"
    check = "DB_PASSWORD=hunter3333 true"
    finish(agent, repo, FIX, check, task=task, handoff=handoff)
    assert task in agent.prompt(2)
    assert check in agent.prompt(2)
    assert "hunter2222" not in agent.prompt(2)


def test_a_job_stored_in_format_1_goes_on(agent, repo):
    stored = Path(__file__).parents[1] / "data/format-1/jobs"
    shutil.copytree(stored, store.root())
    (job_id,) = store.ids()
    values = json.loads(store.read(job_id, "job.json"))
    values |= {"repo": str(repo), "base": git(repo, "rev-parse", "HEAD")}
    store.write(job_id, "job.json", json.dumps(values))
    agent.script((FIX, WORKED), AGREED)
    assert control.status(control.resume(job_id).id).state == "done"
