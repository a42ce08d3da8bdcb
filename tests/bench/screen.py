"""The budgets of the screen, which runs in a pseudo-terminal."""

import os
import random
import re
import sys
from contextlib import contextmanager
from functools import partial
from statistics import median

from tests.bench.processes import PROBED, PROGRAM, RUNS, Session
from tests.bench.table import against, p95, show, within
from tests.support.rollouts import Rollout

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
QUESTIONS = [
    "why did the socket keep timing out",
    "the session where we renamed the wombat header",
    "how did we deploy to zanzibar last week",
]
# From the results of one key to the next key: 150 ms as a rule, and over 250 ms once in five.
TYPING_PAUSE, TYPING_SPREAD = 0.15, 0.6
IDLE_SECONDS = 15
STARTS = 21  # a ratio of two medians of five swings by a fifth


def time_to_print(argv, env, text):
    with Session(argv, env) as session:
        return session.prints(text)


def compare_starts(work, start, env, ratio):
    empty = partial(time_to_print, [sys.executable, "-c", EMPTY_APP], env, "painted")
    ours, theirs = zip(*[(start(), empty()) for _ in range(STARTS)], strict=True)
    against(work, median(ours), median(theirs), "an empty app", ratio)


def first_run(bench):
    def cold():
        return time_to_print(PROGRAM, bench.without_index(), "· main")

    compare_starts("Start to a usable list, first run", cold, bench.env, bench.budget(3, None))


def prose_first(bench):
    """Until every prompt and answer can be searched on the screen of a first run."""
    with Session(PROBED, bench.without_index()) as session:
        seconds = session.reports(known=len(bench.files), unsearched=0)
        for query in ("quokkamiddleware", "zurichsee"):
            paste(session, query).reports(query=query)
            assert session.latest["rows"], query
    peer = bench.fast_resume if bench.scale <= 1 else None
    work = "First run, until all prose can be searched"
    against(work, seconds, peer, "fast-resume", bench.budget(1, None))


def start(bench):
    warm = partial(time_to_print, PROGRAM, bench.indexed(), "· main")
    compare_starts("Start to a filled list, warm", warm, bench.env, bench.budget(1.7, 2.5))


def while_indexing(bench):
    with Session(PROBED, bench.without_index()) as session:
        session.reports(hit=False)
        moves = [("j", "down")] * 30 + [("k", "up")] * 30
        times = [session.send(key, 0.12).reports(did=name) for key, name in moves]
        is_indexing = session.latest["unread"]
    bench.peaks["screen while indexing"] = session.peak
    if is_indexing:
        within("Key to repaint while indexing, p95", p95(times), bench.budget(50, None))
    else:
        show("Key to repaint while indexing, p95", "indexing ended too soon")


def keys(bench):
    limit = bench.budget(50, 75)
    with Session(PROBED, bench.indexed()) as session:
        session.reports(hit=False)
        words, finals = type_each(session, [*bench.needles["queries"], *COMMON])
        asked, later = type_each(session, QUESTIONS)
        first = paste(session, '"self return"').reports(query='"self return"')
        leaving = session.send("\x7f" * len('"self return"'), 0.2).reports(query="")
    bench.peaks["screen, searching"] = session.peak
    within(f"Keystroke to results, p95 of {len(words + asked)}", p95(words + asked), limit)
    show("  words: median, p95", f"{median(words) * 1000:.0f} ms, {p95(words) * 1000:.0f} ms")
    show("  questions: median, p95", f"{median(asked) * 1000:.0f} ms, {p95(asked) * 1000:.0f} ms")
    show("  to the final count and order, p95", f"{p95(finals + later) * 1000:.0f} ms")
    measured = f"{first * 1000:.0f} ms, {leaving * 1000:.0f} ms"
    show("A phrase of common words: first results, erased", measured)


def type_each(session, queries):
    """The seconds from each key to its first results, and from each last key to the final ones."""
    firsts, finals, rhythm = [], [], random.Random(0)
    for query in queries:
        session.send("/", 0.2)
        for length, key in enumerate(query, 1):
            session.send(key, TYPING_PAUSE * rhythm.lognormvariate(0, TYPING_SPREAD))
            firsts.append(session.reports(query=query[:length]))
        finals.append(session.reports(query=query, complete=True))
        session.send("\x1b", 0.2).reports(query="")
    return firsts, finals


def paste(session, text):
    session.send("\x1b", 0.3)
    if session.latest.get("query"):  # or the same text again would find its answer still there
        session.reports(query="")
    session.send("/", 0.3)
    return session.send(f"\x1b[200~{text}\x1b[201~", 0.3)


def giant(bench):
    wanted, path = bench.needles["giant"], bench.giant
    rollout = Rollout(bench.scratch / "unused")
    rollout.path, by_size = path, f"size:>{int(0.9 * path.stat().st_size / 2**20)}mb"
    bench.indexed()
    bench.undoing.enter_context(restoring(path))
    with Session(PROBED, bench.env) as session:
        session.reports(hit=False)
        ends = [paste(session, by_size).reports(opened=wanted) for _ in range(3)]
        hits = [paste(session, word).reports(opened=wanted, hit=True) for word in words_of(path)]
        appended = appends(session, wanted, rollout.turn)
    bench.peaks["screen, reading"] = session.peak
    name = f"First screen of the {path.stat().st_size / 1e6:,.0f} MB session"
    within(f"{name}, end", median(ends), bench.budget(300, 500))
    within(f"{name}, hit", median(hits), bench.budget(300, 500))
    within("Turn appended to it, found and on screen", median(appended), 500)


def words_of(path):
    """Three that no other session has."""
    with path.open("rb") as file:
        for quarter in (1, 2, 3):
            file.seek(path.stat().st_size * quarter // 4)
            found = re.search(rb'(?:Output:\\n|output":")([0-9a-f]{12}) ', file.read(2**20))
            yield found[1].decode()


def appends(session, session_id, append):
    """The seconds until a word that is being searched for is on screen, once it is written."""
    times = []
    for _ in range(RUNS):
        word = f"0{os.urandom(6).hex()}"
        paste(session, word).reports(query=word, rows=0)
        session.rest(0.7)
        append(word)
        times.append(session.reports(opened=session_id, hit=True))
    return times


@contextmanager
def restoring(path):
    before = path.stat()
    try:
        yield
    finally:
        os.truncate(path, before.st_size)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def idle(bench):
    with Session(PROGRAM, bench.indexed()) as session:
        session.prints("· main")
        session.rest(5)
        before = session.cpu_seconds()
        session.rest(IDLE_SECONDS)
        share = (session.cpu_seconds() - before) / IDLE_SECONDS
    show("Idle screen, with its indexer", f"{share:.1%} of a core", "≤ 2%", share <= 0.02)
