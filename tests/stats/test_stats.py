"""`stats`, on hand-made sessions and on the recordings."""

import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import genai_prices
import pytest
from genai_prices.data import providers
from genai_prices.types import TieredPrices

from codex_browser.catalogue.prices import cost_of, is_local, list_rates
from codex_browser.model import Usage, by_rate
from codex_browser.model.usage import TIERS
from tests.support.cli import run_here
from tests.support.rollouts import START, Rollout

COMMIT = ("git commit -am Fix", "[main 1a2b3c4] Fix\n 1 file changed", 0)


def stats(*words):
    return run_here("stats", "--json", *words).json


def column(answer, name):
    return {row["label"]: row[name] for row in answer["rows"]}


def listed(model, moment=START, **counts):
    usage = genai_prices.Usage(**{f"{name}_tokens": count for name, count in counts.items()})
    return float(genai_prices.calc_price(usage, model, genai_request_timestamp=moment).total_price)


def spend(rollout, *requests, before=0):
    """Each count twice, as Codex writes them."""
    for tokens in requests:
        before += tokens
        info = {
            "total_token_usage": {"input_tokens": before, "total_tokens": before},
            "last_token_usage": {"input_tokens": tokens, "total_tokens": tokens},
        }
        rollout.event("token_count", info=info)
        rollout.event("token_count", info=info)
    return rollout


@pytest.fixture
def two_days(home_dir):
    """One session on a Sunday and the Monday after, with a model that has no price."""
    rollout = Rollout(home_dir, start=START - timedelta(days=1))
    spend(rollout.turn("Add a cart.", "Added.", patches={"cart.py": "a\nb\n"}), 1000, 2000)
    rollout.now, rollout.model = START, "home-made"
    answer = "## Summary\nCommitted `cart.py` with PASSWORD=hunter2222."
    return spend(rollout.turn("Commit it.", answer, [COMMIT]), 500, before=3000)


def test_a_turn_counts_on_its_own_day_and_for_its_own_model(two_days):
    answer, cost = stats(), listed("gpt-5.5", input=3000)
    assert answer["total"] == {
        "sessions": 1, "turns": 2, "commits": 1, "added": 2, "removed": 0,
        "tokens": {"input": 3500, "cached": 0, "output": 0}, "cache_share": 0,
        "cost": pytest.approx(cost), "cost_estimated": True, "unpriced_tokens": 500,
    }  # fmt: skip
    assert column(answer, "cost") == {"2026-03-01": pytest.approx(cost), "2026-03-02": None}
    assert column(stats("--by", "week"), "turns") == {"2026-02-23": 1, "2026-03-02": 1}
    assert column(stats("--by", "month"), "sessions") == {"2026-03": 1}
    assert column(stats("--by", "model"), "unpriced_tokens") == {"gpt-5.5": 0, "home-made": 500}
    assert run_here("list", "--json").json[0]["cost"] == pytest.approx(cost)
    assert "estimated at API prices · + 500 tokens have no price" in run_here("stats").stdout


@pytest.mark.parametrize(
    ("query", "days"),
    [
        ("before:2026-03-02", ["2026-03-01"]),
        ("after:2026-03-02 cart", ["2026-03-02"]),
        ("-on:2026-03-02 repo:shop", ["2026-03-01"]),
        ("model:gpt", ["2026-03-01"]),
        ("cart", ["2026-03-01", "2026-03-02"]),
        ("zeppelin", []),
    ],
)
def test_times_and_models_choose_turns_and_the_rest_sessions(two_days, query, days):
    assert list(column(stats("--", query), "turns")) == days


def test_a_tier_goes_by_the_request(home_dir):
    spend(Rollout(home_dir).turn("Go."), 200_000, 200_000, 300_000)
    expected = 2 * listed("gpt-5.5", input=200_000) + listed("gpt-5.5", input=300_000)
    assert expected != listed("gpt-5.5", input=700_000)
    assert stats()["total"]["cost"] == pytest.approx(expected)


def test_a_counter_that_starts_again_above_where_it_was_loses_nothing(home_dir):
    rollout = spend(Rollout(home_dir).turn("Go."), 10_000)
    spend(rollout.turn("Resumed."), 12_000, 13_000)
    assert stats()["total"]["tokens"]["input"] == 35_000


@pytest.mark.parametrize("model", ["gpt-5.5", "o3", "claude-sonnet-4-5-20250929"])
@pytest.mark.parametrize("size", [50_000, 200_000, 200_001, 272_001])
@pytest.mark.parametrize("year", [2025, 2027])
def test_an_estimate_is_what_the_library_would_say(model, size, year):
    moment = datetime(year, 5, 1, tzinfo=UTC)
    (usage,) = by_rate([Usage(model, size, 9000, 700, 3000, cache_written_1h=1000)])
    counts = {"cache_read": 9000, "cache_write": 3000, "cache_write_1h": 1000}
    expected = listed(model, moment, input=size, output=700, **counts)
    assert cost_of(usage, moment.timestamp(), list_rates(model)).dollars == pytest.approx(expected)


def test_every_tier_in_the_price_list_is_known():
    for model in (model for provider in providers for model in provider.models):
        dated = isinstance(model.prices, list)
        for prices in [each.prices for each in model.prices] if dated else [model.prices]:
            tiered = [price for price in vars(prices).values() if isinstance(price, TieredPrices)]
            assert {tier.start for price in tiered for tier in price.tiers} <= set(TIERS), model


def test_a_gateways_name_for_a_model_has_a_price():
    assert list_rates("openai/gpt-5.5")
    assert list_rates("gpt-oss:20b") == []


@pytest.mark.slow
def test_a_growing_session_is_priced_without_loading_the_list_again(two_days):
    stats()
    spend(two_days.turn("More."), 100, before=3500)
    code = "import sys; from codex_browser.cli.main import main; main(['stats', '--json'])"
    code += "; assert 'genai_prices' not in sys.modules"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert json.loads(done.stdout)["total"]["turns"] == 3


def test_a_session_in_two_homes_counts_once(two_days, home_dir, tmp_path):
    copy = shutil.copytree(home_dir, tmp_path / "copy")
    assert stats("--add-home", copy) == stats()


def test_the_totals_of_a_recorded_home_are_those_of_ccusage(recording):
    """As version 20.0.24 reports them."""
    total = stats("--home", recording("0.63.0").home)["total"]
    assert (total["tokens"]["input"], total["tokens"]["output"]) == (2_233_110, 211_350)
    assert total["cost"] == pytest.approx(3.0248235)


def test_the_report_is_of_the_latest_period_or_the_one_named(two_days):
    latest = run_here("stats", "--format", "md").stdout
    assert latest.startswith("# 2026-03-02 Mon\n\n1 session · 1 turn · 1 commit\n\n## shop\n")
    assert "- **Add a cart.** (1a2b3c4)\n  - Committed cart.py with PASSWORD=" in latest
    assert "hunter2222" not in latest
    earlier = run_here("stats", "--format", "md", "on:2026-03-01").stdout
    assert "- **Add a cart.** (+2 −0)\n  - Added.\n" in earlier


def test_an_empty_home_has_nothing_to_count():
    assert stats()["rows"] == []
    assert run_here("stats", "--format", "md").stdout == "No work to report.\n"


@pytest.mark.parametrize(
    "model",
    [
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0",
        "anthropic.claude-sonnet-4-6",
        "global.anthropic.claude-opus-4-6-v1",
        "bedrock/eu.anthropic.claude-opus-4-7",
        "openai.gpt-5.5",
        "claude-sonnet-4-5@20250929",
        "databricks-claude-sonnet-4-5",
    ],
)
def test_another_providers_spelling_has_a_price(model):
    assert list_rates(model)


def test_fast_mode_costs_more_or_has_no_price():
    standard = list_rates("claude-opus-4-6")[-1]
    assert list_rates("claude-opus-4-6", fast=True)[-1].input >= 2 * standard.input
    assert list_rates("o3", fast=True) == []


@pytest.mark.parametrize(
    ("model", "provider", "local"),
    [
        ("deepseek-r1:8b", None, True),
        ("openai/gpt-oss-20b", "lmstudio", True),
        ("ollama/gpt-oss-120b", None, True),
        ("gpt-oss:120b-cloud", "ollama", False),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", None, False),
        ("gpt-oss-120b", "groq", False),
    ],
)
def test_which_models_are_local(model, provider, local):
    assert is_local(Usage(model, provider=provider)) is local


def test_a_price_in_the_settings_applies_to_what_is_indexed(two_days, user_home):
    assert column(stats("--by", "model"), "cost")["home-made"] is None
    settings = user_home / ".config/codex-browser/config.toml"
    settings.parent.mkdir(parents=True)
    settings.write_text("[prices.home-made]\ninput = 2\noutput = 8\n")
    assert column(stats("--by", "model"), "cost")["home-made"] == pytest.approx(0.001)
    settings.write_text("[prices.home-made]\ninput = 2\n")
    assert "needs input and output" in run_here("stats", check=False).stderr
    settings.unlink()
    assert column(stats("--by", "model"), "cost")["home-made"] is None


def test_a_sessions_family_cost_has_its_subagents(recording):
    sessions = run_here("list", "--all", "--json", home=recording("0.177.3").home).json
    parent = next(s for s in sessions if any(each["parent"] == s["id"] for each in sessions))
    family = [s for s in sessions if parent["id"] in (s["id"], s["parent"])]
    assert parent["family_cost"] == pytest.approx(sum(each["cost"] for each in family))
    assert parent["family_cost"] > parent["cost"]
