"""Rollouts as people have reported them: odd, damaged or huge."""

import json
import os
import subprocess

import pytest

from codex_browser.model import Message, Notice, ToolCall, total
from codex_browser.sources.codex.rollout.translator import locator_of
from tests.support.cli import PROGRAM
from tests.support.library import found, indexed, transcript_of
from tests.support.rollouts import START, Rollout, compress, new_id

IMAGE = "data:image/png;base64," + "iVBORw0KGgoAAAANSUhEUgAA" * 50_000


def entries(rollout):
    transcript = transcript_of(indexed(), rollout.id)
    return [entry for _, entries in transcript.read() for entry in entries]


def said(rollout, *roles):
    return [e.text for e in entries(rollout) if isinstance(e, Message) and e.role in roles]


def summary(rollout):
    return indexed().sessions[rollout.id]


def continuing(base, **header):
    """A rollout whose history starts with what `base` holds now."""
    cut = {"end_ordinal_exclusive": base.ordinal, "end_byte_offset": base.path.stat().st_size}
    link = {"thread_id": base.id} | cut
    return Rollout(base.home, paginated=True, start=base.now, history_base=link, **header)


# Sessions that vanish elsewhere


def test_every_provider_and_source_is_listed_and_only_files_count(home_dir, cli):
    made = [
        Rollout(home_dir, model_provider="removed").turn("one"),
        Rollout(home_dir, source="exec").turn("two"),
        Rollout(home_dir, source="mcp").turn("three"),
        Rollout(home_dir, source={"custom": "atlas"}).turn("four"),
    ]
    Rollout(home_dir).rename("A ghost in the names file").path.unlink()
    listed = {session["id"]: session for session in cli("list", "--json").json}
    assert listed.keys() == {rollout.id for rollout in made}
    assert listed[made[0].id]["provider"] == "removed"


def test_a_fork_with_no_prompt_has_its_sources_title_wherever_that_is(home_dir):
    source = Rollout(home_dir, paginated=True, archived=True).turn("The source.")
    fork = continuing(source, forked_from_id=source.id)
    source.turn("Said after the fork.")
    compress(source.path)
    assert (summary(fork).title, summary(fork).states) == ("The source.", ["fork"])
    assert said(fork, "prompt") == ["The source."]


def test_a_fork_is_told_from_its_source_by_its_own_prompts(home_dir):
    source = Rollout(home_dir, paginated=True).turn("The source.")
    fork = continuing(source, forked_from_id=source.id).turn("Try this.").turn("And that.")
    assert (summary(fork).title, summary(fork).last_prompt) == ("Try this.", "And that.")


def test_a_reverted_session_is_one_row_stitched_at_the_cut(home_dir):
    first = Rollout(home_dir, paginated=True).turn("Kept.")
    second = continuing(first, id=first.id)
    first.turn("Reverted.")
    second.turn("Instead.")
    second.path.rename(second.path.with_stem(f"{second.path.stem}_{new_id(second.now)}"))
    library = indexed()
    assert [len(session.files) for session in library.sessions.values()] == [2]
    turns = [(turn.headline, turn.undone) for turn in transcript_of(library, first.id).turns]
    assert turns == [("Kept.", False), ("Reverted.", True), ("Instead.", False)]


def test_missing_and_cyclic_bases_are_named_and_the_rest_is_read(home_dir):
    ids = [new_id() for _ in range(4)]
    for own, base in zip(ids, [ids[1], ids[0], ids[2], new_id()], strict=True):
        link = {"thread_id": base, "end_byte_offset": 10**6}
        Rollout(home_dir, own, paginated=True, history_base=link).turn(f"In {own}.")
    library = indexed()
    for own, problem in zip(ids, ["circle", "circle", "circle", "is gone"], strict=True):
        assert problem in library.sessions[own].problem
        assert transcript_of(library, own).turns[-1].headline == f"In {own}."


def test_a_prompt_that_migration_doubled_shows_once(home_dir):
    rollout = Rollout(home_dir, paginated=True).turn("Once.", answer=None)
    rollout.item("UserMessage", id="item-1", content=[{"type": "text", "text": "Once."}])
    assert said(rollout, "prompt", "steer") == ["Once."]


def test_approval_reviewers_belong_to_their_parent(home_dir, cli):
    parent = Rollout(home_dir).turn("Work.")
    guardian = {"source": {"subagent": {"other": "guardian"}}, "parent_thread_id": parent.id}
    reviewer = Rollout(home_dir, **guardian).turn("The following is the Codex agent history")
    assert [session["id"] for session in cli("list", "--json").json] == [parent.id]
    assert [session.id for session in indexed().home.children()[parent.id]] == [reviewer.id]


def test_a_repeated_header_is_no_fork(home_dir):
    rollout = Rollout(home_dir).turn("One.")
    rollout.write("session_meta", id=rollout.id, memory_mode="disabled")
    rollout.turn("Two.")
    assert (summary(rollout).turn_count, summary(rollout).states) == (2, [])


def test_imported_chats_are_marked(home_dir):
    Rollout(home_dir).turn("Native.")
    imported = Rollout(home_dir).turn("Imported.")
    record = {"records": [{"source_path": "/x.jsonl", "imported_thread_id": imported.id}]}
    (home_dir / "external_agent_session_imports.json").write_text(json.dumps(record))
    assert found(indexed(), "is:imported") == ["Imported."]


def test_a_forks_own_tokens_leave_out_those_it_copied(recording):
    recorded = recording("0.147.0")
    library = indexed(recorded.home)
    assert library.sessions[recorded.id("fork-untouched")].usage == []
    turns = transcript_of(library, recorded.id("fork-whole")).turns
    assert (
        0
        < total(u for turn in turns if not turn.inherited for u in turn.usage).input
        < locator_of(turns[-1].gauge_reading).totals[0]
    )


# Text that nobody typed


@pytest.mark.parametrize(
    "injected",
    [
        "# AGENTS.md instructions\n\nplatypus", "# AGENTS.md instructions for /p\n\nplatypus",
        "<environment_context>platypus</environment_context>", "<skill>platypus</skill>",
        "<recommended_plugins>platypus", '<hook_prompt id="1">platypus',
    ],
)  # fmt: skip
def test_injected_text_is_no_title_and_is_not_searched(home_dir, injected):
    rollout = Rollout(home_dir)
    rollout.response("message", role="user", content=[{"type": "input_text", "text": injected}])
    rollout.turn("The request.")
    assert (summary(rollout).title, said(rollout, "context")) == ("The request.", [injected])
    assert found(indexed(), "platypus") == []


@pytest.mark.parametrize("marker", ["## My request for Codex:", "## My request:"])
def test_an_ide_wrapper_is_kept_apart_from_the_request(home_dir, marker):
    wrapper = "# Context from my IDE setup:\n\n## Open tabs:\n- platypus.py"
    rollout = Rollout(home_dir).turn(f"{wrapper}\n\n{marker}\nFix it.\n")
    assert (summary(rollout).title, said(rollout, "context")) == ("Fix it.", [wrapper])


def test_answers_to_the_agents_questions_are_the_persons_words(home_dir):
    rollout = Rollout(home_dir).turn("Plan it.", answer=None)
    rollout.response("function_call", name="request_user_input", arguments="{}", call_id="ask")
    answers = json.dumps({"answers": {"db": {"answers": ["Use Postgres"]}}})
    rollout.response("function_call_output", call_id="ask", output=answers)
    assert said(rollout, "steer") == ["Use Postgres"]


def test_a_patch_inside_a_script_is_an_edit(home_dir):
    rollout = Rollout(home_dir).turn("Edit.", answer=None)
    patch = json.dumps("*** Begin Patch\n*** Add File: new.py\n+x = 1\n*** End Patch")
    source = f"await tools.apply_patch({patch});"
    rollout.response("custom_tool_call", name="exec", input=source, call_id="js")
    done = "Script completed\nWall time 0.1 seconds\nOutput:\n"
    rollout.response("custom_tool_call_output", call_id="js", output=done)
    assert found(indexed(), "file:new.py") == ["Edit."]


def test_an_image_is_a_placeholder_with_its_size(home_dir):
    rollout = Rollout(home_dir)
    content = [{"type": "input_text", "text": "See."}, {"type": "input_image", "image_url": IMAGE}]
    rollout.response("message", role="user", content=content)
    rollout.event("user_message", message="See.", images=[IMAGE])
    rollout.write("compacted", message="", replacement_history=[{"content": content}])
    assert entries(rollout)[0].images == ["image/png, 900 kB"]
    assert "iVBOR" not in str(entries(rollout))


def test_unknown_records_and_tools_show_as_far_as_they_can(home_dir):
    rollout = Rollout(home_dir).turn("Go.", answer=None)
    rollout.write("hologram", colour="teal")
    rollout.response("teleport_call", call_id="t", arguments='{"to": "Oslo"}')
    rollout.response("teleport_call_output", call_id="t", output="Arrived.")
    _, notice, call = entries(rollout)
    assert (notice.kind, "teal" in notice.text) == ("unknown", True)
    assert isinstance(call, ToolCall) and "Oslo" in call.title and call.output == "Arrived."
    assert summary(rollout).skipped_lines == 0


def test_without_token_counts_the_gauge_is_unknown(home_dir):
    rollout = Rollout(home_dir, cwd="c:\\Users\\dev\\shop").turn("Hello.")
    rollout.event("token_count", info=None)
    assert (summary(rollout).context_left, summary(rollout).repo) == (None, "shop")


# Damage


@pytest.mark.parametrize(
    "line",
    ['{"payload":{"message":"é'.encode()[:-1], b"\0" * 4096, b"[1, 2]", b'{"type":7,"payload":{}}'],
    ids=["cut in a character", "zeros", "no object", "wrong shape"],
)
def test_a_damaged_line_costs_only_itself(home_dir, line):
    rollout = Rollout(home_dir).turn("Before.")
    rollout.raw(line + b"\n")
    rollout.turn("After.")
    assert (said(rollout, "prompt"), summary(rollout).skipped_lines) == (["Before.", "After."], 1)
    assert Notice("damaged") in entries(rollout)


@pytest.mark.parametrize(
    "resave",
    [
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.replace(b"\n", b"\n\n"),
        lambda data: data.rstrip(b"\n"),
    ],
    ids=["BOM", "CRLF", "blank lines", "no last newline"],
)
def test_a_file_that_an_editor_touched_reads_like_a_clean_one(home_dir, resave):
    rollout = Rollout(home_dir).turn("a\u2028b\u2029c\x85d", commands=[("ls", "x", 0)])
    clean, before = entries(rollout), summary(rollout)
    assert clean[0].text == "a\u2028b\u2029c\x85d"
    rollout.path.write_bytes(resave(rollout.path.read_bytes()))
    assert (entries(rollout), summary(rollout)._replace(bytes=before.bytes)) == (clean, before)


def test_a_half_written_line_waits(home_dir):
    rollout = Rollout(home_dir).turn("One.")
    line = b'{"type":"event_msg","payload":{"type":"user_message","message":"Two."}}\n'
    rollout.raw(line[:40])
    assert (said(rollout, "prompt"), summary(rollout).skipped_lines) == (["One."], 0)
    rollout.raw(line[40:])
    assert (said(rollout, "prompt"), summary(rollout).skipped_lines) == (["One.", "Two."], 0)


def test_an_empty_file_and_a_cut_off_archive_are_listed(home_dir):
    empty = Rollout(home_dir)
    empty.path.write_bytes(b"")
    cut = Rollout(home_dir, start=START)
    for number in range(300):
        cut.turn(f"Turn {number}.", os.urandom(500).hex())
    packed = compress(cut.path)
    os.truncate(packed, packed.stat().st_size * 3 // 4)
    assert summary(empty).turn_count == 0
    assert (summary(cut).title, summary(cut).skipped_lines) == ("Turn 0.", 1)
    assert 100 < summary(cut).turn_count < 300


@pytest.mark.slow
def test_a_2_gb_line_and_deep_nesting_fit_in_1_gb(home_dir):
    rollout = Rollout(home_dir).turn("Before.")
    rollout.raw(b'{"type":"compacted","payload":{"message":"')
    os.truncate(rollout.path, 2 * 2**30)  # a sparse file: it takes no room
    rollout.raw(b"\n" + b"[" * 10**6 + b"\n")
    for depth in (900, 10**6):
        nested = '{"a":' * depth + "1" + "}" * depth
        rollout.raw(b'{"type":"novel","payload":%b}\n' % nested.encode())
        rollout.response("function_call", name="tool", arguments=nested, call_id=f"{depth}")
    rollout.turn("After.")
    capped = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", *PROGRAM]
    shown = json.loads(subprocess.check_output([*capped, "show", rollout.id, "--json"]))
    assert [turn["prompt"] for turn in shown["turns"]] == ["Before.", "After."]
    assert shown["compactions"] == 1 and shown["skipped_lines"] >= 3
