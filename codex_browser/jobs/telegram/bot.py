"""Our own bot, by long polling.

An update is confirmed only once it has been answered, so a crash repeats it and never loses it.
"""

import asyncio
import logging
import warnings
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TypeVar

import httpx
from telegram import Bot, CallbackQuery, InlineKeyboardButton, InlineKeyboardMarkup, Update
from telegram.error import BadRequest, Conflict, Forbidden, InvalidToken, RetryAfter, TelegramError
from telegram.request import HTTPXRequest
from telegram.warnings import PTBDeprecationWarning

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.jobs.telegram.messages import COMMANDS, Message, utf16_length
from codex_browser.jobs.telegram.routing import Delivery, Routing, Sender

NEWS_SECONDS = 2.0
FIRST_RETRY_SECONDS = 1.0
LAST_RETRY_SECONDS = 60.0
ANSWER_SECONDS = 30.0  # how long Telegram may take over a call
CONTINUATION_SECONDS = 2.0  # how soon the rest of a split text arrives
_SHORTEST_PART = 2000  # a client may split well before the limit, at the end of a paragraph
_POLL_SECONDS = 30
_HEARD = (Update.MESSAGE, Update.CALLBACK_QUERY)
_REFUSALS = (BadRequest, Forbidden)  # the same call would get the same answer

T = TypeVar("T")


class JobBot:
    def __init__(
        self, token: str, api_url: str, routing: Routing, note: Callable[[str], object]
    ) -> None:
        # Both log addresses and answers, and every address holds the token.
        for library in ("telegram", "httpx"):
            logging.getLogger(library).setLevel(logging.CRITICAL + 1)
        self._bot = _connect(token, api_url)
        self._secret = token.partition(":")[2]
        self._routing = routing
        self._note = note
        self._turn = asyncio.Lock()  # so that a job's news never overtakes its receipt

    async def run(self) -> None:
        """Serve until cancelled, or until the token is refused."""
        try:
            await self._persist(self._bot.initialize)
            await self._try(partial(self._bot.set_my_commands, list(COMMANDS.items())))
            self._note(f"Listening as @{self._bot.username}. Jobs go on if you press Ctrl+C.")
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._listen())
                tasks.create_task(self._tell_news())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            await self._bot.shutdown()

    async def _listen(self) -> None:
        poll = partial(self._bot.get_updates, timeout=_POLL_SECONDS, allowed_updates=_HEARD)
        offset = None
        while True:
            for update in await self._persist(partial(poll, offset)):
                async with self._turn:
                    await self._handle(update)
                offset = update.update_id + 1

    async def _handle(self, update: Update) -> None:
        if update.callback_query:
            await self._handle_press(update.callback_query)
        elif (said := update.message) and said.from_user:
            sender = self._sender(said.from_user.id, said.chat.id)
            delivery = Delivery(
                message_id=str(said.message_id),
                sent_at=said.date.timestamp(),
                is_forwarded=said.forward_origin is not None,
                is_continued=await self._is_continued(update),
            )
            hear = partial(self._routing.hear, sender, said.text or "", delivery)
            if answer := await asyncio.to_thread(hear):
                await self._send(sender.chat, answer)

    async def _is_continued(self, update: Update) -> bool:
        """Return whether a long command is followed at once by more text in its chat."""
        first = update.message
        if not (first and first.text and first.text.startswith("/")):
            return False
        if utf16_length(first.text) < _SHORTEST_PART:
            return False
        await asyncio.sleep(CONTINUATION_SECONDS)
        # This offset confirms only the updates before it.
        peek = partial(self._bot.get_updates, update.update_id, allowed_updates=_HEARD)
        for later in await self._persist(peek):
            message = later.message
            if message and message.chat == first.chat and message.message_id > first.message_id:
                return (message.date - first.date).total_seconds() <= CONTINUATION_SECONDS + 1
        return False

    async def _handle_press(self, query: CallbackQuery) -> None:
        await self._try(query.answer)  # or the button would keep spinning
        if not (asked := query.message):
            return
        sender = self._sender(query.from_user.id, asked.chat.id)
        if answer := await asyncio.to_thread(self._routing.press, sender, query.data or ""):
            await self._send(sender.chat, answer)
            remove_buttons = self._bot.edit_message_reply_markup
            with suppress(*_REFUSALS):  # an earlier press has removed them
                await self._persist(
                    partial(remove_buttons, sender.chat, asked.message_id), _REFUSALS
                )

    def _sender(self, user: int, chat: int) -> Sender:
        """Name the bot as the account, since two bots may give messages the same id."""
        return Sender(str(user), str(chat), account=str(self._bot.id))

    async def _tell_news(self) -> None:
        while True:
            async with self._turn:
                for news in await asyncio.to_thread(self._routing.news):
                    await self._send(news.chat, news.message)
                    await asyncio.to_thread(self._routing.delivered, news.job, news.notice)
            await asyncio.sleep(NEWS_SECONDS)

    async def _send(self, chat: str, message: Message) -> None:
        await self._try(partial(self._send_once, chat, message))

    async def _send_once(self, chat: str, message: Message) -> None:
        """Send without a preview, for which Telegram would fetch an address that an agent wrote."""
        row = [InlineKeyboardButton(b.label, callback_data=b.data) for b in message.buttons]
        markup = InlineKeyboardMarkup([row]) if row else None
        try:
            await self._bot.send_message(
                chat, message.text, reply_markup=markup, disable_web_page_preview=True
            )
        except TelegramError as error:
            if not isinstance(error.__cause__, httpx.ReadTimeout):
                raise
            # Telegram has the whole request, so another would repeat the message.
            self._note("Telegram did not confirm a message in time. It is not sent again.")

    async def _try(self, call: Callable[[], Awaitable[object]]) -> None:
        """Make a call, and only log a refusal, so that one chat holds up no other."""
        try:
            await self._persist(call, _REFUSALS)
        except _REFUSALS as error:
            self._note(f"Telegram refused a call: {self._described(error)}")

    async def _persist(
        self, call: Callable[[], Awaitable[T]], unless: tuple[type[Exception], ...] = ()
    ) -> T:
        """Repeat a call until it succeeds or raises one of `unless`. Log each trouble once."""
        pause = FIRST_RETRY_SECONDS
        told = None
        while True:
            try:
                result = await call()
            except unless:
                raise
            except InvalidToken:  # whose message quotes it
                raise BrowserError("Telegram does not know the token. Ask @BotFather.") from None
            except RetryAfter as error:
                await asyncio.sleep(_seconds_asked(error))
            except TelegramError as error:
                if (trouble := self._trouble(error)) != told:
                    self._note(f"{trouble} Trying again.")
                    told = trouble
                await asyncio.sleep(pause)
                pause = min(2 * pause, LAST_RETRY_SECONDS)
            else:
                if told:
                    self._note("Telegram answers again.")
                return result

    def _trouble(self, error: TelegramError) -> str:
        if isinstance(error, Conflict):
            return "Another program or a webhook takes this bot's updates. Each needs its own bot."
        return f"Telegram cannot be reached ({self._described(error)})."

    def _described(self, error: TelegramError) -> str:
        """Return the error without the token, which a proxy's error page may quote."""
        return one_line(error.message.replace(self._secret, "…"))


def _connect(token: str, api_url: str) -> Bot:
    """Return a client that goes through any proxy that the environment names."""
    variables = "ALL_PROXY, HTTPS_PROXY or HTTP_PROXY"
    try:
        request = HTTPXRequest(read_timeout=ANSWER_SECONDS)
        return Bot(token, f"{api_url}/bot", f"{api_url}/file/bot", request=request)
    except (ImportError, RuntimeError):
        raise BrowserError(
            f"The SOCKS proxy in {variables} needs another package: pip install socksio"
        ) from None
    except (ValueError, httpx.InvalidURL):  # whose message may quote a password
        raise BrowserError(
            f"The proxy in {variables} cannot be used. Write it as http://HOST:PORT, "
            "https://HOST:PORT, socks5://HOST:PORT or socks5h://HOST:PORT."
        ) from None


def _seconds_asked(error: RetryAfter) -> float:
    """Return the wait that Telegram asks for, which the library may give as a timedelta."""
    with warnings.catch_warnings(action="ignore", category=PTBDeprecationWarning):
        wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait
