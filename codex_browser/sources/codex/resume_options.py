"""Carrying a session on as it was, in a resume or a fork, unless the person asks otherwise.

`codex resume` keeps a session's model and provider, but a profile can override the model and widen
the sandbox. `codex fork` takes everything from the configuration.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import orjson
from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session, Turn
from codex_browser.sources.codex.config import (
    Config,
    default_config,
    profiles,
    read_overrides,
    table,
)
from codex_browser.sources.codex.databases import read_table
from codex_browser.sources.codex.reader import has_request
from codex_browser.sources.codex.rollout.files import find_rollouts
from codex_browser.sources.codex.rollout.records import HEAD_BYTES
from codex_browser.sources.codex.server import Server, app_server, too_old
from codex_browser.sources.json_values import MALFORMED, MAX_RECORD_BYTES, layered
from codex_browser.sources.jsonl import open_jsonl

_COLUMNS = {
    "model": "model",
    "model_provider": "model_provider",
    "reasoning_effort": "model_reasoning_effort",
    "memory_mode": "memory_mode",
}
_RECORDS = (b'"session_meta"', b'"turn_context"', b'"thread_settings_applied"')
_MODEL_KEYS = ("model_provider", "model", "model_reasoning_effort")
# From the narrowest to the widest.
_PERMISSIONS = {
    "sandbox_mode": ("read-only", "workspace-write", "danger-full-access"),
    "approval_policy": ("on-request", "never"),
}


class Continuation(Struct, frozen=True):
    recorded: Config  # what the session had
    asked: Config  # what the person's own arguments set
    configured: Config  # config.toml, under the profile and those arguments
    found_profile: str | None  # the one that defines its provider, where nothing else does

    @property
    def model(self) -> Config:
        """The provider, model and effort to go on with."""
        settings = self.recorded | self.asked
        if settings.get("model_provider") != self.recorded.get("model_provider"):
            settings = self.asked  # one provider's model means nothing to another
        return {name: settings[name] for name in _MODEL_KEYS if name in settings}

    @property
    def needs_more_than_options(self) -> bool:
        """Whether `codex fork` would lose a memory mode or permissions that the server keeps."""
        return _memory_is_off(self.recorded) or any(
            self.recorded[name] != self.configured.get(name)
            for name in _PERMISSIONS
            if name in self.recorded
        )

    @property
    def model_options(self) -> list[str]:
        options = ["-p", self.found_profile] if self.found_profile else []
        for name, value in self.model.items():
            if name not in self.asked:
                options += _assignment(name, value)
        return options

    @property
    def options(self) -> list[str]:
        """The options for the model, and those that keep its profile from widening permissions."""
        options = self.model_options
        for name in _PERMISSIONS:
            if self.found_profile and self._widens(name):
                options += _assignment(name, self.recorded[name])
        return options

    def _widens(self, name: str) -> bool:
        if name in self.asked:
            return False
        scale = _PERMISSIONS[name]
        had = self.recorded.get(name)
        gets = self.configured.get(name)
        return had in scale and gets in scale and scale.index(had) < scale.index(gets)


def continuation(home: Home, session: Session, arguments: Sequence[str] = ()) -> Continuation:
    """Work out how a session goes on. `arguments` are the person's own, for Codex."""
    recorded = _session_settings(home, session)
    asked = read_overrides(home, arguments)
    config = default_config(home)
    profile = None
    provider = (recorded | asked.config).get("model_provider")
    if not asked.profile and not _definition(layered(config, asked.config), provider):
        candidates = _defining(home, provider)
        if profile := _choose(candidates, recorded, provider):
            config = layered(config, candidates[profile])
    return Continuation(recorded, asked.config, layered(config, asked.config), profile)


def resume_options(home: Home, session: Session, arguments: Sequence[str] = ()) -> list[str]:
    """Return the options for `codex resume`: none, unless a profile has to be brought in."""
    provider = _in_database(home, session.id).get("model_provider") or session.provider
    if not _defining(home, provider):  # so that no rollout is read
        return []
    going_on = continuation(home, session, arguments)
    return going_on.options if going_on.found_profile else []


def _assignment(name: str, value: object) -> list[str]:
    return ["-c", f"{name}={json.dumps(value, ensure_ascii=False)}"]


def _definition(config: Config, provider: str | None) -> Config:
    return table(table(config, "model_providers"), provider or "")


def _defining(home: Home, provider: str | None) -> dict[str, Config]:
    """Return the profiles that define a provider, by name."""
    return {
        name: profile for name, profile in profiles(home).items() if _definition(profile, provider)
    }


def _choose(candidates: dict[str, Config], recorded: Config, provider: str | None) -> str | None:
    """Return the profile most like the session. Raise if they mean different servers."""
    definitions = [_definition(profile, provider) for profile in candidates.values()]
    if any(definition != definitions[0] for definition in definitions):
        raise BrowserError(
            f"The profiles {', '.join(candidates)} define the provider “{provider}” differently. "
            "Name this session's on the command line: add `-- -p NAME` to resume, fork or rewind."
        )

    def likeness(name: str) -> int:
        return sum(candidates[name].get(key) == value for key, value in recorded.items())

    return max(candidates, key=likeness, default=None)


# The settings that a session last ran with, under the names that config.toml gives them


def _session_settings(home: Home, session: Session) -> Config:
    """Return the settings that are known. As in a resume, the database has the last word."""
    settings = _known({"model": session.model, "model_provider": session.provider})
    for path in session.files:
        settings |= _in_rollout(path)
    if session.forked_from and "sandbox_mode" not in settings:  # it has no turn of its own yet
        source = find_rollouts(home.path).get(session.forked_from)
        if source and (sandbox := _in_rollout(source.path).get("sandbox_mode")):
            settings["sandbox_mode"] = sandbox
    return settings | _in_database(home, session.id)


def _memory_is_off(settings: Config) -> bool:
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
    applied = table(payload, "thread_settings")
    sandbox = table(payload, "sandbox_policy")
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


# Forking through the app-server


def make_fork(
    home: Home,
    session: Session,
    turns: Sequence[Turn],
    last: Turn | None,
    directory: str | None,
    arguments: Sequence[str],
) -> str:
    """Make a fork and return its id. Its history ends with `last`, or where the session's does."""
    going_on = continuation(home, session, arguments)
    request = _fork_parameters(going_on) | {"threadId": session.id, "excludeTurns": True}
    if directory:
        request["cwd"] = directory
    with app_server(home) as server:
        if last:
            request |= _cut(server, session, [turn for turn in turns if not turn.undone], last)
        if session.archived:
            server.call("thread/unarchive", threadId=session.id)
        try:
            made = str(server.call("thread/fork", **request)["thread"]["id"])
        finally:
            if session.archived:
                server.call("thread/archive", threadId=session.id)
        if _memory_is_off(going_on.recorded):
            server.call("thread/memoryMode/set", threadId=made, mode="disabled")
    return made


def _fork_parameters(going_on: Continuation) -> dict[str, object]:
    model = going_on.model
    provider = model.get("model_provider")
    config = {}
    if "model_reasoning_effort" in model:
        config["model_reasoning_effort"] = model["model_reasoning_effort"]
    # The server takes no profile, so it is given the definition that one may hold.
    if definition := _definition(going_on.configured, provider):
        config["model_providers"] = {provider: definition}
    return {"model": model.get("model"), "modelProvider": provider, "config": config}


def _cut(server: Server, session: Session, turns: list[Turn], last: Turn) -> dict[str, str]:
    """Return the parameter that ends a fork with a turn."""
    parameter = "lastTurnId"
    named = last
    if last.id and last.status == "unfinished":
        # Codex refuses to end a fork with a turn that it was killed in, but not to keep one.
        later = [turn for turn in turns if turn.number > last.number and turn.id != last.id]
        if not later:
            return {}
        parameter = "beforeTurnId"
        named = later[0]
    if not server.knows("thread/fork", parameter):
        raise too_old("fork from a turn")
    return {parameter: named.id or _made_up_id(server, session, turns, named)}


def _made_up_id(server: Server, session: Session, turns: list[Turn], wanted: Turn) -> str:
    """Return the id that Codex makes up for an old turn. Prompts line its turns up with ours."""
    thread = server.call("thread/read", threadId=session.id, includeTurns=True)["thread"]
    ids = []
    for turn in thread["turns"]:
        if any(item["type"] == "userMessage" for item in turn["items"]):
            ids.append(str(turn["id"]))
    numbers = [turn.number for turn in turns if has_request(turn)]
    if len(numbers) != len(ids) or wanted.number not in numbers:
        raise BrowserError(f"Codex has no id for turn {wanted.number} of this old session.")
    return ids[numbers.index(wanted.number)]
