"""The newest session: a leak is reproduced, fixed and hardened, with a fork and two subagents."""

from datetime import timedelta

from codex_browser.demo.codex_session import Session
from codex_browser.demo.sample_project import Edit, NewFile, Project
from codex_browser.demo.sample_root import SampleRoot

PLAN = (
    "Reproduce the leak in a test",
    "Return connections on cancellation",
    "Fail fast when the pool is exhausted",
    "Audit the other callers of acquire()",
    "Load-test on staging with pool_size = 20",
    "Alert when in_use stays near the pool size",
)

LEAK_TEST = """

async def test_a_timeout_returns_the_connection():
    pool = Pool(Mock, size=1)
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01), pool.connection():
            await asyncio.sleep(1)
    assert pool.in_use == 0
"""

LEAK_FAILURE = """
    async def test_a_timeout_returns_the_connection():
        pool = Pool(Mock, size=1)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.01), pool.connection():
                await asyncio.sleep(1)
>       assert pool.in_use == 0
E       assert 1 == 0
E        +  where 1 = <db.pool.Pool object at 0x7f3a9c1d2e10>.in_use

tests/test_pool.py:38: AssertionError"""

DIAGNOSIS = """\
The connection is never returned when a request is **cancelled**.

`asyncio.timeout()` stops a request by raising `CancelledError` inside it. That is a \
`BaseException`, so it skips both paths that release the connection:

```python
try:
    yield conn
except Exception:      # CancelledError is not an Exception
    conn.rollback()
    self.release(conn)
    raise
self.release(conn)     # never reached either
```

Each 504 costs one connection for good. After 50 of them the pool is empty, which is why a \
restart helps for about an hour. `test_a_timeout_returns_the_connection` reproduces it."""

RELEASE_ON_SUCCESS_OR_ERROR = """\
        except Exception:
            conn.rollback()
            self.release(conn)
            raise
        self.release(conn)
"""

RELEASE_ALWAYS = """\
        except BaseException:
            # Includes CancelledError: a cancelled request may be mid-transaction.
            conn.rollback()
            raise
        finally:
            self.release(conn)
"""

BOUNDED_WAIT = """\
            try:
                conn = await asyncio.wait_for(self._idle.get(), self.max_wait)
            except TimeoutError:
                log.warning("pool exhausted in_use=%d size=%d", self.in_use, self.size)
                raise PoolExhausted from None
"""

EXHAUSTION_TESTS = """\
from unittest.mock import Mock

import pytest

from api.orders import get_order
from db.pool import Pool, PoolExhausted


@pytest.fixture
async def full_pool():
    pool = Pool(Mock, size=1, max_wait=0.01)
    await pool.acquire()
    return pool


async def test_waiting_is_bounded(full_pool):
    with pytest.raises(PoolExhausted):
        await full_pool.acquire()


async def test_the_api_asks_clients_to_retry(full_pool):
    status, headers, _ = await get_order(full_pool, 7)
    assert (status, headers["Retry-After"]) == (503, "1")
"""

SUMMARY = """\
## Stop the pool leaking on timeouts

A cancelled request never returned its connection, so every 504 shrank the pool until the API hung.

```python
except BaseException:   # was Exception, which misses CancelledError
    conn.rollback()
    raise
finally:
    self.release(conn)
```

| When | Before | After |
|---|---|---|
| a request times out | connection lost | rolled back and reused |
| the pool is full | waits 5 s, then 504 | 503 after 2 s |
| the export query fails | connection lost | reused |

All 6 tests pass and the log format is unchanged. **Still open:** the load test with \
`pool_size = 20`, and an alert on `in_use`."""


def fix_the_pool(sample: SampleRoot, shop: Project) -> None:
    shop.switch("fix/pool-leak")
    session = sample.session(shop, timedelta(minutes=47))
    session.rename("Fix the connection pool")
    _reproduce(session)
    _try_a_semaphore(session.fork())
    _fix(session)
    _fail_fast(session)
    _audit(session)
    _wrap_up(session)


def _reproduce(session: Session) -> None:
    session.ask(
        "The pool leaks when a request times out. After about an hour of traffic every "
        "connection is in use and the API hangs until we restart it. Find the cause before you "
        "change anything. Always keep the old log format, our dashboards parse it."
    )
    session.say("I'll read the pool and its busiest caller, then try to reproduce the leak.")
    session.read("db/pool.py")
    session.read("api/orders.py")
    session.think(
        "Following a timeout through the pool",
        "The handler wraps the connection in asyncio.timeout(), which cancels the task. "
        "connection() only catches Exception, so CancelledError would skip the release. "
        "A pool of one should show it at once.",
    )
    session.plan(PLAN, done=0)
    last_line = "    conn.rollback.assert_called_once()\n"
    session.patch(Edit("tests/test_pool.py", last_line, last_line + LEAK_TEST))
    test = "tests/test_pool.py::test_a_timeout_returns_the_connection"
    session.tests_fail(test, LEAK_FAILURE, 3, 0.42)
    session.answer(DIAGNOSIS, tokens=34_800)


def _try_a_semaphore(fork: Session) -> None:
    fork.rename("Try a semaphore instead")
    fork.ask("Would a semaphore be simpler than the queue? Just compare them, no edits.")
    fork.think(
        "Comparing the two designs",
        "A semaphore bounds concurrency, but the idle connections still need a container. "
        "The leak is in the exit path, which both designs share.",
    )
    fork.run("rg -c '_idle|_opened' db/pool.py", "db/pool.py:7\n")
    fork.answer(
        "Slightly shorter, but no safer.\n\n```python\nasync with self._slots:\n"
        "    conn = self._idle.pop() if self._idle else self._connect()\n"
        "    try:\n        yield conn\n    finally:\n        self._idle.append(conn)\n```\n\n"
        "It is the `finally` that stops the leak, not the semaphore. You would also have to "
        "rewrite `acquire()` and `release()`, which the export job calls. I'd keep the queue.",
        tokens=41_200,
    )


def _fix(session: Session) -> None:
    session.ask("Good find. Fix it and commit.", minutes_later=9)
    session.think(
        "Choosing between finally and a wider except",
        "Both are needed. The release belongs in finally, and a cancelled request can be in the "
        "middle of a transaction, so it must roll back before anyone else gets the connection.",
    )
    session.patch(Edit("db/pool.py", RELEASE_ON_SUCCESS_OR_ERROR, RELEASE_ALWAYS))
    session.tests_pass("tests/test_pool.py", 4, 0.38)
    session.commit("Return connections to the pool on cancellation")
    session.plan(PLAN, done=2)
    session.answer(
        "Fixed and committed. `connection()` now releases in a `finally`, and rolls back on "
        "cancellation too, so the next request never inherits a half-finished transaction.",
        tokens=52_300,
    )


def _fail_fast(session: Session) -> None:
    session.ask(
        "If the pool does run dry, I'd rather fail fast than queue until the request times out.",
        minutes_later=4,
    )
    session.say("I'll bound the wait in `acquire()` and give that failure its own exception.")
    session.patch(
        Edit(
            "db/pool.py",
            "class Pool:\n    def __init__(self, connect, size=10):\n        self.size = size\n",
            'class PoolExhausted(Exception):\n    """No connection came free in time."""\n\n\n'
            "class Pool:\n    def __init__(self, connect, size=10, max_wait=2.0):\n"
            "        self.size = size\n        self.max_wait = max_wait\n",
        ),
        Edit("db/pool.py", "            conn = await self._idle.get()\n", BOUNDED_WAIT),
    )
    session.steer("Make that a 503 with Retry-After, not a 500. The mobile app retries on 503.")
    session.patch(
        Edit(
            "api/orders.py", "json_response\n", "json_response\nfrom db.pool import PoolExhausted\n"
        ),
        Edit(
            "api/orders.py",
            "    except TimeoutError:\n",
            "    except PoolExhausted:\n"
            '        return json_response({"error": "busy"}, 503, {"Retry-After": "1"})\n'
            "    except TimeoutError:\n",
        ),
        NewFile("tests/test_exhaustion.py", EXHAUSTION_TESTS),
    )
    session.tests_pass("", 6, 0.51)
    session.commit("Answer 503 when the pool is exhausted")
    session.answer(
        "A full pool now fails after 2 seconds.\n\n"
        "- `acquire()` raises `PoolExhausted` once `max_wait` has passed.\n"
        "- `get_order` turns that into **503** with `Retry-After: 1`.\n"
        "- The new warning keeps the `pool <event> in_use=… size=…` format.",
        tokens=81_900,
    )

    session.file.wait(150)
    entry = "## Unreleased\n\n- Fix a connection leak on timeouts.\n\n## 2.3.0"
    session.project.replace("CHANGELOG.md", "## 2.3.0", entry)
    session.project.commit("Note the pool fix in the changelog", session.file.now)


def _audit(session: Session) -> None:
    session.ask("Have one subagent look for the same bug elsewhere, and another fix what it finds.")
    with session.subagent("audit_pool_callers", "Heron") as auditor:
        auditor.run(
            r"rg -n 'pool\.(acquire|release)' api jobs payments",
            "jobs/export.py:7:    conn = await pool.acquire()\n"
            "jobs/export.py:9:    pool.release(conn)\n",
        )
        auditor.read("jobs/export.py")
        auditor.answer(
            "One more leak: `export_orders` in `jobs/export.py` releases only if its query "
            "succeeds. Nothing else calls `acquire()` directly."
        )
    with session.subagent("fix_export_job", "Otter") as fixer:
        fixer.read("jobs/export.py")
        fixer.patch(
            Edit(
                "jobs/export.py",
                "    conn = await pool.acquire()\n    rows",
                "    async with pool.connection() as conn:\n        rows",
            ),
            Edit("jobs/export.py", "    pool.release(conn)\n", ""),
        )
        fixer.tests_pass("", 6, 0.49)
        fixer.answer("`export_orders` now uses `pool.connection()`. The tests pass.")
    session.plan(PLAN, done=4)
    session.answer(
        "There was one more: the nightly export lost its connection whenever the query failed. "
        "It uses `pool.connection()` now, and nothing outside the pool calls `acquire()` by hand.",
        tokens=103_400,
    )


def _wrap_up(session: Session) -> None:
    session.ask(
        "We only raised pool_size to 50 to hide the leak. Put it back to 20 and commit.",
        minutes_later=12,
    )
    session.sed("deploy/production.ini", "pool_size = 50", "pool_size = 20")
    session.tests_pass("", 6, 0.47)
    session.commit("Fix the export job's leak and shrink the pool")
    session.answer(
        "Committed, together with the export fix. I haven't tried 20 connections under real "
        "traffic, so run the load test on staging before this ships.",
        tokens=121_000,
    )

    session.ask("Write the pull request description.", minutes_later=10)
    session.read("CHANGELOG.md")
    session.tests_pass("", 6, 0.48)
    session.answer(SUMMARY, tokens=131_000)
