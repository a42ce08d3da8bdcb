"""Write a paginated rollout the way Codex does: names, header, ordinals and times."""

import hashlib
import json
import os
import uuid
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Self

from msgspec import Struct

from codex_browser.demo.project import Project

Json = dict[str, Any]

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
