"""Renaming, pinning, archiving, deleting and restoring, with the real Codex as the judge."""

import shutil
from pathlib import Path

import pytest

from tests.support.real_codex import run
from tests.support.rollouts import compress, rollout_bytes


def read(codex, session):
    return codex.call("thread/read", threadId=session)["thread"]


def test_codex_sees_a_name_a_pin_and_an_archive(manage, codex, finished, agreed):
    first, second = finished("First."), finished("Second.")
    manage("rename", first, "--", "-naïve [name]")
    manage("pin", first)
    assert (read(codex, first)["name"], read(codex, first)["section"]["name"]) == (
        "-naïve [name]",
        "Pinned",
    )
    manage("archive", first)
    assert agreed() == ({second}, {first})
    manage("rename", first, "Renamed while archived")
    assert agreed() == ({second}, {first})
    manage("unarchive", "Renamed while archived")
    manage("unpin", first)
    assert agreed() == ({first, second}, set())
    assert read(codex, first)["section"] is None
    assert not manage("show", first, "--json").json["pinned"]


@pytest.mark.parametrize(
    "kind", ["plain", "legacy", "archived", "reverted", "subagents", "compressed"]
)
def test_delete_then_restore_gives_the_same_bytes_and_codex_resumes_them(
    manage, codex, finished, agreed, kind
):
    other = finished("A bystander.")
    thread = codex.start(historyMode="legacy" if kind == "legacy" else "paginated")
    thread.turn("Remember the walrus.")
    thread.rename("Arctic")
    if kind == "reverted":
        thread.turn("Remember the penguin.")
        thread.revert()
        thread.turn("Remember the narwhal.")
    children = {thread.spawn_subagent()} if kind == "subagents" else set()
    path = thread.path
    thread.close()
    codex.call("thread/goal/set", threadId=thread.id, objective="Ship", status="paused")
    manage("pin", thread.id)
    if kind == "archived":
        manage("archive", thread.id)
    if kind == "compressed":
        compress(path)
    files, lists, requests = rollout_bytes(codex.home), agreed(), len(codex.model.requests)

    deleted = manage("delete", thread.id, "--yes", "--json").json
    assert {session["id"] for session in deleted["sessions"]} == {thread.id, *children}
    assert agreed() == ({other}, set())
    assert len(rollout_bytes(codex.home)) == 1
    (entry,) = manage("trash", "--json").json
    assert (entry["id"], entry["subagents"]) == (thread.id, list(children))

    manage("restore", "Arctic")
    assert (rollout_bytes(codex.home), agreed()) == (files, lists)
    assert manage("trash", "--json").json == []
    assert len(codex.model.requests) == requests
    if kind == "archived":
        manage("unarchive", thread.id)
    restored = read(codex, thread.id)
    assert (restored["name"], restored["section"]["name"]) == ("Arctic", "Pinned")
    goal = codex.call("thread/goal/get", threadId=thread.id)["goal"]
    assert (goal["objective"], goal["status"]) == ("Ship", "paused")
    assert all(read(codex, child)["parentThreadId"] == thread.id for child in children)

    codex.resume(thread.id).turn("What do you remember?")
    told = codex.model.requests[-1].text
    assert "walrus" in told and "penguin" not in told
    assert ("narwhal" in told) == (kind == "reverted")


@pytest.mark.parametrize("archived", [False, True])
def test_a_restore_gives_back_project_attachments_and_queue_once(
    manage, codex, finished, tmp_path, archived
):
    session, server = finished("Hello."), codex.server()
    project = server.call("project/create", idempotencyKey="k", name="Shop", roots=[])["project"]
    server.call("thread/metadata/update", threadId=session, projectId=project["id"])
    attachment = {"attachmentType": "pull_request", "identityKey": "7", "payload": {"draft": True}}
    server.call("thread/attachment/add", threadId=session, **attachment)
    for text in ("Then test it.", "Then ship it."):
        message = [{"type": "text", "text": text}]
        server.call("thread/queue/add", threadId=session, clientUserMessageId="c", input=message)
    server.close()
    if archived:
        manage("archive", session)
    requests = len(codex.model.requests)

    manage("delete", session, "--yes")
    entry = manage("trash", "--json").json[0]["path"]
    shutil.copytree(entry, tmp_path / "entry")
    manage("restore", session)
    shutil.copytree(tmp_path / "entry", entry)  # as if it was killed just before its last step
    manage("restore", session)

    assert set(codex.listed(archived=archived)) == {session}
    if archived:
        manage("unarchive", session)
    assert read(codex, session)["projectId"] == project["id"]
    (restored,) = codex.call("thread/attachment/list", threadId=session)["data"]
    assert attachment.items() <= restored.items()
    queue = codex.call("thread/queue/list", threadId=session)["data"]
    assert [each["input"][0]["text"] for each in queue] == ["Then test it.", "Then ship it."]
    assert len(codex.model.requests) == requests


@pytest.mark.parametrize("verb", ["archive", "delete"])
def test_a_live_session_is_refused_and_the_others_go_on(manage, codex, finished, agreed, verb):
    idle, live = finished("Idle."), codex.start()
    live.turn("Still open.")
    done = manage(verb, live.id, idle, "--yes", "--json", check=False)
    assert done.returncode == 1
    assert done.json["failed"] == [
        {"id": live.id, "reason": "Codex has it open. Quit that Codex first."}
    ]
    assert agreed()[0] == {live.id}
    live.turn("Undisturbed.")


def test_a_needed_base_is_refused_unless_its_forks_go_too(manage, codex, agreed):
    source = codex.start()
    source.turn("The source says walrus.")
    fork = source.fork()
    fork.turn("The fork.")
    source.close()
    fork.close()
    files = rollout_bytes(codex.home)

    refused = manage("delete", source.id, "--yes", check=False)
    assert refused.returncode == 1
    assert "--with-forks" in refused.stderr and fork.id[-8:] in refused.stderr
    assert (rollout_bytes(codex.home), manage("trash", "--json").json) == (files, [])

    manage("delete", source.id, "--with-forks", "--yes")
    assert agreed() == (set(), set())
    needed = manage("delete", source.id, "--forever", "--yes", check=False)
    assert "A fork in the trash needs its history" in needed.stderr
    manage("restore", fork.id)  # which brings its source along
    assert (rollout_bytes(codex.home), agreed()[0]) == (files, {source.id, fork.id})
    codex.resume(fork.id).turn("Go on.")
    assert "walrus" in codex.model.requests[-1].text


def test_subagents_are_archived_and_brought_back_with_their_parent(manage, codex, agreed):
    thread = codex.start()
    child = thread.spawn_subagent()
    thread.close()
    manage("archive", thread.id)
    assert agreed() == (set(), {thread.id, child})
    manage("unarchive", thread.id)
    assert agreed() == ({thread.id, child}, set())


def test_a_query_needs_yes_and_a_dry_run_changes_nothing(manage, finished, agreed):
    kept, *going = finished("Keep me."), finished("Nightly job one."), finished("Nightly job two.")
    asked = manage("delete", "--query", "nightly", check=False)
    assert (asked.returncode, "Move 2 sessions" in asked.stderr) == (2, True)
    tried = manage("delete", "--query", "nightly", "--dry-run", "--json").json
    assert {session["id"] for session in tried["sessions"]} == set(going)
    guessed = manage("delete", "--query", "nightley", "--yes", check=False)
    assert "Nothing was changed" in guessed.stderr
    assert agreed()[0] == {kept, *going}
    manage("delete", "--query", "nightly", "--yes")
    assert agreed()[0] == {kept}


@pytest.mark.parametrize("route", ["at once", "by emptying the trash"])
def test_after_forever_no_file_of_ours_has_its_words(manage, codex, finished, user_home, route):
    manage("hooks", "install")
    codex.trust_hooks()
    finished("A bystander says albatross.")
    thread = codex.start()
    thread.turn("About zyxquorble.", run("echo zyxquorble"), answer="Zyxquorble it is.")
    thread.rename("The zyxquorble session")
    thread.close()
    manage("handoff", thread.id)

    def ours_with(word):
        files = (p for p in user_home.rglob("*") if p.is_file() and "codex-browser" in p.parts)
        return [path for path in files if word in path.read_bytes().lower()]

    assert len(ours_with(b"zyxquorble")) >= 3
    assert thread.id in codex.git("for-each-ref")
    if route == "at once":
        done = manage("delete", thread.id, "--forever", "--yes")
    else:
        manage("delete", thread.id, "--yes")
        done = manage("trash", "--empty", "--yes")
    assert ours_with(b"zyxquorble") == []
    assert "Codex itself may still keep text" in done.stderr
    assert thread.id not in codex.git("for-each-ref")
    assert "refs/codex-browser" in codex.git("for-each-ref")
    assert len(manage("search", "albatross", "--json").json) == 1


def test_without_codex_nothing_moves_and_the_need_is_named(cli, codex, finished):
    session = finished("Hello.")
    files = rollout_bytes(codex.home)
    for verb in ("archive", "delete"):
        done = cli(verb, session, "--yes", check=False)
        assert (done.returncode, "Codex was not found" in done.stderr) == (1, True)
    assert (rollout_bytes(codex.home), cli("trash", "--json").json) == (files, [])


def test_the_doctor_reports_the_set_up_and_explains_absences(manage, codex, finished):
    archived, trashed, lost = finished("One."), finished("Two."), finished("Three.")
    manage("archive", archived)
    manage("delete", trashed, "--yes")
    Path(read(codex, lost)["path"]).unlink()
    report = manage("doctor", "--json").json
    assert (report["codex"]["version"], report["problems"]) == ("0.169.0", [])
    assert all(report["codex"]["supports"].values())
    assert (report["sessions"], report["trash"]["sessions"]) == (1, 1)
    for session, why in ((archived, "archived"), (trashed, "in the trash"), (lost, "is gone")):
        assert why in manage("doctor", session).stdout
