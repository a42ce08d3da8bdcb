"""For the plugin in an agent that has the bot: a line of JSON in, and a line of JSON out."""

import json
from collections.abc import Iterable, Iterator

from msgspec import to_builtins

from codex_browser.base.errors import UsageError
from codex_browser.service.routing import Delivery, Routing, Sender


def answers(routing: Routing, requests: Iterable[bytes]) -> Iterator[str]:
    for line in requests:
        try:
            request = json.loads(line)
        except ValueError as error:
            raise UsageError(f"The relay takes a line of JSON at a time: {error}.") from error
        yield json.dumps(_answer(routing, request)) + "\n"


def _answer(routing: Routing, request: object) -> object:
    match request:
        case {
            "user": str(user),
            "chat": str(chat),
            "account": str(account),
            "text": str(text),
            **more,
        }:
            delivery = Delivery(needs_confirmation=more.get("confirm") is True)
            answer = routing.hear(Sender(user, chat, account), text, delivery)
        case {"user": str(user), "chat": str(chat), "account": str(account), "press": str(data)}:
            answer = routing.press(Sender(user, chat, account), data)
        case {"job": str(job), "notice": str(notice)}:
            routing.delivered(job, notice)
            return None
        case "news":
            return [to_builtins(news) for news in routing.news()]
        case _:
            raise UsageError("The relay does not know that request. Run `telegram install` again.")
    return to_builtins(answer) if answer else None
