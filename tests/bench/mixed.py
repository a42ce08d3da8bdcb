"""The budgets for start, append and memory, with all four agents."""

import json
import sqlite3
import time
import uuid
from contextlib import closing
from functools import partial
from statistics import median

from codex_browser.demo.sample_root import homes_under
from tests.bench.processes import PROBED, PROGRAM, Session, measured
from tests.bench.screen import appends, compare_starts, restoring, time_to_print
from tests.bench.table import show, within


def mixed(bench):
    root = bench.generate("mixed", "made.json", "make_mixed", "", bench.scale)
    made, homes = json.loads((root / "made.json").read_bytes()), homes_under(root)
    env = bench.env | {"HOME": str(root), "CODEX_HOME": str(homes["codex"])}
    env |= {f"XDG_{kind}_HOME": str(bench.scratch / "mixed" / kind) for kind in ("CACHE", "STATE")}
    seconds, bench.peaks["mixed index"] = measured([*PROGRAM, "index", "--agent", "all"], env)
    show(f"Mixed: cold index of {made['sessions']:,} sessions", f"{seconds:.3g} s")
    # Without the probe, which loads before the first paint what the program loads after it.
    start = partial(time_to_print, PROGRAM, env, f"{made['sessions']:,} sessions")
    compare_starts("Mixed: start to a filled list, warm", start, env, 1.7)
    transcript = next(homes["claude-code"].rglob(f"{made['claude-code']}.jsonl"))
    database = homes["opencode"] / "opencode.db"
    with restoring(transcript), closing(sqlite3.connect(database)) as connection:
        forget_prompts(connection)
        with Session(PROBED, env) as session:
            session.reports(known=made["sessions"])
            times = appends(session, made["claude-code"], lambda word: to_claude(transcript, word))
            size = transcript.stat().st_size / 1e6
            within(f"Mixed: appended to {size:,.0f} MB of Claude Code", median(times), 500)
            latest = made["opencode"]
            times = appends(session, latest, lambda word: to_opencode(connection, latest, word))
            size = database.stat().st_size / 1e6
            within(f"Mixed: appended to {size:,.0f} MB of OpenCode", median(times), 500)
        forget_prompts(connection)
    bench.peaks["mixed screen"] = session.peak


def to_claude(path, prompt):
    with path.open("r+b") as file:
        file.seek(-50_000, 2)
        last = json.loads(next(line for line in reversed(file.readlines()) if b'"uuid"' in line))
        record = last | {"type": "user", "parentUuid": last["uuid"], "uuid": str(uuid.uuid4())}
        record["message"] = {"role": "user", "content": prompt}
        file.write(json.dumps(record).encode() + b"\n")


def to_opencode(connection, session, prompt):
    now = int(time.time() * 1000)
    message, info = f"msg_z{now}", {"role": "user", "time": {"created": now}}
    part = f"prt_z{now}", message, session, now, now, json.dumps({"type": "text", "text": prompt})
    with connection:
        row = message, session, now, now, json.dumps(info)
        connection.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", row)
        connection.execute("INSERT INTO part VALUES (?, ?, ?, ?, ?, ?)", part)


def forget_prompts(connection):
    with connection:
        connection.execute("DELETE FROM message WHERE id >= 'msg_z'")
        connection.execute("DELETE FROM part WHERE id >= 'prt_z'")
