"""A handoff as YAML that may be edited by hand, and the prompt that starts a session from it."""

import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

import yaml

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.model import Session
from codex_browser.sources.titles import HANDOFF_END, HANDOFF_START

Record = dict[str, Any]

FORMAT = 1
MAX_FILE_BYTES = 64_000
_REQUIRED = {
    ("phase",): "say what stage the work is at",
    ("next_action",): "say what to do first",
    ("constraints", "decisions", "stop_conditions"): "give a rule or a limit in one of these",
    ("checks_to_run",): "give a way to verify the work",
}


def blank() -> Record:
    """Return every field, in the order in which a successor needs them."""
    return {
        "format": FORMAT, "task": "", "goal": "", "phase": "", "next_action": "",
        "constraints": [], "decisions": [], "dead_ends": [], "open_questions": [], "facts": [],
        "checks_to_run": [], "failing_output": "", "stop_conditions": [], "changed_artifacts": [],
        "repository": {}, "updated_at": "", "source": {}, "left_out": [], "more": "",
    }  # fmt: skip


def completed(record: Record) -> Record:
    """Return the record with the fields that its file leaves out."""
    whole = blank() | record
    if isinstance(source := whole["source"], dict):
        whole["source"] = dict.fromkeys(("session", "agent", "cwd", "branch")) | source
    return whole


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)


def dump(record: Record, to_edit: bool = False) -> str:
    """Write the record as YAML, one line an item. Empty fields are left out unless `to_edit`."""
    wanted = [fields[0] for fields in _unmet(record)] if to_edit else []
    filled = _filled(record, wanted)
    return yaml.dump(filled, None, _Dumper, sort_keys=False, allow_unicode=True, width=sys.maxsize)


def _filled(record: Record, wanted: Collection[str] = ()) -> Record:
    return {
        field: _filled(value) if isinstance(value, dict) else value
        for field, value in record.items()
        if value or field in wanted
    }


def texts_of(record: Record, field: str) -> list[str]:
    """Return a field as a list of texts, however it was written."""
    value = record.get(field)
    items = value if isinstance(value, list) else [value]
    return [_as_text(item) for item in items if _says_something(item)]


def _as_text(value: object) -> str:
    """Return a value as text. YAML takes a sentence with a colon in it for a mapping."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_as_text(inner)}" for name, inner in value.items())
    return "; ".join(map(_as_text, value)) if isinstance(value, list) else str(value)


def source_of(record: Record, field: str) -> str | None:
    source = record.get("source")
    return next(iter(texts_of(source, field)), None) if isinstance(source, dict) else None


class _AliasError(Exception):
    pass


class _LoaderWithoutAliases(yaml.BaseLoader):
    def fetch_alias(self) -> None:
        raise _AliasError


def parse(text: str, name: str) -> Record:
    """Parse a handoff. Every value stays text, so that `no` and `1.10` mean what they say."""
    try:
        record = yaml.load(text, _LoaderWithoutAliases)
    except _AliasError:
        raise BrowserError(
            f"{name} uses a YAML alias. Put quotes round text that starts with *."
        ) from None
    except (yaml.YAMLError, RecursionError) as error:
        raise BrowserError(f"{name} is not valid YAML: {one_line(str(error), 300)}") from error
    if not isinstance(record, dict):
        raise BrowserError(f"{name} is not a handoff: it should be lines such as `phase: testing`.")
    if record.get("format", str(FORMAT)) != str(FORMAT):
        raise BrowserError(f"{name} has a format other than {FORMAT}. A newer release may read it.")
    return record


def problems_of(record: Record) -> list[str]:
    """List what makes a handoff unusable. Each problem begins with its field's name."""
    return [f"{' or '.join(fields)}: empty; {advice}" for fields, advice in gaps_in(record)]


def gaps_in(record: Record) -> list[tuple[tuple[str, ...], str]]:
    """List each set of fields of which one must be filled in and none is, with what to write."""
    return [(fields, _REQUIRED[fields]) for fields in _unmet(record)]


def _unmet(record: Record) -> list[tuple[str, ...]]:
    return [
        fields for fields in _REQUIRED if not any(texts_of(record, required) for required in fields)
    ]


def _says_something(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_says_something, value))
    return str(value or "").strip().lower() not in ("", "~", "null")


# The prompt is one argument, which Linux limits to 128 KiB.
MAX_PROMPT_BYTES = 120_000
# Stored sessions are recognised by these words.
_TAKING_OVER = "You are taking over work from an earlier session"
_CARRY_ON = (
    f"{_TAKING_OVER}, whose transcript you do not have. The brief, if there is one, is fixed. "
    "`constraints` are the person's own words, oldest first, and a later one overrules an earlier. "
    "The other lists quote that session: a later turn may have settled an open question. Do not "
    "repeat the `dead_ends`. Check the facts against the repository, then do `next_action`; "
    "if there is none, ask."
)
_VERIFY = (
    "You are an independent verifier. Change nothing. Do not trust the handoff: check each of its "
    "claims and constraints, and the brief if there is one, against the repository, run "
    "`checks_to_run` as far as the sandbox allows, and report what holds and what does not."
)


def opening_prompt(task: str, handoff: str, notes: Mapping[str, str], verify: bool) -> str:
    """Build a successor's first prompt. It starts with the task, which becomes the title."""
    title = f"{'Verify' if verify else 'Continue'}: {one_line(task, 120)}"
    headed = (f"# {name}\n\n{text.strip()}" for name, text in notes.items())
    prompt = "\n\n".join([title, _VERIFY if verify else _CARRY_ON, *headed])
    prompt += f"{HANDOFF_START}{handoff.strip()}{HANDOFF_END}"
    if len(prompt.encode()) > MAX_PROMPT_BYTES:
        raise BrowserError(f"The brief, decisions and handoff are over {MAX_PROMPT_BYTES:,} bytes.")
    return prompt.replace("\0", "")


def handoff_in(prompt: str) -> Record | None:
    """Return the handoff inside one of our opening prompts, if there is one."""
    head, marker, rest = prompt.partition(HANDOFF_START)
    if marker and _TAKING_OVER in head:
        with suppress(BrowserError):
            return parse(rest.rpartition(HANDOFF_END)[0][:MAX_FILE_BYTES], "The handoff")
    return None


def task_of(session: Session) -> str:
    """Return the session's title without what our opening prompt put before the task."""
    return session.title.removeprefix("Continue: ") if session.handed_from else session.title
