"""Other programs' processes. psutil is slow to load, so it waits until there is one to look at."""

import os
import subprocess
import sys
from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager, suppress
from typing import TYPE_CHECKING

from msgspec import Struct

from codex_browser.base.system import SHELLS

if TYPE_CHECKING:
    import psutil

# A start time is counted from the boot, which Linux gives only to the second.
CLOCK_SLACK_SECONDS = 1.5

# By pid: the parent and the start. Replaced, never changed, since several threads use it.
_table: Mapping[int, tuple[int, float]] = {}


class Running(Struct, frozen=True):
    pid: int
    started_at: float
    directory: str
    arguments: list[str]
    parent: int = 0


def started_at(pid: int) -> float | None:
    """Return when a process started, or None once it has ended."""
    import psutil

    with suppress(psutil.Error, OverflowError, ValueError):
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else float(process.create_time())
    return None


def has_terminal(pid: int) -> bool:
    import psutil

    with suppress(psutil.Error):
        return sys.platform == "win32" or psutil.Process(pid).terminal() is not None
    return False


def is_in_foreground(pid: int) -> bool:
    """Return whether a process is among those that get what is typed at its terminal."""
    with suppress(OSError):
        if sys.platform == "linux":
            with open(f"/proc/{pid}/stat", "rb") as file:
                state, _, group, _, _, foreground, *_ = file.read().rpartition(b")")[2].split()
            return group == foreground and state != b"T"
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True).stdout
        return b"+" in state and b"T" not in state
    return False


def caller() -> int:
    """Return the program that ran this one, looking past any shell that it used for that."""
    import psutil

    parents = psutil.Process().parents()
    return int(
        next((parent.pid for parent in parents if parent.name() not in SHELLS), os.getppid())
    )


def _candidates(program: str) -> list["psutil.Process"]:
    """Return the processes that may be of a program. On Linux, /proc rules most out quickly."""
    if sys.platform != "linux":
        import psutil

        return list(psutil.process_iter())
    candidates = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        if _mentions(pid, program):
            import psutil

            with _if_readable():
                candidates.append(psutil.Process(int(pid)))
    return candidates


def _mentions(pid: str, program: str) -> bool:
    """Return whether a program is in the name of a Linux process, or in that of its script."""
    try:
        name = _proc_file(pid, "comm")
        words = _proc_file(pid, "cmdline").split("\0")
    except OSError:
        return False
    return any(program.lower() in word.lower() for word in [name, *_up_to_script(words)])


def _proc_file(pid: str, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        return os.fsdecode(file.read())


def _if_readable() -> AbstractContextManager[None]:
    """Pass over a process that has ended, or that we may not look at."""
    import psutil

    return suppress(psutil.Error, OSError)


def named(program: str) -> list[Running]:
    """List the processes of a program, whether it is a binary or a script."""
    running = []
    for process in _candidates(program):
        with _if_readable():
            words = process.cmdline()
            for count, word in enumerate(_up_to_script(words), 1):
                if os.path.basename(word).removesuffix(".exe") == program:
                    facts = process.create_time(), process.cwd(), words[count:], process.ppid()
                    running.append(Running(process.pid, *facts))
                    break
    return running


def _up_to_script(words: list[str]) -> list[str]:
    """Return a command up to the word that may be a script. Node's own options come before it."""
    length = 2
    if words and os.path.basename(words[0]).removesuffix(".exe") == "node":
        while length < len(words) and words[length - 1].startswith("--"):
            length += 1
    return words[:length]


def _is_name_of(program: str, process_name: str) -> bool:
    """Return whether a process is of a program. Our own name has an agent's in it."""
    name = process_name.lower()
    return program in name and not name.startswith("codex-browser")


def holders(program: str, paths: Collection[str]) -> dict[str, int]:
    """Map each of these files to the process of a program that has it open, if any does."""
    wanted = {os.path.realpath(path): path for path in paths}
    pids: dict[str, int] = {}
    for process in _candidates(program):
        with _if_readable():
            if _is_name_of(program, process.name()):
                held = (file.path for file in process.open_files() if file.path in wanted)
                pids |= {wanted[path]: process.pid for path in held}
    return pids


def using_folder(program: str, folder: str) -> list[Running]:
    """List the processes of a program that have a file open in a folder, given by its real path."""
    prefix = os.path.join(folder, "")
    running = []
    for process in _candidates(program):
        with _if_readable():
            if not _is_name_of(program, process.name()):
                continue
            if any(file.path.startswith(prefix) for file in process.open_files()):
                facts = process.create_time(), process.cwd(), process.cmdline()[1:]
                running.append(Running(process.pid, *facts))
    return running


def files_being_written(program: str) -> set[str]:
    """Return the real paths of the files that a program's processes have open to write."""
    paths = set()
    for process in _candidates(program):
        with _if_readable():
            if not _is_name_of(program, process.name()):
                continue
            for file in process.open_files():
                if getattr(file, "mode", None) != "r":  # only Linux tells the mode
                    paths.add(file.path)
    return paths


def has_started_another(pid: int, since: float) -> bool:
    """Return whether a descendant that started after that moment is still running."""
    table = _process_table()
    for parent, start in table.values():
        seen = set()
        while start > since and parent in table and parent not in seen:
            if parent == pid:
                return True
            seen.add(parent)
            parent = table[parent][0]
    return False


def _process_table() -> Mapping[int, tuple[int, float]]:
    """Return each process's parent and start. Only new processes are read, for speed."""
    import psutil

    global _table
    known = _table
    table = {}
    for pid in psutil.pids():
        if pid in known:
            table[pid] = known[pid]
            continue
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            table[pid] = process.ppid(), process.create_time()
    _table = table
    return table
