"""Whatever a rollout holds is shown once, in its own turn, and can be found."""

import io
import json
from datetime import timedelta

import pytest

from codex_browser.base.display import as_printed
from codex_browser.model import Message, Notice, ToolCall, answer_of, prompt_of
from codex_browser.sources.codex.rollout.records import read_header
from codex_browser.sources.codex.rollout.scanner import scan
from codex_browser.sources.codex.rollout.translator import replay
from tests.support.library import found, indexed, transcript_of
from tests.support.rollouts import Rollout, new_id

PNG = "iVBORw0KGgoA" * 1000


def turns(rollout):
    return list(transcript_of(indexed(), rollout.id).read())


def entries(rollout, kind=object):
    return [entry for _, each in turns(rollout) for entry in each if isinstance(entry, kind)]


def said(rollout):
    return [(m.role, m.text) for m in entries(rollout, Message) if m.role != "context"]


def exchanges(rollout):
    return [(prompt_of(each), answer_of(each), turn.status) for turn, each in turns(rollout)]


def summary(rollout):
    return indexed().sessions[rollout.id]


def message(rollout, role, text, turn_id=None):
    labels = {"internal_chat_message_metadata_passthrough": {"turn_id": turn_id}} if turn_id else {}
    rollout.response("message", role=role, content=[{"type": "input_text", "text": text}], **labels)


def assert_reads_alike_as_it_grows(rollout):
    data = rollout.path.read_bytes()
    whole = io.BytesIO(data)
    header, at_once, piecemeal = read_header(whole, str(rollout.path)), [], []
    scanned = {part.number: entries for part, entries in scan(whole, header, at_once)}
    written = b""
    for line in data.splitlines(keepends=True):
        written += line
        list(scan(io.BytesIO(written), header, piecemeal))
    assert piecemeal == at_once
    assert [replay(whole, each).entries() for each in at_once] == list(scanned.values())


# Titles, names and activity

BROWSER = '<in-app-browser-context source="ambient">\n# In app browser:\n</in-app-browser-context>'
PASTED = (
    '\n# Files pasted by the user:\n\n## "KeyError: 3…": /a/pasted-text.txt\n\n## My request:\n'
)
MENTIONED = (
    "# Files mentioned by the user:\n\n## q3.xlsx: C:\\q3.xlsx\n\n## My request for Codex:\n"
)


@pytest.mark.parametrize("paginated", [False, True])
@pytest.mark.parametrize(
    ("prompt", "title"),
    [
        (f"{BROWSER}\n\n## My request:\nCentre it\n", "Centre it"),
        (f"{BROWSER}\nCentre it", "Centre it"),
        (f"{PASTED}Explain", "Explain"),
        (PASTED, "KeyError: 3…"),
        (MENTIONED, "q3.xlsx"),
        ("<realtime_delegation>\n  <input>a &lt; b</input>\n</realtime_delegation>", "a < b"),
        ("[$deploy](/skills/deploy/SKILL.md) to staging", "$deploy to staging"),
        ("Why is this here?\n## My request:\nx", "Why is this here? ## My request: x"),
    ],
)
def test_a_title_is_what_the_person_asked(home_dir, prompt, title, paginated):
    assert summary(Rollout(home_dir, paginated=paginated).turn(prompt)).title == title


def test_an_unknown_envelope_is_no_title_but_stays_searchable(home_dir):
    Rollout(home_dir).turn("# Response annotations:\nwombat\n\n## My request:\nFix these")
    assert found(indexed(), "wombat") == ["Fix these"]


@pytest.mark.parametrize("typed", ["", "[Image #1] "])
def test_an_image_alone_is_titled_by_its_file(home_dir, typed):
    rollout = Rollout(home_dir)
    rollout.response(
        "message", role="user", content=[{"image_url": f"data:image/png;base64,{PNG}"}]
    )
    rollout.event("user_message", message=typed, local_images=["/tmp/crash.png"])
    assert (summary(rollout).title, summary(rollout).turn_count) == ("crash.png", 1)


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        (["hi", "Hello there!", "Fix it", "More"], "Fix it"),
        (["你好", "Fix it"], "Fix it"),
        (["Hi, fix it", "More"], "Hi, fix it"),
        (["Hello"], "Hello"),
    ],
)
def test_a_bare_greeting_is_passed_over(home_dir, prompts, title):
    rollout = Rollout(home_dir)
    for prompt in prompts:
        rollout.turn(prompt)
    assert summary(rollout).title == title


def test_the_last_name_in_the_rollout_counts_unless_codex_has_another(home_dir):
    rollout = Rollout(home_dir).turn("One")
    rollout.event("thread_name_updated", thread_id=rollout.id, thread_name="Draft")
    rollout.turn("Two")
    rollout.event("thread_name_updated", thread_id=rollout.id, thread_name="Audit")
    assert (summary(rollout).title, summary(rollout).name) == ("Audit", "Audit")
    assert summary(rollout.rename("Final")).title == "Final"


def test_a_name_copied_from_a_forks_source_is_not_the_forks(home_dir):
    rollout = Rollout(home_dir).turn("One")
    rollout.event("thread_name_updated", thread_id=new_id(), thread_name="Source")
    assert (summary(rollout).title, summary(rollout).name) == ("One", None)


def test_opening_a_session_is_no_activity_until_there_is_a_prompt(home_dir):
    rollout = Rollout(home_dir).turn("Old work")
    before = summary(rollout).updated_at
    rollout.now += timedelta(days=80)
    rollout.write("session_meta", id=rollout.id)
    rollout.event("thread_settings_applied", thread_settings={})
    message(rollout, "user", "<environment_context></environment_context>")
    rollout.tokens(20_000)
    rollout.event("thread_name_updated", thread_id=rollout.id, thread_name="Old")
    assert summary(rollout).updated_at == before
    assert summary(rollout.turn("New work")).updated_at == rollout.now.timestamp() - 1


# Tools


@pytest.mark.parametrize(
    ("result", "output"),
    [
        ({"content": [{"text": "1 row"}], "structuredContent": {"a": "yak"}}, '1 row\n{"a":"yak"}'),
        ({"content": [{"text": '{"a": "yak"}'}], "structuredContent": {"a": "yak"}},
         '{"a": "yak"}'),
        ({"content": [{"type": "resource", "resource": {"uri": "r://a", "text": "yak"}}]},
         "[resource r://a]\nyak"),
        ({"content": [{"type": "resource_link", "uri": "r://yak"}, {"type": "audio", "data": PNG}]},
         "[resource r://yak]\n[audio]"),
    ],
)  # fmt: skip
def test_an_mcp_result_keeps_all_its_parts(home_dir, result, output):
    rollout = Rollout(home_dir, paginated=True).turn("Ask", answer=None)
    rollout.item("McpToolCall", server="db", tool="query", status="completed", result=result)
    assert [call.output for call in entries(rollout, ToolCall)] == [output]
    assert found(indexed(), "yak") == ["Ask"]


@pytest.mark.parametrize("carrier", ["event", "item", "extension"])
def test_a_generated_image_is_one_call_with_its_prompt_and_path(home_dir, carrier):
    rollout = Rollout(home_dir).turn("Draw", answer=None)
    image = {"status": "generating", "revised_prompt": "A heron", "result": PNG}
    if carrier == "event":
        rollout.event("image_generation_end", call_id="ig", saved_path="/i/logo.png", **image)
    elif carrier == "item":
        rollout.item("ImageGeneration", id="ig", saved_path="/i/logo.png", **image)
    else:
        named = {"revisedPrompt": "A heron", "savedPath": "/i/logo.png", "result": PNG}
        rollout.item("Extension", kind="image_gen.generation", id="ig", **named)
    rollout.response("image_generation_call", id="ig", **image)
    assert [(call.title, call.output, call.status) for call in entries(rollout, ToolCall)] == [
        ("image_generation A heron", "[image, 9.0 kB]\n/i/logo.png", "ok")
    ]
    assert found(indexed(), "heron logo.png") == ["Draw"]


def test_the_tools_of_clients_and_extensions_are_calls(home_dir):
    rollout = Rollout(home_dir, paginated=True).turn("Go", answer=None)
    rollout.response("function_call", name="ticket", arguments='{"n":7}', call_id="c")
    reply = [{"type": "inputText", "text": "No such ticket"}]
    rollout.item(
        "DynamicToolCall", id="c", tool="ticket", arguments={"n": 7}, content_items=reply,
        status="failed",
    )  # fmt: skip
    rollout.response("function_call_output", call_id="c", output="No such ticket")
    rollout.item("Extension", kind="web.search", query="okapi", results=[{"title": "Okapis"}])
    assert [(call.title, call.output, call.status) for call in entries(rollout, ToolCall)] == [
        ('ticket {"n":7}', "No such ticket", "failed"),
        ("okapi", "title: Okapis", "ok"),
    ]


def test_window_titles_are_no_output(home_dir):
    noise = "\x1b]0;shop\x07\x1b]2;pytest\x1b\\\x1bkbash\x1b\\" * 80
    rollout = Rollout(home_dir).turn("Test", commands=[("pytest", f"{noise}2 failed", 1)])
    assert [call.output for call in entries(rollout, ToolCall)] == ["2 failed"]
    assert as_printed("\x1b]8;;file:///a.py\x1b\\a.py\x1b]8;;\x1b\\:3") == "a.py:3"


# Words


def test_plain_reasoning_shows_once(home_dir):
    rollout = Rollout(home_dir).turn("Think", answer=None)
    rollout.event("agent_reasoning_raw_content", text="First")
    rollout.item("Reasoning", summary_text=[], raw_content=["First", "Second"])
    content = [{"type": "reasoning_text", "text": text} for text in ("First", "Second", "Third")]
    rollout.response("reasoning", summary=[], content=content)
    assert said(rollout)[1:] == [("reasoning", text) for text in ("First", "Second", "Third")]


def test_a_hooks_prompt_is_shown_but_is_not_the_persons(home_dir):
    rollout = Rollout(home_dir, paginated=True).turn("Go", answer=None)
    rollout.item("HookPrompt", fragments=[{"text": "Run the linter", "hookRunId": "1"}])
    assert said(rollout) == [("prompt", "Go"), ("mail", "From a hook: Run the linter")]
    assert found(indexed(), "linter") == ["Go"]


def test_a_voice_call_is_shown_with_or_without_a_task(home_dir):
    rollout = Rollout(home_dir, paginated=True)
    rollout.write("realtime_item", type="realtime_session_started")
    rollout.write("realtime_item", type="transcript_segment", role="user", text="Any news?")
    reply = {"voice_transcript": {"role": "assistant", "text": "A tapir"}}
    rollout.write("realtime_item", type="frame", channels=reply)
    call = [("steer", "Any news?"), ("mail", "From the voice call: A tapir")]
    assert (said(rollout), found(indexed(), "tapir")) == (call, ["Any news?"])
    delta = "<transcript_delta>assistant: A tapir</transcript_delta>"
    rollout.turn(f"<realtime_delegation><input>Feed it</input>{delta}</realtime_delegation>")
    assert said(rollout) == [*call, ("prompt", "Feed it"), ("answer", "Done.")]
    assert summary(rollout).turn_count == 1
    assert_reads_alike_as_it_grows(rollout)


def test_a_transcript_that_only_the_delegation_holds_is_found(home_dir):
    delta = "<transcript_delta>user: the tapir</transcript_delta>"
    Rollout(home_dir).turn(f"<realtime_delegation><input>Go</input>{delta}</realtime_delegation>")
    assert found(indexed(), "tapir") == ["Go"]


@pytest.mark.parametrize(
    ("answer", "shown"),
    [
        (':codex-file-citation{path="/q{3}.xlsx" sheet="A" purpose="source"}',
         "`/q{3}.xlsx` (sheet A)"),
        (':codex-file-citation{path="a.py" line_range_start="4" line_range_end="6"}', "`a.py:4-6`"),
        ("See 【F:a.py†L4】.", "See `a.py:4`."),
        ("So \ue200cite\ue202turn1view0\ue202turn2view1\ue201.", "So [source]."),
        ('`:codex-file-citation{path="a"}`', '`:codex-file-citation{path="a"}`'),
    ],
)  # fmt: skip
def test_citations_are_readable(home_dir, answer, shown):
    assert said(Rollout(home_dir).turn("Cite", answer))[1] == ("answer", shown)


def test_an_unknown_record_is_searchable_and_makes_no_turn(home_dir):
    rollout = Rollout(home_dir, paginated=True)
    rollout.write("hologram", notes=["filler " * 1000, {"last": "quokka"}], blob=PNG)
    rollout.item("Extension", kind="novel.thing", body="numbat")
    assert summary(rollout).turn_count == 0
    rollout.turn("Go")
    assert exchanges(rollout) == [("Go", "Done.", "completed")]
    assert found(indexed(), "quokka numbat") == ["Go"]
    assert "iVBOR" not in str(entries(rollout))


def test_bookkeeping_is_quiet(home_dir):
    rollout = Rollout(home_dir).turn("Go", answer=None)
    for kind in ("retained_context", "security_risk_score", "dynamic_tools_updated"):
        rollout.write(kind, detail="x")
    rollout.response("context_compaction", encrypted_content="x")
    assert entries(rollout, Notice) == []


# Turns


@pytest.mark.parametrize("event", [b"", b'{"type":"event_msg","\n'], ids=["left out", "damaged"])
def test_a_prompt_needs_no_event(home_dir, event):
    rollout = Rollout(home_dir)
    for prompt in ("One", "Two"):
        message(rollout, "user", prompt)
        rollout.raw(event)
        rollout.event("token_count", info=None)
        message(rollout, "assistant", f"{prompt} done")
    message(rollout, "user", "Three")
    assert exchanges(rollout) == [
        ("One", "One done", "completed"),
        ("Two", "Two done", "completed"),
        ("Three", None, "unfinished"),
    ]
    assert_reads_alike_as_it_grows(rollout)


def test_steering_needs_no_event(home_dir):
    rollout = Rollout(home_dir).turn("Go", answer=None, commands=[("ls",)])
    message(rollout, "user", "Faster")
    rollout.answer("Yes")
    assert said(rollout) == [("prompt", "Go"), ("steer", "Faster"), ("answer", "Yes")]


def test_a_prompt_whose_event_comes_first_shows_once(home_dir):
    rollout = Rollout(home_dir)
    rollout.event("user_message", message="Go")
    message(rollout, "user", "Go")
    rollout.answer("Yes")
    assert [entry.text for entry in entries(rollout)] == ["Go", "Yes"]


def test_a_message_needs_no_type(home_dir):
    rollout = Rollout(home_dir)
    rollout.write("response_item", role="user", content=[{"text": "Go"}])
    rollout.write("response_item", role="assistant", content=[{"text": "Yes"}])
    assert exchanges(rollout) == [("Go", "Yes", "completed")]


@pytest.mark.parametrize("paginated", [False, True])
@pytest.mark.parametrize("steps", ["AAbbAbAbAb", "AbAbbbbAAA", "AAbbAAAbbb", "AAAbbbAbbA"])
def test_overlapping_turns_keep_their_own_records(home_dir, steps, paginated):
    rollout = Rollout(home_dir, paginated=paginated)

    def client(name):
        turn_id = new_id()

        def say(role, event, item):
            rollout.turn_id = turn_id
            if paginated:
                rollout.item(item, content=[{"text": f"{role} {name}"}])
            else:
                rollout.event(event, message=f"{role} {name}")

        yield rollout.event("task_started", turn_id=turn_id)
        message(rollout, "user", f"user {name}", turn_id)
        yield say("user", "user_message", "UserMessage")
        ids = {"call_id": name, "internal_chat_message_metadata_passthrough": {"turn_id": turn_id}}
        rollout.response("function_call", name="shell", arguments=json.dumps({"cmd": name}), **ids)
        yield rollout.response("function_call_output", output=f"from {name}", **ids)
        say("assistant", "agent_message", "AgentMessage")
        yield message(rollout, "assistant", f"assistant {name}", turn_id)
        yield rollout.event("task_complete", turn_id=turn_id)

    clients = {name: client(name) for name in "Ab"}
    for name in steps:
        next(clients[name])
    assert exchanges(rollout) == [(f"user {n}", f"assistant {n}", "completed") for n in "Ab"]
    assert [len(each) for _, each in turns(rollout)] == [3, 3]
    assert [each[1].output for _, each in turns(rollout)] == ["from A", "from b"]
    assert summary(rollout).updated_at == rollout.now.timestamp() - 1
    assert_reads_alike_as_it_grows(rollout)
