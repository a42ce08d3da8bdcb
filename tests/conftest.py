"""Fixtures for every test. No test sees the real home, its git settings or an installed agent."""

import faulthandler
import gc
import os
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

import pytest

from tests.support.cli import run_here
from tests.support.real_codex import Codex
from tests.support.recordings import Recording, extract_recordings
from tests.support.tmux import Terminal

GIT_CONFIG = """\
[user]
name = Dev
email = dev@example.com
[init]
defaultBranch = main
"""
AGENT_PROGRAMS = ("codex", "claude", "opencode", "openclaw", "copilot", "gemini", "pi")
AGENT_PREFIXES = (
    "CODEX_", "OPENAI_", "CLAUDE", "ANTHROPIC", "OPENCODE", "OPENCLAW", "COPILOT_", "GEMINI_",
    "GOOGLE_", "PI_",
)  # fmt: skip
LEAKY_PREFIXES = (*AGENT_PREFIXES, "GIT_", "XDG_", "TEXTUAL", "TMUX", "WSL")
LEAKY_NAMES = ("NO_COLOR", "FORCE_COLOR", "COLUMNS", "LINES", "EDITOR", "VISUAL", "PAGER")
DESKTOP_NAMES = ("DISPLAY", "WAYLAND_DISPLAY")
REAL_PROGRAMS = {"codex", "claude", "terminal"}  # their fixtures
MEMORY = "/dev/shm"


def pytest_configure():
    _let_children_hear_signals()
    if "TMPDIR" not in os.environ and _is_roomy_and_runs_programs(MEMORY):
        os.environ["TMPDIR"] = tempfile.tempdir = MEMORY


def _is_roomy_and_runs_programs(folder):
    if sys.platform != "linux" or not os.access(folder, os.W_OK):
        return False
    return shutil.disk_usage(folder).free > 2**31 and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def _let_children_hear_signals():
    """`&` and `nohup` ignore signals, which children inherit. A handler is not inherited."""
    if sys.platform != "win32":
        for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGHUP):
            if signal.getsignal(number) == signal.SIG_IGN:
                signal.signal(number, lambda *_: None)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait for a screen or an agent, so one worker does not fill a core."""
    return min(2 * (os.cpu_count() or 1), 16)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark as slow every test that runs a real agent, terminal or sandbox."""
    for item in items:
        if REAL_PROGRAMS.intersection(item.fixturenames) or item.get_closest_marker("sandboxed"):
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Collect garbage less often, and without a walk through all that is imported."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item):
    """pytest drops its time limit when a test fails, and cleaning up may hang as well."""
    if seconds := float(item.config.getini("faulthandler_timeout")):
        faulthandler.dump_traceback_later(seconds, exit=True, file=sys.__stderr__)


@pytest.fixture
def tmp_path(tmp_path, request, monkeypatch):
    """pytest reuses the name of a test that passed, and the program remembers some paths."""
    if request.node.get_closest_marker("sandboxed") and tmp_path.is_relative_to(MEMORY):
        monkeypatch.setenv("TMPDIR", "/tmp")
        with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as name:
            yield Path(name)
    else:
        yield Path(tempfile.mkdtemp(prefix="", dir=tmp_path))


@pytest.fixture(scope="session")
def path_without_agents(tmp_path_factory):
    directories = []
    for directory in map(Path, os.get_exec_path()):
        if any(shutil.which(name, path=directory) for name in AGENT_PROGRAMS):
            # Dropping the whole directory could take git or tmux with it.
            mirror = tmp_path_factory.mktemp("bin")
            for program in directory.absolute().iterdir():
                if program.name not in AGENT_PROGRAMS:
                    (mirror / program.name).symlink_to(program)
            directory = mirror
        directories.append(str(directory))
    return os.pathsep.join(directories)


@pytest.fixture(autouse=True)
def user_home(tmp_path, monkeypatch, path_without_agents):
    """The scratch HOME, which also holds CODEX_HOME and the XDG directories."""
    home = tmp_path / "user"
    (home / ".codex").mkdir(parents=True)
    (home / ".gitconfig").write_text(GIT_CONFIG)
    for name in list(os.environ):
        if name.startswith(LEAKY_PREFIXES) or name in (*LEAKY_NAMES, *DESKTOP_NAMES):
            monkeypatch.delenv(name)
    environment = {
        "HOME": home,
        "CODEX_HOME": home / ".codex",
        "XDG_CACHE_HOME": home / ".cache",
        "XDG_CONFIG_HOME": home / ".config",
        "XDG_DATA_HOME": home / ".local/share",
        "XDG_STATE_HOME": home / ".local/state",
        "GIT_CONFIG_NOSYSTEM": "1",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "PATH": path_without_agents,
        "TZ": "UTC",
        # The same, as Windows spells it.
        "USERPROFILE": home,
        "WIN_PD_OVERRIDE_LOCAL_APPDATA": home / "AppData/Local",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    if sys.platform != "win32":
        time.tzset()
    return home


@pytest.fixture
def home_dir(user_home):
    """The scratch CODEX_HOME, empty to begin with."""
    return user_home / ".codex"


@pytest.fixture
def cli():
    """`cli("list", "--json", home=path).json` runs the command line in this process."""
    return run_here


@pytest.fixture(scope="session")
def pristine_recordings(tmp_path_factory):
    return extract_recordings(tmp_path_factory.mktemp("recordings"))


@pytest.fixture
def recording(pristine_recordings, tmp_path):
    """`recording("0.177.3")` or `recording("memories-home")` gives a fresh, writable copy."""

    def copy(name):
        destination = Path(tempfile.mkdtemp(prefix=f"{name}-", dir=tmp_path))
        return Recording.copy(pristine_recordings / name, destination)

    return copy


@pytest.fixture(scope="session")
def indexed_once(tmp_path_factory):
    """`indexed_once(ClaudeRecording, folder)` is shared between tests, which must only read it."""

    @cache
    def index(kind, folder):
        scratch = tmp_path_factory.mktemp("shared")
        with pytest.MonkeyPatch.context() as patch:
            for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"):
                patch.setenv(name, str(scratch / name))
            return kind(folder, shutil.copytree(folder / "home", scratch / "home"))

    return index


@pytest.fixture
def codex(home_dir, user_home):
    """The real Codex, working in `home_dir` against a scripted model."""
    with closing(Codex(home_dir, user_home / "projects" / "shop")) as installation:
        yield installation


@pytest.fixture
def terminal():
    """`terminal(argv, size=(80, 24))` starts a program in a real terminal."""
    if not shutil.which("tmux"):
        pytest.skip("tmux is not installed")
    with ExitStack() as cleanup:
        yield lambda argv, **options: cleanup.enter_context(closing(Terminal(argv, **options)))
