"""Source files of the shop project."""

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
