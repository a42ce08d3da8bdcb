"""What Codex must be told so that a session carries on as it was, unless asked otherwise.

`codex resume` keeps a session's model and provider, but a profile can override the model and widen
the sandbox. `codex fork` takes everything from the configuration.
"""

import json
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.model import Home, Session
from codex_browser.sources.codex.config import (
    Config,
    default_config,
    profiles,
    read_overrides,
    table,
)
from codex_browser.sources.codex.session_settings import (
    memory_is_off,
    provider_of,
    session_settings,
)
from codex_browser.sources.records import layered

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
        return memory_is_off(self.recorded) or any(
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
        """Those for the model, and those that keep its profile from widening the permissions."""
        options = self.model_options
        for name in _PERMISSIONS:
            if self.found_profile and self._widens(name):
                options += _assignment(name, self.recorded[name])
        return options

    def _widens(self, name: str) -> bool:
        if name in self.asked:
            return False
        scale, had, gets = _PERMISSIONS[name], self.recorded.get(name), self.configured.get(name)
        return had in scale and gets in scale and scale.index(had) < scale.index(gets)


def continuation(home: Home, session: Session, arguments: Sequence[str] = ()) -> Continuation:
    """`arguments` are the person's own, for Codex."""
    recorded, asked = session_settings(home, session), read_overrides(home, arguments)
    config, name = default_config(home), None
    provider = (recorded | asked.config).get("model_provider")
    if not asked.profile and not _definition(layered(config, asked.config), provider):
        candidates = _defining(home, provider)
        if name := _choose(candidates, recorded, provider):
            config = layered(config, candidates[name])
    return Continuation(recorded, asked.config, layered(config, asked.config), name)


def resume_options(home: Home, session: Session, arguments: Sequence[str] = ()) -> list[str]:
    """None at all, unless a profile has to be brought in."""
    if not _defining(home, provider_of(home, session)):
        return []
    going_on = continuation(home, session, arguments)
    return going_on.options if going_on.found_profile else []


def _assignment(name: str, value: object) -> list[str]:
    return ["-c", f"{name}={json.dumps(value, ensure_ascii=False)}"]


def _definition(config: Config, provider: str | None) -> Config:
    return table(table(config, "model_providers"), provider or "")


def _defining(home: Home, provider: str | None) -> dict[str, Config]:
    return {name: each for name, each in profiles(home).items() if _definition(each, provider)}


def _choose(candidates: dict[str, Config], recorded: Config, provider: str | None) -> str | None:
    """The one most like the session. One name can stand for two servers, and then none will do."""
    definitions = [_definition(profile, provider) for profile in candidates.values()]
    if any(definition != definitions[0] for definition in definitions):
        raise BrowserError(
            f"The profiles {', '.join(candidates)} define the provider “{provider}” differently. "
            "Name this session's on the command line: add `-- -p NAME` to resume, fork or rewind."
        )

    def likeness(name: str) -> int:
        return sum(candidates[name].get(key) == value for key, value in recorded.items())

    return max(candidates, key=likeness, default=None)
