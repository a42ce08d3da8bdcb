"""Several homes at once, and which of them a command covers."""

import shutil
import threading
from pathlib import Path

import pytest

from codex_browser.cli.main import main
from codex_browser.service import browser as browser_module
from codex_browser.sources import registry
from codex_browser.sources.codex.source import CodexSource
from codex_browser.sources.protocol import Driver
from tests.support.cli import run_here
from tests.support.memory_source import AGENT, MemorySource, chat
from tests.support.rollouts import Rollout


def titles(*words):
    return sorted(each["title"] for each in run_here(*words, "--json").json)


@pytest.fixture
def second(tmp_path, home_dir):
    """A Codex home beside the usual one. Each has a session."""
    Rollout(home_dir).turn("usual heron")
    Rollout(tmp_path / "second").turn("second heron")
    return tmp_path / "second"


@pytest.fixture
def settings(user_home):
    path = user_home / ".config/codex-browser/config.toml"
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def parrot(tmp_path, monkeypatch):
    """An agent that is one line in the registry, and nothing more."""
    folder = tmp_path / "parrot"
    folder.mkdir()
    driver = Driver(
        AGENT, lambda: [str(folder)], lambda path: path == str(folder), lambda _: source
    )
    source = MemorySource(registry.make_home(driver, str(folder)))
    source.put("polly-1", chat("Where is the cracker?", "Under the heron."))
    monkeypatch.setattr(registry, "DRIVERS", [*registry.DRIVERS, driver])
    return source


def test_a_new_agent_is_listed_searched_shown_and_exported(parrot):
    (listed,) = run_here("list", "--agent", "all", "--json").json
    assert (listed["id"], listed["agent"], listed["home"]) == (
        "polly-1",
        "parrot",
        parrot.home.path,
    )
    (result,) = run_here("search", "agent:parrot heron", "--json").json
    assert result["hits"] == [{"turn": 1, "kind": "answer", "snippet": "Under the heron."}]
    assert run_here("show", "polly-1", "--json").json["turns"][0]["answer"] == "Under the heron."
    assert "**Parrot**\n\nUnder the heron." in run_here("export", "polly-1").stdout
    assert "Under the heron." in run_here("export", "polly-1", "--format", "html").stdout


def test_what_an_agent_cannot_do_is_said(parrot, capsys):
    assert main(["resume", "polly-1"]) == 1
    assert "cannot open sessions for Parrot" in capsys.readouterr().err


def test_reading_covers_every_home_unless_it_is_narrowed(parrot, second, settings):
    settings.write_text(f'homes = ["{second}"]')
    everything = ["Where is the cracker?", "second heron", "usual heron"]
    assert titles("list") == titles("search", "heron") == titles("recall", "heron") == everything
    assert run_here("index", "--json").json["sessions"] == 3
    assert len(run_here("usage", "--json").json["by_session"]) == 3
    assert titles("list", "--agent", "codex") == ["second heron", "usual heron"]
    assert titles("search", "-agent:codex") == ["Where is the cracker?"]
    assert titles("search", f"home:{second}") == ["second heron"]
    assert titles("recall", "heron", "--home", second) == ["second heron"]
    settings.write_text(f'homes = ["{second}"]\nagents = "parrot"')
    assert titles("list") == ["Where is the cracker?"]


def test_the_trash_covers_every_home(second, settings):
    settings.write_text(f'homes = ["{second}"]')
    (session,) = run_here("list", "--home", second, "--json").json
    run_here("delete", session["id"], "--yes")
    assert titles("trash") == ["second heron"]
    run_here("trash", "--empty", "--yes")
    assert titles("trash", "--home", second) == []


def test_a_change_by_query_keeps_to_the_codex_home_and_says_so(second, settings):
    def would_delete(query, *options):
        done = run_here("delete", "--query", query, "--dry-run", "--json", *options)
        chosen = sorted(each["title"] for each in done.json["sessions"])
        return chosen, f"Left out: Codex in {second}." in done.stderr

    both = ["second heron", "usual heron"]
    settings.write_text(f'homes = ["{second}"]')
    assert would_delete("heron") == (["usual heron"], True)
    assert would_delete('heron OR "the agent:x"') == (["usual heron"], True)
    assert would_delete("heron agent:codex") == (both, False)
    assert would_delete("heron", "--agent", "all") == (both, False)
    assert would_delete("heron", "--add-home", second) == (both, False)
    settings.write_text(f'homes = ["{second}"]\nagents = "all"')
    assert would_delete("heron") == (both, False)


def test_an_id_works_in_any_home(second, settings):
    settings.write_text(f'homes = ["{second}"]')
    (session,) = run_here("list", "--home", second, "--json").json
    assert run_here("show", session["id"], "--json").json["home"] == str(second)


def test_two_recorded_homes_work_together(recording):
    old, new = recording("0.98.0"), recording("0.177.3")
    apart = [run_here("search", "cart", "--home", each.home, "--json").json for each in (old, new)]
    both = run_here("search", "cart", "--home", old.home, "--add-home", new.home, "--json").json
    assert all(apart)
    assert {(s["id"], s["home"]) for s in both} == {
        (s["id"], s["home"]) for s in apart[0] + apart[1]
    }


def test_a_session_in_two_homes_shows_once_as_its_fullest_copy(home_dir, tmp_path):
    synced, rollout = tmp_path / "synced", Rollout(home_dir).turn("heron")
    shutil.copytree(home_dir, synced)
    original, rollout.path = rollout.path, synced / rollout.path.relative_to(home_dir)
    rollout.turn("ibis")
    (shown,) = run_here("list", "--add-home", synced, "--json").json
    assert (shown["turn_count"], shown["home"]) == (2, str(synced))
    assert shown["elsewhere"] == [str(home_dir)]
    assert f"[also in {home_dir}]" in run_here("list", "--add-home", synced).stdout
    assert titles("search", "ibis", "--add-home", synced) == ["heron"]
    run_here("delete", rollout.id, "--add-home", synced, "--yes")
    assert (rollout.path.exists(), original.exists()) == (False, True)


def test_a_lesser_copy_is_reached_only_by_opening_its_home_alone(home_dir, tmp_path):
    synced, rollout = tmp_path / "synced", Rollout(home_dir).turn("heron")
    shutil.copytree(home_dir, synced)
    rollout.turn("ibis")
    run_here("delete", "--query", f"home:{synced} heron", "--add-home", synced, "--yes")
    assert rollout.path.exists() and list(synced.rglob("*.jsonl"))
    run_here("delete", rollout.id, "--home", synced, "--yes")
    assert rollout.path.exists() and not list(synced.rglob("*.jsonl"))


def test_a_missing_or_foreign_home_is_reported_and_the_rest_is_listed(second, tmp_path):
    added = ["--add-home", tmp_path / "unmounted", "--add-home", tmp_path, "--add-home", second]
    done = run_here("list", *added, "--json")
    assert len(done.json) == 2
    assert "unmounted does not exist" in done.stderr and "not the home of any agent" in done.stderr


def test_a_slow_home_is_reported_and_holds_up_no_other(second, monkeypatch):
    answered, units = threading.Event(), CodexSource.units

    def hanging(source):
        if Path(source.home.path) == second:
            answered.wait(30)
        return units(source)

    monkeypatch.setattr(CodexSource, "units", hanging)
    monkeypatch.setattr(browser_module, "HOME_TIMEOUT_SECONDS", 1)
    done = run_here("list", "--add-home", second, "--json")
    answered.set()
    assert [each["title"] for each in done.json] == ["usual heron"]
    assert f"{second} is slow to answer" in done.stderr


def test_an_agent_that_there_is_not_is_refused(capsys):
    assert main(["list", "--agent", "emacs"]) == 2
    assert "There is no agent “emacs”" in capsys.readouterr().err
