"""Stands in for OpenClaw's Gateway, and changes a recorded home as the real one does."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from codex_browser.sources.jsonl import zstd
from codex_browser.sources.openclaw.gateway import Gateway

DELETED = ".jsonl.deleted.2026-12-26T08-58-30.1Z"


def call(gateway, method, key, **changes):
    agent = Path(gateway.home.path, "agents", key.split(":")[1])
    database = agent / "agent/openclaw-agent.sqlite"
    if not database.exists():
        assert method == "sessions.delete"
        _delete_file(agent / "sessions", key)
        return {"ok": True}
    with closing(sqlite3.connect(database)) as connection, connection:
        if method == "sessions.delete":
            _delete_windows(connection, agent / "sessions", key)
        else:
            _patch(connection, key, changes)
    return {"ok": True}


def _delete_file(folder, key):
    entries = json.loads((folder / "sessions.json").read_bytes())
    name = entries.pop(key)["sessionId"]
    (folder / "sessions.json").write_text(json.dumps(entries))
    (folder / f"{name}.jsonl").rename(folder / f"{name}{DELETED}")


def _delete_windows(connection, folder, key):
    windows = "SELECT session_id FROM session_windows WHERE session_key = ?"
    events = (
        "SELECT event_json, event_zstd FROM transcript_events WHERE session_id = ? ORDER BY seq"
    )
    for (name,) in connection.execute(windows, [key]).fetchall():
        rows = connection.execute(events, [name])
        lines = [plain.encode() if plain else zstd.decompress(packed) for plain, packed in rows]
        (folder / f"{name}{DELETED}.zst").write_bytes(zstd.compress(b"\n".join([*lines, b""])))
    for table in ("session_windows", "session_nodes"):
        connection.execute(f"DELETE FROM {table} WHERE session_key = ?", [key])


def _patch(connection, key, changes):
    fields = {name: value for name, value in changes.items() if name == "label"}
    if "archived" in changes:
        fields["archivedAt"] = 1_798_300_000_000 if changes["archived"] else None
    query = "UPDATE session_nodes SET entry_json = json_patch(entry_json, ?) WHERE session_key = ?"
    connection.execute(query, [json.dumps(fields), key])


def gateway_steps(step):
    """For `is_killed`: a call to the Gateway, its answer, or the removal of a transcript."""

    def audit(event, args):
        if event == "os.remove" and "/agents/" in str(args[0]):
            step()

    def interrupted(*args, **parameters):
        step()
        answer = call(*args, **parameters)
        step()
        return answer

    Gateway.call = interrupted
    sys.addaudithook(audit)
