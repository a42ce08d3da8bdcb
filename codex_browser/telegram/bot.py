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

from telegram import Bot, CallbackQuery, InlineKeyboardButton, InlineKeyboardMarkup, Update
from telegram.error import BadRequest, Conflict, Forbidden, InvalidToken, RetryAfter, TelegramError
from telegram.warnings import PTBDeprecationWarning

from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.service.routing import Routing, Sender
from codex_browser.service.routing_texts import COMMANDS, Message

NEWS_SECONDS = 2.0
FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 1.0, 60.0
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
        self._bot = Bot(token, f"{api_url}/bot", f"{api_url}/file/bot")
        self._secret = token.partition(":")[2]
        self._routing, self._note = routing, note
        self._turn = asyncio.Lock()  # so that a job's news never overtakes its receipt

    async def run(self) -> None:
        """Until it is cancelled, or the token is refused."""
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
            hear = partial(self._routing.hear, sender, said.text or "", str(said.message_id))
            if answer := await asyncio.to_thread(hear):
                await self._send(sender.chat, answer)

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
        """Each bot numbers its messages afresh."""
        return Sender(str(user), str(chat), account=str(self._bot.id))

    async def _tell_news(self) -> None:
        while True:
            async with self._turn:
                for news in await asyncio.to_thread(self._routing.news):
                    await self._send(news.chat, news.message)
                    await asyncio.to_thread(self._routing.delivered, news.job, news.notice)
            await asyncio.sleep(NEWS_SECONDS)

    async def _send(self, chat: str, message: Message) -> None:
        """Without a preview, for which Telegram would fetch any address that an agent wrote."""
        row = [InlineKeyboardButton(b.label, callback_data=b.data) for b in message.buttons]
        markup = InlineKeyboardMarkup([row]) if row else None
        send = partial(self._bot.send_message, chat, message.text, reply_markup=markup)
        await self._try(partial(send, disable_web_page_preview=True))

    async def _try(self, call: Callable[[], Awaitable[object]]) -> None:
        """One chat that has blocked the bot must not hold up the others."""
        try:
            await self._persist(call, _REFUSALS)
        except _REFUSALS as error:
            self._note(f"Telegram refused a call: {self._described(error)}")

    async def _persist(
        self, call: Callable[[], Awaitable[T]], unless: tuple[type[Exception], ...] = ()
    ) -> T:
        """Through any trouble that may pass, each of which is told once."""
        pause, told = FIRST_RETRY_SECONDS, None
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
        """A proxy's error page may quote the address."""
        return one_line(error.message.replace(self._secret, "…"))


def _seconds_asked(error: RetryAfter) -> float:
    """The library is moving from a number to a timedelta, and warns of that."""
    with warnings.catch_warnings(action="ignore", category=PTBDeprecationWarning):
        wait = error.retry_after
    return wait.total_seconds() if isinstance(wait, timedelta) else wait
