"""A handoff as it is stored: YAML that may have been edited by hand."""

import sys
from collections.abc import Collection
from typing import Any

import yaml

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError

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
    """Every field, in the order in which a successor needs them."""
    return {
        "format": FORMAT, "task": "", "goal": "", "phase": "", "next_action": "",
        "constraints": [], "decisions": [], "dead_ends": [], "open_questions": [], "facts": [],
        "checks_to_run": [], "failing_output": "", "stop_conditions": [], "changed_artifacts": [],
        "repository": {}, "updated_at": "", "source": {}, "left_out": [], "more": "",
    }  # fmt: skip


def completed(record: Record) -> Record:
    """With the fields that its file leaves out."""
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
    """One line an item, and no empty field but those that someone is about `to_edit`."""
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
    """A field as a list of texts, however it was written."""
    value = record.get(field)
    items = value if isinstance(value, list) else [value]
    return [_as_text(item) for item in items if _says_something(item)]


def _as_text(value: object) -> str:
    """YAML takes a sentence with a colon in it for a mapping."""
    if isinstance(value, dict):
        return "; ".join(f"{name}: {_as_text(each)}" for name, each in value.items())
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
    """Every value stays text, so that `no` and `1.10` mean what they say."""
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
    """What keeps a handoff from being usable, each beginning with the name of its field."""
    return [f"{' or '.join(fields)}: empty; {_REQUIRED[fields]}" for fields in _unmet(record)]


def _unmet(record: Record) -> list[tuple[str, ...]]:
    return [fields for fields in _REQUIRED if not any(texts_of(record, each) for each in fields)]


def _says_something(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_says_something, value))
    return str(value or "").strip().lower() not in ("", "~", "null")
