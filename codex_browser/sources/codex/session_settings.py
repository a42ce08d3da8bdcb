"""The settings that a session last ran with, under the names that config.toml gives them."""

from contextlib import suppress
from functools import partial

import orjson

from codex_browser.model import Home, Session
from codex_browser.sources.codex.config import Config, table
from codex_browser.sources.codex.databases import read_table
from codex_browser.sources.codex.rollout.files import find_rollouts
from codex_browser.sources.codex.rollout.records import HEAD_BYTES
from codex_browser.sources.jsonl import open_jsonl
from codex_browser.sources.records import MALFORMED, MAX_RECORD_BYTES

_COLUMNS = {
    "model": "model",
    "model_provider": "model_provider",
    "reasoning_effort": "model_reasoning_effort",
    "memory_mode": "memory_mode",
}
_RECORDS = (b'"session_meta"', b'"turn_context"', b'"thread_settings_applied"')


def provider_of(home: Home, session: Session) -> str | None:
    """Quick, since it reads no rollout."""
    return _in_database(home, session.id).get("model_provider") or session.provider


def session_settings(home: Home, session: Session) -> Config:
    """What is unknown is left out. The database has the last word, as it has when resuming."""
    settings = _known({"model": session.model, "model_provider": session.provider})
    for path in session.files:
        settings |= _in_rollout(path)
    if session.forked_from and "sandbox_mode" not in settings:  # it has no turn of its own yet
        source = find_rollouts(home.path).get(session.forked_from)
        if source and (sandbox := _in_rollout(source.path).get("sandbox_mode")):
            settings["sandbox_mode"] = sandbox
    return settings | _in_database(home, session.id)


def memory_is_off(settings: Config) -> bool:
    return bool(settings.get("memory_mode", "enabled") != "enabled")


def _known(settings: Config) -> Config:
    return {name: value for name, value in settings.items() if value and isinstance(value, str)}


def _in_database(home: Home, session_id: str) -> Config:
    rows = read_table(home, "state", "threads", list(_COLUMNS), id=session_id) or [{}]
    return _known({_COLUMNS[column]: value for column, value in rows[0].items()})


def _in_rollout(path: str) -> Config:
    settings: Config = {}
    with suppress(FileNotFoundError), open_jsonl(path) as stream:
        for line in iter(partial(stream.readline, MAX_RECORD_BYTES), b""):
            head = line[:HEAD_BYTES]
            if any(name in head for name in _RECORDS):
                with suppress(*MALFORMED):
                    settings |= _in_record(orjson.loads(line)["payload"])
    return settings


def _in_record(payload: Config) -> Config:
    applied, sandbox = table(payload, "thread_settings"), table(payload, "sandbox_policy")
    # No mode stands for a named set of permissions, and Codex brings that back by itself.
    named = table(payload, "active_permission_profile").get("id")
    return _known({
        "model": payload.get("model") or applied.get("model"),
        "model_provider": applied.get("model_provider_id"),
        "model_reasoning_effort": payload.get("effort") or applied.get("reasoning_effort"),
        "approval_policy": payload.get("approval_policy") or applied.get("approval_policy"),
        "sandbox_mode": named or sandbox.get("type") or sandbox.get("mode"),
        "memory_mode": payload.get("memory_mode"),
    })  # fmt: skip
