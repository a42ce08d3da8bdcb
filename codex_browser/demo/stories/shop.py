"""The shop project, and its earlier sessions: a reverted turn, an archived idea, a leaked key."""

from datetime import timedelta

from codex_browser.demo.codex_session import Session
from codex_browser.demo.sample_project import Edit, Project
from codex_browser.demo.sample_root import SampleRoot

POOL = '''\
"""A small asyncio connection pool."""

import asyncio
import logging
from contextlib import asynccontextmanager

log = logging.getLogger("shop.db")


class Pool:
    def __init__(self, connect, size=10):
        self.size = size
        self._connect = connect
        self._idle = asyncio.LifoQueue()
        self._opened = 0

    @property
    def in_use(self):
        return self._opened - self._idle.qsize()

    async def acquire(self):
        if self._idle.empty() and self._opened < self.size:
            conn = self._connect()
            self._opened += 1
        else:
            conn = await self._idle.get()
        log.debug("pool acquire in_use=%d size=%d", self.in_use, self.size)
        return conn

    def release(self, conn):
        self._idle.put_nowait(conn)
        log.debug("pool release in_use=%d size=%d", self.in_use, self.size)

    @asynccontextmanager
    async def connection(self):
        conn = await self.acquire()
        try:
            yield conn
        except Exception:
            conn.rollback()
            self.release(conn)
            raise
        self.release(conn)
'''

ORDERS = '''\
"""Order endpoints."""

import asyncio

from api.responses import json_response

REQUEST_TIMEOUT = 5


async def get_order(pool, order_id):
    try:
        async with asyncio.timeout(REQUEST_TIMEOUT), pool.connection() as conn:
            order = await conn.fetch_one("SELECT * FROM orders WHERE id = %s", order_id)
    except TimeoutError:
        return json_response({"error": "timed out"}, status=504)
    if order is None:
        return json_response({"error": "no such order"}, status=404)
    return json_response(order)
'''

RESPONSES = """\
import json


def json_response(body, status=200, headers=None):
    return status, {"Content-Type": "application/json", **(headers or {})}, json.dumps(body)
"""

EXPORT = '''\
"""The nightly export of orders for accounting."""

import csv


async def export_orders(pool, day, out):
    conn = await pool.acquire()
    rows = await conn.fetch_all("SELECT id, total FROM orders WHERE day = %s", day)
    pool.release(conn)
    writer = csv.writer(out)
    writer.writerow(["id", "total"])
    writer.writerows(rows)
'''

WEBHOOKS = '''\
"""Tell merchants about payments."""


async def deliver(client, url, event):
    response = await client.post(url, json=event)
    return response.status < 300
'''

POOL_TESTS = """\
import asyncio
from unittest.mock import Mock

import pytest

from db.pool import Pool


async def test_connections_are_reused():
    pool = Pool(Mock, size=2)
    async with pool.connection() as first:
        pass
    async with pool.connection() as second:
        assert second is first


async def test_callers_queue_when_the_pool_is_full():
    pool = Pool(Mock, size=1)
    conn = await pool.acquire()
    waiter = asyncio.create_task(pool.acquire())
    pool.release(conn)
    assert await waiter is conn


async def test_an_error_rolls_back():
    pool = Pool(Mock, size=1)
    with pytest.raises(ValueError):
        async with pool.connection() as conn:
            raise ValueError
    conn.rollback.assert_called_once()
"""

FILES = {
    "AGENTS.md": "# Shop\n\nRun `pytest -q` before committing. Keep money in integer cents.\n",
    "CHANGELOG.md": "# Changelog\n\n## 2.3.0\n\n- Export orders every night.\n",
    "api/orders.py": ORDERS,
    "api/responses.py": RESPONSES,
    "db/pool.py": POOL,
    "deploy/production.ini": "[database]\nhost = db.internal\npool_size = 50\n",
    "jobs/export.py": EXPORT,
    "payments/webhooks.py": WEBHOOKS,
    "pytest.ini": "[pytest]\naddopts = --color=yes\nasyncio_mode = auto\npythonpath = .\n",
    "tests/test_pool.py": POOL_TESTS,
}


# In two parts, so that secret scanners leave this file alone.
FAKE_KEY = "sk-proj-" + "FAKE0demo1KEY2not3real4Zq7Lm9Xw2Rt5Vb8Nc6Hd1Jk3Pf"

ONE_ATTEMPT = """\

async def deliver(client, url, event):
    response = await client.post(url, json=event)
    return response.status < 300
"""

WITH_BACKOFF = """\
import asyncio
import random

DELAYS = (0, 1, 4, 16)


async def deliver(client, url, event):
    for delay in DELAYS:
        await asyncio.sleep(delay * random.uniform(0.5, 1.5))
        response = await client.post(url, json=event)
        if response.status < 500 and response.status != 429:
            return response.status < 300
    return False
"""


def create_project(sample: SampleRoot) -> Project:
    return sample.project("shop", FILES, days_old=140)


def retry_webhooks(sample: SampleRoot, shop: Project) -> Session:
    path = "payments/webhooks.py"
    session = sample.session(shop, timedelta(days=23, hours=3))
    session.rename("Retry failed webhooks")
    session.ask("Merchants miss payment webhooks while they deploy. Retry them with backoff.")
    session.read(path)
    session.think(
        "Deciding what is worth retrying",
        "A 4xx will fail the same way next time, except 429. Jitter keeps all the events of one "
        "merchant from arriving together when it comes back.",
    )
    session.patch(Edit(path, ONE_ATTEMPT, WITH_BACKOFF))
    session.commit("Retry webhooks with backoff")
    session.answer(
        "`deliver` now retries a 5xx or 429 after about 1, 4 and 16 seconds, with jitter. "
        "Other 4xx responses fail at once.",
        tokens=24_600,
    )

    session.ask("Keep retrying for a whole day.")
    delays = Edit(path, "(0, 1, 4, 16)", "(0, 1, 4, 16, 300, 3_600, 21_600, 61_200)")
    session.patch(delays)
    session.answer("Done, but these retries sleep in memory, so our own deploys will drop them.")
    session.revert_last_turn()
    shop.replace(path, delays.new, delays.old)

    session.ask("Can a retry make a merchant ship the same order twice?")
    session.patch(
        Edit(
            path, "    for delay", '    headers = {"Idempotency-Key": event["id"]}\n    for delay'
        ),
        Edit(path, "json=event)", "json=event, headers=headers)"),
    )
    session.commit("Send an idempotency key with each webhook")
    session.answer(
        "Yes, if they handle the event and then answer 502. Every attempt now carries the same "
        "`Idempotency-Key`, so they can recognise a repeat.",
        tokens=33_100,
    )
    return session


def consider_graphql(sample: SampleRoot, shop: Project) -> None:
    session = sample.session(shop, timedelta(days=16, hours=6))
    session.rename("Is GraphQL worth it?")
    session.ask("The mobile app wants fewer round trips. Should the orders API move to GraphQL?")
    session.read("api/orders.py")
    session.answer(
        "Not for one endpoint and one client. `GET /orders/7?include=items,shipment` saves the "
        "same round trips and keeps HTTP caching. Ask again when a second client needs a "
        "different shape.",
        tokens=17_900,
    )
    session.file.archive()


def debug_staging(sample: SampleRoot, shop: Project) -> None:
    session = sample.session(shop, timedelta(days=2, hours=5), source="vscode")
    session.ask("Product search returns 401 on staging but works on my laptop. Why?")
    session.run(
        "kubectl -n staging logs deploy/shop --tail 2",
        "INFO  search query='green tea' backend=embeddings\n"
        "ERROR embeddings request failed status=401 reason='no API key provided'\n",
        seconds=1.3,
    )
    session.run(
        "kubectl -n staging exec deploy/shop -- env | grep -i -e key -e search",
        f"SEARCH_BACKEND=embeddings\nOPENAI_APIKEY={FAKE_KEY}\n",
        seconds=1.8,
    )
    session.answer(
        "The variable is misspelt. Staging sets `OPENAI_APIKEY`, and the client reads "
        "`OPENAI_API_KEY`.\n\nMy last command printed the key into this session, so rotate it "
        "when you rename the variable.",
        tokens=19_400,
    )
