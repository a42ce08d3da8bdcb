"""The first record of a rollout: whose file it is and where its history comes from."""

import os
import re
from itertools import islice
from typing import BinaryIO, NamedTuple

from codex_browser.base.ids import valid_id
from codex_browser.base.repos import remote_name
from codex_browser.sources.codex.rollout.files import thread_in_name
from codex_browser.sources.codex.rollout.records import Record, read_records
from codex_browser.sources.records import Json, integer, mapping, parse_time, text


class Header(NamedTuple):
    id: str
    created_at: float | None = None
    cwd: str | None = None
    source: str | None = None
    provider: str | None = None
    branch: str | None = None
    commit: str | None = None
    remote: str | None = None
    forked_from: str | None = None
    parent: str | None = None
    agent: str | None = None
    base: str | None = None  # the key of the rollout whose history this one continues
    base_end: int = 0
    bare: bool = False
    paginated: bool = False


def read_header(stream: BinaryIO, path: str) -> Header:
    """Only the first header counts: a later one is a repeat, or the header of a fork's source."""
    for record in islice(read_records(stream), 5):
        if record.kind == "session_meta":
            return _header(record.body, record.bare, path)
        if record.kind != "blank":
            break
    return Header(thread_in_name(path))


def is_rollout(stream: BinaryIO, path: str) -> bool:
    """Return whether Codex wrote this file. One with Codex's name may be empty or damaged."""
    first = islice(read_records(stream), 5)
    records = [record for record in first if record.kind not in ("blank", "damaged")]
    if any(map(_is_codex_record, records)):
        return True
    if "rollout-" not in os.path.basename(path):
        return False
    return not records or any(map(_may_be_oldest, records))


def _is_codex_record(record: Record) -> bool:
    if record.bare:
        return record.kind == "session_meta" and "instructions" in record.body
    return ":" in record.kind or record.kind in ("session_meta", "turn_context", "compacted")


def _may_be_oldest(record: Record) -> bool:
    """The records of the oldest files have no envelope, and their header has no type."""
    return record.kind == "session_meta" or "role" in record.body or "call_id" in record.body


def _header(body: Json, bare: bool, path: str) -> Header:
    git, base = mapping(body.get("git")), mapping(body.get("history_base"))
    source, agent = body.get("source"), None
    spawn: Json = {}
    if isinstance(source, dict) and "subagent" in source:
        role, source = source["subagent"], "subagent"
        spawn = mapping(mapping(role).get("thread_spawn"))
        task = text(spawn.get("agent_path")).rpartition("/")[2]
        nickname = text(spawn.get("agent_nickname"))
        named = f"{task} ({nickname})" if task and nickname else task or nickname
        agent = named or text(role) or text(mapping(role).get("other"))
    elif isinstance(source, dict):
        source = next(iter(source), None)
    elif source == "review":
        source, agent = "subagent", source
    parent = valid_id(spawn.get("parent_thread_id")) or valid_id(body.get("parent_thread_id"))
    stamp = text(body.get("timestamp"))
    return Header(
        id=valid_id(body.get("id")) or thread_in_name(path),
        # A bare header's time is local, although it ends in Z.
        created_at=parse_time(stamp.removesuffix("Z") if bare else stamp),
        cwd=text(body.get("cwd")) or None,
        source=text(source) or None,
        provider=text(body.get("model_provider")) or None,
        branch=text(git.get("branch")) or None,
        commit=valid_id(git.get("commit_hash")),
        remote=remote_name(text(git.get("repository_url"))) or None,
        forked_from=valid_id(body.get("forked_from_id")),
        parent=parent,
        agent=agent or None,
        base=text(base.get("thread_id")) or None,
        base_end=integer(base.get("end_byte_offset")) or 0,
        bare=bare,
        paginated=body.get("history_mode") == "paginated",
    )


def id_time(identifier: str | None) -> float | None:
    """When a UUIDv7 was made."""
    found = re.match(r"([0-9a-f]{8})-([0-9a-f]{4})-7", identifier or "")
    return int(found[1] + found[2], 16) / 1000 if found else None
