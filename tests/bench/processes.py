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
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

ROWS, COLUMNS = 45, 160
TIMEOUT = 60
RUNS = 5
PROGRAM = [str(Path(sys.executable).with_name("codex-browser"))]
PROBED = [sys.executable, "-m", "tests.bench.probed_app"]


class PeakMemory(threading.Thread):
    """Samples the largest of a process and its children, without the pages of mapped files."""

    def __init__(self, pid, interval):
        super().__init__(daemon=True)
        self._process, self._interval = psutil.Process(pid), interval
        self._stopped, self._peak = threading.Event(), 0
        self.start()

    def run(self):
        while not self._stopped.wait(self._interval):
            with suppress(psutil.Error):
                for process in [self._process, *self._process.children(recursive=True)]:
                    memory = process.memory_info()
                    self._peak = max(self._peak, memory.rss - getattr(memory, "shared", 0))

    def stop(self):
        """Returns the peak in bytes."""
        self._stopped.set()
        self.join()
        return self._peak


def start_quietly(argv, env):
    quiet = subprocess.DEVNULL
    return subprocess.Popen(argv, env=env, stdin=quiet, stdout=quiet, stderr=quiet)


def timed(argv, env):
    """Returns the seconds that a program takes."""
    began = time.perf_counter()
    status = start_quietly(argv, env).wait()
    assert status == 0, f"{argv} ended with {status}"
    return time.perf_counter() - began


def measured(argv, env, interval=0.25):
    """Returns seconds and peak bytes. A short `interval` between samples slows the program."""
    began = time.perf_counter()
    process = start_quietly(argv, env)
    memory = PeakMemory(process.pid, interval)
    assert process.wait() == 0, f"{argv} ended with {process.returncode}"
    return time.perf_counter() - began, memory.stop()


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
        self._memory = PeakMemory(self._process.pid, 1)
        os.close(inner)
        os.close(writer)
        self.latest = {}  # of each fact that the probe has reported

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.rest(0.3)
        self.peak = self._memory.stop()
        self._close()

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
        os.write(self._terminal, b"\x11")  # Ctrl+Q
        try:
            while os.read(self._terminal, 2**16):
                pass
        except OSError:
            pass
        os.close(self._terminal)
        os.close(self._probe)
        self._process.wait()
