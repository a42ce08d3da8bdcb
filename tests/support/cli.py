"""Run codex-browser the way a script would."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass

import pytest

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


def run_process(*args, input="", check=True, env=None):
    """In a new process: for hooks, and for what a process finds or imports only once."""
    done = subprocess.run(
        [*PROGRAM, *map(str, args)],
        input=input.encode(),
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
    )
    return _result(args, done.returncode, done.stdout, done.stderr, check)


def run_here(*args, home=None, check=True, cwd=os.curdir, env=None):
    """In this process, which is quicker and sees what a test has patched.

    `home` becomes CODEX_HOME, and `env` adds to the environment.
    """
    stdout = io.TextIOWrapper(io.BytesIO(), "utf-8")
    stderr = io.TextIOWrapper(io.BytesIO(), "utf-8", "backslashreplace")
    with pytest.MonkeyPatch.context() as patch, chdir(cwd):
        for name, value in (({"CODEX_HOME": home} if home else {}) | (env or {})).items():
            patch.setenv(name, str(value))
        patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(), "utf-8"))
        with redirect_stdout(stdout), redirect_stderr(stderr):
            try:
                status = main(list(map(str, args)))
            except SystemExit as exited:  # argparse's way out
                status = exited.code
    return _result(args, status, stdout.detach().getvalue(), stderr.detach().getvalue(), check)


def _result(args, status, stdout, stderr, check):
    # Text mode would turn a stray carriage return into a newline and hide it from the test.
    result = Result(status, stdout.decode(), stderr.decode())
    assert not (check and status), f"{args} exited {status}:\n{result.stderr}"
    return result
