"""Search over Codex's own files: recorded, generated and the demo's."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from codex_browser.demo.sample_history import build_demo
from tests.bench.make_home import make_home
from tests.support.library import found, indexed
from tests.support.rollouts import Rollout


@pytest.mark.slow
def test_questions_about_the_demo_bring_up_their_session(tmp_path):
    questions = json.loads(Path(__file__).with_name("demo_questions.json").read_bytes())
    searcher = indexed(build_demo(tmp_path / "demo")).searcher
    ranks = {}
    for question, title in questions["questions"].items():
        titles = [each.session.title[: len(title)] for each in searcher.recall(question)]
        ranks[question] = titles.index(title) + 1 if title in titles else None
    missed = {question: rank for question, rank in ranks.items() if rank != 1}
    assert len(missed) <= 2, missed
    assert set(missed.values()) <= {2, 3}, missed


def test_on_takes_any_turn_and_not_the_days_between(home_dir):
    start = datetime(2026, 3, 2, 12).astimezone(UTC)
    rollout = Rollout(home_dir, start=start).turn("first")
    rollout.now += timedelta(days=4)
    rollout.turn("second")
    browser = indexed()
    days = [day for day in range(1, 8) if found(browser, f"on:2026-03-0{day}")]
    assert days == [2, 6]


def test_a_phrase_is_found_however_its_record_spells_it(home_dir):
    outputs = {
        "quoted": 'said "no\tway"', "coloured": 'said "\x1b[31mno\x1b[0m way"',
        "accented": 'SAÍD "no way"', "apart": 'no, said "way"',
    }  # fmt: skip
    for title, output in outputs.items():
        Rollout(home_dir).turn(title, commands=[("x", output, 0)])
    assert set(found(indexed(), '"no way"')) == {"quoted", "coloured", "accented"}


def test_size_is_that_on_disk(home_dir):
    Rollout(home_dir).turn("big", commands=[("x", "y " * 600_000, 0)])
    Rollout(home_dir).turn("small")
    browser = indexed()
    assert (found(browser, "size:>1mb"), found(browser, "size:<=1mb")) == (["big"], ["small"])


def test_a_file_filter_points_at_the_change_under_the_name_asked_for(recording, cli):
    home = recording("0.177.3").home
    for name in ("util.py", "money.py"):
        (hit,) = cli("search", f"file:{name} branch:coding", "--json", home=home).json[0]["hits"]
        assert (hit["turn"], hit["snippet"]) == (2, f"{name} · Tidy up, switch to EUR and commit.")


@pytest.mark.parametrize("version", ["0.98.0", "0.147.0", "0.177.3"])
def test_what_a_fork_inherited_is_found_in_its_source_only(recording, version):
    recorded = recording(version)
    prompt = recorded.truth("fork-parent")["turns"][0]["prompt"]
    ids = {
        session.id for session in indexed(recorded.home).searcher.search(f'"{prompt}"').results()
    }
    assert recorded.id("fork-parent") in ids
    assert not ids & {recorded.id(f"fork-{kind}") for kind in ("whole", "nested", "untouched")}


def test_a_copy_is_found_once_its_source_is_gone(recording):
    recorded = recording("0.98.0")
    prompt = recorded.truth("fork-parent")["turns"][0]["prompt"]
    recorded.files("fork-parent")[0].unlink()
    results = indexed(recorded.home).searcher.search(f'"{prompt}"').results()
    assert recorded.id("fork-whole") in {session.id for session in results}


def test_archived_compressed_undone_and_subagent_turns_are_found_where_they_are(recording, cli):
    recorded = recording("0.177.3")
    for label, turns in [
        ("archived", "turns"), ("compressed", "turns"),
        ("undo", "removed_turns"), ("undo", "turns"),
        ("fork-of-compressed", "turns"), ("subagents-legacy-fix", "turns"),
    ]:  # fmt: skip
        turn = recorded.truth(label)[turns][-1]
        said = turn["prompt"] or turn["final"]
        results = cli("search", "--json", f'"{said}"', home=recorded.home).json
        (result,) = (each for each in results if each["id"] == recorded.id(label))
        shown = cli("show", result["id"], "--json", home=recorded.home).json["turns"]
        hit = shown[result["hits"][0]["turn"] - 1]
        assert said in (hit["prompt"], hit["answer"])


def test_every_needle_of_a_generated_home_ranks_first(tmp_path):
    make_home(tmp_path / "home", sessions=12, seed=2)
    needles = json.loads((tmp_path / "home/needles.json").read_bytes())
    browser = indexed(tmp_path / "home")
    best = {
        query: next(browser.searcher.search(query).results()).id for query in needles["queries"]
    }
    assert best == needles["queries"]
    assert [found(browser, word) for word in needles["absent"]] == [[]]
