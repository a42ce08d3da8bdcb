"""Measure every budget on a generated home, beside the peers that are installed."""

import argparse
import json
import math
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import median

from tests.bench.processes import Session, timed
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout

PROGRAM = [str(Path(sys.executable).with_name("codex-browser"))]
PROBED = [sys.executable, "-m", "tests.bench.probed_app"]
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static
class Empty(App):
    def compose(self):
        yield Static("painted")
Empty().run()
"""
# Typed a key at a time, after the needles. Common words are the slow ones.
COMMON = ["connection timeout", "socket error repo:shop", "parse header encoding", "recieve buffer"]
RUNS = 7


def p95(values):
    return sorted(values)[math.ceil(len(values) * 0.95) - 1]


def show(work, measured, budget, holds):
    verdict = {True: "met", False: "MISSED", None: ""}[holds]
    print(f"| {work:44} | {measured:32} | {budget:34} | {verdict:6} |", flush=True)


def within(work, seconds, milliseconds):
    show(work, f"{seconds * 1000:.0f} ms", f"≤ {milliseconds} ms", seconds * 1000 <= milliseconds)


def against(work, ours, theirs, peer, ratio):
    if theirs is None:
        show(work, f"{ours:.3g} s", f"≤ {ratio} × {peer} (not run)", None)
    else:
        measured = f"{ours:.3g} s, {ours / theirs:.2f} ×"
        show(work, measured, f"≤ {ratio:g} × {peer} ({theirs:.3g} s)", ours <= ratio * theirs)


class Bench:
    def __init__(self, folder, scale, scratch):
        self.home, self.scale, self.scratch = folder.resolve() / f"x{scale}/.codex", scale, scratch
        if not (self.home / "needles.json").exists():
            shutil.rmtree(self.home, ignore_errors=True)
            size = ["--sessions", str(2000 * scale), "--giant-mb", str(200 * scale)]
            subprocess.run(
                [sys.executable, "-m", "tests.bench.make_home", self.home, *size], check=True
            )
        self.needles = json.loads((self.home / "needles.json").read_bytes())
        self.files = sorted(self.home.rglob("*.jsonl"))
        self.giant = next(path for path in self.files if self.needles["giant"] in path.name)
        self.env = {"HOME": str(scratch), "CODEX_HOME": str(self.home), "LANG": "C.UTF-8"}
        self.env |= {"PATH": os.environ["PATH"]}
        self.peaks = {}

    def forget(self):
        for cache in (".cache", "Library/Caches"):
            shutil.rmtree(self.scratch / cache, ignore_errors=True)

    def ask(self, *words):
        done = subprocess.run([*PROGRAM, "--json", *words], env=self.env, capture_output=True)
        return json.loads(done.stdout)

    def peer(self, name, *words, **switches):
        """Peers scan HOME and may go online, so they get an empty one and no network."""
        program, unshare = shutil.which(name), shutil.which("unshare")
        if not (program and unshare):
            return None
        with tempfile.TemporaryDirectory(dir=self.scratch) as user, suppress(AssertionError):
            shutil.copytree(self.home, f"{user}/.codex", copy_function=os.link)
            return timed([unshare, "-rn", program, *words], {"HOME": user} | switches)[0]
        return None

    def start(self, argv, text, cold=False):
        if cold:
            self.forget()
        session = Session(argv, self.env)
        seconds = session.prints(text)
        session.rest(0.5)
        session.close()
        return seconds

    def starts(self, work, ratio, cold):
        empty = [sys.executable, "-c", EMPTY_APP]
        pairs = [
            (self.start(PROGRAM, "· main", cold), self.start(empty, "painted")) for _ in range(RUNS)
        ]
        ours, theirs = map(median, zip(*pairs, strict=True))
        against(work, ours, theirs, "an empty app", ratio)

    def while_indexing(self):
        self.forget()
        session = Session(PROBED, self.env)
        session.reports(hit=False)
        moves = [("j", "down")] * 30 + [("k", "up")] * 30
        times = [session.send(key, 0.12).reports(did=name) for key, name in moves]
        session.reports(query="")
        assert session.last["unread"], "indexing ended before the keys did"
        self.peaks["screen while indexing"] = session.close()
        within("Key to repaint while indexing, p95", p95(times), 50)

    def index_anew(self):
        self.forget()
        seconds, self.peaks["index"] = timed([*PROGRAM, "index"], self.env)
        return seconds

    def cold_index(self):
        if self.scale > 1:
            standard = Bench(self.home.parents[1], 1, self.scratch)
            usual = median(standard.index_anew() for _ in range(3))
            against("Cold index", self.index_anew(), usual, "the standard home", 1.2 * self.scale)
        else:
            pairs = [
                (self.index_anew(), self.peer("fr", "--json", "--limit", "1")) for _ in range(3)
            ]
            ours, theirs = zip(*pairs, strict=True)
            against("Cold index", median(ours), theirs[0] and median(theirs), "fast-resume", 4)
            off = {"AGENTSVIEW_TELEMETRY_ENABLED": "0", "AGENTSVIEW_DISABLE_UPDATE_CHECK": "1"}
            view = self.peer("agentsview", "sync", **off, AGENTSVIEW_NO_DAEMON="1")
            against("Cold index", median(ours), view, "agentsview", 0.2)
        counts = self.ask("index")
        share = counts["index_bytes"] / counts["bytes"]
        measured = f"{counts['index_bytes'] / 1e6:.0f} MB, {share:.1%}"
        show("Index size", measured, "≤ 10%", share <= 0.1)

    def searches(self):
        queries = self.needles["queries"]
        firsts = {q: [r["id"] for r in self.ask("search", "--", q)[:1]] for q in queries}
        right = sum(firsts[query] == [wanted] for query, wanted in queries.items())
        absent = not any(self.ask("search", word) for word in self.needles["absent"])
        measured = f"{right} of {len(queries)}; absent: {'none' if absent else 'FOUND'}"
        show("Needles ranked first", measured, "all", right == len(queries) and absent)
        for kind, words in (("needles", list(queries)), ("a common word", ["timeout"] * RUNS)):
            ours, theirs = [], []
            for word in words:
                seconds, self.peaks["search"] = timed([*PROGRAM, "search", "--", word], self.env)
                ours.append(seconds)
                if rg := shutil.which("rg"):
                    theirs.append(
                        timed([rg, "-l", "-iF", "--", word, self.home], self.env, (0, 1))[0]
                    )
            ripgrep = median(theirs) if theirs else None
            against(f"`search` as a process, {kind}", median(ours), ripgrep, "ripgrep", 1)

    def on_screen(self):
        session, giant = Session(PROBED, self.env), self.needles["giant"]
        session.reports(hit=False)
        times, finals = [], []
        for query in [*self.needles["queries"], *COMMON]:
            session.send("/", 0.2)
            for length, key in enumerate(query, 1):
                times.append(session.send(key, 0.1).reports(query=query[:length]))
                finals.append(session.reports(query=query[:length], complete=True))
            session.send("\x1b", 0.2).reports(query="")
        within(
            f"Keystroke to results, p95 of {len(times)}", p95(times), 50 if self.scale == 1 else 250
        )
        show("Keystroke to results, median", f"{median(times) * 1000:.0f} ms", "", None)
        show(
            "Keystroke to the final count and order, p95", f"{p95(finals) * 1000:.0f} ms", "", None
        )

        def paste(text):
            session.send("\x1b", 0.3).send("/", 0.3)
            return session.send(f"\x1b[200~{text}\x1b[201~", 0.3)

        name = f"First screen of the {self.giant.stat().st_size / 1e6:,.0f} MB session"
        ends = [paste(f"size:>{150 * self.scale}mb").reports(opened=giant) for _ in range(3)]
        within(f"{name}, end", median(ends), 300)
        within(
            f"{name}, hit",
            median(paste(w).reports(opened=giant, hit=True) for w in self.words()),
            300,
        )
        before, appends = self.giant.stat(), []
        try:
            rollout = Rollout(self.scratch / "unused")
            rollout.path = self.giant
            for number in range(5):
                paste(f"appended{number}word").reports(rows=0)
                session.rest(0.7)
                rollout.turn(f"appended{number}word")
                appends.append(session.reports(opened=giant, hit=True))
        finally:
            self.peaks["screen"] = session.close()
            os.truncate(self.giant, before.st_size)
            os.utime(self.giant, ns=(before.st_atime_ns, before.st_mtime_ns))
        within("Turn appended to it, found and on screen", median(appends), 500)

    def words(self):
        """Three that are only in the giant session."""
        with self.giant.open("rb") as file:
            for quarter in (1, 2, 3):
                file.seek(self.giant.stat().st_size * quarter // 4)
                yield re.search(rb'(?:Output:\\n|output":")([0-9a-f]{12}) ', file.read(2**20))[
                    1
                ].decode()

    def why(self):
        (found, *_) = self.ask("search", "in:patch", "narwhal_retry_budget")
        files = self.ask("changes", found["id"])["net"]
        path = next(file["path"] for file in files if "narwhal_retry_budget" in file["diff"])
        repo = make_repo(self.scratch / "why" / found["repo"], {path: "narwhal_retry_budget = 3\n"})
        words = "why", f"{path}:1", "--repo", repo
        assert self.ask(*words)[0]["session"]["id"] == found["id"]
        within("why", median(timed([*PROGRAM, *words], self.env)[0] for _ in range(RUNS)), 1000)

    def stats(self):
        assert self.ask("stats")["total"]["turns"]
        within("stats", median(timed([*PROGRAM, "stats"], self.env)[0] for _ in range(RUNS)), 1000)

    def checkpoint(self):
        files = {f"package{n % 50}/module{n}.py": f"value = {n}\n" * 100 for n in range(5000)}
        repo = make_repo(self.scratch / "repo", files)
        event, times = {"hook_event_name": "Stop", "cwd": str(repo), "session_id": "s"}, []
        for turn in range(RUNS):
            for name in [*list(files)[:20], "untracked.txt"]:
                (repo / name).write_text(f"value = {turn}\n")
            began = time.perf_counter()
            subprocess.run(
                [sys.executable, "-P", "-m", "codex_browser", "hook", "checkpoint", self.home],
                input=json.dumps(event | {"turn_id": str(turn)}).encode(),
                env=self.env,
            )
            times.append(time.perf_counter() - began)
        assert len(git(repo, "for-each-ref", "refs/codex-browser").splitlines()) == RUNS
        within("Checkpoint of 5,000 files, 21 changed", median(times), 300)

    def memory(self):
        limit = 300 if self.scale == 1 else 500
        for name, peak in self.peaks.items():
            show(
                f"Peak memory, {name}", f"{peak / 1e6:.0f} MB", f"≤ {limit} MB", peak <= limit * 1e6
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=int, default=1, help="10 for ten times the standard home")
    parser.add_argument("--folder", type=Path, default=Path(".bench"), help="where homes are kept")
    args = parser.parse_args()
    args.folder.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=args.folder.resolve()) as scratch:
        bench = Bench(args.folder, args.scale, Path(scratch))
        total = 0
        for path in bench.files:  # into the page cache, for us and for the peers alike
            with path.open("rb") as file:
                total += sum(map(len, iter(lambda file=file: file.read(2**20), b"")))
        machine = f"{os.cpu_count()} cores, Python {platform.python_version()}"
        print(f"{len(bench.files):,} sessions, {total / 1e9:.2f} GB; {machine}\n")
        bench.starts("Start to a usable list, first run", 3, cold=True)
        bench.while_indexing()
        bench.cold_index()
        bench.starts("Start to a filled list, warm", 1.5, cold=False)
        bench.searches()
        bench.on_screen()
        bench.why()
        bench.stats()
        bench.checkpoint()
        bench.memory()


if __name__ == "__main__":
    main()
