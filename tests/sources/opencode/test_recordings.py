"""Every recorded session against what really happened in it."""

import pytest

from codex_browser.model import Message, Notice, ToolCall, answer_of, prompt_of, total
from tests.support.git import contents
from tests.support.opencode_recordings import LATEST, VERSIONS


def calls(entries):
    return [entry for entry in entries if isinstance(entry, ToolCall)]


def said(entries, role):
    return [e.text for e in entries if isinstance(e, Message) and e.role == role]


def check_session(session, truth):
    name = None if truth["name"].startswith("New session - ") else truth["name"]
    assert session.name == name
    for field in ("cwd", "forked_from", "parent", "archived", "compactions"):
        assert getattr(session, field) == truth[field], field
    assert session.badges.get("fork") == (truth["forked_from"] and "inferred fork")
    assert session.context_tokens == truth["last_usage"]
    assert session.turn_count == len(truth["turns"])
    assert (session.skipped_lines, session.problem, session.resumable) == (0, None, True)


def check_turn(turn, entries, truth):
    assert prompt_of(entries) == truth["prompt"]
    assert (turn.status, turn.inherited) == (truth["status"], truth["inherited"])
    assert answer_of(entries) == truth["final"]
    assert said(entries, "reasoning") == truth["reasoning"]
    assert len(calls(entries)) == len(truth["tools"])
    ran = [call for call in calls(entries) if call.kind == "command"]
    assert [{"command": c.title, "exit_code": c.exit_code} for c in ran] == truth["commands"]
    assert all(call.by_user == truth.get("user_shell", False) for call in ran)


@pytest.mark.parametrize("version", VERSIONS)
def test_sessions_read_as_they_happened(shared, subtests, version):
    home = shared(version)
    assert set(home.library.sessions) == {truth["id"] for truth in home.truths.values()}
    for label, truth in home.truths.items():
        with subtests.test(label):
            check_session(home.session(label), truth)
            turns = list(home.transcript(label).read())
            kept = [(turn, entries) for turn, entries in turns if not turn.undone]
            for (turn, entries), true in zip(kept, truth["turns"], strict=True):
                check_turn(turn, entries, true)
            undone = [prompt_of(entries) for turn, entries in turns if turn.undone]
            assert undone == [turn["prompt"] for turn in truth["removed_turns"] or []]
            notices = [e for e in home.entries(label) if isinstance(e, Notice)]
            summaries = [notice.text for notice in notices if notice.kind == "compaction"]
            assert summaries == truth.get("summaries", [])
            assert not [notice for notice in notices if notice.kind in ("unknown", "damaged")]


@pytest.mark.parametrize("version", VERSIONS)
def test_tokens_and_cost_are_counted_once(shared, version):
    home = shared(version)
    for label, truth in home.truths.items():
        if not truth["forked_from"]:
            assert (total(home.session(label).usage).cost or 0) == pytest.approx(truth["cost"])
    (forks_own,) = home.session("fork-at-message").usage
    assert (forks_own.input, forks_own.cached, forks_own.output) == (9257, 8960, 40)
    (with_reasoning,) = home.session("reasoning").usage
    assert with_reasoning.output == 340


@pytest.mark.parametrize("version", VERSIONS)
def test_tool_calls(shared, version):
    home = shared(version)
    (long,) = calls(home.entries("large-output"))
    assert long.output.split() == [
        *map(str, range(1, 2101)),
        "needle-midway",
        *map(str, range(2101, 4201)),
    ]
    plan = calls(home.entries("todos"))[-1].steps
    assert [{"content": text, "status": status} for text, status in plan] == home.truths["todos"][
        "todos"
    ]
    (task,) = calls(home.entries("subagent-parent"))
    assert (task.kind, task.agent) == ("agent", home.id("subagent-child"))
    assert [call.kind for call in calls(home.entries("attachment-mcp"))] == ["mcp"]
    assert [call.status for call in calls(home.entries("abort"))] == ["interrupted"]
    statuses = [call.status for call in calls(home.entries("commands"))]
    assert statuses == ["ok", "failed", "ok", "failed", "failed", "failed", "ok"]
    changes = [change for call in calls(home.entries("edits")) for change in call.changes]
    assert [(c.status, c.path.removeprefix("/home/dev/projects/shop/")) for c in changes] == [
        ("M", "shop/cart.py"), ("A", "tests/test_cart.py"), ("A", "shop/discount.py"),
        ("M", "shop/tax.py"), ("R", "docs/prices.txt"), ("D", "shop/legacy.py"),
    ]  # fmt: skip
    assert (changes[2].text, changes[5].text) == ("PERCENT = 10\n", "OLD = True\n")


@pytest.mark.parametrize("version", VERSIONS)
def test_what_is_indexed_is_what_is_read_and_the_home_stays_as_it_was(recorded, version):
    home = recorded(version)
    transcripts = map(home.transcript, home.truths)
    read = [entries for each in transcripts for _, _, entries in each.read_passages(each.turns)]
    indexed = [entries for _, entries in home.indexed if entries]
    assert sorted(map(repr, read)) == sorted(map(repr, indexed))
    assert contents(home.path) == contents(home.folder / "home")


def test_injected_text_is_no_prompt(shared):
    entries = shared(LATEST).entries("attachment-mcp")
    assert said(entries, "prompt") == ["Summarise @docs/notes.txt", "How many mugs are left?"]
    assert "Shipping is free." in said(entries, "context")[1]


def test_the_gauge_needs_a_window_from_the_settings(recorded, user_home):
    settings = user_home / ".config/opencode/opencode.jsonc"
    settings.parent.mkdir(parents=True)
    settings.write_text("""{
        "$schema": "https://example.com/config.json", // a comment, and a trailing comma
        "provider": {"mock": {"models": {"mock-coder": {"limit": {"context": 200000,}}}}}
    }""")
    home = recorded(LATEST)
    assert (home.session("plain").context_left, home.session("plain").window_estimated) == (
        95,
        True,
    )
    assert home.session("edits").model == "gpt-5-mock"
    assert home.session("edits").context_left is None
    models = user_home / ".cache/opencode/models.json"
    models.parent.mkdir(parents=True)
    models.write_text('{"mock": {"models": {"gpt-5-mock": {"limit": {"context": 22000}}}}}')
    home.sql("UPDATE event_sequence SET seq = seq + 1")
    home.sync()
    used = round(100 * home.truths["edits"]["last_usage"] / 22000)
    assert home.session("edits").context_left == 100 - used
