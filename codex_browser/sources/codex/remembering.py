"""Whether Codex has remembered a session, and if not, why not."""

from collections.abc import Iterable

from codex_browser.base.display import local_time, one_line, plural
from codex_browser.model import Home, Session
from codex_browser.sources.codex.databases import Row, read_table
from codex_browser.sources.codex.memory_settings import Settings
from codex_browser.sources.memories import MemoryFile, Verdict

_NOT_INTERACTIVE = ("exec", "mcp", "subagent")


def _by(key: str, rows: list[Row] | None) -> dict[str, Row]:
    return {row[key]: row for row in rows or ()}


class Remembering:
    def __init__(
        self, home: Home, settings: Settings, files: Iterable[MemoryFile], now: float
    ) -> None:
        self._settings, self._values, self._now = settings, settings.values, now
        columns: tuple[str, ...] = ("thread_id", "usage_count", "source_updated_at")
        outputs = read_table(home, settings.store, "stage1_outputs", columns)
        self.has_database = outputs is not None
        self._outputs = _by("thread_id", outputs)
        columns = (
            "job_key",
            "status",
            "retry_at",
            "retry_remaining",
            "last_error",
            "input_watermark",
        )
        jobs = read_table(home, settings.store, "jobs", columns, kind="memory_stage1")
        self._jobs = _by("job_key", jobs)
        columns = ("id", "memory_mode", "updated_at")
        self._threads = _by("id", read_table(home, "state", "threads", columns))
        self._summaries = {file.session: file.name for file in files}

    def verdicts(self, sessions: Iterable[Session]) -> dict[str, Verdict]:
        """Newest first, which is the order that Codex takes them in."""
        verdicts, ahead = {}, 0
        per_pass = self._values["max_rollouts_per_startup"]
        profile = f" with -p {self._settings.profile}" if self._settings.profile else ""
        due = Verdict("due", f"Codex takes it at your next turn{profile}.")
        for session in sorted(sessions, key=lambda s: (self._updated(s), s.id), reverse=True):
            verdict = self._outcome(session) or self._obstacle(session)
            if verdict is None and ahead >= per_pass:
                reason = (
                    f"{plural(ahead, 'newer session')} come first, and a pass takes {per_pass}."
                )
                verdict = Verdict("queued", reason)
            verdicts[session.id] = verdict or due
            if verdicts[session.id].state in ("due", "queued"):
                ahead += 1
        return verdicts

    def _mode(self, session: Session) -> str:
        return str(self._threads.get(session.id, {}).get("memory_mode") or "enabled")

    def _updated(self, session: Session) -> float:
        stored = self._threads.get(session.id, {}).get("updated_at")
        return stored if isinstance(stored, int) else session.updated_at

    def _outcome(self, session: Session) -> Verdict | None:
        """What came of Codex's work on it, if that still stands."""
        output, summary = self._outputs.get(session.id), self._summaries.get(session.id)
        if self._mode(session) == "polluted":
            return Verdict(
                "polluted", "It used outside context, such as a web search.", allowed=False
            )
        if self._mode(session) != "enabled":
            return Verdict("disabled", "Its memory mode is switched off.", allowed=False)
        if output or summary:
            uses = (output["usage_count"] or 0) if output else None
            cited = "never cited" if uses == 0 else f"cited {plural(uses or 0, 'time')}"
            reason = f"Summarised, and {cited}." if output else "Summarised; its use is unknown."
            return Verdict("remembered", reason, None, uses, summary)
        job = self._jobs.get(session.id)
        if not job or _number(job["input_watermark"], self._now) < int(self._updated(session)):
            return None
        if job["status"] == "error":
            left = int(_number(job["retry_remaining"], 0))
            reason = f"{one_line(str(job['last_error']), 80)}; {plural(left, 'attempt')} left."
            retry = _number(job["retry_at"], 0) if left else 0
            return Verdict("failed", f"Summarising it failed: {reason}", retry or None)
        if job["status"] == "done":
            return Verdict("nothing_kept", "Codex read it and found nothing worth keeping.")
        return (
            Verdict("running", "Codex is summarising it.") if job["status"] == "running" else None
        )

    def _obstacle(self, session: Session) -> Verdict | None:
        updated = self._updated(session)
        hours, days = self._values["min_rollout_idle_hours"], self._values["max_rollout_age_days"]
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


def _number(value: object, otherwise: float) -> float:
    return value if isinstance(value, int | float) else otherwise
