"""A process that looks like a Codex with one session open, and runs what it is told to."""

import fcntl
import json
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from codex_browser.sources.hooks import hook_command


class StandIn:
    def __init__(self, rollout):
        self.rollout = rollout
        folder = rollout.home / "thread-writer-locks"
        folder.mkdir(exist_ok=True)
        (folder / ".coordination.lock").touch()
        with tempfile.TemporaryDirectory() as bin, open(folder / f"{rollout.id}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            Path(bin, "codex").symlink_to(shutil.which("sh"))
            self.process = subprocess.Popen(
                [f"{bin}/codex"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
                pass_fds=[lock.fileno()],
            )  # fmt: skip

    def ask(self, command):
        """Write a call that has no result yet."""
        call = {"name": "exec_command", "arguments": json.dumps({"cmd": command}), "call_id": "c"}
        self.rollout.response("function_call", **call)

    def start(self, line):
        print(line, file=self.process.stdin, flush=True)

    def fire(self, name):
        event = json.dumps({"hook_event_name": name, "session_id": self.rollout.id})
        hook = hook_command("state", [str(self.rollout.home)])
        self.start(f"echo {shlex.quote(event)} | sh -c {shlex.quote(hook)}; echo")
        self.process.stdout.readline()

    def close(self):
        if self.process.poll() is None:
            self.process.communicate()
