"""A used set-up of two real agents and a repository, carried to another user's folder."""

import shutil
import subprocess
from contextlib import closing

import pytest

from codex_browser.catalogue.library import Library
from codex_browser.changes.remarks import Position, Remarks, checkout_of, new_remark
from codex_browser.changes.review import review
from tests.support.mock_anthropic import say, use
from tests.support.moving import DATA, become, carry
from tests.support.real_claude import TIMEOUT, Claude
from tests.support.real_codex import Codex, add_file


def remarks_on(repo):
    reviewed = review(Library([]), str(repo))
    return reviewed, Remarks(checkout_of(reviewed.repository))


@pytest.mark.slow
def test_everything_is_there_on_a_new_machine(cli, user_home, home_dir, tmp_path, monkeypatch):
    with closing(Claude(user_home, monkeypatch)) as claude:
        repo = claude.repo
        with closing(Codex(home_dir, repo)) as codex:
            thread = codex.start()
            thread.turn("Set the heron rate.", add_file("rate.py", "RATE = 21\n"))
            thread.close()
        write = use("Write", file_path=str(repo / "vat.py"), content="VAT = 19\n")
        tagged = claude.turn(None, "Add the walrus tax.", write)
        plain = claude.turn(None, "Remember the otter.")
        trashed = claude.turn(None, "Never mind.")
        cli("setup", "keep", "--yes")
        cli("--codex", codex.binary, "pin", thread.id, tagged)
        cli("tag", tagged, "acme")
        cli("tag", thread.id, "acme")
        cli("delete", trashed, "--yes")
        cli("handoff", "decision", tagged, "Round once.")
        cli("handoff", tagged)
        reviewed, remarks = remarks_on(repo)
        remarks.save(new_remark(reviewed, Position(0), "Name the year."))
        costs = cli("stats", "--by", "tag", "--json").json

        new = tmp_path / "someone"
        carry(user_home, new, ".codex", ".claude", "projects", DATA)
        shutil.copy(user_home / ".claude.json", new)
        for name in (".codex", ".claude", "projects", ".local", ".cache"):
            shutil.rmtree(user_home / name)
        shutil.rmtree(new / ".claude" / "projects")  # as Claude Code's sweep does
        become(monkeypatch, new)
        repo = new / "projects" / "shop"
        cli("moved", user_home, new)

        listed = {s["id"]: s for s in cli("list", "--json").json}
        marks = {key: (s["pinned"], s["tags"], s["kept"]) for key, s in listed.items()}
        assert marks == {
            thread.id: (True, ["acme"], False),
            tagged: (True, ["acme"], True),
            plain: (False, [], True),
        }
        assert {session["cwd"] for session in listed.values()} == {str(repo)}
        assert cli("stats", "--by", "tag", "--json").json == costs
        for word, session in (("heron", thread.id), ("walrus", tagged), ("otter", plain)):
            assert [found["id"] for found in cli("search", word, "--json").json] == [session]
        for path, session in (("rate.py", thread.id), ("vat.py", tagged)):
            changes = cli("changes", session, "--json").json
            assert changes["repository"] == str(repo)
            assert [file["path"] for file in changes["net"]] == [path]
            assert session in cli("why", f"{path}:1", "--json", cwd=repo).stdout
        files = cli("review", "--json", cwd=repo).json["files"]
        assert [file["hunks"][0]["by"][0]["session"] for file in files] == [thread.id, tagged]
        assert [remark.text for remark in remarks_on(repo)[1].read()] == ["Name the year."]
        assert "Round once." in cli("handoff", "start", tagged, "--no-launch").stdout
        assert cli("restore", trashed, "--json").json["failed"] == []

        launch = cli("resume", tagged, "--no-launch", "--json", "--", "-p", "Go on.").json
        claude.model.script.append(say("Going on."))
        subprocess.run(
            launch["command"], shell=True, stdin=subprocess.DEVNULL, check=True, timeout=TIMEOUT
        )
        assert launch["cwd"] == str(repo)
        assert "walrus" in claude.last_request and "Go on." in claude.last_request

    assert f"-C {repo}" in cli("resume", thread.id, "--no-launch", "--json").json["command"]
    with closing(Codex(new / ".codex", repo)) as codex:
        resumed = codex.resume(thread.id, cwd=str(repo))
        resumed.turn("Go on.")
        resumed.close()
    for session in (tagged, thread.id):
        shown = cli("show", session, "--json").json
        assert (shown["turn_count"], shown["kept"], shown["cwd"]) == (2, False, str(repo))
