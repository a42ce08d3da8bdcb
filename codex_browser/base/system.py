"""All that is done one way on Windows and another way elsewhere."""

import gc
import io
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from codex_browser.base.errors import BrowserError

WINDOWS = sys.platform == "win32"
IGNORES_CASE = sys.platform in ("win32", "darwin")  # in paths, as disks are usually formatted
DEFAULT_EDITOR = "notepad" if WINDOWS else "vi"
_M_ARENA_MAX = -8  # from glibc's malloc.h

# Files

if sys.platform == "win32":

    def lock(descriptor: int, wait: bool = False, shared: bool = False) -> bool:
        """Lock a file, and return whether that worked. On Windows no lock is shared."""
        import filelock  # takes a tenth of a second to load

        return filelock.lock_descriptor(descriptor, blocking=wait)

    def unlock(descriptor: int) -> None:
        """Unlock a file at once. Closing it would do that only some time later."""
        import filelock

        filelock.unlock_descriptor(descriptor)

else:
    import fcntl

    def lock(descriptor: int, wait: bool = False, shared: bool = False) -> bool:
        """Lock a file, and return whether that worked."""
        kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        try:
            fcntl.flock(descriptor, kind if wait else kind | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def replace(draft: str, path: str) -> None:
    """Move a draft over a file. Windows refuses while anyone reads it, so that is retried."""
    for _ in range(100 if WINDOWS else 0):
        with suppress(PermissionError):
            return os.replace(draft, path)
        time.sleep(0.02)
    return os.replace(draft, path)


def remove_mapped(folder: str | os.PathLike[str], aside: str) -> None:
    """Remove a folder of files that a process may have mapped.

    On Windows such a file keeps its name until that ends, so it gets one in the folder `aside`.
    """
    if sys.platform == "win32":
        for entry in list(os.scandir(folder)):
            deleting = os.open(entry.path, os.O_RDONLY | os.O_TEMPORARY)
            try:
                os.rename(entry.path, os.path.join(aside, f"{os.urandom(8).hex()}.removed"))
            finally:
                os.close(deleting)
    shutil.rmtree(folder)


def flush(path: str | os.PathLike[str]) -> None:
    """Flush a file to the disk. Windows does that only for a file that is open to write."""
    with open(path, "r+b" if WINDOWS else "rb") as file:
        os.fsync(file.fileno())


# Processes

if sys.platform == "win32":
    # The `creationflags` that stand for `start_new_session`.
    NEW_SESSION = subprocess.CREATE_NEW_PROCESS_GROUP | subprocess.CREATE_NO_WINDOW
    # In a virtual environment, python.exe only starts the real one.
    SHELLS = {"sh.exe", "bash.exe", "cmd.exe", "powershell.exe", "pwsh.exe", "python.exe"}

    def lower_priority() -> None:
        import psutil

        psutil.Process().nice(psutil.BELOW_NORMAL_PRIORITY_CLASS)

    def kill_group(pid: int) -> None:
        """Kill a process and its descendants, which Windows can find only while it runs."""
        import psutil

        with suppress(psutil.Error):
            leader = psutil.Process(pid)
            for process in [leader, *leader.children(recursive=True)]:
                with suppress(psutil.Error):
                    process.kill()

    def session_leader(pid: int) -> int | None:
        return None

    @contextmanager
    def time_limit(seconds: int) -> Iterator[None]:
        """End the process quietly if the block takes too long. Nothing can interrupt it here."""
        timer = threading.Timer(seconds, os._exit, [0])
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    STOP_SIGNALS: Sequence[int] = ()

else:
    NEW_SESSION = 0
    SHELLS = {"sh", "bash", "dash", "zsh", "fish", "ksh"}

    def lower_priority() -> None:
        os.nice(10)

    def kill_group(pid: int) -> None:
        """Kill a process that was started in a new session, and all that it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)

    def session_leader(pid: int) -> int | None:
        """Return the first process of the terminal that a program runs in."""
        with suppress(OSError, OverflowError):
            return os.getsid(pid)
        return None

    @contextmanager
    def time_limit(seconds: int) -> Iterator[None]:
        """Raise RuntimeError in the block if it takes too long."""

        def give_up(*_: object) -> None:
            raise RuntimeError(f"it took over {seconds} seconds")

        signal.signal(signal.SIGALRM, give_up)
        signal.alarm(seconds)
        try:
            yield
        finally:
            signal.alarm(0)

    STOP_SIGNALS: Sequence[int] = (signal.SIGTERM, signal.SIGHUP)


def die_in(seconds: int) -> None:
    """End this process after a delay, should stopping on one of the STOP_SIGNALS hang."""
    if sys.platform != "win32":
        signal.alarm(seconds)


def collect_garbage_less_often() -> None:
    """Collect garbage far less often than Python would. Our objects hardly ever form cycles."""
    gc.set_threshold(100_000)


def share_one_heap() -> None:
    """Let a thread use the memory that another has freed. glibc would keep a heap for each."""
    if sys.platform == "linux":
        with suppress(ImportError, AttributeError):  # no ctypes, or another C library
            import ctypes

            ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def prepare_process() -> None:
    """On Windows, write UTF-8 to pipes, and never run a project's own git.exe."""
    if WINDOWS:
        os.environ["NODEFAULTCURRENTDIRECTORYINEXEPATH"] = "1"
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="utf-8", errors=stream.errors)


# Commands

_NPM_SHIM = re.compile(r'"%dp0%\\([^"]+)"\s+%\*')
_SPECIAL_TO_CMD = re.compile(r'["%!^&|<>()\r\n]')
_PLAIN_WORD = re.compile(r"[\w./:~-]+")
_RUN_WITHOUT = """import os, subprocess, sys
env = {name: value for name, value in os.environ.items() if name not in sys.argv[1].split("=")}
sys.exit(subprocess.call(sys.argv[2:], env=env))"""


def python_command(module: str, *arguments: str) -> list[str]:
    """Return the command that runs a module. -P keeps the current directory off the path."""
    return [sys.executable, "-P", "-m", module, *arguments]


def which(program: str) -> str | None:
    """Find a program on PATH, never in the current directory, where Windows looks first."""
    if not WINDOWS:
        return shutil.which(program)
    suffixes = (".exe", ".cmd", ".bat")
    names = [program] if program.lower().endswith(suffixes) else [program + s for s in suffixes]
    folders = [""] if os.path.dirname(program) else filter(os.path.isabs, os.get_exec_path())
    paths = (os.path.join(folder, name) for folder in folders for name in names)
    return next(filter(os.path.isfile, paths), None)


def argv(program: str, arguments: Sequence[str]) -> list[str]:
    """Return the words that run a program with these arguments.

    On Windows, cmd would take a batch file's arguments for commands. So the program behind one of
    npm's batch files is run directly, and any other is refused unsafe arguments.
    """
    if not (WINDOWS and program.lower().endswith((".cmd", ".bat"))):
        return [program, *arguments]
    with open(program, encoding="utf-8", errors="replace") as file:
        shim = _NPM_SHIM.search(file.read())
    if shim:
        target = os.path.join(os.path.dirname(program), shim[1])
        if target.lower().endswith(".exe"):
            return [target, *arguments]
        if node := which(os.path.join(os.path.dirname(program), "node.exe")) or which("node.exe"):
            return [node, target, *arguments]
    if any(map(_SPECIAL_TO_CMD.search, arguments)):
        raise BrowserError(f"{program} is a batch file, which cannot be given this text safely.")
    return [program, *arguments]


def without_variables(names: Sequence[str]) -> list[str]:
    """Return the words to put before a command to unset these variables."""
    if WINDOWS:
        return [sys.executable, "-I", "-c", _RUN_WITHOUT, "=".join(names)]
    return ["env", *(f"-u{name}" for name in names)]


def tied_to_input(argv: Sequence[str]) -> list[str]:
    """Wrap a command so that it ends when our end of its input closes, even if we are killed."""
    if WINDOWS:
        return python_command(__name__, *argv)
    return ["/bin/sh", "-c", '("$@" </dev/null; kill 0) & read -r line; kill 0', "sh", *argv]


def _run_until_input_closes(argv: Sequence[str]) -> int:
    def follow_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        kill_group(process.pid)

    process = subprocess.Popen(argv, stdin=subprocess.DEVNULL)
    threading.Thread(target=follow_input, daemon=True).start()
    return process.wait()


def run_editor(editor: str, path: str) -> int:
    """Run an editor, which is a shell command as it is for git. The path stays one word."""
    if WINDOWS:
        program, *options = (word.strip('"') for word in shlex.split(editor, posix=False))
        return subprocess.call(argv(which(program) or program, [*options, path]))
    return subprocess.call(["sh", "-c", f'{editor} "$@"', "sh", path])


def command_to_paste(directory: str, variables: Mapping[str, str], words: Sequence[str]) -> str:
    """Return a command line for the person's shell, which on Windows is PowerShell."""
    if not WINDOWS:
        given = [f"{name}={shlex.quote(value)}" for name, value in variables.items()]
        return f"cd {shlex.quote(directory)} && {' '.join([*given, shlex.join(words)])}"
    steps = [f"$env:{name} = {_for_powershell(value)}" for name, value in variables.items()]
    steps.append(f"& {' '.join(map(_for_powershell, words))}")
    return f"cd -LiteralPath {_for_powershell(directory)}; if ($?) {{ {'; '.join(steps)} }}"


def _for_powershell(text: str) -> str:
    return "'" + re.sub("['‘’‚‛]", r"\g<0>\g<0>", text) + "'"  # each of those ends a string


def command_for_agent(words: Sequence[str]) -> str:
    """Quote a command for an agent. On Windows it may go to PowerShell, cmd or bash."""
    if WINDOWS:
        return " ".join(map(_unquoted, words))
    return f"{shlex.join(words)} || true"  # not even a missing program may fail a turn


def _unquoted(word: str) -> str:
    for spelling in (word, _short_path(word)):
        if _PLAIN_WORD.fullmatch(plain := spelling.replace("\\", "/")):
            return plain
    raise BrowserError(f"On Windows a hook cannot name {word}, which would need quotes.")


def _short_path(path: str) -> str:
    """Return a path's short 8.3 form on Windows, or an empty string if it has none."""
    import ctypes

    buffer = ctypes.create_unicode_buffer(1024)
    if sys.platform == "win32":
        ctypes.windll.kernel32.GetShortPathNameW(path, buffer, len(buffer))
    return buffer.value


if __name__ == "__main__":
    os._exit(_run_until_input_closes(sys.argv[1:]))  # a normal exit would wait for the reader
