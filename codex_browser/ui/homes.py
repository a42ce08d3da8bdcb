"""What the screen calls agents and homes. With only one of each, that is nothing."""

from collections.abc import Sequence
from pathlib import PurePath

from codex_browser.model import Agent, Home, Session


class HomeNames:
    def __init__(self, homes: Sequence[Home]) -> None:
        self.agents: Sequence[Agent] = list(dict.fromkeys(home.agent for home in homes))
        self._names: dict[str, list[str]] = {}
        for home in homes:
            siblings = [each.path for each in homes if each.agent == home.agent and each != home]
            names = [home.agent.name] if len(self.agents) > 1 else []
            if siblings:
                names.append(_telling_part(home.path, siblings))
            self._names[home.path] = names

    def origin(self, session: Session) -> list[str]:
        """Its agent and its home, as far as it takes to tell it from the others."""
        return self._names.get(session.home, [])

    def copies(self, session: Session) -> str:
        others = [" ".join(self._names.get(path, [path])) for path in session.elsewhere]
        return f"also in {', '.join(others)}" if others else ""


def _telling_part(path: str, others: Sequence[str]) -> str:
    """The last folder in a path that none of the others has, or else all of it."""
    taken = {part for other in others for part in PurePath(other).parts}
    return next((part for part in reversed(PurePath(path).parts) if part not in taken), path)
