"""A planned change to an agent's set-up: its preview, and applying it."""

from collections.abc import Callable, Iterable, Sequence
from difflib import unified_diff
from io import StringIO

from msgspec import Struct
from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import private_folder
from codex_browser.masking.secrets import mask
from codex_browser.model import Home
from codex_browser.sources.abilities import Step
from codex_browser.sources.agent_command import output_of
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.json_values import Json


class Change(Struct, frozen=True):
    """The steps for one home, which succeed or fail together. It has none if all is as wanted."""

    home: Home
    steps: Sequence[Step] = ()
    error: str | None = None
    extras: Sequence[str] = ()  # the names that `setup` has for what it changes

    @property
    def preview(self) -> list[str]:
        """Return each diff and command, under the agent's name."""
        if not self.steps:
            return []
        lines = [f"{self.home.agent.title}:"]
        for step in self.steps:
            lines += [f"  {line}" for line in _preview(step)]
        return lines

    @property
    def outline(self) -> list[str]:
        """Return one line for each file and command."""
        return [f"{self.home.agent.title}: {_outline(step)}" for step in self.steps]

    @property
    def remarks(self) -> list[str]:
        return [step.remark for step in self.steps if isinstance(step, Edit) and step.remark]

    def outcome(self, install: bool, dry_run: bool) -> str:
        if self.error:
            return self.error
        if not self.steps:
            return "installed already." if install else "not installed."
        done = "installed." if install else "removed."
        return f"would be {done}" if dry_run else done

    def as_json(self) -> Json:
        return {
            "agent": self.home.agent.name,
            "home": self.home.path,
            "changed": bool(self.steps) and not self.error,
            "steps": ["\n".join(_preview(step)) for step in self.steps],
            "error": self.error,
        }


def plan_change(home: Home, plan_steps: Callable[[], Iterable[Step]]) -> Change:
    """Collect the steps that would change something, or else why they cannot be planned."""
    try:
        steps = [step for step in plan_steps() if not isinstance(step, Edit) or step.changes]
    except BrowserError as error:
        return Change(home, error=str(error))
    return Change(home, steps)


def without_repeats(changes: Iterable[Change]) -> list[Change]:
    """Keep each step once, since two homes of one agent may share its settings."""
    planned: list[Step] = []
    kept = []
    for change in changes:
        steps = [step for step in change.steps if step not in planned]
        planned += steps
        kept.append(replace(change, steps=steps))
    return kept


def apply(change: Change) -> Change:
    """Take the steps. A failure is returned in the change, so that it stops no other agent's."""
    try:
        for step in change.steps:
            if isinstance(step, Edit):
                step.write()
            else:
                private_folder(step.directory)
                output_of(step)
    except BrowserError as error:
        return replace(change, error=str(error))
    return change


def diff_of(edit: Edit) -> list[str]:
    """Return the unified diff of an edit, with any keys in the agent's settings masked."""
    if not edit.changes:
        return []
    before = _masked_lines(edit.before)
    after = _masked_lines(edit.after)
    lines = []
    for line in unified_diff(before, after, edit.path, edit.path):
        lines.append(line.rstrip("\r\n"))
        if not line.endswith("\n"):
            lines.append("\\ No newline at end of file")
    return lines or [f"--- {edit.path}", f"+++ {edit.path}", "Only a masked value changes."]


def edit_json(edit: Edit, dry_run: bool) -> Json:
    diff = "\n".join(diff_of(edit))
    return {"path": edit.path, "changed": edit.changes, "dry_run": dry_run, "diff": diff}


def _masked_lines(text: str | None) -> list[str]:
    return StringIO(mask(text or ""), newline="\n").readlines()


def _preview(step: Step) -> list[str]:
    return diff_of(step) if isinstance(step, Edit) else [step.command]


def _outline(step: Step) -> str:
    if not isinstance(step, Edit):
        return f"run {step.command}"
    if step.before is None:
        return f"create {step.path}"
    if step.after is None:
        return f"delete {step.path}"
    return f"edit {step.path}"
