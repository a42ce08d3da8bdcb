"""Timing programs, in a pseudo-terminal or not, and noting their peak memory."""

import fcntl
import json
import os
import pty
import select
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

import psutil

ROWS, COLUMNS = 45, 160
TIMEOUT = 60
RUNS = 5
PROGRAM = [str(Path(sys.executable).with_name("codex-browser"))]
PROBED = [sys.executable, "-m", "tests.bench.probed_app"]


def reap(process):
    """The peak bytes of the largest of the process and those that it waited for."""
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return usage.ru_maxrss * (1 if os.uname().sysname == "Darwin" else 1024)


def timed(argv, env):
    """Seconds and peak bytes."""
    began = time.perf_counter()
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet)
    peak = reap(process)
    assert process.returncode == 0, f"{argv} ended with {process.returncode}"
    return time.perf_counter() - began, peak


class Session:
    """A program in a terminal. Each wait returns the seconds since it started, or was sent keys."""

    def __init__(self, argv, env):
        self._terminal, inner = pty.openpty()
        fcntl.ioctl(inner, termios.TIOCSWINSZ, struct.pack("HHHH", ROWS, COLUMNS, 0, 0))
        self._probe, writer = os.pipe()
        self._received = {self._terminal: b"", self._probe: b""}
        env = env | {"TERM": "xterm-256color", "COLORTERM": "truecolor", "PROBE_FD": str(writer)}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)
        self.since = time.perf_counter()
        self._process = subprocess.Popen(argv, env=env, pass_fds=[writer], **streams)
        os.close(inner)
        os.close(writer)
        self.latest = {}  # of each fact that the probe has reported

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rest(0.3)
        self.peak = self._close()

    def cpu_seconds(self):
        """With those of its children, whether they run or have ended."""
        process = psutil.Process(self._process.pid)
        return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children(True)])

    def _read(self, seconds):
        for source in select.select(list(self._received), [], [], seconds)[0]:
            self._received[source] += (data := os.read(source, 2**16))
            for line in data.splitlines() if source == self._probe else ():
                self.latest |= json.loads(line)

    def rest(self, seconds):
        end = time.perf_counter() + seconds
        while (left := end - time.perf_counter()) > 0:
            self._read(left)
        self._received = dict.fromkeys(self._received, b"")
        self.since = time.perf_counter()

    def send(self, keys, pause=0.0):
        self.rest(pause)
        os.write(self._terminal, keys.encode())
        return self

    def _until(self, holds):
        while not holds():
            assert time.perf_counter() - self.since < TIMEOUT, self._received[self._terminal][
                -2000:
            ]
            self._read(1)
        return time.perf_counter() - self.since

    def prints(self, text):
        return self._until(lambda: text.encode() in self._received[self._terminal])

    def reports(self, **facts):
        """Until the probe reports these facts."""

        def reported():
            reports = map(json.loads, self._received[self._probe].splitlines())
            return any(each.items() >= facts.items() for each in reports)

        return self._until(reported)

    def _close(self):
        """Returns its peak bytes."""
        os.write(self._terminal, b"\x11")  # Ctrl+Q
        try:
            while os.read(self._terminal, 2**16):
                pass
        except OSError:
            pass
        os.close(self._terminal)
        os.close(self._probe)
        return reap(self._process)
