"""What is read of homes that the real OpenClaw wrote."""

import shutil

import pytest

from codex_browser.integrations import agent_memories
from codex_browser.model import Message, Notice, ToolCall, answer_of, prompt_of, total
from codex_browser.service.browser import Browser
from codex_browser.service.scope import ScopeRequest, find_scope
from tests.support.library import found, indexed
from tests.support.openclaw_recordings import DATABASE, FILES, VERSIONS

WORKSPACE = "/home/dev/.openclaw/workspace"


def as_truth(turn, entries):
    calls = [e for e in entries if isinstance(e, ToolCall) and e.kind == "command"]
    return {
        "prompt": prompt_of(entries),
        "final": answer_of(entries),
        "status": turn.status,
        "commands": [{"command": call.title, "exit_code": call.exit_code} for call in calls],
        "changed": turn.changed,
    }


def expected(turn, cwd):
    wanted = {key: turn[key] for key in ("prompt", "final", "status", "commands")}
    return wanted | {"changed": [f"{cwd}/{path}" for path in sorted(turn["files_changed"])]}


def everything():
    browser = Browser(find_scope(ScopeRequest()))
    browser.update()
    return browser


@pytest.mark.parametrize("version", VERSIONS)
def test_every_session_is_read_as_it_happened(shared, version):
    recording = shared(version)
    assert set(recording.sessions) == {truth["id"] for truth in recording.truths.values()}
    assert not recording.browser.library.unreadable
    for label, truth in recording.truths.items():
        session = recording.session(label)
        for key in ("cwd", "name", "forked_from", "parent", "compactions"):
            assert getattr(session, key) == truth[key], (label, key)
        assert session.context_tokens == truth["last_usage"]
        assert (session.skipped_lines, session.problem) == (0, None)
        turns = list(recording.transcript(label).read())
        for undone, key in ((False, "turns"), (True, "removed_turns")):
            shown = [as_truth(turn, entries) for turn, entries in turns if turn.undone == undone]
            assert shown == [expected(turn, truth["cwd"]) for turn in truth[key]], label


@pytest.mark.parametrize("version", VERSIONS)
def test_reading_changes_nothing(recorded, pristine_openclaw, version):
    def contents(home):
        return {p.relative_to(home): p.read_bytes() for p in home.rglob("*") if p.is_file()}

    assert contents(recorded(version).home) == contents(pristine_openclaw / version / "home")


@pytest.mark.parametrize("version", VERSIONS)
def test_envelopes_stay_out_of_titles_and_search(shared, version):
    recording = shared(version)
    assert recording.session("telegram-group").title == "@shop_bot is the release ready?"
    assert found(recording.browser, "coupons") == ["How should discounts work?"]
    assert found(recording.browser, "untrusted") == []


@pytest.mark.parametrize("version", VERSIONS)
def test_an_edit_of_part_of_a_line_is_shown_as_whole_lines(shared, version):
    patches = [e for e in shared(version).entries("coding") if getattr(e, "changes", None)]
    assert patches[0].changes[0][:3] == (
        f"{WORKSPACE}/cart.py",
        "M",
        "@@ -1,2 +1,2 @@\n def total(items):\n-    return sum(price for price, qty in items)\n"
        "+    return sum(price * qty for price, qty in items)\n",
    )
    assert [patch.status for patch in patches[:4]] == ["ok", "ok", "ok", "failed"]


@pytest.mark.parametrize("version", VERSIONS)
def test_a_call_leads_to_the_subagent_that_it_started(shared, version):
    recording = shared(version)
    (call,) = (e for e in recording.entries("delegating") if isinstance(e, ToolCall))
    assert (call.kind, call.agent) == ("agent", recording.id("subagent"))


@pytest.mark.parametrize(("version", "left"), [(FILES, 90), (DATABASE, 89)])
def test_the_gauge_uses_the_recorded_window(shared, version, left):
    session = shared(version).session("coding")
    assert (session.context_window, session.context_left) == (200_000, left)


def test_a_rewind_folds_the_old_window_away_and_tokens_count_once(shared):
    recording = shared(DATABASE)
    old, new, fork = map(recording.session, ("before-rewind", "rewound", "fork"))
    assert (old.archived, new.archived, fork.archived) == (True, False, False)
    # Every reply is 200 tokens: three before the rewind, one after it, and one in the fork.
    assert [total(each.usage).output for each in (old, new, fork)] == [0, 800, 200]
    assert [turn.inherited for turn in recording.transcript("fork").turns] == [True, False]
    assert fork.title == "A name for the scheme"
    assert {s.id for s in recording.sessions.values() if s.archived} == {
        recording.id(label) for label in ("before-rewind", "archived", "deleted")
    }


def test_a_reset_is_marked_and_its_command_is_no_prompt(shared):
    entries = shared(DATABASE).entries("reset")
    shown = [e.kind if isinstance(e, Notice) else e.role for e in entries]
    assert shown == ["prompt", "answer", "reset", "prompt", "answer"]


def test_a_subagents_report_is_mail(shared):
    mail = [e for e in shared(FILES).entries("delegating") if isinstance(e, Message)][2]
    assert (mail.role, mail.text) == ("mail", "cart.py has 2 lines.")


def test_a_harness_session_in_the_users_codex_home_shows_once(recorded, home_dir):
    recording = recorded(DATABASE)
    thread = recording.truths["codex-harness"]["codex_thread"]
    shutil.move(recording.home / "agents/coder/agent/codex-home/sessions", home_dir)
    shutil.rmtree(recording.source.home.cache)
    browser = everything()
    assert set(browser.library.sessions) == {truth["id"] for truth in recording.truths.values()}
    assert browser.resolve(thread).agent == "codex"
    assert len(found(browser, "Repaired")) == 1
    _, entries = next(browser.transcript(browser.resolve(recording.id("codex-harness"))).read())
    assert [e.exit_code for e in entries if getattr(e, "kind", "") == "command"] == [1, 0]

    # Once Codex has more of it than OpenClaw has, it is a session of its own.
    recording.sql("DELETE FROM transcript_events WHERE seq >= 9", agent="coder")
    assert thread in everything().library.sessions


def test_without_its_rollout_a_harness_command_has_no_exit_code(shared):
    recording = shared(DATABASE)
    shutil.rmtree(recording.home / "agents/coder/agent/codex-home")
    recording.browser = indexed(recording.home, rebuild=True)
    runs = [e for e in recording.entries("codex-harness") if getattr(e, "kind", "") == "command"]
    assert [(run.status, run.exit_code) for run in runs] == [("failed", None), ("ok", None)]


def test_profiles_and_variables_lead_to_homes(recorded, user_home, monkeypatch):
    work = shutil.copytree(recorded(FILES).home, user_home / ".openclaw-work")
    (user_home / ".openclaw-notes").mkdir()

    def homes():
        return [home.path for home in find_scope(ScopeRequest(agent="openclaw")).homes]

    assert homes() == [str(user_home / ".openclaw"), str(work)]
    monkeypatch.setenv("OPENCLAW_PROFILE", "work")
    assert homes()[0] == str(work)
    monkeypatch.setenv("OPENCLAW_STATE_DIR", str(work.rename(user_home / "state")))
    assert homes()[0] == str(user_home / "state")


@pytest.mark.parametrize("version", VERSIONS)
def test_a_memory_note_is_linked_to_its_session(shared, version):
    recording = shared(version)
    survey = agent_memories.survey(recording.browser.home)
    main, note = survey.files
    assert (main.name, main.session) == ("workspace/MEMORY.md", None)
    assert note.session == recording.id("reset")
    remembered = {each: v.summary_file for each, v in survey.verdicts.items() if v.summary_file}
    assert remembered == {recording.id("reset"): note.name}
