"""A small Telegram Bot API on 127.0.0.1: long polling, messages, edits and inline buttons.

Point a client's API root at `MockTelegram.url`. The test plays the person with `say()` and
`press()` and reads what the bot sent from `sent`. The limits and error bodies imitate Telegram's
documentation; they were never compared with the live service.
"""

import itertools
import json
import threading
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit

Json = dict[str, Any]
BOT = {"id": 7000001, "is_bot": True, "first_name": "Shop bot", "username": "shop_bot"}
SECRET = "made-up_key"
TOKEN = f"{BOT['id']}:{SECRET}"
OWNER = {"id": 4242, "is_bot": False, "first_name": "Dana", "username": "dana_dev"}
STRANGER = {"id": 9999, "is_bot": False, "first_name": "Sam"}
GROUP = {"id": -1001234567890, "type": "supergroup", "title": "Shop team"}


class ApiError(Exception):
    def __init__(self, code: int, description: str, **parameters: int) -> None:
        self.body = {"ok": False, "error_code": code, "description": description}
        if parameters:
            self.body["parameters"] = parameters


def private_chat(user: Json) -> Json:
    return {key: value for key, value in user.items() if key != "is_bot"} | {"type": "private"}


class MockTelegram:
    def __init__(self) -> None:
        self.calls: list[tuple[str, Json]] = []
        self.sent: list[Json] = []  # the bot's messages and edits, in order
        self.flood = 0  # answer this many sends with 429
        self.conflicts = 0  # and this many polls with 409
        self.outage: str | None = None  # "hang up", or "proxy" for a page that quotes the address
        self.late = 0  # take this many messages, and answer only after a second
        self.blocked: set[int] = set()  # chats that have blocked the bot
        self.polling = threading.Event()
        self._updates: list[Json] = []
        self._update_ids = itertools.count(1000)
        self._message_ids = itertools.count(1)
        self._poll = 0
        self._changed = threading.Condition()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self) -> "MockTelegram":
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.shutdown()
        self._server.server_close()

    # The person's side

    def say(self, text: str, user: Json = OWNER, chat: Json | None = None, **extra: Any) -> Json:
        message = self._message(user, chat or private_chat(user), text) | extra
        if kind := {"/": "bot_command", "@": "mention"}.get(text[0]):
            message["entities"] = [{"type": kind, "offset": 0, "length": len(text.split()[0])}]
        self._push(message=message)
        return message

    def repeat(self, message: Json) -> None:
        self._push(message=message)

    def press(self, message: Json, label: str, user: Json = OWNER) -> None:
        buttons = itertools.chain(*message["reply_markup"]["inline_keyboard"])
        data = next(button["callback_data"] for button in buttons if label in button["text"])
        query = {"id": str(time.time_ns()), "from": user, "chat_instance": "1", "data": data}
        self._push(callback_query=query | {"message": message})

    def wait(self, accept: Callable[[Json], Any], since: int = 0, timeout: float = 60) -> Json:
        """The first message in `sent[since:]` that `accept` takes."""
        with self._changed:
            found = self._changed.wait_for(
                lambda: next(filter(accept, self.sent[since:]), None), timeout
            )
        if not found:
            raise TimeoutError(f"the bot sent only {self.sent[since:]}")
        return found

    # The bot's side

    def handle(self, method: str, params: Json) -> Any:
        self.calls.append((method, params))
        if method == "getUpdates":
            return self._get_updates(params)
        if method in ("sendMessage", "editMessageText"):
            return self._send(params)
        webhook = {"url": "", "has_custom_certificate": False, "pending_update_count": 0}
        return {"getMe": BOT, "getWebhookInfo": webhook, "getMyCommands": []}.get(method, True)

    def _get_updates(self, params: Json) -> list[Json]:
        if self.conflicts:
            self.conflicts -= 1
            raise ApiError(409, "Conflict: terminated by other getUpdates request")
        with self._changed:
            self._poll = mine = self._poll + 1
            offset = int(params.get("offset") or 0)
            self._updates = [update for update in self._updates if update["update_id"] >= offset]
            self.polling.set()
            self._changed.notify_all()
            timeout = float(params.get("timeout") or 0)
            self._changed.wait_for(lambda: self._updates or self._poll != mine, timeout)
            if self._poll != mine:
                raise ApiError(409, "Conflict: terminated by other getUpdates request")
            return self._updates[: int(params.get("limit") or 100)]

    def _send(self, params: Json) -> Json:
        if self.flood:
            self.flood -= 1
            raise ApiError(429, "Too Many Requests: retry after 1", retry_after=1)
        if len(params["text"].encode("utf-16-le")) > 2 * 4096:
            raise ApiError(400, "Bad Request: message is too long")
        chat_id = int(params["chat_id"])
        if chat_id in self.blocked:
            raise ApiError(403, "Forbidden: bot was blocked by the user")
        chat = GROUP if chat_id == GROUP["id"] else {"id": chat_id, "type": "private"}
        message = self._message(BOT, chat, params["text"])
        if "message_id" in params:
            message |= {"message_id": int(params["message_id"]), "edit_date": message["date"]}
        if markup := params.get("reply_markup"):
            markup = json.loads(markup) if isinstance(markup, str) else markup
            buttons = itertools.chain(*markup.get("inline_keyboard", []))
            if any(len(button.get("callback_data", "").encode()) > 64 for button in buttons):
                raise ApiError(400, "Bad Request: BUTTON_DATA_INVALID")
            message["reply_markup"] = markup
        with self._changed:
            self.sent.append(message)
            self._changed.notify_all()
        if self.late:
            self.late -= 1
            time.sleep(1)
        return message

    def _message(self, sender: Json, chat: Json, text: str) -> Json:
        head = {"message_id": next(self._message_ids), "date": int(time.time())}
        return head | {"from": sender, "chat": chat, "text": text}

    def _push(self, **update: Json) -> None:
        with self._changed:
            self._updates.append({"update_id": next(self._update_ids), **update})
            self._changed.notify_all()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass

    def do_POST(self) -> None:
        url = urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("content-length", 0))).decode()
        if outage := self.server.api.outage:
            if outage == "proxy":
                self.send_error(502, explain=f"No answer from {self.path}")
            return
        is_json = raw and "json" in self.headers.get("content-type", "")
        params = json.loads(raw) if is_json else dict(parse_qsl(raw or url.query))
        bot, _, method = url.path.rpartition("/")
        try:
            if bot.replace("%3A", ":") != f"/bot{TOKEN}":
                raise ApiError(401, "Unauthorized")
            body = {"ok": True, "result": self.server.api.handle(method, params)}
        except ApiError as error:
            body = error.body
        data = json.dumps(body).encode()
        try:
            self.send_response(body.get("error_code", 200))
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)
        except ConnectionError:
            pass  # the client left during a long poll

    do_GET = do_POST
