"""Our own bot against the mock Bot API."""

import asyncio
import logging
import os
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import pytest

from codex_browser.cli.telegram import TOKEN_VARIABLE
from codex_browser.jobs import control
from codex_browser.jobs.telegram import bot
from codex_browser.jobs.telegram.routing import Routing
from codex_browser.service.scope import Scope
from tests.support import real_codex
from tests.support.cli import PROGRAM, run_here
from tests.support.jobs import AGREED, FIX, PLAN, WORKED
from tests.support.mock_model import Reply, message
from tests.support.mock_telegram import GROUP, OWNER, SECRET, STRANGER, TOKEN

pytestmark = pytest.mark.slow

TASK = 'fix the cart\'s <b>"total"</b>; keep $PRICE *as* --yes\nдругий рядок'


class Running:
    """The bot, in a thread."""

    def __init__(self, api, home):
        self.notes = []
        routing = Routing("bot", Scope([home]), self.notes.append)
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(
            bot.JobBot(TOKEN, api.url, routing, self.notes.append).run()
        )
        self._thread = threading.Thread(target=self._run)
        self._thread.start()

    def _run(self):
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.run_until_complete(self._loop.shutdown_default_executor())

    def stop(self):
        self._loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()

    def noted(self, text):
        until(lambda: any(text in note for note in self.notes))


@pytest.fixture
def start(api, agent, monkeypatch):
    monkeypatch.setattr(bot, "NEWS_SECONDS", 0.02)
    monkeypatch.setattr(bot, "FIRST_RETRY_SECONDS", 0.01)
    started = []
    yield lambda: started.append(Running(api, agent.home)) or started[-1]
    for each in started:
        each.stop()


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def told(api, text, since=0):
    return api.wait(lambda sent: text in sent["text"], since)


def test_the_command_takes_a_request_to_its_outcome(api, codex, tmp_path):
    """With the real Codex and the detached runner."""
    fix = Reply(real_codex.run(f"{FIX}; env > {tmp_path}/environment"))
    codex.model.script(Reply([message(PLAN)]), fix, Reply([message(WORKED)]))
    codex.model.script(Reply([message(AGREED)]))
    argv = [*PROGRAM, "telegram", "--codex", codex.binary]
    environment = os.environ | {TOKEN_VARIABLE: f"{TOKEN}\n"}
    with subprocess.Popen(argv, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            api.say(f"/job shop {TASK}")
            api.press(told(api, "1. Multiply by the quantity"), "Approve")
            told(api, ", done")
        finally:
            process.send_signal(signal.SIGINT)
        printed = process.communicate()[1]
    assert printed == "Listening as @shop_bot. Jobs go on if you press Ctrl+C.\n"
    (job,) = control.list_jobs()
    assert (job.task, job.state, job.preapproved) == (TASK, "done", False)
    assert [sent["text"].splitlines()[0].rpartition(", ")[2] for sent in api.sent] == [
        "running: research",
        "waiting",
        "running: implementation",
        "done",
    ]
    assert job.branch in api.sent[-1]["text"]
    assert not any("parse_mode" in parameters for _, parameters in api.calls)
    assert SECRET not in (tmp_path / "environment").read_text()
    stored = (path for path in Path.home().rglob("*") if path.is_file())
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)


def test_a_stranger_and_a_group_get_nothing(api, agent, start):
    agent.script(PLAN)
    running = start()
    api.say("/job shop mine", {**STRANGER, "username": OWNER["username"]})
    api.say("/job shop in public", chat=GROUP)
    api.say("/job shop Fix it.")
    api.press(told(api, "waiting"), "Approve", STRANGER)
    api.say("/jobs")
    told(api, "waiting: Fix it.")
    assert [(job.task, job.state) for job in control.list_jobs()] == [("Fix it.", "waiting")]
    assert {sent["chat"]["id"] for sent in api.sent} == {OWNER["id"]}
    assert sum("User 9999 was not heard" in note for note in running.notes) == 2
    methods = [method for method, _ in api.calls]
    assert "answerCallbackQuery" in methods
    assert "editMessageReplyMarkup" not in methods


def test_a_repeated_update_makes_one_job_and_the_first_decision_stands(api, agent, start):
    agent.script(PLAN, PLAN.replace("Multiply", "Scale"), (FIX, WORKED), AGREED)
    request = api.say("/job shop Fix it.")
    first = start()
    plan = told(api, "Multiply")
    first.stop()
    api.repeat(request)
    start()
    api.press(plan, "Deny")
    api.press(plan, "Approve")
    told(api, "already answered")
    api.press(newer := told(api, "Scale"), "Approve")
    api.press(newer, "Deny")
    told(api, "is not waiting for approval: it is done")
    assert [job.state for job in control.list_jobs()] == ["done"]
    assert agent.read_only == [True, True, False, True]


@pytest.mark.filterwarnings("ignore::telegram.warnings.PTBDeprecationWarning")  # at its own use
def test_it_outlasts_a_409_a_429_and_a_lost_network(api, agent, start, caplog):
    caplog.set_level(logging.DEBUG)
    agent.script(PLAN, (FIX, WORKED), AGREED)
    api.outage, api.conflicts, api.flood = "proxy", 3, 1
    running = start()
    running.noted("Bad Gateway")
    api.outage, asked_at = None, time.monotonic()
    api.say("/job shop Fix it.")
    told(api, "waiting")
    assert time.monotonic() - asked_at >= 1, "the 429 asked for a second"
    assert sum("Another program" in note for note in running.notes) == 1

    (job,) = control.list_jobs()
    until(lambda: not control.status(job.id).notice)
    api.outage = "hang up"
    control.approve(job.id)
    running.noted("disconnected")
    assert control.status(job.id).notice
    api.outage = None
    until(lambda: not control.status(job.id).notice)
    assert sum(", done" in sent["text"] for sent in api.sent) == 1
    assert SECRET not in f"{running.notes}{caplog.text}"


def test_a_chat_that_has_blocked_the_bot_holds_up_no_other(api, start, configure):
    configure([OWNER["id"], STRANGER["id"]])
    api.blocked.add(STRANGER["id"])
    running = start()
    api.say("/jobs", STRANGER)
    api.say("hello")
    told(api, "Projects: shop.")
    running.noted("blocked by the user")


def test_a_forwarded_stale_or_split_request_starts_nothing(api, agent, start, monkeypatch):
    monkeypatch.setattr(bot, "CONTINUATION_SECONDS", 0.05)
    now = int(time.time())
    origin = {"type": "user", "date": now, "sender_user": STRANGER}
    long_task = "Keep it tidy. " * 200 + "That is all."
    api.say("/job shop Forwarded.", forward_origin=origin)
    api.say("/job shop Yesterday's.", date=now - 23 * 3600)
    api.say(f"/job shop Split. {long_task}")
    api.say("Never touch billing.py.")
    api.say(f"/job shop {long_task}", date=now - 300)
    agent.script(PLAN)
    start()
    for text in ("forwarded", "over an hour old", "too long", "waiting"):
        told(api, text)
    assert [job.task for job in control.list_jobs()] == [long_task]


def test_a_late_answer_repeats_no_message(api, start, monkeypatch):
    monkeypatch.setattr(bot, "ANSWER_SECONDS", 0.5)
    api.late = 1
    running = start()
    api.say("/jobs")
    api.say("hello")
    told(api, "Projects: shop.")
    running.noted("not sent again")
    assert len(api.sent) == 2


class SocksHandler(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy that takes every connection to the mock."""

    def handle(self):
        client = self.request
        client.recv(256)
        client.sendall(b"\5\0")
        client.recv(256)
        client.sendall(b"\5\0\0\1" + bytes(6))
        self.server.connections += 1
        with socket.create_connection(self.server.target) as api, suppress(OSError):
            peers = {client: api, api: client}
            while True:
                ready = select.select(list(peers), [], [])[0][0]
                if not (data := ready.recv(65536)):
                    return
                peers[ready].sendall(data)


def test_it_works_through_a_socks_proxy(api, start, monkeypatch):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        proxy.daemon_threads = True
        proxy.connections = 0
        proxy.target = ("127.0.0.1", int(api.url.rpartition(":")[2]))
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        use_proxy(monkeypatch, f"socks5://127.0.0.1:{proxy.server_address[1]}")
        start()
        api.say("/jobs")
        told(api, "There are no jobs.")
        proxy.shutdown()
    assert proxy.connections


@pytest.mark.parametrize(("scheme", "said"), [("socks5", "socksio"), ("socks4", "socks5://HOST")])
def test_a_proxy_that_cannot_be_used_is_explained(scheme, said, monkeypatch):
    monkeypatch.setitem(sys.modules, "socksio", None)
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    use_proxy(monkeypatch, f"{scheme}://dev:hunter2222@127.0.0.1:1")
    refusal = run_here("telegram", check=False).stderr
    assert said in refusal
    assert "hunter2222" not in refusal


def use_proxy(monkeypatch, address):
    for name in list(os.environ):
        if name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("ALL_PROXY", address)


@pytest.mark.parametrize(
    ("token", "said"),
    [
        ("", f"Set {TOKEN_VARIABLE}"),
        (f"bot {SECRET}", "is no bot's token"),
        (f"1:{SECRET}", "does not know the token"),
    ],
)
def test_a_wrong_token_is_not_repeated(token, said, monkeypatch, user_home):
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    refused = run_here("telegram", check=False)
    assert refused.returncode
    assert said in refused.stderr
    assert SECRET not in refused.stderr
    assert not list(user_home.rglob("errors.log"))


def test_without_the_library_it_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "telegram", None)
    assert "'.[telegram]'" in run_here("telegram", check=False).stderr
