"""Codex's memory settings, as they take effect."""

from typing import Any

from msgspec import Struct

from codex_browser.model import Home
from codex_browser.sources.codex.config import (
    Config,
    default_config,
    layered,
    profiles,
    read_profile,
    table,
)
from codex_browser.sources.memories import Setting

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


class Settings(Struct, frozen=True):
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


def memory_settings(home: Home, profile: str | None = None) -> Settings:
    """Those of config.toml, unless a profile is named or it takes one to turn memories on."""
    base = default_config(home)
    if profile:
        return _settings([base, read_profile(home, profile)], profile)
    choices = [_settings([base], None)]
    choices += [_settings([base, config], name) for name, config in profiles(home).items()]
    return max(choices, key=lambda settings: (settings.generates, settings.feature))


def _settings(layers: list[Config], profile: str | None) -> Settings:
    features: Config = {}
    given: Config = {}
    for layer in layers:
        features = layered(features, table(layer, "features"))
        memories = table(layer, "memories")
        if "no_memories_if_mcp_or_web_search" in memories:
            given["disable_on_external_context"] = memories["no_memories_if_mcp_or_web_search"]
        given |= memories
    values = {k: given[k] if type(given.get(k)) is type(v) else v for k, v in DEFAULTS.items()}
    values |= {name: min(max(values[name], low), high) for name, (low, high) in _RANGES.items()}
    # Where the feature has both its names, Codex goes by the older.
    return Settings(features.get("memory_tool", features.get("memories")) is True, values, profile)
