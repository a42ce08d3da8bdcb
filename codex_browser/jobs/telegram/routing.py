"""Jobs from a chat: who is heard, what they may ask, and what they are told.

A router carries text and button presses here, and messages back. It stores nothing: where a job
came from, and which of its news was delivered, is kept with the job.
"""

import json
import re
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext

from msgspec import Struct, to_builtins

from codex_browser.base import log
from codex_browser.base.errors import UsageError
from codex_browser.jobs import control, machine
from codex_browser.jobs.job import Job
from codex_browser.jobs.settings import read_job_settings, read_telegram_settings
from codex_browser.jobs.telegram import messages
from codex_browser.jobs.telegram.messages import Message
from codex_browser.service import attention
from codex_browser.service.scope import Scope

_COMMAND = re.compile(r"\s*/(\w+)(?:@\w+)?\s*(\S*)\s*(.*)", re.DOTALL)
_PRESS = re.compile(
    rf"{messages.BUTTON_PREFIX}:(approve|deny|page|start):([^:]*)(?::([0-9]{{1,4}}))?"
)
# A text is split or cut at 4,096 characters, or at a space just before.
_LONGEST_MESSAGE = 4000
_STALE_SECONDS = 3600


class Sender(Struct, frozen=True):
    user: str
    chat: str
    account: str = ""  # for a router that has several bots


class Delivery(Struct, frozen=True):
    """What a router knows about how a message came."""

    message_id: str | None = None
    sent_at: float | None = None
    is_forwarded: bool = False
    is_continued: bool = False  # the next message looks like the rest of it
    needs_confirmation: bool = False  # the router cannot tell any of this


class _Offer(Struct, frozen=True):
    """A job that starts when its sender presses Start."""

    sender: Sender
    project: str
    task: str
    made_at: float


class News(Struct, frozen=True):
    chat: str
    message: Message
    account: str = ""
    # If it is about a job, it is offered again until `Routing.delivered` is given these.
    job: str = ""
    notice: str = ""


class Routing:
    def __init__(
        self,
        router: str,
        scope: Scope,
        warn: Callable[[str], object],
        announcements: Callable[[], Iterable[str]] = tuple,
    ) -> None:
        """`router` names the bot or the plugin. Each gets the news of the jobs that it started."""
        self._router = router
        self._scope = scope
        self._announcements = announcements
        self._offers: dict[str, _Offer] = {}  # by their buttons' tokens
        self._warn = warn
        self._problems: set[str] = set()  # that the last look for news met

    def hear(self, sender: Sender, text: str, delivery: Delivery | None = None) -> Message | None:
        """Answer a message, unless its sender is not heard. A repeated one gives the same job."""
        return self._answer(sender, lambda: self._obey(sender, text, delivery or Delivery()))

    def press(self, sender: Sender, data: str) -> Message | None:
        """Answer the press of a button, unless its sender is not heard."""
        return self._answer(sender, lambda: self._obey_button(sender, data))

    def news(self) -> list[News]:
        problems: list[str] = []
        try:
            news = list(self._news(problems.append))
        except Exception as error:
            news = []
            problems.append(log.report(error))
        for problem in set(problems) - self._problems:
            self._warn(problem)
        self._problems = set(problems)
        return news

    def delivered(self, job_id: str, notice: str) -> None:
        if job_id:
            control.mark_sent(job_id, notice)

    def _answer(self, sender: Sender, act: Callable[[], Message]) -> Message | None:
        """Act for a listed sender. An error becomes the answer, so no message stops the router."""
        if refusal := _why_unheard(sender):
            self._warn(f"User {sender.user} was not heard. {refusal}")
            return None
        try:
            return act()
        except Exception as error:
            return messages.plain(log.report(error))

    def _obey(self, sender: Sender, text: str, delivery: Delivery) -> Message:
        match = _COMMAND.fullmatch(text)
        if not match:
            return messages.usage(read_job_settings().projects)
        command = match[1].lower()
        if command in messages.COMMANDS and command != "jobs":
            _check_delivery(text, delivery)
        match command, match[2], match[3]:
            case "job", project, task if project and task and delivery.needs_confirmation:
                return self._offer(sender, project, task)
            case "job", project, task if project:
                return messages.about(self._start(sender, project, task, delivery.message_id))
            case "jobs", "", _:
                return messages.listing(control.list_jobs(self._warn))
            case "jobs", job_id, "":
                return messages.about(control.status(job_id))
            case "jobdeny", plan, reason if plan:
                job_id, approval = _parts(plan)
                return messages.about(control.deny(job_id, reason, approval))
            case "jobcancel", job_id, "" if job_id:
                cancelled = control.cancel(job_id)
                if cancelled.notice and cancelled.origin == self._origin(sender):
                    self.delivered(cancelled.id, cancelled.notice)  # this answer is that news
                return messages.about(cancelled)
            case "jobresume", job_id, "" if job_id:
                return messages.about(control.resume(job_id))
        return messages.usage(read_job_settings().projects)

    def _obey_button(self, sender: Sender, data: str) -> Message:
        match = _PRESS.fullmatch(data)
        if not match:
            raise UsageError("That button is not known.")
        verb, subject, page = match.groups(default="1")
        if verb == "start":
            return messages.about(self._accept_offer(sender, subject))
        job_id, approval = _parts(subject)
        if verb == "deny":
            return messages.about(control.deny(job_id, approval=approval))
        job = control.status(job_id)
        machine.require_open_request(job, approval)
        if job.waiting_for == "diff":
            raise UsageError(messages.diff_is_not_sent(job))
        last_page = len(messages.plan_pages(job))
        if verb == "page" and 1 <= int(page) <= last_page:
            return messages.plan_page(job, int(page))
        if verb == "approve" and int(page) == last_page:
            return messages.about(control.approve(job_id, approval))
        raise UsageError(f"You were not sent all of this plan. /jobs {job_id} sends it.")

    def _offer(self, sender: Sender, project: str, task: str) -> Message:
        read_job_settings().project(project)  # raises if there is none
        token = secrets.token_hex(8)
        self._offers[token] = _Offer(sender, project, task, time.time())
        return messages.confirmation(project, task, token)

    def _accept_offer(self, sender: Sender, token: str) -> Job:
        offer = self._offers.get(token)
        if not offer or offer.sender != sender or _is_stale(offer.made_at):
            raise UsageError("That request has expired, so nothing was started. Send it again.")
        return self._start(sender, offer.project, offer.task, token)

    def _start(self, sender: Sender, project: str, task: str, message_id: str | None) -> Job:
        """Start a job. The settings alone give its path, its checks and its agents."""
        origin = self._origin(sender)
        key = ":".join([*origin.values(), message_id]) if message_id else None
        if not key and (same := _under_way(origin, project, task)):
            return same
        request = control.JobRequest(task, project=project, key=key, origin=origin)
        return control.start(request, self._scope.homes)

    def _origin(self, sender: Sender) -> dict[str, str]:
        return {"router": self._router, "account": sender.account, "chat": sender.chat}

    def _news(self, on_problem: Callable[[str], object]) -> Iterator[News]:
        listed = _listed()
        for job in reversed(control.list_jobs(on_problem)):
            chat = job.origin.get("chat", "")
            account = job.origin.get("account", "")
            if job.notice and job.origin.get("router") == self._router and chat in listed:
                yield News(chat, messages.about(job), account, job.id, job.notice)
        for said in self._announcements():
            yield from (News(chat, messages.plain(said)) for chat in listed)


@contextmanager
def open_routing(router: str, scope: Scope, warn: Callable[[str], object]) -> Iterator[Routing]:
    """Check the settings, and yield the routing for a bot or a plugin."""
    settings = read_telegram_settings()
    read_job_settings()
    if not settings.users:
        warn("Nobody is heard, since telegram.users is empty. Write to the bot to learn your id.")
    with attention.announcements(scope) if settings.notify else nullcontext(tuple) as announcements:
        yield Routing(router, scope, warn, announcements)


def _listed() -> list[str]:
    """Return the users who are heard. It is read each time, so a change holds at once."""
    return [str(user) for user in read_telegram_settings().users]


def _why_unheard(sender: Sender) -> str | None:
    try:
        listed = _listed()
    except Exception as error:
        return log.report(error)
    if sender.user not in listed:
        return "That id is not in telegram.users."
    if sender.chat != sender.user:  # Telegram gives a private chat its user's id
        return "It was in a group, where others would read the answer."
    return None


def _under_way(origin: Mapping[str, str], project: str, task: str) -> Job | None:
    """Return an active job with the same words, for a router that has no message ids."""
    for job in control.list_jobs():
        is_same = (job.origin, job.project, job.task) == (origin, project, task.strip())
        if is_same and job.state in ("running", "waiting"):
            return job
    return None


def _check_delivery(text: str, delivery: Delivery) -> None:
    """Raise unless the sender wrote this command just now, and all of it has arrived."""
    if delivery.is_forwarded:
        raise UsageError("A forwarded command does nothing. Type it yourself if you mean it.")
    if delivery.sent_at is not None and _is_stale(delivery.sent_at):
        raise UsageError("That command is over an hour old, so it does nothing. Send it again.")
    if delivery.is_continued or messages.utf16_length(text) >= _LONGEST_MESSAGE:
        raise UsageError(
            "That is too long for one message and may have been split, so nothing was done. "
            f"Keep it under {_LONGEST_MESSAGE:,} characters, or name a file that has the details."
        )


def _is_stale(moment: float) -> bool:
    return time.time() - moment > _STALE_SECONDS


def _parts(plan: str) -> tuple[str, str]:
    """Split a request's name into the job's id and the approval's."""
    job_id, _, approval = plan.partition("-")
    if not approval:
        raise UsageError("Name the plan as its message does, as in /jobdeny 1a2b3c4d-1 REASON.")
    return job_id, approval


def relay_answers(routing: Routing, requests: Iterable[bytes]) -> Iterator[str]:
    """Answer the plugin in an agent that has the bot: a line of JSON in, and a line out."""
    for line in requests:
        try:
            request = json.loads(line)
        except ValueError as error:
            raise UsageError(f"The relay takes a line of JSON at a time: {error}.") from error
        yield json.dumps(_relay_answer(routing, request)) + "\n"


def _relay_answer(routing: Routing, request: object) -> object:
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
