"""The `[telegram]` table of the settings."""

import re

from msgspec import Struct

from codex_browser.base.settings import naming_the_file, read_settings, table


class RoutingSettings(Struct, frozen=True):
    users: tuple[int, ...] = ()  # who is heard
    notify: bool = False  # tell them when a live session needs the person
    api_url: str = "https://api.telegram.org"


def read_routing_settings() -> RoutingSettings:
    settings = read_settings()
    with naming_the_file(settings):
        return _checked(settings.telegram)


def _checked(given: object) -> RoutingSettings:
    values = table(given, "telegram", RoutingSettings.__struct_fields__)
    users = values.get("users", [])
    if not isinstance(users, list) or not all(type(user) is int and user > 0 for user in users):
        raise ValueError("telegram.users lists numeric ids without quotes, as in [12345678].")
    if not isinstance(notify := values.get("notify", False), bool):
        raise ValueError("telegram.notify is true or false, without quotes.")
    url = values.get("api_url", RoutingSettings().api_url)
    if not isinstance(url, str) or not re.fullmatch(r"https?://[\w.\[\]:-]+(/[\w./-]*)?", url):
        raise ValueError('telegram.api_url is an address, as in "http://127.0.0.1:8081".')
    return RoutingSettings(tuple(dict.fromkeys(users)), notify, url.rstrip("/"))
