"""Who spoke in a rollout, and that each of its requests counts once."""

import pytest

from codex_browser.model import Message, total
from tests.support.library import indexed, transcript_of
from tests.support.rollouts import Rollout, new_id

HEARTBEAT = (
    "<heartbeat>\n<automation_id>ci</automation_id>\n"
    "<instructions>Check the build</instructions>\n</heartbeat>"
)
AUTOMATION = "Automation: Digest\nAutomation ID: digest\n\nSum up the commits"
DELEGATION = (
    "<codex_delegation>\n<source_thread_id>a</source_thread_id>\n"
    "<input>Rebase &amp; push</input>\n</codex_delegation>"
)


def turns(rollout):
    return list(transcript_of(indexed(), rollout.id).read())


def said(entries):
    return [(entry.role, entry.text) for entry in entries if isinstance(entry, Message)]


def spent(rollout):
    return total(indexed().sessions[rollout.id].usage)


def tokens(given, written=0):
    return {"input_tokens": given, "cache_write_input_tokens": written, "total_tokens": given}


def count(rollout, last, running):
    rollout.event("token_count", info={"last_token_usage": last, "total_token_usage": running})


def record(rollout, response_id, usage):
    rollout.write("token_usage_record", response_id=response_id, usage=usage)


@pytest.mark.parametrize("delivery", ["legacy", "paginated", "output"])
@pytest.mark.parametrize(
    ("words", "role", "shown"),
    [
        (HEARTBEAT, "scheduled", "Check the build"),
        (AUTOMATION, "scheduled", AUTOMATION),
        (DELEGATION, "mail", "Rebase & push"),
    ],
)
def test_an_automated_message_starts_a_turn_as_what_it_is(home_dir, delivery, words, role, shown):
    rollout = Rollout(home_dir, paginated=delivery != "legacy")
    if delivery == "output":
        rollout.event("task_started", turn_id=new_id())
        rollout.response("function_call_output", id="fco_1", namespace="codex_app", output=words)
        rollout.item("FunctionCallOutput", namespace="codex_app", output=words)
        rollout.answer("Done.")
    else:
        rollout.turn(words)
    rollout.turn("Fix the cart")
    (turn, entries), _ = turns(rollout)
    assert said(entries) == [(role, shown), ("answer", "Done.")]
    assert len(entries) == 2
    assert turn.trigger_label
    assert not turn.passages[0].prompted
    assert indexed().sessions[rollout.id].title == "Fix the cart"


def test_a_rollback_counts_a_heartbeat_as_codex_does(home_dir):
    rollout = Rollout(home_dir).turn("Fix the cart").turn(HEARTBEAT)
    rollout.event("thread_rolled_back", num_turns=1)
    assert [turn.undone for turn, _ in turns(rollout)] == [False, True]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [("NEW_TASK", ("prompt", "Lint it")), ("MESSAGE", ("mail", "From /root: Lint it"))],
)
def test_only_a_subagents_task_is_its_prompt(home_dir, kind, expected):
    rollout = Rollout(home_dir)
    rollout.event("task_started", turn_id=new_id())
    words = f"Message Type: {kind}\nSender: /root\nPayload:\nLint it"
    rollout.response("agent_message", author="/root", content=[{"text": words}])
    ((_, entries),) = turns(rollout)
    assert said(entries) == [expected]


def test_each_request_counts_once_whichever_records_tell_of_it(home_dir):
    rollout = Rollout(home_dir).turn("Migrate the tables", answer=None)
    count(rollout, tokens(1), tokens(1))
    record(rollout, "twice", tokens(20))
    record(rollout, "twice", tokens(20))
    count(rollout, tokens(20), tokens(21))
    count(rollout, tokens(20), tokens(21))
    record(rollout, "compaction", tokens(300))
    rollout.write("compacted", message="")
    count(rollout, tokens(0), tokens(21))
    assert spent(rollout).input == 321
    rollout.turn("Go on", answer=None)
    count(rollout, tokens(20), tokens(21))
    count(rollout, tokens(4000), tokens(4021))
    assert spent(rollout).input == 4321


def test_tokens_written_to_the_cache_are_told_apart(home_dir):
    rollout = Rollout(home_dir).turn("Read it all", answer=None)
    count(rollout, tokens(100, written=80), tokens(100, written=80))
    count(rollout, tokens(50, written=5), tokens(150, written=85))
    record(rollout, "r", tokens(10, written=1))
    assert (spent(rollout).input, spent(rollout).cache_written) == (160, 86)


def test_a_model_is_not_priced_while_it_runs_locally(home_dir):
    rollout = Rollout(home_dir, model_provider="ollama").turn("Here", answer=None)
    count(rollout, tokens(1000), tokens(1000))
    rollout.event("thread_settings_applied", thread_settings={"model_provider_id": "openai"})
    assert not indexed().sessions[rollout.id].cost.dollars
    rollout.turn("There", answer=None)
    count(rollout, tokens(1000), tokens(2000))
    providers = [turn.passages[0].usage[0].provider for turn, _ in turns(rollout)]
    assert providers == ["ollama", "openai"]
    assert indexed().sessions[rollout.id].cost.dollars
