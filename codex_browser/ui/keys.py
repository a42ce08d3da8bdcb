"""The one table of actions. Bindings, the key bar, help, the palette and the docs come from it."""

from collections.abc import Sequence
from typing import NamedTuple

from textual.keys import Keys

from codex_browser.errors import BrowserError
from codex_browser.settings import Config


class Action(NamedTuple):
    name: str
    keys: Sequence[str]
    summary: str
    group: str
    flow: str = ""  # module.function in `flows`; otherwise the screen's method `do_<name>`
    needs_session: bool = False

    @property
    def label(self) -> str:
        return " ".join(_LABELS.get(key, key) for key in self.keys)


_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc"}
_TABLE: dict[str, list[tuple[str, ...]]] = {
    "Anywhere": [
        ("down", "j down", "Down"),
        ("up", "k up", "Up"),
        ("page_down", "pagedown ctrl+d", "A page down"),
        ("page_up", "pageup ctrl+u", "A page up"),
        ("top", "g home", "To the top"),
        ("bottom", "G end", "To the bottom"),
        ("open", "enter", "Read, open or follow"),
        ("back", "escape", "Back, or clear"),
        ("switch", "tab", "Next part of the screen, or complete a filter"),
        ("search", "/", "Search"),
        ("copy", "c", "Copy the selection, or what the cursor is on"),
        ("theme", "T", "Light or dark"),
        ("palette", ": ctrl+p", "All actions, by name"),
        ("help", "?", "Help"),
        ("quit", "q", "Quit, or close this screen"),
    ],
    "List": [
        ("unfold", "right", "Show forks and subagents; in a pane, the next turn"),
        ("fold", "left", "Hide them; in a pane, the previous turn"),
        ("mark", "space", "Mark"),
        ("mark_all", "*", "Mark all, or none"),
        ("sort", "s", "Sort by activity, size, turns or context left"),
        ("scope", "S", "All sessions, this repository or this directory"),
        ("group", "b", "Group by repository"),
        ("show_archived", "A", "Show archived sessions"),
        ("origin", "P", "Go to a fork's source or a subagent's parent"),
    ],
    "Reading": [
        ("conversation", "1", "Conversation"),
        ("tools", "2", "Tools"),
        ("changes", "3", "Changes"),
        ("context", "4", "Context"),
        ("journal", "5", "Journal"),
        ("previous_turn", "[", "Previous turn"),
        ("next_turn", "]", "Next turn"),
        ("find", "F ctrl+f", "Find in this session", "reading.find"),
        ("next_hit", "n", "Next hit"),
        ("previous_hit", "N", "Previous hit"),
        ("open_all", "o", "Open or close all tool calls"),
        ("reasoning", "z", "Show reasoning"),
        ("injected", "i", "Show injected context and unknown records"),
        ("failures", "x", "Tools: failures only"),
        ("diff_view", "v", "Changes: this turn, this file or the net change"),
        ("side_by_side", "|", "Changes: unified or side by side"),
        ("cause", "J", "Go to this place in the conversation"),
        ("repository", "L", "Changes: say where the repository is now", "reading.locate"),
    ],
    "Carrying on": [
        ("resume", "r", "Resume in Codex", "launching.resume"),
        ("fork", "f", "Fork; in a pane, from the current turn", "launching.fork"),
        ("rewind", "w", "Rewind code and chat to the current turn", "rewinding.rewind"),
        ("copy_command", "y", "Copy the command that resumes it", "launching.copy_command"),
        ("handoff", "h", "Write a handoff", "handoffs.write"),
        ("fresh", "H", "Start a fresh session from the handoff", "handoffs.fresh"),
        ("verify", "V", "Start a read-only verifier of the handoff", "handoffs.verify"),
        ("export", "e", "Export", "exporting.export"),
    ],
    "Tidying": [
        ("rename", "R", "Rename", "managing.rename"),
        ("pin", "p", "Pin or unpin", "managing.pin"),
        ("archive", "a", "Archive or unarchive", "managing.archive"),
        ("delete", "d", "Move to the trash", "managing.delete"),
        ("erase", "D", "Delete for ever", "managing.erase"),
        ("undo", "u", "Undo the last action", "managing.undo"),
        ("trash", "t", "Trash", "opening.trash"),
        ("disk", "U", "Disk use", "opening.disk"),
        ("memories", "m", "Memories", "opening.memories"),
    ],
    "Trash": [
        ("restore", "r", "Restore"),
        ("purge", "d", "Delete for ever"),
        ("empty", "D", "Empty the trash"),
    ],
    "Memories": [
        ("note", "a", "Add a note"),
        ("memory_mode", "x", "Switch this session's memory off or on"),
    ],
}
# The groups whose keys work on each screen.
SCREENS = {
    "main": ("Anywhere", "List", "Reading", "Carrying on", "Tidying"),
    "trash": ("Anywhere", "Trash"),
    "memories": ("Anywhere", "Memories"),
    "page": ("Anywhere",),
}
_WITHOUT_SESSION = ("undo", "trash", "disk", "memories")


def default_actions() -> dict[str, Action]:
    actions = {}
    for group, rows in _TABLE.items():
        for name, keys, summary, *flow in rows:
            needs = (bool(flow) or group == "Reading") and name not in _WITHOUT_SESSION
            actions[name] = Action(name, keys.split(), summary, group, "".join(flow), needs)
    return actions


def _is_character(key: str) -> bool:
    """Textual splits a binding at commas and strips its spaces."""
    character = key.removeprefix("alt+")
    return len(character) == 1 and character.isprintable() and key not in ("alt+,", "alt+ ")


def configured_actions(config: Config) -> dict[str, Action]:
    actions, named = default_actions(), {key.value for key in Keys} | {"space"}
    for name, keys in config.keys.items():
        if name not in actions:
            from difflib import get_close_matches

            hint = "".join(f" Did you mean {each}?" for each in get_close_matches(name, actions, 1))
            raise BrowserError(f"{config.path}: there is no action “{name}”.{hint}")
        keys = ["space" if key == " " else key for key in keys]
        for key in keys:
            if key not in named and not _is_character(key):
                examples = '"x", "X", "ctrl+x", "f2" or "pagedown"'
                raise BrowserError(
                    f"{config.path}: “{key}” for {name} is not a key like {examples}."
                )
        actions[name] = actions[name]._replace(keys=keys)
    for groups in SCREENS.values():
        owners: dict[str, str] = {}
        for action in actions.values():
            for key in action.keys if action.group in groups else ():
                if (owner := owners.setdefault(key, action.name)) != action.name:
                    problem = f"“{key}” is bound to both {owner} and {action.name}"
                    raise BrowserError(f"{config.path}: {problem}. Give one of them another key.")
    return actions
