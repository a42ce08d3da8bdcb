"""`status`: what it counts, and which rate limits it shows."""

import json
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta

from tests.support.rollouts import Rollout
from tests.support.stand_in import StandIn


def ago(minutes):
    return datetime.now(UTC) - timedelta(minutes=minutes)


def test_with_nothing_to_say_the_line_is_empty(cli, home_dir):
    Rollout(home_dir).turn("Long ago.")
    assert cli("status").stdout.strip() == ""
    assert cli("status", "--json").json == {
        "needs_you": 0,
        "finished": 0,
        "working": 0,
        "limits": [],
    }


def test_it_counts_requests_ended_turns_and_work(cli, home_dir):
    with ExitStack() as stack:

        def opened():
            return stack.enter_context(closing(StandIn(Rollout(home_dir, start=ago(0))))).rollout

        opened().turn("Count the herons.")
        opened().turn("Count the ibises.", answer=None)
        question = json.dumps({"questions": [{"question": "Which currency?"}]})
        asking = opened().turn("Add VAT.", answer=None)
        asking.response("function_call", name="request_user_input", arguments=question, call_id="c")
        assert cli("status").stdout == "1 needs you · 1 finished · 1 working\n"
        assert len(cli("search", "is:waiting", "--json").json) == 2


def test_only_the_newest_limits_show_and_only_until_they_reset(cli, home_dir):
    later = int(time.time()) + 3600
    older = Rollout(home_dir, start=ago(60)).turn("Older.", answer=None)
    older.limits((10, 300, later), (5, 10_080, later))
    newer = Rollout(home_dir, start=ago(30)).turn("Newer.", answer=None)
    newer.limits((99, 300, later - 3660), (21.4, 10_080, later))
    assert cli("status").stdout == "codex 7d 21%\n"
    (limit,) = cli("status", "--json").json["limits"]
    assert (limit["used_percent"], limit["window_minutes"]) == (21.4, 10_080)
