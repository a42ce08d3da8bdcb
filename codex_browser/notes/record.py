"""A handoff as it is stored: YAML that may have been edited by hand."""

from typing import Any

import yaml

from codex_browser.display import one_line
from codex_browser.errors import BrowserError

Record = dict[str, Any]

FORMAT = 1
MAX_FILE_BYTES = 64_000
_REQUIRED = {
    ("phase",): "say what stage the work is at",
    ("next_action",): "say what to do first",
    ("constraints", "decisions", "stop_conditions"): "give a rule or a limit in one of these",
    ("checks_to_run",): "give a way to verify the work",
}


def dump(record: Record) -> str:
    return yaml.safe_dump(record, sort_keys=False, allow_unicode=True, width=60)


def parse(text: str, name: str) -> Record:
    """Every value stays text, so that `no` and `1.10` mean what they say."""
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise BrowserError(
                f"{name} uses a YAML alias. Put quotes round text that starts with *."
            )
        record = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BrowserError(f"{name} is not valid YAML: {one_line(str(error), 300)}") from error
    if not isinstance(record, dict):
        raise BrowserError(f"{name} is not a handoff: it should be lines such as `phase: testing`.")
    if record.get("format", str(FORMAT)) != str(FORMAT):
        raise BrowserError(f"{name} has a format other than {FORMAT}. A newer release may read it.")
    return record


def problems_of(record: Record) -> list[str]:
    """What keeps a handoff from being usable, each beginning with the name of its field."""
    return [
        f"{' or '.join(fields)}: empty; {remedy}"
        for fields, remedy in _REQUIRED.items()
        if not any(_says_something(record.get(field)) for field in fields)
    ]


def _says_something(value: object) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return any(map(_says_something, value))
    return str(value or "").strip().lower() not in ("", "~", "null")
