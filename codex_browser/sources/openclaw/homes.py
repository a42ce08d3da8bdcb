"""Where OpenClaw keeps its state: in one folder for each profile."""

import os
from glob import glob

_SIGNS = ("openclaw.json", "agents/*/sessions", "agents/*/agent/openclaw-agent.sqlite")


def chosen_home() -> str:
    """The one that `openclaw` uses in this environment."""
    profile = os.environ.get("OPENCLAW_PROFILE") or "default"
    name = ".openclaw" if profile == "default" else f".openclaw-{profile}"
    return os.environ.get("OPENCLAW_STATE_DIR") or os.path.join(_base(), name)


def usual_homes() -> list[str]:
    chosen, names = chosen_home(), [".openclaw", *sorted(glob(".openclaw-*", root_dir=_base()))]
    profiles = (os.path.join(_base(), name) for name in names)
    return [chosen, *(path for path in profiles if path != chosen and is_home(path))]


def is_home(path: str) -> bool:
    return any(glob(sign, root_dir=path) for sign in _SIGNS)


def _base() -> str:
    return os.path.expanduser(os.environ.get("OPENCLAW_HOME") or "~")
