"""Homes that Codex keeps no database for, and the trash's stored format."""

import json
import os
import stat
from pathlib import Path

import pytest

from codex_browser.manage import operations
from tests.support.git import contents
from tests.support.library import indexed, unindexed
from tests.support.rollouts import Rollout, compress, rollout_bytes

SESSION = "019cadc5-8680-7000-8000-00000000abcd"
FILE = f"sessions/2026/03/02/rollout-2026-03-02T09-00-00-{SESSION}.jsonl"
FORMAT_1 = {
    "format": 1,
    "deleted_at": 1772442000.5,
    "sessions": [
        {
            "id": SESSION, "title": "Kept", "name": "Kept", "cwd": "/home/dev/projects/shop",
            "repo": "shop", "parent": None, "created_at": 1772442000.0, "updated_at": 1772442007.0,
            "archived": False, "resumable": True, "paginated": False, "bytes": 1500,
            "files": [FILE], "bases": [], "goal": None, "section": None, "memory_mode": None,
        }
    ],
}  # fmt: skip


@pytest.mark.parametrize("version", ["0.29.0", "0.98.0"])
def test_every_session_goes_and_comes_back_without_codex(recording, cli, version):
    home = recording(version).home
    before = contents(home)
    ids = [session["id"] for session in cli("list", "--all", "--json", home=home).json]
    active = [session["id"] for session in cli("list", "--json", home=home).json]
    cli("archive", *active, home=home)
    assert cli("list", "--json", home=home).json == []
    cli("unarchive", *active, home=home)
    assert contents(home) == before
    cli("delete", *ids, "--yes", home=home)
    assert rollout_bytes(home) == {}
    cli("restore", *ids, home=home)
    assert contents(home) == before


def trash_of_format_1(home_dir, manifest=FORMAT_1):
    rollout = Rollout(home_dir, SESSION).turn("Hello.").path
    entry, content = Path(unindexed().home.home.data, "trash", f"{SESSION}-1"), rollout.read_bytes()
    os.renames(rollout, entry / FILE)
    (entry / "manifest.json").write_text(json.dumps(manifest))
    home_dir.mkdir(exist_ok=True)
    return entry, content


def test_a_trash_of_format_1_is_restored(home_dir, cli):
    _, content = trash_of_format_1(home_dir)
    (listed,) = cli("trash", "--json").json
    assert (listed["title"], listed["deleted_at"]) == ("Kept", "2026-03-02T09:00:00.500Z")
    cli("restore", "abcd")
    assert rollout_bytes(home_dir) == {FILE: content}
    assert cli("show", SESSION, "--json").json["name"] == "Kept"


def test_an_entry_of_a_newer_format_is_named_and_survives_emptying(home_dir, cli):
    entry, content = trash_of_format_1(home_dir, FORMAT_1 | {"format": 2})
    assert "newer release" in cli("trash", "--empty", "--yes").stderr
    assert (entry / FILE).read_bytes() == content


def test_restoring_never_overwrites_another_file(home_dir, cli):
    entry, content = trash_of_format_1(home_dir)
    other = Rollout(home_dir, SESSION).turn("Something else.").path.read_bytes()
    done = cli("restore", SESSION, check=False)
    assert (done.returncode, "in the way" in done.stderr) == (1, True)
    assert ((home_dir / FILE).read_bytes(), (entry / FILE).read_bytes()) == (other, content)


@pytest.mark.parametrize("version", ["older", "same", "newer"])
def test_a_compressed_twin_stands_in_only_if_it_has_every_byte(home_dir, cli, version):
    entry, content = trash_of_format_1(home_dir)
    twin = {"older": content[:-50], "same": content, "newer": content + b"{}\n"}[version]
    (home_dir / FILE).parent.mkdir(parents=True, exist_ok=True)
    (home_dir / FILE).write_bytes(twin)
    compress(home_dir / FILE)
    done = cli("restore", SESSION, check=False)
    assert rollout_bytes(home_dir) == {FILE: twin}
    assert (done.returncode, entry.exists()) == ((1, True) if version == "older" else (0, False))


def test_a_link_into_the_trash_is_no_restored_file(home_dir, cli):
    entry, content = trash_of_format_1(home_dir)
    (home_dir / FILE).parent.mkdir(parents=True, exist_ok=True)
    (home_dir / FILE).symlink_to(entry / FILE)
    assert cli("restore", SESSION, check=False).returncode == 1
    assert (home_dir / FILE).read_bytes() == content


def test_a_trash_on_another_file_system_gets_a_copy(home_dir, monkeypatch):
    def refuse(*_):
        raise OSError(18, "Invalid cross-device link")

    path = Rollout(home_dir).turn("Hello.").path
    before = path.read_bytes(), path.stat().st_mtime
    monkeypatch.setattr(os, "link", refuse)
    browser = indexed()
    outcome = operations.carry_out(
        browser, operations.plan(browser, "delete", [*browser.sessions.values()])
    )
    assert not path.exists()
    assert outcome.undo(lambda *_: None).failed == []
    assert (path.read_bytes(), path.stat().st_mtime) == before


def test_our_folders_are_the_owners_alone(home_dir, user_home, cli):
    Rollout(home_dir).turn("Stays.")
    session = Rollout(home_dir).turn("Goes.").id
    cli("handoff", session)
    cli("delete", session, "--yes")
    ours = [p for p in user_home.rglob("*") if "codex-browser" in p.parts and p.suffix != ".jsonl"]
    assert len(ours) > 10
    assert [path for path in ours if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_disk_use_adds_up_and_each_share_has_its_query(recording, cli):
    home = recording("0.147.0").home
    usage = cli("usage", "--limit", 0, "--json", home=home).json
    total = sum(path.stat().st_size for path in home.glob("*sessions/**/rollout-*"))
    assert usage["bytes"] == total
    for grouping in ("repo", "month", "session"):
        assert sum(share["bytes"] for share in usage[f"by_{grouping}"]) == total
    month = usage["by_month"][0]
    assert (
        len(cli("search", "--limit", 0, month["query"], "--json", home=home).json)
        == month["sessions"]
    )


def test_a_new_manifest_has_every_field_of_format_1(home_dir, cli):
    cli("delete", Rollout(home_dir, SESSION).turn("Hello.").id, "--yes")
    (entry,) = cli("trash", "--json").json
    manifest = json.loads(Path(entry["path"], "manifest.json").read_text())
    assert (manifest["format"], manifest.keys()) == (1, FORMAT_1.keys())
    assert manifest["sessions"][0].keys() >= FORMAT_1["sessions"][0].keys()


def test_a_source_in_a_trash_of_format_1_comes_back_with_its_fork(home_dir, cli):
    _, content = trash_of_format_1(home_dir)
    base = {"thread_id": SESSION, "end_ordinal_exclusive": 1, "end_byte_offset": len(content)}
    fork = Rollout(home_dir, paginated=True, history_base=base).turn("Fork.").id
    cli("delete", fork, "--yes")
    assert [s["id"] for s in cli("restore", fork, "--json").json["sessions"]] == [SESSION, fork]
