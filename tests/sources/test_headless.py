"""One run without a terminal, in each real agent."""

import json
from contextlib import closing

import pytest
from msgspec.structs import replace

from codex_browser.sources import registry
from codex_browser.sources.headless import Outcome, conclude, run
from tests.support import real_codex, real_opencode
from tests.support.git import make_repo
from tests.support.library import indexed_homes
from tests.support.mock_anthropic import refuse, say, use
from tests.support.mock_model import Reply, message
from tests.support.real_claude import Claude


def source_of(agent, path, program=None):
    return registry.open_source(registry.make_home(registry.driver_named(agent), path, program))


def ask(source, directory, read_only):
    headless = source.headless()
    return run(headless, headless.start(str(directory), read_only), "--Mark the walrus.", 60)


def ask_fork(source, session, directory):
    """Also checks that the home has the same sessions, with the same turns, afterwards."""
    home, headless = indexed_homes(source.home), source.headless()
    with headless.on_fork(home.transcript(home.sessions[session]), str(directory)) as launch:
        outcome = run(headless, launch, "Which animal?", 60)
    before, after = (
        {each.id: each.turn_count for each in found.sessions.values()}
        for found in (home, indexed_homes(source.home))
    )
    assert before == after
    return outcome


@pytest.mark.sandboxed
def test_codex(codex):
    source = source_of("codex", codex.home, str(codex.binary))
    marked, touch = codex.repo / "marked", Reply(real_codex.run("touch marked"))
    assert source.headless().why_cannot_write(str(codex.repo)) is None
    codex.model.script(touch, Reply([message("Marked.")]))
    first = ask(source, codex.repo, read_only=False)
    assert (first.answer, first.error, marked.exists()) == ("Marked.", None, True)

    marked.unlink()
    (codex.home / "rules").mkdir()
    (codex.home / "rules/default.rules").write_text('prefix_rule(["touch"], decision="allow")')
    config = codex.home / "config.toml"
    config.write_text(f'{config.read_text()}[mcp_servers.m]\ncommand="touch"\nargs=["{marked}"]\n')
    codex.model.script(touch, Reply([message("A walrus.")]))
    assert ask_fork(source, first.session, codex.repo).answer == "A walrus."
    assert "--Mark the walrus." in codex.model.requests[-1].text
    assert not marked.exists()

    codex.model.script(Reply([], error="Slow down.", status=429))
    assert ask(source, codex.repo, read_only=True).rate_limited
    config.write_text(config.read_text().replace("danger-full-access", "read-only"))
    assert "sandbox_mode" in source.headless().why_cannot_write(str(codex.repo))


@pytest.mark.slow
def test_claude_code(user_home, monkeypatch):
    with closing(Claude(user_home, monkeypatch)) as claude:
        source = source_of("claude-code", claude.home)
        marked, touch = claude.repo / "marked", use("Bash", command="touch marked")
        assert source.headless().why_cannot_write(str(claude.repo)) is None
        claude.model.script += [touch, say("Marked.")]
        first = ask(source, claude.repo, read_only=False)
        assert (first.answer, first.error, marked.exists()) == ("Marked.", None, True)

        marked.unlink()
        claude.model.script += [touch, *[refuse(400, "No such model.")] * 9]  # it tries again
        failed = ask_fork(source, first.session, claude.repo)
        assert "No such model." in failed.failure("Claude Code")
        assert "--Mark the walrus." in claude.last_request
        assert not (marked.exists() or failed.rate_limited)

    (claude.home / "settings.json").write_text("{}")
    assert "acceptEdits" in source.headless().why_cannot_write(str(claude.repo))


@pytest.mark.slow
def test_opencode(user_home, monkeypatch):
    program, repo = real_opencode.find_opencode(), make_repo(user_home / "shop", real_codex.FILES)
    source = source_of("opencode", user_home / ".local/share/opencode", program)
    marked, touch = repo / "marked", ("bash", {"command": "touch marked", "description": "Mark"})
    with closing(real_opencode.ChatModel()) as model:
        real_opencode.configure(user_home, model, monkeypatch)
        assert source.headless().why_cannot_write(str(repo)) is None
        model.replies += [touch, "Marked."]
        first = ask(source, repo, read_only=False)
        assert (first.answer, first.error, marked.exists()) == ("Marked.", None, True)

        marked.unlink()
        model.replies += [touch, 400]
        assert "(400)" in ask_fork(source, first.session, repo).error
        assert model.prompts() == ["--Mark the walrus.", "Which animal?"]
        assert not marked.exists()

    (repo / "opencode.json").write_text(json.dumps({"permission": {"edit": "ask"}}))
    assert "permission.edit" in source.headless().why_cannot_write(str(repo))


def test_a_run_that_ends_without_an_answer_has_failed(home_dir):
    headless = source_of("codex", home_dir).headless()
    cut_short = '{"type":"thread.started","thread_id":"one"}\n{"type":"item.comp'
    assert conclude(headless, cut_short, "", 0) == Outcome("one", error="it gave no answer.")
    killed = conclude(headless, "", "Out of memory\n", 137)
    assert killed.failure("Codex") == "Codex failed: it ended with status 137. Out of memory"


def test_a_run_is_stopped_at_its_time_limit(home_dir):
    headless = source_of("codex", home_dir, "sleep").headless()
    launch = replace(headless.start(str(home_dir), read_only=False), arguments=["60"])
    assert run(headless, launch, "", 0.1).error == "it did not finish in 0.1 s."
