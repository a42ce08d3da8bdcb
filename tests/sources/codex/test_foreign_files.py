"""What another program wrote is named, and never listed or changed as Codex's."""

import json

import pytest

from tests.support.cli import run_here
from tests.support.rollouts import Rollout

ID = "01a2c353-4ca9-7140-aaf4-f15169110a91"
FORMATS = {
    "typed": [{"type": "chat", "id": ID}, {"type": "said", "said": {"text": "Tea?"}}],
    "roles": [{"role": "user", "content": "Tea?"}, {"role": "assistant", "content": "Yes."}],
    "bare header": [{"id": ID, "timestamp": "2026-03-02T09:00:00Z"}, {"text": "Tea?"}],
    "envelope": [{"type": "start", "payload": {"id": ID}}],
}


def write(path, records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("name", ["sessions/shop/a.jsonl", "tmp/shop/chats/a.json", "chats.db"])
def test_the_folder_of_an_unknown_agent_is_refused(tmp_path, name):
    write(tmp_path / "other" / name, FORMATS["typed"])
    for words in (["list"], ["hooks", "install", "--yes"]):
        refused = run_here("--home", tmp_path / "other", *words, check=False)
        assert refused.returncode == 1
        assert "is not the home of any agent that is known" in refused.stderr
    assert "so it is left out" in run_here("--add-home", tmp_path / "other", "list").stderr
    assert len(list((tmp_path / "other").iterdir())) == 1


@pytest.mark.parametrize("records", FORMATS.values(), ids=FORMATS)
def test_a_foreign_file_in_a_codex_home_is_named_and_left_alone(home_dir, records):
    own = Rollout(home_dir).turn("Tea?")
    foreign = write(home_dir / "sessions" / "shop" / f"{ID}.jsonl", records)
    listed = run_here("list", "--all", "--json")
    assert [session["id"] for session in listed.json] == [own.id]
    assert f"{foreign}: not a Codex session" in listed.stderr
    assert run_here("delete", ID, "--yes", check=False).returncode == 1
    run_here("delete", "--forever", "--query", "size:>1b", "--yes")
    assert (own.path.exists(), foreign.exists()) == (False, True)


def test_an_unknown_format_under_a_rollouts_name_is_named(home_dir):
    name = f"rollout-2026-03-02T09-00-00-{ID}.jsonl"
    write(home_dir / "sessions" / name, FORMATS["typed"])
    listed = run_here("list", "--all", "--json")
    assert listed.json == []
    assert "not a Codex session" in listed.stderr


def test_a_home_whose_rollouts_were_all_renamed_is_still_codexs(tmp_path):
    rollout = Rollout(tmp_path / "backup").turn("Tea?")
    rollout.path.rename(rollout.path.with_name("tea.jsonl"))
    listed = run_here("--home", tmp_path / "backup", "list", "--json").json
    assert [session["id"] for session in listed] == [rollout.id]
