"""Run codex-browser the way a script would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass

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
