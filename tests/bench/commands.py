"""The budgets of indexing, of the command line and of the MCP server."""

import json
import shutil
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from statistics import median

from tests.bench.processes import PROGRAM, RUNS, measured, timed
from tests.bench.screen import QUESTIONS
from tests.bench.table import against, show, within
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout


def index(bench):
    seconds = bench.index_anew()
    if bench.scale > 1:
        usual = bench.standard().index_anew()
        against("Cold index", seconds, usual, "the standard home", 1.2 * bench.scale)
    else:
        against("Cold index", seconds, bench.fast_resume, "fast-resume", 7)
    counts = bench.ask("index")
    share = counts["index_bytes"] / counts["bytes"]
    show("Index size", f"{counts['index_bytes'] / 1e6:.0f} MB, {share:.2%}", "≤ 4%", share <= 0.04)


def search(bench):
    queries, env = bench.needles["queries"], bench.indexed()
    firsts = {q: [r["id"] for r in bench.ask("search", "--", q)[:1]] for q in queries}
    right = sum(firsts[query] == [wanted] for query, wanted in queries.items())
    absent = not any(bench.ask("search", word) for word in bench.needles["absent"])
    outcome = f"{right} of {len(queries)}; absent: {'none' if absent else 'FOUND'}"
    show("Needles ranked first", outcome, "all", right == len(queries) and absent)
    ripgrep = [rg, "-l", "-iF", "eplatypus", bench.home] if (rg := shutil.which("rg")) else None
    for command, kind, texts in (
        ("search", "needles", list(queries)),
        ("search", "a common word", ["timeout"] * RUNS),
        ("recall", "questions", QUESTIONS * 2),
    ):
        ours, theirs = [], []
        for number, text in enumerate(texts):
            ours.append(timed([*PROGRAM, command, "--", text], env))
            if ripgrep and number % 3 == 0:
                theirs.append(timed(ripgrep, env))
        peer = median(theirs) if theirs else None
        ratio = bench.budget(1.3, 0.5)
        against(f"`{command}` as a process, {kind}", median(ours), peer, "rg of a rare word", ratio)
        _, bench.peaks[command] = measured([*PROGRAM, command, "--", texts[-1]], env, 0.01)


def usual_time(bench, *words):
    return median(timed([*PROGRAM, *words], bench.indexed()) for _ in range(RUNS))


def stats(bench):
    assert bench.ask("stats")["total"]["turns"]
    within("`stats` over everything", usual_time(bench, "stats"), bench.budget(1000, 1500))
    _, bench.peaks["stats"] = measured([*PROGRAM, "stats"], bench.indexed(), 0.01)


def why(bench):
    (found, *_) = bench.ask("search", "in:patch", "narwhal_retry_budget")
    files = bench.ask("changes", found["id"])["net"]
    path = next(file["path"] for file in files if "narwhal_retry_budget" in file["diff"])
    repo = make_repo(bench.scratch / "why" / found["repo"], {path: "narwhal_retry_budget = 3\n"})
    words = "why", f"{path}:1", "--repo", repo
    assert bench.ask(*words)[0]["session"]["id"] == found["id"]
    within("`why`", usual_time(bench, *words), bench.budget(1000, 1500))


def review(bench):
    """Twenty files that a session has just written, in a real repository."""
    repo = make_repo(bench.scratch / "review" / "shop", {"README.md": "Shop\n"})
    files = {f"module{n}.py": f"value_{n} = {n}\n" * 40 for n in range(20)}
    rollout = Rollout(bench.home, cwd=repo, start=datetime.now(UTC) - timedelta(hours=1))
    bench.undoing.callback(rollout.path.unlink)
    for name, content in files.items():
        rollout.turn(f"Write {name}", patches={name: content})
        (repo / name).write_text(content)
    words = "review", "--repo", repo
    reviewed = bench.ask(*words)["files"]
    assert len(reviewed) == len(files) and all(rollout.id in json.dumps(file) for file in reviewed)
    within("`review` of 20 files", usual_time(bench, *words), bench.budget(1000, 1500))


def status(bench):
    within("`status`", usual_time(bench, "status"), bench.budget(300, None))


def mcp(bench):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*PROGRAM, "mcp"], env=bench.indexed(), **pipes) as server:

        def send(method, **rest):
            print(json.dumps({"jsonrpc": "2.0", "method": method} | rest), file=server.stdin)
            server.stdin.flush()

        def call(number, method, **params):
            began = time.perf_counter()
            send(method, id=number, params=params)
            reply = json.loads(server.stdout.readline())
            assert not reply["result"].get("isError"), reply
            return time.perf_counter() - began

        client = {"name": "bench", "version": "1"}
        call(0, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
        send("notifications/initialized")
        first, *warm = (
            call(number, "tools/call", name="recall", arguments={"question": question})
            for number, question in enumerate(["a first question", *QUESTIONS], 1)
        )
    show("MCP `recall`, first call", f"{first * 1000:.0f} ms")
    within("MCP `recall`, warm", median(warm), bench.budget(150, 400))


def checkpoint(bench):
    files = {f"package{n % 50}/module{n}.py": f"value = {n}\n" * 100 for n in range(5000)}
    repo = make_repo(bench.scratch / "repo", files)
    event, times = {"hook_event_name": "Stop", "cwd": str(repo), "session_id": "s"}, []
    for turn in range(RUNS):
        for name in [*list(files)[:20], "untracked.txt"]:
            (repo / name).write_text(f"value = {turn}\n")
        began = time.perf_counter()
        subprocess.run(
            [sys.executable, "-P", "-m", "codex_browser", "hook", "checkpoint", bench.home],
            input=json.dumps(event | {"turn_id": str(turn)}).encode(),
            env=bench.env,
        )
        times.append(time.perf_counter() - began)
    assert len(git(repo, "for-each-ref", "refs/codex-browser").splitlines()) == RUNS
    within("Checkpoint of 5,000 files, 21 changed", median(times), 300)
