"""The sandboxes that can confine a check, and finding one that works on this machine."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from codex_browser.base import system
from codex_browser.base.display import one_line
from codex_browser.sources.protocol import SandboxPrefix
from codex_browser.sources.registry import DRIVERS

_TRIAL_SECONDS = 60
_TRIAL = 'touch "$2"; touch "$1"'
# These hold the sockets of tmux, ssh-agent, D-Bus and Docker, which a read-only mount leaves open.
_SCRATCH_FOLDERS = ("/tmp", "/dev/shm")
_RUNTIME_FOLDER = "/run"


class Policy(Struct, frozen=True):
    """What a confined command may write to. It may read other files, and use the network."""

    directory: str  # where it starts
    writable: Sequence[str]
    temporary: str  # one of the writable folders
    state: str  # a folder for the sandbox's own files
    # For a sandbox that can mount. Each mapping goes from a path inside to the folder shown there.
    needed: Sequence[str] = ()  # paths that must stay readable, even under /tmp or /run
    mounts: Mapping[str, str] = field(default_factory=dict)
    read_only_mounts: Mapping[str, str] = field(default_factory=dict)


class Sandbox(Struct, frozen=True):
    name: str
    program: str
    arguments: Callable[[str, Policy], list[str]]
    can_mount: bool = False

    def command(self, policy: Policy, argv: Sequence[str]) -> list[str]:
        """Return the command that runs `argv` under the policy."""
        return [*self.arguments(self.program, policy), *argv]


class NoSandbox(Struct, frozen=True):
    reason: str


def find_sandbox(programs: Mapping[str, str]) -> Sandbox | NoSandbox:
    """Return the first sandbox that passes a trial: the system's, or else an agent's.

    `programs` says, by an agent's name, which program to run in place of its usual one.
    """
    candidates = [
        Sandbox("bubblewrap", "bwrap", _bubblewrap, can_mount=True),
        Sandbox("sandbox-exec", "sandbox-exec", _sandbox_exec),
    ]
    for driver in DRIVERS:
        if driver.sandbox_prefix:
            agent = driver.agent
            program = programs.get(agent.name, agent.program)
            arguments = partial(_agents_sandbox, driver.sandbox_prefix)
            candidates.append(Sandbox(f"{agent.title}'s sandbox", program, arguments))
    failures = []
    for sandbox in candidates:
        if not system.which(sandbox.program):
            continue
        failure = _try(sandbox)
        if failure is None:
            return sandbox
        failures.append(f"{sandbox.name} does not work here: {failure}")
    return NoSandbox("; ".join(failures) or "bubblewrap is not installed")


def _try(sandbox: Sandbox) -> str | None:
    """Return what went wrong, unless the sandbox allows one write and stops another."""
    with tempfile.TemporaryDirectory(prefix="codex-browser-") as name:
        folder = Path(name).resolve()
        inside = folder / "inside"
        state = folder / "state"
        inside.mkdir()
        state.mkdir()
        allowed = inside / "allowed"
        forbidden = folder / "forbidden"
        policy = Policy(str(inside), [str(inside)], str(inside), str(state), needed=[str(folder)])
        argv = sandbox.command(
            policy, ["/bin/sh", "-c", _TRIAL, "sh", str(allowed), str(forbidden)]
        )
        try:
            done = subprocess.run(
                argv,
                cwd=inside,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TRIAL_SECONDS,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            return one_line(str(error))
        if forbidden.exists():
            return "it let a command write outside"
        if done.returncode or not allowed.exists():
            return one_line(done.stderr.decode(errors="replace")) or "it ran no command"
    return None


def _bubblewrap(program: str, policy: Policy) -> list[str]:
    words = [program, "--unshare-pid", "--unshare-ipc", "--die-with-parent", "--cap-drop", "ALL"]
    words += ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    words += ["--bind", policy.temporary, "/tmp", "--setenv", "TMPDIR", "/tmp"]
    if os.path.isdir(_RUNTIME_FOLDER):
        words += ["--tmpfs", _RUNTIME_FOLDER]
    for path in _hidden_paths([*policy.needed, os.path.realpath("/etc/resolv.conf")]):
        words += ["--ro-bind-try", path, path]
    for path in policy.writable:
        words += ["--bind", path, path]
    for path, source in policy.mounts.items():
        words += ["--bind", source, path]
    for path, source in policy.read_only_mounts.items():
        words += ["--ro-bind", source, path]
    return [*words, "--chdir", policy.directory, "--"]


def _hidden_paths(needed: Sequence[str]) -> list[str]:
    """Return what must be mounted again for these paths to be seen under /tmp and /run."""
    hidden = set()
    for path in map(Path, needed):
        if Path(_RUNTIME_FOLDER) in path.parents:
            hidden.add(str(path))
        for folder in map(Path, _SCRATCH_FOLDERS):
            if folder in path.parents:
                hidden.add(str(folder / path.relative_to(folder).parts[0]))
    return sorted(hidden)


def _sandbox_exec(program: str, policy: Policy) -> list[str]:
    words = [program]
    allowed = ['(subpath "/dev")']
    for number, path in enumerate(policy.writable):
        words += ["-D", f"WRITABLE_{number}={path}"]
        allowed.append(f'(subpath (param "WRITABLE_{number}"))')
    profile = f"(version 1)(allow default)(deny file-write*)(allow file-write* {' '.join(allowed)})"
    return [*words, "-p", profile]


def _agents_sandbox(prefix: SandboxPrefix, program: str, policy: Policy) -> list[str]:
    return prefix(program, policy.writable, policy.state)
