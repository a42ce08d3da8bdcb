"""Write a paginated rollout the way Codex does: names, header, ordinals and times."""

import hashlib
import json
import os
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

from msgspec import Struct

from codex_browser.demo.sample_project import Json, Project

ORIGINATORS = {"vscode": "codex_vscode", "exec": "codex_exec"}


def uuid7(moment: datetime, seed: str) -> str:
    noise = hashlib.sha256(f"{moment.isoformat()} {seed}".encode()).hexdigest()
    return str(uuid.UUID(f"{milliseconds(moment):012x}7{noise[:3]}8{noise[3:18]}"))


def milliseconds(moment: datetime) -> int:
    return int(moment.timestamp()) * 1000 + moment.microsecond // 1000


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def append_line(path: Path, record: Json) -> None:
    with path.open("a", encoding="utf-8", newline="\n") as file:
        file.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")


class HistoryBase(Struct, frozen=True):
    """A point in a rollout from which a fork or a revert carries on."""

    rollout_id: str
    ordinal: int
    offset: int


class RolloutFile(Struct):
    home: Path
    path: Path
    thread_id: str
    rollout_id: str
    started: datetime
    now: datetime
    ordinal: int

    @classmethod
    def create(
        cls,
        home: Path,
        project: Project,
        moment: datetime,
        *,
        source: str | Json = "cli",
        base: HistoryBase | None = None,
        thread_id: str | None = None,
        **lineage: object,
    ) -> Self:
        """Start a new thread, or with `thread_id` the next file of a reverted one."""
        rollout_id = uuid7(moment, project.path.name)
        ids = f"{thread_id}_{rollout_id}" if thread_id else rollout_id
        local = moment.astimezone()
        path = home / f"sessions/{local:%Y/%m/%d}/rollout-{local:%Y-%m-%dT%H-%M-%S}-{ids}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        thread_id = thread_id or rollout_id
        file = cls(home, path, thread_id, rollout_id, moment, moment, base.ordinal if base else 0)
        header: Json = {
            "session_id": thread_id,
            "id": thread_id,
            "timestamp": timestamp(moment),
            "cwd": str(project.path),
            "originator": ORIGINATORS.get(str(source), "codex-tui"),
            "cli_version": "0.177.3",
            "source": source,
            "model_provider": "openai",
            "history_mode": "paginated",
            **lineage,
        }
        if base:
            header["history_base"] = {
                "thread_id": base.rollout_id,
                "end_ordinal_exclusive": base.ordinal,
                "end_byte_offset": base.offset,
            }
        if project.head:
            header["git"] = {
                "commit_hash": project.head,
                "branch": project.branch,
                "repository_url": project.url,
            }
        file.write("session_meta", header)
        return file

    def wait(self, seconds: float) -> None:
        self.now += timedelta(seconds=seconds)

    def new_id(self, prefix: str = "") -> str:
        return prefix + uuid7(self.now, f"{self.rollout_id} {self.ordinal} {prefix}")

    def write(self, kind: str, payload: Json) -> None:
        envelope = {"timestamp": timestamp(self.now), "ordinal": self.ordinal, "type": kind}
        append_line(self.path, envelope | {"payload": payload})
        os.utime(self.path, (self.now.timestamp(), self.now.timestamp()))
        self.ordinal += 1
        self.wait(0.003)

    def end(self) -> HistoryBase:
        return HistoryBase(self.rollout_id, self.ordinal, self.path.stat().st_size)

    def archive(self) -> None:
        folder = self.home / "archived_sessions"
        folder.mkdir(exist_ok=True)
        self.path = self.path.rename(folder / self.path.name)


WINDOW = 258_400
OUTPUT_PER_RESPONSE = 540


class Usage(Struct, frozen=True):
    context: int = 11_400
    billed: int = 0
    responses: int = 0

    def after_response(self, context: int) -> "Usage":
        return Usage(context, self.billed + context, self.responses + 1)

    def token_count(self, now: datetime, *, estimated: bool = False) -> Json:
        """Return a `token_count` event. After a compaction only its total is set, by estimate."""
        last = _counts(self.context, 1)
        if estimated:
            last = dict.fromkeys(last, 0) | {"total_tokens": self.context}
        info = {
            "total_token_usage": _counts(self.billed, self.responses),
            "last_token_usage": last,
            "model_context_window": WINDOW,
        }
        limits = {
            "limit_id": "codex",
            "primary": _limit(6 + self.billed / 170_000, 300, now),
            "secondary": _limit(21 + self.billed / 900_000, 10_080, now),
        }
        return {"type": "token_count", "info": info, "rate_limits": limits}


def _counts(total: int, responses: int) -> Json:
    output = OUTPUT_PER_RESPONSE * responses
    return {
        "input_tokens": total - output,
        "cached_input_tokens": (total - output) * 9 // 10 // 128 * 128,
        "output_tokens": output,
        "reasoning_output_tokens": output // 3,
        "total_tokens": total,
    }


def _limit(percent: float, minutes: int, now: datetime) -> Json:
    resets_at = (int(now.timestamp()) // 3600 + minutes // 100) * 3600
    return {"used_percent": round(percent, 1), "window_minutes": minutes, "resets_at": resets_at}
