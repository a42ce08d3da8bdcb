"""The person's config.toml."""

import os
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import platformdirs
from msgspec import Meta, Struct, field

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import APP_NAME, read_text
from codex_browser.base.stored_file import convert

FORMAT = 1
_DERIVED = ("path", "misplaced_exclusion")  # fields that are no setting
_ADVICE = {
    "vault": 'vault is a path in quotes, as in vault = "~/notes".',
    "homes": 'homes is a list of paths, as in ["~/work/agent"].',
    "agents": 'agents is "all", or the name of one in quotes.',
    "notify": "notify is true or false, without quotes.",
    "mcp_exclude": 'mcp_exclude is a list, as in ["billing"].',
}

_Text = Annotated[str, Meta(pattern=r"^[^\x00]*$")]
_Texts = _Text | list[_Text]
_Amount = Annotated[float, Meta(ge=0, lt=1e9)]


class Price(Struct, frozen=True):
    """US dollars for a million tokens. Tokens of the cache cost as input unless it says more."""

    input: _Amount
    output: _Amount
    cached: _Amount | None = None
    cache_written: _Amount | None = None


class Settings(Struct, frozen=True):
    path: str
    keys: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by action
    vault: str | None = None
    homes: Sequence[str] = ()  # besides each agent's usual one
    agents: str | None = None  # what --agent is when it is not given
    mcp_exclude: Sequence[str] = ()  # as written; integrations/mcp_exclusion.py applies them
    misplaced_exclusion: str | None = None  # such as jobs.mcp_exclude
    notify: bool = True  # by the bell, the terminal's notification and the window's title
    prices: Mapping[str, Price] = field(default_factory=dict)  # by model
    jobs: object = field(default_factory=dict)  # checked by jobs/settings.py, when it is needed
    telegram: object = field(default_factory=dict)  # likewise


def read_settings() -> Settings:
    path = os.path.join(platformdirs.user_config_dir(APP_NAME), "config.toml")
    try:
        return _settings(path, tomllib.loads(read_text(path)))
    except (FileNotFoundError, NotADirectoryError):
        return Settings(path)
    except (OSError, ValueError) as error:
        raise BrowserError(f"{path}: {error}") from error


def _settings(path: str, values: dict[str, Any]) -> Settings:
    def folder(given: str) -> str:
        return os.path.join(os.path.dirname(path), os.path.expanduser(given))

    if values.pop("format", FORMAT) != FORMAT:
        raise ValueError(f"this release reads format = {FORMAT} only.")
    names = [name for name in Settings.__struct_fields__ if name not in _DERIVED]
    if unknown := [name for name in values if name not in names]:
        raise ValueError(f"“{unknown[0]}” is not a setting. There are {', '.join(names)}.")

    def setting(name: str, wanted: object, default: object) -> Any:
        return convert(values.get(name, default), wanted, _ADVICE[name])

    vault = setting("vault", _Text, "")
    return Settings(
        path,
        vault=folder(vault) if vault else None,
        homes=[folder(home) for home in _listed(setting("homes", _Texts, []))],
        agents=setting("agents", _Text, "") or None,
        notify=setting("notify", bool, True),
        mcp_exclude=_listed(setting("mcp_exclude", _Texts, [])),
        misplaced_exclusion=next(_misplaced_exclusions(values), None),
        prices=_prices(values.get("prices", {})),
        keys=_keys(values.get("keys", {})),
        jobs=values.get("jobs", {}),
        telegram=values.get("telegram", {}),
    )


def _listed(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


def _misplaced_exclusions(values: Mapping[str, object], heading: str = "") -> Iterator[str]:
    """Yield each mcp_exclude inside a table, which is where TOML puts a line added at the end."""
    for name, value in values.items():
        if heading and re.fullmatch(r"(?i)mcp[-_ ]?exclude[sd]?", name):
            yield f"{heading}{name}"
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from _misplaced_exclusions(inner, f"{heading}{name}.")


@contextmanager
def naming_the_file(settings: Settings) -> Iterator[None]:
    """Turn a ValueError from checking the settings into an error that names the file."""
    try:
        yield
    except ValueError as error:
        raise BrowserError(f"{settings.path}: {error}") from error


def table(value: object, name: str, known: Collection[str] | None = None) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"{name} is a table: write [{name}] on a line of its own.")
    for key in value:
        if known is not None and key not in known:
            raise ValueError(f"{name} has no “{key}”. There are {', '.join(known)}.")
    return dict(value)


def _keys(value: object) -> dict[str, list[str]]:
    keys = {}
    for action, given in table(value, "keys").items():
        advice = f'keys.{action} is a key in quotes, as in "x", or a list of them.'
        keys[action] = _listed(convert(given, _Texts, advice))
    return keys


def _prices(value: object) -> dict[str, Price]:
    prices: dict[str, Price] = {}
    for model, given in table(value, "prices").items():
        name = f'prices."{model}"'
        if isinstance(given, dict) and any(isinstance(inner, dict) for inner in given.values()):
            raise ValueError('A model\'s name with a dot needs quotes, as in [prices."model-1.5"].')
        figures = table(given, name, Price.__struct_fields__)
        advice = f"{name} needs input and output: US dollars for a million tokens."
        prices[model] = convert(figures, Price, advice)
    return prices
