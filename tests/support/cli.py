"""Run codex-browser the way a script would."""

import io
import json
import os
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

from codex_browser.cli.main import main

PROGRAM = (sys.executable, "-m", "codex_browser")


@dataclass(frozen=True)
class Result:
    returncode: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


def run_cli(*args, home=None, input="", check=True, cwd=None, env=None):
    """`home` becomes CODEX_HOME, and `env` adds to the environment."""
    overrides = ({"CODEX_HOME": home} if home else {}) | (env or {})
    done = subprocess.run(
        [*PROGRAM, *map(str, args)],
        input=input.encode(),
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in overrides.items()},
        capture_output=True,
        timeout=120,
    )
    # Text mode would turn a stray carriage return into a newline and hide it from the test.
    result = Result(done.returncode, done.stdout.decode(), done.stderr.decode())
    assert not (check and result.returncode), f"{args} exited {result.returncode}:\n{result.stderr}"
    return result


def run_here(*args, check=True):
    """In this process, which is quicker and sees what a test has patched."""
    stdout, stderr = io.TextIOWrapper(io.BytesIO(), "utf-8"), io.StringIO()
    with redirect_stdout(stdout), redirect_stderr(stderr):
        status = main(list(map(str, args)))
    stdout.flush()
    result = Result(status, stdout.buffer.getvalue().decode(), stderr.getvalue())
    assert not (check and status), f"{args} exited {status}:\n{result.stderr}"
    return result
