"""Every action with its default keys, and the keymap that the person's settings make of them.

The key bar, help, the palette and the docs come from here. What an action does is in its screen's
`handlers`; for the main screen, in `controllers/`.
"""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial

from msgspec import Struct
from textual.keys import Keys

from codex_browser.base.settings import Settings, naming_the_file


class Action(Struct, frozen=True):
    name: str  # as people write it under [keys], so it never changes
    keys: Sequence[str]
    summary: str
    group: str


ACTIONS: dict[str, Action] = {}
# Any other group belongs to one page, where it works together with "Anywhere".
MAIN_GROUPS = ("Anywhere", "List", "Reading", "Reviewing", "Carrying on", "Tidying")


def _define(group: str, name: str, keys: str, summary: str) -> Action:
    ACTIONS[name] = Action(name, tuple(keys.split()), summary, group)
    return ACTIONS[name]


_anywhere = partial(_define, "Anywhere")
DOWN = _anywhere("down", "j down", "Down")
UP = _anywhere("up", "k up", "Up")
PAGE_DOWN = _anywhere("page_down", "pagedown ctrl+d", "A page down")
PAGE_UP = _anywhere("page_up", "pageup ctrl+u", "A page up")
TOP = _anywhere("top", "g home", "To the top")
BOTTOM = _anywhere("bottom", "G end", "To the bottom")
OPEN = _anywhere("open", "enter", "Read, open or follow")
BACK = _anywhere("back", "escape", "Back, or clear")
SWITCH = _anywhere("switch", "tab", "Next part; complete a filter")
SEARCH = _anywhere("search", "/", "Search")
COPY = _anywhere("copy", "c", "Copy the selection or the item")
THEME = _anywhere("theme", "T", "Light or dark")
PALETTE = _anywhere("palette", ": ctrl+p", "All actions, by name")
HELP = _anywhere("help", "?", "Help")
QUIT = _anywhere("quit", "q", "Quit, or close this screen")

_list = partial(_define, "List")
UNFOLD = _list("unfold", "right", "Show forks and subagents; next turn")
FOLD = _list("fold", "left", "Hide them; previous turn")
MARK = _list("mark", "space", "Mark")
MARK_ALL = _list("mark_all", "*", "Mark all, or none")
COMPARE = _list("compare", "=", "Compare two marked sessions")
DISMISS = _list("dismiss", "X", "Dismiss what has finished or failed")
SORT = _list("sort", "s", "Sort by activity, size, turns or context")
SCOPE = _list("scope", "S", "Everywhere, this repository or directory")
AGENT = _list("agent", "@", "All agents, or one of them")
GROUP = _list("group", "b", "Group by repository")
SHOW_ARCHIVED = _list("show_archived", "A", "Show archived sessions")
ORIGIN = _list("origin", "P", "Go to its source or parent session")

_reading = partial(_define, "Reading")
OVERVIEW = _reading("overview", "0", "Overview")
CONVERSATION = _reading("conversation", "1", "Conversation")
TOOLS = _reading("tools", "2", "Tools")
CHANGES = _reading("changes", "3", "Changes")
CONTEXT = _reading("context", "4", "Context")
JOURNAL = _reading("journal", "5", "Journal")
PREVIOUS_TURN = _reading("previous_turn", "[", "Previous turn")
NEXT_TURN = _reading("next_turn", "]", "Next turn")
GO_TO_TURN = _reading("go_to_turn", "#", "Go to a turn by its number")
ZOOM = _reading("zoom", "Z", "Give the pane the whole screen")
FIND = _reading("find", "F ctrl+f", "Find in this session")
NEXT_HIT = _reading("next_hit", "n", "Next hit")
PREVIOUS_HIT = _reading("previous_hit", "N", "Previous hit")
OPEN_ALL = _reading("open_all", "o", "Open or close all tool calls")
REASONING = _reading("reasoning", "z", "Show reasoning")
INJECTED = _reading("injected", "i", "Show injected and unknown records")
FAILURES = _reading("failures", "x", "Tools: failures only")
DIFF_VIEW = _reading("diff_view", "v", "Changes: turn, file, net, uncommitted")
SIDE_BY_SIDE = _reading("side_by_side", "|", "Changes: unified or side by side")
COPY_CODE = _reading("copy_code", "C", "Copy just the command or code block")
CAUSE = _reading("cause", "J", "Go to this in the conversation")
REPOSITORY = _reading("repository", "L", "Say where a repository has moved")

_reviewing = partial(_define, "Reviewing")
REVIEW = _reviewing("review", "W", "Review the uncommitted work")
REMARK = _reviewing("remark", "M", "Remark on this line or hunk")
SEND_REMARKS = _reviewing("send_remarks", ">", "Send the remarks to who wrote it")
EDIT = _reviewing("edit", "E", "Open this line in your editor")
BASE = _reviewing("base", "O", "Compare with a base branch")

_carrying_on = partial(_define, "Carrying on")
RESUME = _carrying_on("resume", "r", "Resume, or go to its tmux pane")
REPLY = _carrying_on("reply", "Y", "Reply to its agent")
NEW = _carrying_on("new", "+", "Start a new session")
REUSE_PROMPT = _carrying_on("reuse_prompt", ".", "Start with this prompt")
FORK = _carrying_on("fork", "f", "Fork; in a pane, from the current turn")
REWIND = _carrying_on("rewind", "w", "Rewind code and chat to the current turn")
COPY_COMMAND = _carrying_on("copy_command", "y", "Copy the command that resumes it")
HANDOFF = _carrying_on("handoff", "h", "Write a handoff")
FRESH = _carrying_on("fresh", "H", "Start a new session from the handoff")
VERIFY = _carrying_on("verify", "V", "Start a read-only verifier of the handoff")
STATE_HOOK = _carrying_on("state_hook", "I", "Have its agent say when it waits")
START_JOB = _carrying_on("start_job", "B", "Start a job in the background")
EXPORT = _carrying_on("export", "e", "Export")

_tidying = partial(_define, "Tidying")
RENAME = _tidying("rename", "R", "Rename")
PIN = _tidying("pin", "p", "Pin or unpin")
TAG = _tidying("tag", "l", "Add or remove tags")
ARCHIVE = _tidying("archive", "a", "Archive or unarchive")
DELETE = _tidying("delete", "d", "Move to the trash")
ERASE = _tidying("erase", "D", "Delete for ever")
UNDO = _tidying("undo", "u", "Undo the last action")
TRASH = _tidying("trash", "t", "Trash")
DISK = _tidying("disk", "U", "Disk use")
STATS = _tidying("stats", "$", "Stats: what was done and what it cost")
RETENTION = _tidying("retention", "K", "Keep sessions that their agent would delete")
MEMORIES = _tidying("memories", "m", "Memories")

_trash = partial(_define, "Trash")
RESTORE = _trash("restore", "r", "Restore")
PURGE = _trash("purge", "d", "Delete for ever")
EMPTY = _trash("empty", "D", "Empty the trash")

_stats = partial(_define, "Stats")
NEXT_GROUPING = _stats("next_grouping", "right ]", "By day, week, month, repo, model, agent or tag")
PREVIOUS_GROUPING = _stats("previous_grouping", "left [", "The grouping before")
MEASURE = _stats("measure", "v", "Bars for turns, cost, tokens, lines or commits")
PERIOD = _stats("period", "p", "All time, the last 30 days or the last 7")
REPORT = _stats("report", "y", "Copy this row's report as Markdown")

JOB_GROUP = "Job"
_job = partial(_define, JOB_GROUP)
APPROVE = _job("approve", "a", "Approve the plan or the diff")
DENY = _job("deny", "d", "Send it back, with a reason")
RESUME_JOB = _job("resume_job", "r", "Go on from the last handoff")
CANCEL_JOB = _job("cancel_job", "x", "Cancel the job")
REMOVE_JOB = _job("remove_job", "D", "Remove an ended job, and keep its branch")
JOB_PLAN = _job("job_plan", "1", "Task, plan and sessions")
JOB_REPORT = _job("job_report", "2", "Verification report")
JOB_DIFF = _job("job_diff", "3", "Diff")

_memories = partial(_define, "Memories")
NOTE = _memories("note", "a", "Add a note")
MEMORY_MODE = _memories("memory_mode", "x", "Switch this session's memory off or on")


Hint = tuple[Action, str]  # with a word for it

_LABELS = {"up": "↑", "down": "↓", "left": "←", "right": "→", "escape": "esc"}
_NAMED_KEYS = {key.value for key in Keys} | {"space"}


class MenuItem(Struct, frozen=True):
    """An action of a screen, as help and the palette show it."""

    action: Action
    label: str
    obstacle: str | None  # why it cannot be done now
    run: Callable[[], None]


class HelpContext(Struct, frozen=True):
    """Where someone was when they asked for help."""

    items: Sequence[MenuItem]
    hints: Sequence[Hint]  # of the key bar, with those that it had no room for
    has_search: bool = False  # of the sessions
    is_searching: bool = False


class Keymap:
    """The keys of each action. A key from the settings takes the place of any default."""

    def __init__(self, settings: Settings) -> None:
        chosen: dict[Action, list[str]] = {}
        with naming_the_file(settings):
            for name, keys in settings.keys.items():
                chosen[_action_named(name)] = _keys(name, keys)
            _check_clashes(chosen)
        self._keys = dict(chosen)
        for action in ACTIONS.values():
            if action not in chosen:
                taken = _rivals(action, chosen)
                self._keys[action] = [key for key in action.keys if key not in taken]

    def keys(self, action: Action) -> Sequence[str]:
        return self._keys[action]

    def label(self, action: Action) -> str:
        """Return all of an action's keys, as the screen writes them."""
        return " ".join(_LABELS.get(key, key) for key in self._keys[action])

    def hint(self, action: Action) -> str:
        """Return what to tell someone to press."""
        return self.label(action).partition(" ")[0] or f"“{action.summary}” in the palette"


def _share_a_screen(one: Action, other: Action) -> bool:
    groups = {one.group, other.group}
    return len(groups) == 1 or "Anywhere" in groups or groups.issubset(MAIN_GROUPS)


def _rivals(action: Action, chosen: Mapping[Action, Sequence[str]]) -> dict[str, Action]:
    """Return the keys that the settings give to other actions on this one's screens."""
    rivals = {}
    for other, keys in chosen.items():
        if other is not action and _share_a_screen(action, other):
            rivals.update(dict.fromkeys(keys, other))
    return rivals


def _check_clashes(chosen: Mapping[Action, Sequence[str]]) -> None:
    """Raise if the settings give one key to two actions of the same screen."""
    for action, keys in chosen.items():
        rivals = _rivals(action, chosen)
        for key in keys:
            if key in rivals:
                problem = f"“{key}” is bound to both {action.name} and {rivals[key].name}."
                raise ValueError(f"{problem} Give one of them another key.")


def _action_named(name: str) -> Action:
    if name in ACTIONS:
        return ACTIONS[name]
    similar = get_close_matches(name, ACTIONS, 1)
    hint = f" Did you mean {similar[0]}?" if similar else ""
    raise ValueError(f"there is no action “{name}”.{hint}")


def _keys(name: str, given: Sequence[str]) -> list[str]:
    keys = ["space" if key == " " else key for key in given]
    for key in keys:
        if key not in _NAMED_KEYS and not _is_character(key):
            examples = '"x", "X", "ctrl+x", "f2" or "pagedown"'
            raise ValueError(f"“{key}” for {name} is not a key like {examples}.")
    return keys


def _is_character(key: str) -> bool:
    """Return whether it is one printable character, with or without Alt."""
    character = key.removeprefix("alt+")
    return len(character) == 1 and character.isprintable() and key not in ("alt+,", "alt+ ")
