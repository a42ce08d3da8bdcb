"""The words of a session that its agent removed leave the cache."""

import time
from pathlib import Path

import pytest

from codex_browser.catalogue import indexing, scrubbing
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.service import syncing
from codex_browser.sources.codex.reader import CodexReader
from codex_browser.sources.jsonl import zstd
from tests.sources.test_pi import Log as PiLog
from tests.support.claude_chats import Chat
from tests.support.cli import run_here
from tests.support.library import found, indexed
from tests.support.rollouts import Rollout

WORD = "zyxquorble"


def traces(home):
    return traces_in(Path(home.cache))


def traces_in(cache):
    """The files of the cache that have the word. A dictionary may split off its first letters."""
    names = []
    for path in filter(Path.is_file, cache.rglob("*")):
        data = path.read_bytes()
        if path.suffix == ".words":
            data = zstd.decompress(data)
        if WORD[3:].encode() in data:
            names.append(path.name)
    return names


@pytest.fixture
def doomed(home_dir):
    return Rollout(home_dir).turn(f"About {WORD}.", commands=[(f"echo {WORD}", WORD)])


@pytest.fixture
def bystander(home_dir):
    return Rollout(home_dir).turn("An albatross.")


@pytest.fixture
def browser(doomed, bystander):
    browser = indexed()
    assert traces(browser.home.home)
    return browser


@pytest.fixture
def started(monkeypatch):
    """Every index counts as large. These are the homes that a process would be started for."""
    homes = []
    monkeypatch.setattr(scrubbing, "QUICK_BYTES", 0)
    monkeypatch.setattr(syncing, "start_scrubber", homes.append)
    return homes


def test_the_next_command_clears_a_small_index_under_an_open_search(browser, doomed):
    assert found(browser, "albatross") == ["An albatross."]
    doomed.path.unlink()
    run_here("list")
    assert traces(browser.home.home) == []
    browser.library.refresh()
    assert found(browser, "batros") == ["An albatross."]


def test_turns_that_were_cut_off_go_too(bystander):
    before = bystander.path.read_bytes()
    bystander.turn(f"About {WORD}.")
    browser = indexed()
    bystander.path.write_bytes(before)
    browser.update()
    assert traces(browser.home.home) == []


@pytest.mark.parametrize("replacement", ["x" * len(WORD), "x", "x" * 30])
@pytest.mark.parametrize("agent", ["codex", "claude-code", "pi"])
def test_a_word_that_was_redacted_by_hand_goes_too(user_home, agent, replacement):
    log = start_log(user_home, agent)
    for prompt in ("Before. " * 9000, f"About {WORD}.", "After. " * 9000):
        log.turn(prompt)
    assert run_here("search", WORD, "--json").json
    log.path.write_text(log.path.read_text().replace(WORD, replacement))
    assert run_here("search", f'"{WORD}"', "--json").json == []
    assert traces_in(user_home / ".cache") == []


@pytest.mark.parametrize("agent", ["codex", "claude-code", "pi"])
def test_a_file_that_grew_or_was_touched_is_no_reason_to_scrub(user_home, agent, started):
    log = start_log(user_home, agent)
    run_here("list")
    log.turn("More.")
    run_here("list")
    log.path.touch()
    run_here("list")
    assert started == []


def start_log(user_home, agent):
    if agent == "claude-code":
        return Chat(user_home / ".claude", "Hello.")
    log = Rollout(user_home / ".codex") if agent == "codex" else PiLog(user_home)
    log.turn("Hello.")
    return log


def test_a_large_index_is_cleared_by_a_process_of_its_own(browser, doomed, monkeypatch):
    monkeypatch.setattr(scrubbing, "QUICK_BYTES", 0)
    monkeypatch.setattr(CodexReader, "scan", None)  # the command itself reads nothing
    doomed.path.unlink()
    run_here("list")
    home, deadline = browser.home.home, time.monotonic() + 120
    while scrubbing.bytes_to_scrub(home) is not None or scrubbing.is_scrubbing(home):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert traces(home) == []


def test_an_append_starts_nothing_and_index_finishes_the_work(browser, doomed, bystander, started):
    bystander.turn("A petrel.")
    run_here("list")
    assert started == []
    doomed.path.unlink()
    run_here("index")
    assert traces(browser.home.home) == []


def meanwhile(monkeypatch, browser, change):
    """Scrub, with a change that is indexed once the draft is first written."""
    catch_up, pending = scrubbing._Draft.catch_up, [change]

    def interrupted(draft):
        is_usable = catch_up(draft)
        if pending:
            pending.pop()()
            browser.update()
        return is_usable

    monkeypatch.setattr(scrubbing._Draft, "catch_up", interrupted)
    scrubbing.scrub(browser.home.source, TantivyIndex())


def test_what_is_indexed_during_a_scrub_stays(browser, doomed, bystander, started, monkeypatch):
    def write():
        bystander.turn("A petrel.")
        Rollout(bystander.home).turn("A skua.")

    doomed.path.unlink()
    browser.update()
    meanwhile(monkeypatch, browser, write)
    assert traces(browser.home.home) == []
    browser.library.refresh()
    assert (found(browser, "petrel"), found(browser, "skua")) == (["An albatross."], ["A skua."])


def test_what_is_removed_during_a_scrub_goes_too(browser, doomed, bystander, started, monkeypatch):
    bystander.path.unlink()
    browser.update()
    meanwhile(monkeypatch, browser, doomed.path.unlink)
    browser.update()
    assert traces(browser.home.home) == []


def test_a_word_goes_when_an_editor_replaces_the_file_with_a_longer_one(user_home):
    log = start_log(user_home, "pi")
    for prompt in ("Before. " * 9000, f"About {WORD}.", "After. " * 9000):
        log.turn(prompt)
    assert run_here("search", WORD, "--json").json
    log.turn("More.")
    edited = log.path.with_suffix(".new")
    edited.write_text(log.path.read_text().replace(WORD, "x" * len(WORD)))
    edited.replace(log.path)
    assert run_here("search", f'"{WORD}"', "--json").json == []


def test_a_passage_that_an_append_changes_is_no_reason_to_scrub(user_home, started, monkeypatch):
    log = Rollout(user_home / ".codex").turn("Hello.", answer=None)
    run_here("list")
    monkeypatch.setattr(indexing, "was_edited", lambda *_: True)
    log.answer("Done.")
    run_here("list")
    assert started == []
