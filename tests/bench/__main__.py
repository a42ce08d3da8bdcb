"""Measure every budget on a generated home, beside the peers that are installed."""

import argparse
import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
import traceback
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from statistics import median

from tests.bench import commands, mixed, screen
from tests.bench.processes import PROGRAM, measured, timed
from tests.bench.table import show

PARTS = {
    part.__name__.replace("_", "-"): part
    for part in (
        screen.first_run, screen.prose_first, screen.while_indexing, commands.index,
        screen.start, commands.search, screen.keys, screen.giant, screen.idle, commands.stats,
        commands.why, commands.review, commands.status, commands.mcp, commands.checkpoint,
        mixed.mixed,
    )
}  # fmt: skip
# These have no budget at a larger size, so they run there only if they are named.
STANDARD_ONLY = ("first-run", "prose-first", "checkpoint", "mixed")


class Bench:
    def __init__(self, folder, scale, scratch):
        self.folder, self.scale, self.scratch = folder, scale, scratch
        size = ["--sessions", max(10, int(2000 * scale)), "--giant-mb", max(8, int(200 * scale))]
        self.home = self.generate("codex", ".codex/needles.json", "make_home", ".codex", *size)
        self.needles = json.loads((self.home / "needles.json").read_bytes())
        self.files = sorted(self.home.rglob("rollout-*"))
        self.giant = next(path for path in self.files if self.needles["giant"] in path.name)
        self.env = {"HOME": str(scratch), "CODEX_HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"PATH": os.environ["PATH"]}
        self.peaks = {}
        self._is_indexed = False
        # Changes to the home are undone at the very end, or a quarter of it would be indexed again.
        self.undoing = ExitStack()

    def generate(self, name, last_file, module, inner, *arguments):
        """Once for each scale. It takes a process, as ours would hand its peak memory down."""
        root = self.folder / f"{name}{self.scale:g}"
        if not (root / last_file).exists():
            shutil.rmtree(root, ignore_errors=True)
            argv = [sys.executable, "-m", f"tests.bench.{module}", root / inner, *arguments]
            subprocess.run(list(map(str, argv)), check=True)
        return root / inner

    def budget(self, standard, ten_times):
        return standard if self.scale <= 1 else ten_times

    @cached_property
    def fast_resume(self):
        """Its cold index in seconds. It scans HOME and may go online, so it gets neither."""
        program, unshare = shutil.which("fr"), shutil.which("unshare")
        if not (program and unshare):
            return None
        times = []
        for _ in range(3):
            with tempfile.TemporaryDirectory(dir=self.scratch) as user:
                shutil.copytree(self.home, f"{user}/.codex", copy_function=os.link)
                argv = [unshare, "-rn", program, "--json", "--limit", "1"]
                times.append(timed(argv, {"HOME": user}))
        return median(times)

    def standard(self):
        return Bench(self.folder, 1, Path(tempfile.mkdtemp(dir=self.scratch)))

    def without_index(self):
        """The environment of a first run."""
        return self.env | {"HOME": tempfile.mkdtemp(dir=self.scratch)}

    def indexed(self):
        if not self._is_indexed:
            self.index_anew()
        return self.env

    def index_anew(self):
        seconds, self.peaks["index"] = measured([*PROGRAM, "index", "--rebuild"], self.env)
        self._is_indexed = True
        return seconds

    def ask(self, *words):
        done = subprocess.run([*PROGRAM, "--json", *words], env=self.indexed(), capture_output=True)
        return json.loads(done.stdout)

    def warm(self):
        """Into the page cache, for us and for the peers alike. Returns the bytes."""
        total = 0
        for path in self.files:
            with path.open("rb") as file:
                while chunk := file.read(2**20):
                    total += len(chunk)
        return total


def finishes(part, bench):
    try:
        part(bench)
    except Exception:  # the other parts are still worth their minutes
        traceback.print_exc()
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="10 for ten times the standard home")
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="where homes are kept")
    parser.add_argument("--only", nargs="+", choices=PARTS, metavar="NAME", help=", ".join(PARTS))
    args = parser.parse_args()
    names = args.only or [name for name in PARTS if args.scale <= 1 or name not in STANDARD_ONLY]
    args.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.folder.resolve()) as scratch:
        bench = Bench(args.folder.resolve(), args.scale, Path(scratch))
        machine = f"{os.cpu_count()} cores, Python {platform.python_version()}"
        print(f"{len(bench.files):,} sessions, {bench.warm() / 1e9:.2f} GB; {machine}\n")
        with bench.undoing:
            failed = [name for name in PARTS if name in names and not finishes(PARTS[name], bench)]
    limit = bench.budget(250, 350)
    for name, peak in bench.peaks.items():
        show(f"Peak memory, {name}", f"{peak / 1e6:.0f} MB", f"≤ {limit} MB", peak <= limit * 1e6)
    if not args.only:
        show("Plain questions", "see docs/search.md", "first ≥ 76%, within five ≥ 93%")
    if failed:
        sys.exit(f"These parts did not finish: {', '.join(failed)}")


if __name__ == "__main__":
    main()
