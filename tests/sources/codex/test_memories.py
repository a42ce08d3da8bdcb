"""Memory states on a home that Codex's own pipeline wrote."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.git import contents

NOW = "2026-12-25T15:15:00Z"
STATES = {
    "bb93": "remembered", "1dd6": "remembered", "79bb": "non_interactive", "d58e": "nothing_kept",
    "d408": "failed", "35e3": "polluted", "a71f": "disabled", "2045": "too_old",
    "0c5b": "too_recent", "2396": "archived", "28e7": "non_interactive", "e117": "too_recent",
    "0c9c": "too_recent",
}  # fmt: skip


@pytest.fixture
def home(recording):
    return recording("memories-home").home


@pytest.fixture
def verdicts(cli, home):
    def ask(now=NOW):
        found = cli("memories", "--now", now, "--json", home=home).json["sessions"]
        return {session["id"][-4:]: session for session in found}

    return ask


def test_all_thirteen_sessions_have_their_state_and_nothing_is_written(verdicts, home):
    before, found = contents(home), verdicts()
    assert {end: verdict["state"] for end, verdict in found.items()} == STATES
    assert (found["bb93"]["uses"], found["1dd6"]["uses"]) == (1, 0)
    assert "2 attempts left" in found["d408"]["reason"]
    assert found["0c5b"]["eligible_at"].startswith("2026-12-25T16:1")
    assert (home / "memories" / found["bb93"]["summary_file"]).exists()
    assert contents(home) == before


def test_a_day_later_the_newest_are_due_and_the_rest_queued(verdicts):
    found = verdicts("2026-12-26T15:15:00Z")
    assert [found[end]["state"] for end in ("0c9c", "e117", "0c5b")] == ["due", "due", "queued"]


def test_settings_take_effect_within_their_range_and_show_beside_defaults(verdicts, home, cli):
    config = "[features]\nmemories = true\n[memories]\nmax_rollout_age_days = 400\n"
    (home / "config.toml").write_text(config)
    settings = cli("memories", "--json", home=home).json["settings"]
    assert settings["max_rollout_age_days"] == {"value": 90, "default": 10}
    assert verdicts()["2045"]["state"] == "due"
    (home / "config.toml").write_text("")
    assert verdicts()["2045"]["state"] == "feature_off"


@pytest.mark.parametrize("trouble", ["missing", "corrupt", "changed"])
def test_without_the_database_the_files_still_tell(verdicts, home, trouble):
    database = home / "memories_1.sqlite"
    database.unlink()
    if trouble == "corrupt":
        database.write_bytes(b"not a database" * 100)
    elif trouble == "changed":
        with closing(sqlite3.connect(database)) as connection:
            connection.execute("CREATE TABLE stage1_outputs (something_else)")
    found = verdicts()
    assert (found["bb93"]["state"], found["bb93"]["uses"]) == ("remembered", None)
    assert found["2396"]["state"] == "archived"


def test_files_are_listed_without_codexs_internals_and_searched(home, cli):
    files = cli("memories", "--json", home=home).json["files"]
    assert {file["kind"] for file in files} == {
        "summary", "memory", "raw", "rollout summary", "skill", "note",
    }  # fmt: skip
    assert not any("instructions.md" in file["name"] for file in files)
    hits = cli("memories", "search", "ROUNDING", "--json", home=home).json
    assert any((hit["session"] or "").endswith("bb93") for hit in hits)
    shown = cli("memories", "show", "MEMORY.md", home=home).stdout
    assert shown == (home / "memories/MEMORY.md").read_text()


def test_a_note_is_named_as_codex_names_them_and_overwrites_nothing(home, cli):
    before = contents(home)
    paths = [
        Path(cli("memories", "note", "Prefer ../pnpm, всегда!", home=home).stdout.strip())
        for _ in range(3)
    ]
    assert len(set(paths)) == 3
    for path in paths:
        assert path.parent == home / "memories/extensions/ad_hoc/notes"
        assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-[a-z0-9-]{1,80}\.md", path.name)
        assert path.read_text() == "Prefer ../pnpm, всегда!\n"
    assert before.items() <= contents(home).items()


def test_the_memory_mode_is_switched_through_codex(codex, cli):
    thread = codex.start()
    thread.turn("Hello.")
    thread.close()
    for mode, state in (("disabled", "disabled"), ("enabled", "feature_off")):
        cli("--codex", codex.binary, "memories", "mode", thread.id, mode)
        assert cli("memories", thread.id, "--json").json["sessions"][0]["state"] == state
