"""What both routers share."""

import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.jobs import control
from codex_browser.jobs.settings import read_telegram_settings
from codex_browser.jobs.telegram.routing import Delivery, Routing, Sender, open_routing
from codex_browser.service.scope import Scope, ScopeRequest, find_scope
from tests.support.jobs import AGREED, CHECK, FIX, PLAN, WORKED, write_settings
from tests.support.rollouts import Rollout
from tests.support.stand_in import StandIn

OWNER = Sender("4242", "4242")


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def routing(agent, warnings):
    return Routing("bot", Scope([agent.home]), warnings.append)


def test_an_empty_list_or_broken_settings_admit_nobody(agent, routing, configure, warnings):
    agent.script(PLAN)
    routing.hear(OWNER, "/job shop Fix it.")
    (news,) = routing.news()
    for spoil in (lambda: configure([]), lambda: configure(more="oops")):
        spoil()
        assert routing.hear(OWNER, "/job shop Another.") is None
        assert routing.press(OWNER, news.message.buttons[0].data) is None
        assert routing.news() == routing.news() == []
    assert [job.state for job in control.list_jobs()] == ["waiting"]
    assert sum(not warning.startswith("User") for warning in warnings) == 1


def test_a_message_chooses_no_path_check_or_approval(agent, routing, user_home):
    for project in (user_home / "projects/shop", "../shop", "--repo"):
        assert "There is no project" in routing.hear(OWNER, f"/job {project} Fix it.").text
    assert routing.hear(OWNER, "/job shop").text == "A job needs a task."
    assert "no job" in routing.hear(OWNER, "/jobs ../x").text
    assert "not known" in routing.press(OWNER, "codex-browser:cancel:1").text
    agent.script(PLAN)
    routing.hear(OWNER, "/job@shop_bot shop --yes --check true --repo /")
    (job,) = control.list_jobs()
    assert (job.state, job.checks) == ("waiting", (CHECK,))
    assert job.repo == str(user_home / "projects/shop")


def test_without_a_message_id_the_same_words_give_the_job_that_is_under_way(agent, routing):
    agent.script(PLAN, PLAN)
    for _ in range(2):
        routing.hear(OWNER, "/job shop Fix it.\n")
    (job,) = control.list_jobs()
    control.cancel(job.id)
    routing.hear(OWNER, "/job shop Fix it.")
    assert [job.state for job in control.list_jobs()] == ["waiting", "cancelled"]


def test_text_is_masked_and_fits(agent, routing):
    agent.script(PLAN.replace("Run the check", "Use PASSWORD=hunter2222 " + "🙂" * 3000))
    routing.hear(OWNER, "/job shop Try PASSWORD=hunter3333 \x1b[2J")
    (news,) = routing.news()
    for text in (news.message.text, routing.hear(OWNER, "/jobs").text):
        assert "PASSWORD=" in text
        assert "hunter" not in text
        assert "\x1b" not in text
        assert len(text.encode("utf-16-le")) <= 2 * 4096
    assert "part 1 of 3" in news.message.text


@pytest.mark.slow
def test_a_long_plan_can_be_approved_only_from_its_last_part(agent, routing):
    steps = [f"Step {number} " + "🙂" * 100 for number in range(40)]
    agent.script(PLAN.replace("Run the check", "\n  - ".join(steps)), (FIX, WORKED), AGREED)
    routing.hear(OWNER, "/job shop Fix it.")
    (news,) = routing.news()
    assert "not sent all" in routing.press(OWNER, f"codex-browser:approve:{news.job}-1").text
    parts = [news.message]
    while parts[-1].buttons[0].label == "Read on":
        parts.append(routing.press(OWNER, parts[-1].buttons[0].data))
    for step in steps:
        assert any(step in part.text for part in parts)
    assert control.status(news.job).state == "waiting"
    routing.press(OWNER, parts[-1].buttons[0].data)
    assert control.status(news.job).state == "done"


@pytest.mark.slow
def test_a_diff_is_named_but_not_approved_in_a_chat(agent, routing):
    agent.script(PLAN, (f"{FIX}; git init -q web", WORKED))
    routing.hear(OWNER, "/job shop Fix it.")
    routing.press(OWNER, routing.news()[0].message.buttons[0].data)
    (news,) = routing.news()
    assert "Not on the branch:\n  web/ (a nested repository)" in news.message.text
    (deny,) = news.message.buttons
    assert "approve it there" in routing.press(OWNER, deny.data.replace("deny", "approve")).text
    assert control.status(news.job).waiting_for == "diff"


@pytest.mark.parametrize("text", ["/job shop " + "x" * 4086, "/jobdeny a-1 " + "🙂" * 2040])
def test_a_command_at_the_message_limit_is_refused(routing, text):
    assert "too long" in routing.hear(OWNER, text).text
    assert control.list_jobs() == []


def test_a_router_that_cannot_tell_who_wrote_a_request_asks_first(agent, routing):
    agent.script(PLAN)
    question = routing.hear(OWNER, "/job shop Fix it.", Delivery(needs_confirmation=True))
    assert "expired" in routing.press(OWNER, "codex-browser:start:0").text
    assert control.list_jobs() == []
    for _ in range(2):
        routing.press(OWNER, question.buttons[0].data)
    assert [job.task for job in control.list_jobs()] == ["Fix it."]


def test_a_reason_reaches_the_next_plan_once(agent, routing):
    agent.script(PLAN, PLAN)
    routing.hear(OWNER, "/job shop Fix it.")
    (news,) = routing.news()
    assert "Name the plan" in routing.hear(OWNER, f"/jobdeny {news.job} No.").text
    denial = news.message.text.rpartition("reason: ")[2].replace("REASON", "Keep the signature.")
    routing.hear(OWNER, denial)
    assert "Keep the signature." in agent.prompt(2)
    assert "already answered" in routing.hear(OWNER, denial).text


@pytest.mark.slow
def test_news_is_offered_until_delivered_and_only_where_the_job_came_from(agent, routing):
    agent.script(PLAN, PLAN, ("exit 3", ""), PLAN)
    agent.job(None, project="shop")
    Routing("plugin", Scope([agent.home]), print).hear(OWNER, "/job shop Elsewhere.")
    routing.hear(OWNER, "/job shop Fix it.")
    (news,) = routing.news()
    assert routing.news() == [news]
    assert f"/jobresume {news.job}" in news.message.text
    routing.delivered(news.job, news.notice)
    assert routing.news() == []
    routing.hear(OWNER, f"/jobresume {news.job}")
    assert routing.news()[0].message.buttons
    assert "cancelled" in routing.hear(OWNER, f"/jobcancel {news.job}").text
    assert routing.news() == []


@pytest.mark.slow
def test_it_says_once_that_a_live_session_needs_you(home_dir, configure, warnings):
    configure(more="notify = true")
    with open_routing("bot", find_scope(ScopeRequest()), warnings.append) as routing:
        rollout = Rollout(home_dir, start=datetime.now(UTC))
        with closing(StandIn(rollout)):
            # A turn from before its agent started is no news, and a start is known to a second.
            rollout.now = datetime.now(UTC) + timedelta(seconds=2)
            rollout.turn("Use PASSWORD=hunter2222 here.")
            deadline = time.monotonic() + 30
            while not (found := routing.news()):
                assert time.monotonic() < deadline, warnings
                time.sleep(0.1)
            assert routing.news() == []
    assert [news.chat for news in found] == ["4242"]
    assert found[0].message.text.startswith("Codex has finished: Use PASSWORD=")
    assert "hunter2222" not in found[0].message.text


@pytest.mark.parametrize(
    "line", ['users = ["@dana"]', "users = [true]", "users = [-100]", 'token = "x"', "api_url = 1"]
)
def test_a_wrong_setting_is_named(line):
    write_settings(f"[telegram]\n{line}\n")
    with pytest.raises(BrowserError, match=rf"config.toml: telegram.*{line.split()[0]}"):
        read_telegram_settings()
