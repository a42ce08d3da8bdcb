"""A question that waits for its answer needs the person, whichever agent asks it."""

import pytest

from codex_browser.model import Passage, Presence, Session, public_json
from codex_browser.sources.passages import describe
from codex_browser.sources.tools import tool_call

ARGUMENTS = {"questions": [{"question": "Which\ncurrency?", "options": []}, {"question": "Why?"}]}


def session_after(calls, presence):
    passage = describe(Passage(0, None, 1), calls)
    pending = {name: value for name, value in passage._asdict().items() if "pending" in name}
    return Session("id", "", 0, 0, unfinished=True, presence=presence, **pending)


@pytest.mark.parametrize("name", ["request_user_input", "AskUserQuestion", "question"])
def test_an_open_question_needs_the_person(name):
    calls = [tool_call(name, ARGUMENTS, None), tool_call("bash", {"command": "ls"}, None)]
    summary = public_json.summary(session_after(calls, Presence("working")))
    assert (summary["state"], summary["asks"]) == ("approval", "Which currency? Why?")
    assert not summary["state_guessed"]


def test_one_that_is_answered_or_abandoned_does_not():
    asked = tool_call("question", ARGUMENTS, None)
    command = tool_call("bash", {"command": "question it"}, None)
    for calls, presence, state in [
        ([asked._replace(status="ok")], Presence("working"), "working"),
        ([command], Presence("working"), "working"),
        ([asked], Presence("idle"), "idle"),
        ([asked], None, "closed"),
    ]:
        session = session_after(calls, presence)
        assert (session.state, session.asks) == (state, None)
