"""Codex's memories: their files, their settings, and why a session is remembered or not."""

import os
import re
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from msgspec import Struct

from codex_browser.base.display import local_time, one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import create_numbered, slug
from codex_browser.base.ids import UUID
from codex_browser.model import Home, Session
from codex_browser.sources.abilities import (
    Memories,
    MemoryFile,
    Setting,
    Survey,
    Verdict,
    memory_text,
)
from codex_browser.sources.codex.config import Config, default_config, profiles, read_profile, table
from codex_browser.sources.codex.databases import Row, read_table
from codex_browser.sources.codex.server import app_server
from codex_browser.sources.json_values import layered

_NOTES = "extensions/ad_hoc/notes"
_KINDS = {
    "memory_summary.md": "summary", "MEMORY.md": "memory", "raw_memories.md": "raw",
    "rollout_summaries/*.md": "rollout summary", "skills/*/SKILL.md": "skill",
    f"{_NOTES}/*.md": "note",
}  # fmt: skip
_FOLDER_AND_TIME = re.compile(r"^.*/(\d{4}-\d\d-\d\d)T[\d-]{8}|^skills/")
_NO_DATABASE = "Without Codex's memories database, this is what the files say."
_NOT_INTERACTIVE = ("exec", "mcp", "subagent")
_OUTPUT_COLUMNS = ("thread_id", "usage_count", "source_updated_at")
_JOB_COLUMNS = ("job_key", "status", "retry_at", "retry_remaining", "last_error", "input_watermark")
_THREAD_COLUMNS = ("id", "memory_mode", "updated_at")
DEFAULTS: dict[str, Any] = {
    "generate_memories": True, "use_memories": True, "disable_on_external_context": False,
    "min_rollout_idle_hours": 6, "max_rollout_age_days": 10, "max_rollouts_per_startup": 2,
    "max_unused_days": 30, "max_raw_memories_for_consolidation": 256,
    "min_rate_limit_remaining_percent": 25, "version": "v1",
}  # fmt: skip
_RANGES = {
    "min_rollout_idle_hours": (1, 48), "max_rollout_age_days": (0, 90),
    "max_rollouts_per_startup": (1, 128), "max_unused_days": (0, 365),
    "max_raw_memories_for_consolidation": (1, 4096), "min_rate_limit_remaining_percent": (0, 100),
}  # fmt: skip


class MemorySettings(Struct, frozen=True):
    feature: bool
    values: dict[str, Any]
    profile: str | None = None

    @property
    def store(self) -> str:
        """The name of both the folder and the database."""
        return "memories_v2" if self.values["version"] == "v2" else "memories"

    @property
    def generates(self) -> bool:
        return self.feature and bool(self.values["generate_memories"])

    def beside_defaults(self) -> list[Setting]:
        profile = [Setting("profile", self.profile, None)] if self.profile else []
        rest = [Setting(name, value, DEFAULTS[name]) for name, value in self.values.items()]
        return [*profile, Setting("features.memories", self.feature, False), *rest]


def memory_settings(home: Home, profile: str | None = None) -> MemorySettings:
    """Return the settings of a named profile, or else of whichever does most with memories."""
    base = default_config(home)
    if profile:
        return _settings([base, read_profile(home, profile)], profile)
    choices = [_settings([base], None)]
    choices += [_settings([base, config], name) for name, config in profiles(home).items()]
    return max(choices, key=lambda settings: (settings.generates, settings.feature))


def _settings(layers: list[Config], profile: str | None) -> MemorySettings:
    features: Config = {}
    given: Config = {}
    for layer in layers:
        features = layered(features, table(layer, "features"))
        memories = table(layer, "memories")
        if "no_memories_if_mcp_or_web_search" in memories:
            given["disable_on_external_context"] = memories["no_memories_if_mcp_or_web_search"]
        given |= memories
    values = dict(DEFAULTS)
    for name, default in DEFAULTS.items():
        if type(given.get(name)) is type(default):
            values[name] = given[name]
    for name, (lowest, highest) in _RANGES.items():
        values[name] = min(max(values[name], lowest), highest)
    # Where the feature has both its names, Codex goes by the older.
    is_on = features.get("memory_tool", features.get("memories")) is True
    return MemorySettings(is_on, values, profile)


class CodexMemories(Memories):
    note_remark = "Codex merges it into its memories at the next consolidation."

    def __init__(self, home: Home) -> None:
        self._home = home

    def files(self) -> list[MemoryFile]:
        return self._files(memory_settings(self._home))

    def survey(self, sessions: Iterable[Session], now: float, profile: str | None) -> Survey:
        settings = memory_settings(self._home, profile)
        files = self._files(settings)
        verdicts = _Verdicts(self._home, settings, files, now)
        return Survey(
            settings.feature,
            settings.beside_defaults(),
            files,
            verdicts.of(sessions),
            verdicts.has_database,
            caveat=_NO_DATABASE if settings.feature and not verdicts.has_database else "",
        )

    def add_note(self, text: str) -> str:
        name = f"{time.strftime('%Y-%m-%dT%H-%M-%S')}-{slug(text, 'note', 'a-z0-9')}"
        stem = os.path.join(self._home / memory_settings(self._home).store, _NOTES, name)
        try:
            return create_numbered(stem, ".md", f"{text}\n".encode(errors="replace"))
        except OSError as error:
            raise BrowserError(f"Cannot write {stem}.md: {error.strerror}.") from error

    def allow(self, session: Session, allowed: bool) -> None:
        with app_server(self._home) as server:
            mode = "enabled" if allowed else "disabled"
            server.call("thread/memoryMode/set", threadId=session.id, mode=mode)

    def _files(self, settings: MemorySettings) -> list[MemoryFile]:
        folder = Path(self._home / settings.store)
        files = []
        for pattern, kind in _KINDS.items():
            for path in sorted(folder.glob(pattern), reverse=kind != "skill"):
                files.append(_read(path, path.relative_to(folder).as_posix(), kind))
        return files


def _read(path: Path, name: str, kind: str) -> MemoryFile:
    text = memory_text(path)
    thread = re.search(r"(?m)^thread_id: *(\S+)", text[:2000])
    session = thread[1] if thread and kind == "rollout summary" else None
    named = list(dict.fromkeys(UUID.findall(text)))
    short_name = _FOLDER_AND_TIME.sub(lambda match: match[1] or "", name)
    header = text.partition("\n\n")[0] if session else ""
    return MemoryFile(name, kind, str(path), text, session, named, short_name, header)


class _Verdicts:
    """Works out whether Codex has remembered a session, and if not, why not."""

    def __init__(
        self, home: Home, settings: MemorySettings, files: Iterable[MemoryFile], now: float
    ) -> None:
        self._settings = settings
        self._values = settings.values
        self._now = now
        outputs = read_table(home, settings.store, "stage1_outputs", _OUTPUT_COLUMNS)
        jobs = read_table(home, settings.store, "jobs", _JOB_COLUMNS, kind="memory_stage1")
        self.has_database = outputs is not None
        self._outputs = _by("thread_id", outputs)
        self._jobs = _by("job_key", jobs)
        self._threads = _by("id", read_table(home, "state", "threads", _THREAD_COLUMNS))
        self._summaries = {file.session: file.name for file in files}

    def of(self, sessions: Iterable[Session]) -> dict[str, Verdict]:
        """Return a verdict on each session, newest first, which is the order that Codex takes."""
        verdicts = {}
        ahead = 0
        newest_first = sorted(
            sessions, key=lambda session: (self._updated(session), session.id), reverse=True
        )
        for session in newest_first:
            verdict = self._outcome(session) or self._obstacle(session)
            if verdict is None:
                verdict = self._place_in_queue(ahead)
                ahead += 1
            verdicts[session.id] = verdict
        return verdicts

    def _place_in_queue(self, ahead: int) -> Verdict:
        per_pass = self._values["max_rollouts_per_startup"]
        if ahead >= per_pass:
            reason = f"{plural(ahead, 'newer session')} come first, and a pass takes {per_pass}."
            return Verdict("queued", reason)
        profile = f" with -p {self._settings.profile}" if self._settings.profile else ""
        return Verdict("due", f"Codex takes it at your next turn{profile}.")

    def _mode(self, session: Session) -> str:
        return str(self._threads.get(session.id, {}).get("memory_mode") or "enabled")

    def _updated(self, session: Session) -> float:
        stored = self._threads.get(session.id, {}).get("updated_at")
        return stored if isinstance(stored, int) else session.updated_at

    def _outcome(self, session: Session) -> Verdict | None:
        """Return what came of Codex's work on a session, if that still stands."""
        mode = self._mode(session)
        if mode == "polluted":
            reason = "It used outside context, such as a web search."
            return Verdict("polluted", reason, allowed=False)
        if mode != "enabled":
            return Verdict("disabled", "Its memory mode is switched off.", allowed=False)
        summary = self._summaries.get(session.id)
        if output := self._outputs.get(session.id):
            uses = output["usage_count"] or 0
            cited = f"cited {plural(uses, 'time')}" if uses else "never cited"
            return Verdict("remembered", f"Summarised, and {cited}.", None, uses, summary)
        if summary:
            return Verdict("remembered", "Summarised; its use is unknown.", summary_file=summary)
        job = self._jobs.get(session.id)
        if not job or _number(job["input_watermark"], self._now) < int(self._updated(session)):
            return None
        return _job_verdict(job)

    def _obstacle(self, session: Session) -> Verdict | None:
        """Return why Codex will not take a session now, if it will not."""
        updated = self._updated(session)
        hours = self._values["min_rollout_idle_hours"]
        days = self._values["max_rollout_age_days"]
        if not self._settings.feature:
            return Verdict("feature_off", "Memories are off: features.memories is not true.")
        if not self._values["generate_memories"]:
            return Verdict("feature_off", "memories.generate_memories is false.")
        if session.subagent or session.source in _NOT_INTERACTIVE:
            source = "a subagent" if session.subagent else f"from codex {session.source}"
            return Verdict("non_interactive", f"It is {source}; only interactive sessions count.")
        if session.archived:
            return Verdict("archived", "Archived sessions are not taken.")
        if updated < self._now - days * 86_400:
            return Verdict("too_old", f"Idle for over {plural(days, 'day')}; a new turn renews it.")
        if (idle := updated + hours * 3600) > self._now:
            reason = f"It has to be idle for {plural(hours, 'hour')}: until {local_time(idle)}."
            return Verdict("too_recent", reason, idle)
        return None


def _job_verdict(job: Row) -> Verdict | None:
    if job["status"] == "error":
        left = int(_number(job["retry_remaining"], 0))
        reason = f"{one_line(str(job['last_error']), 80)}; {plural(left, 'attempt')} left."
        retry = _number(job["retry_at"], 0) if left else 0
        return Verdict("failed", f"Summarising it failed: {reason}", retry or None)
    if job["status"] == "done":
        return Verdict("nothing_kept", "Codex read it and found nothing worth keeping.")
    if job["status"] == "running":
        return Verdict("running", "Codex is summarising it.")
    return None


def _by(key: str, rows: list[Row] | None) -> dict[str, Row]:
    return {row[key]: row for row in rows or ()}


def _number(value: object, otherwise: float) -> float:
    return value if isinstance(value, int | float) else otherwise
