"""Who spoke in a transcript, and that each request counts once."""

import pytest

from codex_browser.model import Message
from tests.sources.claude.test_in_the_wild import ID, Chat, answer, command, prompt, record
from tests.support.claude_recordings import entries_of
from tests.support.cli import run_here

WORDS = "Never keep the old prices."
TEAMMATE = f'<teammate-message teammate_id="reviewer" summary="a>b">\n{WORDS}\n</teammate-message>'
PEER = f'<cross-session-message from="reviewer">\n{WORDS}\n</cross-session-message>\nAdvice.'
NOTIFICATION = (
    "<task-notification>\n<tool-use-id>c</tool-use-id>\n"
    f"<summary>{WORDS}</summary>\n</task-notification>"
)
NEXT_DAY = {"timestamp": "2026-03-03T15:00:00Z"}


@pytest.fixture
def chat(user_home):
    return Chat(user_home / ".claude")


def messages(chat):
    entries = entries_of(chat.transcript)
    return [(entry.role, entry.text) for entry in entries if isinstance(entry, Message)]


def spent(chat):
    sessions = chat.browser.sessions.values()
    return {session.id: sum(usage.input for usage in session.usage) for session in sessions}


def add_subagent(chat, name, *records):
    main = chat.file
    chat.file = main.with_suffix("") / "subagents" / f"agent-{name}.jsonl"
    chat.file.parent.mkdir(parents=True, exist_ok=True)
    chat.add(*(line | {"isSidechain": True} for line in records))
    chat.file = main
    return chat.browser.sessions[name]


@pytest.mark.parametrize(
    ("content", "marks", "role"),
    [
        (f"Another Claude session sent a message:\n{TEAMMATE}", {}, "mail"),
        (TEAMMATE, {}, "mail"),
        (PEER, {"isMeta": True, "origin": {"kind": "peer"}}, "mail"),
        (f'<channel source="chat">{WORDS}</channel>', {"isMeta": True}, "mail"),
        (WORDS, {"origin": {"kind": "coordinator"}}, "mail"),
        (WORDS, {"turnOrigin": "task_notification"}, "mail"),
        (NOTIFICATION, {}, "mail"),
        (WORDS, {"isMeta": True, "turnOrigin": "scheduled"}, "scheduled"),
        (WORDS, {"origin": {"kind": "auto-continuation"}}, "scheduled"),
    ],
)
def test_what_nobody_typed_starts_a_turn_and_is_no_instruction(chat, content, marks, role):
    chat.add(prompt("p", None, "Watch the shop."), answer("a", "p", "I will."))
    chat.add(prompt("q", "a", content) | marks | NEXT_DAY, answer("b", "q", "Noted.") | NEXT_DAY)
    assert chat.turns == [("Watch the shop.", "I will.", False), (None, "Noted.", False)]
    shown_as, words = messages(chat)[2]
    assert (shown_as, words.rpartition(": ")[2]) == (role, WORDS)
    first, second = chat.transcript.turns
    assert second.started_at - first.ended_at == 24 * 3600
    assert second.caption.endswith(WORDS)
    assert chat.session.last_prompt == "Watch the shop."
    journal = run_here("journal", ID, "--json").json
    assert [each["text"] for each in journal["instructions"]] == ["Watch the shop."]


def test_an_unmarked_run_is_known_by_the_record_before_it(chat):
    fire = {"type": "system", "subtype": "scheduled_task_fire", "uuid": "f", "parentUuid": "a"}
    chat.add(prompt("p", None, "Watch."), answer("a", "p", "I will."), fire)
    chat.add(prompt("q", "f", WORDS) | {"isMeta": True}, answer("b", "q", "Fine."))
    assert chat.transcript.turns[1].caption == f"Scheduled run: {WORDS}"


def test_the_person_may_quote_an_envelope(chat):
    chat.add(prompt("p", None, TEAMMATE) | {"origin": {"kind": "human"}})
    assert chat.turns == [(TEAMMATE, None, False)]


@pytest.mark.parametrize("dequeued", [False, True])
def test_a_message_that_arrives_during_a_turn_is_no_steer(chat, dequeued):
    queue = [
        {"type": "queue-operation", "operation": "enqueue", "content": WORDS},
        {"type": "queue-operation", "operation": "remove"},
    ]
    queued = {"type": "queued_command", "prompt": WORDS, "origin": {"kind": "peer"}}
    attachment = {"type": "attachment", "uuid": "m", "parentUuid": "p", "attachment": queued}
    chat.add(prompt("p", None, "Go."), *(queue if dequeued else ()), attachment)
    assert messages(chat) == [("prompt", "Go."), ("mail", WORDS)]


@pytest.mark.parametrize(("later", "turns"), [({}, 1), (NEXT_DAY, 2)])
def test_a_task_that_reports_at_once_belongs_to_the_turn_that_started_it(chat, later, turns):
    chat.add(prompt("p", None, "Go."), *command("c", "p", ""), answer("a", "c-result", "Started."))
    chat.add(prompt("n", "a", NOTIFICATION) | later, answer("b", "n", "Done.") | later)
    assert len(chat.turns) == turns


def test_a_notification_without_an_answer_leaves_the_session_finished(chat):
    chat.add(prompt("p", None, "Go."), answer("a", "p", "Done."), prompt("n", "a", NOTIFICATION))
    assert (len(chat.turns), chat.session.unfinished) == (1, False)
    assert messages(chat)[-1] == ("mail", WORDS)


def test_only_a_teammates_first_message_is_its_task(chat):
    later = prompt("q", "a", TEAMMATE.replace(WORDS, "Stop."))
    mate = add_subagent(chat, "amate-1", prompt("p", None, TEAMMATE), answer("a", "p", "Ok"), later)
    captions = [turn.caption for turn in chat.browser.transcript(mate).turns]
    assert captions == [WORDS, "Message from another agent: reviewer: Stop."]
    assert mate.title == WORDS


def test_a_forked_subagent_has_its_task_and_not_its_parents_reply(chat):
    call, result = command("c", "p", "Started.")
    task = {"type": "text", "text": "<fork-boilerplate>x</fork-boilerplate>\nYour directive: Audit"}
    start = record("user", "t", "copy", [*result["message"]["content"], task])
    copy = call | {"uuid": "copy", "parentUuid": None}
    add_subagent(chat, "a1", {"type": "fork-context-ref"}, copy, start, answer("b", "t", "Fine."))
    chat.add(prompt("p", None, "Fork."), call, result)
    fork = chat.browser.sessions["a1"]
    assert (fork.title, fork.turn_count) == ("Audit", 1)
    assert spent(chat) == {ID: 100, "a1": 100}


@pytest.mark.parametrize("name", ["aside_question-1f", "acompact-1f"])
def test_a_copy_of_the_conversation_counts_once(chat, name):
    history = prompt("p", None, "One."), answer("a", "p", "1")
    chat.add(*history)
    side = add_subagent(chat, name, *history, prompt("q", "a", "Why?"), answer("b", "q", "So."))
    assert spent(chat) == {ID: 100, name: 100}
    assert side.title == "Why?"


def test_an_advisor_counts_and_a_fast_reply_is_marked(chat):
    half = {"type": "message", "input_tokens": 50}
    advice = {"type": "advisor_message", "model": "claude-opus-4-7", "input_tokens": 7000}
    reply = answer("a", "p", "Advised.")
    reply["message"]["usage"] |= {"iterations": [half, advice, half], "speed": "fast"}
    chat.add(prompt("p", None, "Go."), reply, reply | {"uuid": "again", "parentUuid": "a"})
    (passage,) = chat.transcript.turns[0].passages
    counted = [(usage.model, usage.input, usage.fast) for usage in passage.usage]
    assert counted == [("claude-sonnet-4-5", 100, True), ("claude-opus-4-7", 7000, False)]
    assert chat.session.context_tokens == 50


def test_a_paste_loses_its_tags(chat):
    paste = '\n<pasted_content id="7f67">\n<bash-input>ls\n</pasted_content id="7f67">\nWhy?'
    chat.add(prompt("p", None, paste))
    assert chat.turns == [("<bash-input>ls\nWhy?", None, False)]


def test_an_accepted_plan_is_named_by_its_heading(chat):
    plan = "# Add VAT\n\n1. Add a rate"
    footnote = "If you need specific details from before exiting plan mode, read /x.jsonl"
    words = f"Implement the following plan:\n\n{plan}\n\n{footnote}"
    marks = {"planContent": plan, "origin": {"kind": "auto-continuation"}}
    chat.add(prompt("p", None, words) | marks)
    assert (chat.session.title, chat.turns) == ("Add VAT", [(plan, None, False)])


def test_records_without_uuids_are_read_in_order(chat):
    for number in "12":
        chat.add(prompt(None, None, f"Ask {number}"), answer(None, None, number))
    assert chat.turns == [("Ask 1", "1", False), ("Ask 2", "2", False)]
    assert spent(chat) == {ID: 200}


@pytest.mark.parametrize(
    ("turns", "undone"),
    [
        ("sa sb ac", ""),
        ("sa sb ac bd", ""),
        ("sa sb bc ad", ""),
        ("sa ab sc", "ab"),
        ("sa sb sc", "ab"),
        ("sa sb ac bd ae", "c"),
        ("sa sb ac sd", "ac"),
    ],
)
def test_two_terminals_undo_nothing_and_a_rewind_does(chat, turns, undone):
    """Each pair of letters is a turn: the one that it follows, and its own name."""
    chat.add(prompt("s?", None, "s"), answer("s", "s?", "Ok"))
    for parent, name in turns.split():
        chat.add(prompt(f"{name}?", parent, name), answer(name, f"{name}?", "Ok"))
    assert "".join(name for name, _, is_undone in chat.turns if is_undone) == undone


@pytest.mark.parametrize("exits", [True, False])
def test_a_terminal_that_exits_from_its_branch_was_not_rewound(chat, exits):
    chat.add(prompt("p", None, "One."), answer("a", "p", "1"), prompt("q", "a", "Left."))
    chat.add(answer("b", "q", "L"), prompt("r", "a", "Right."), answer("c", "r", "R"))
    bill = [{"type": "cost-state"}] if exits else []
    chat.add(*bill, {"type": "last-prompt", "leafUuid": "b"})
    assert [undone for _, _, undone in chat.turns] == [False, not exits, False]
