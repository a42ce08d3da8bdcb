"""The keys that the actions have, once the person's settings are applied."""

from collections.abc import Callable, Sequence
from difflib import get_close_matches

from msgspec import Struct
from textual.keys import Keys

from codex_browser.base.settings import Settings, naming_the_file
from codex_browser.ui.keys import ACTIONS, MAIN_GROUPS, Action

Hint = tuple[Action, str]  # with a word for it

_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc"}
_NAMED_KEYS = {key.value for key in Keys} | {"space"}


class Offer(Struct, frozen=True):
    """An action of a screen, as help and the palette show it."""

    action: Action
    label: str
    obstacle: str | None  # why it cannot be done now
    run: Callable[[], None]


class Topic(Struct, frozen=True):
    """Where someone was when they asked for help."""

    offers: Sequence[Offer]
    hints: Sequence[Hint]  # of the key bar, with those that it had no room for
    has_search: bool = False  # of the sessions
    is_searching: bool = False


class Keymap:
    def __init__(self, settings: Settings) -> None:
        with naming_the_file(settings):
            chosen = {_action(name): _keys(name, keys) for name, keys in settings.keys.items()}
            taken = {key for keys in chosen.values() for key in keys}
            self._keys = {
                action: [key for key in action.keys if not (action.gives_way and key in taken)]
                for action in ACTIONS.values()
            } | chosen
            self._check_clashes()

    def keys(self, action: Action) -> Sequence[str]:
        return self._keys[action]

    def label(self, action: Action) -> str:
        return " ".join(_LABELS.get(key, key) for key in self._keys[action])

    def hint(self, action: Action) -> str:
        """What to tell someone to press."""
        return self.label(action).partition(" ")[0] or f"“{action.summary}” in the palette"

    def _check_clashes(self) -> None:
        pages = {action.group for action in self._keys}.difference(MAIN_GROUPS)
        for groups in (MAIN_GROUPS, *(("Anywhere", page) for page in sorted(pages))):
            owners: dict[str, Action] = {}
            for action in (each for each in self._keys if each.group in groups):
                for key in self._keys[action]:
                    if (owner := owners.setdefault(key, action)) is not action:
                        problem = f"“{key}” is bound to both {owner.name} and {action.name}."
                        raise ValueError(f"{problem} Give one of them another key.")


def _action(name: str) -> Action:
    if name not in ACTIONS:
        hint = "".join(f" Did you mean {each}?" for each in get_close_matches(name, ACTIONS, 1))
        raise ValueError(f"there is no action “{name}”.{hint}")
    return ACTIONS[name]


def _keys(name: str, given: Sequence[str]) -> list[str]:
    keys = ["space" if key == " " else key for key in given]
    for key in keys:
        if key not in _NAMED_KEYS and not _is_character(key):
            examples = '"x", "X", "ctrl+x", "f2" or "pagedown"'
            raise ValueError(f"“{key}” for {name} is not a key like {examples}.")
    return keys


def _is_character(key: str) -> bool:
    """Textual splits a binding at commas and strips its spaces."""
    character = key.removeprefix("alt+")
    return len(character) == 1 and character.isprintable() and key not in ("alt+,", "alt+ ")
