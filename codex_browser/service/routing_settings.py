"""The `[telegram]` table of the settings."""

import re
from dataclasses import dataclass, fields

from codex_browser.errors import BrowserError
from codex_browser.settings import read_settings


@dataclass(frozen=True)
class RoutingSettings:
    users: tuple[int, ...] = ()  # who is heard
    notify: bool = False  # tell them when a live session needs the person
    api_url: str = "https://api.telegram.org"


def read_routing_settings() -> RoutingSettings:
    settings = read_settings()
    try:
        return _checked(settings.telegram)
    except ValueError as error:
        raise BrowserError(f"{settings.path}: {error}") from error


def _checked(table: object) -> RoutingSettings:
    if not isinstance(table, dict):
        raise ValueError("telegram is a table: write [telegram] on a line of its own.")
    names = [each.name for each in fields(RoutingSettings)]
    if unknown := [name for name in table if name not in names]:
        raise ValueError(f"telegram has no “{unknown[0]}”. There are {', '.join(names)}.")
    users = table.get("users", [])
    if not isinstance(users, list) or not all(type(user) is int and user > 0 for user in users):
        raise ValueError("telegram.users lists numeric ids without quotes, as in [12345678].")
    if not isinstance(notify := table.get("notify", False), bool):
        raise ValueError("telegram.notify is true or false, without quotes.")
    url = table.get("api_url", RoutingSettings.api_url)
    if not isinstance(url, str) or not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", url):
        raise ValueError('telegram.api_url is an address, as in "http://127.0.0.1:8081".')
    return RoutingSettings(tuple(dict.fromkeys(users)), notify, url.rstrip("/"))
