"""Claude Code's own figure, which it writes on exit."""

import json

import pytest


def own_figure(recording, label):
    records = map(json.loads, recording.file(label).read_bytes().splitlines())
    return [each["totalCostUSD"] for each in records if each["type"] == "cost-state"][-1]


def test_a_session_costs_what_claude_code_says_but_for_what_is_counted_elsewhere(recorded):
    recording = recorded()
    for label in ("plain", "coding", "resume", "compact-manual"):
        assert recording.session(label).cost == (
            pytest.approx(own_figure(recording, label)),
            False,
            0,
        )
    for label in ("subagent-parent", "fork-of-compacted"):
        assert 0 < recording.session(label).cost.dollars < own_figure(recording, label) / 2
    killed = recording.session("killed").cost
    assert killed.estimated or killed.unpriced_tokens
