"""Tags: giving them, finding by them, and what they cost."""

import pytest

from tests.support.claude_chats import Chat
from tests.support.rollouts import Rollout, new_id


@pytest.fixture
def chat(user_home):
    return Chat(user_home / ".claude", "Design the cart")


def session_of(home, prompt, tokens, **header):
    rollout = Rollout(home, **header)
    rollout.turn(prompt, tokens=tokens)
    return rollout.id


def ids(cli, query):
    return {session["id"] for session in cli("search", "--json", "--", query).json}


def test_tags_are_added_found_and_removed(cli, home_dir, chat):
    codex = session_of(home_dir, "Add VAT", 1000)
    (done,) = cli("tag", codex, "#Acme", "billing,q3", "--json").json["sessions"]
    assert done["tags"] == ["acme", "billing", "q3"]
    cli("tag", chat.id, "acme-eu")
    assert ids(cli, "tag:ACME") == {codex}
    assert ids(cli, "-tag:acme") == {chat.id}
    assert ids(cli, "tag:q3 tag:acme-eu") == set()
    assert ids(cli, "tag:q3 OR tag:acme-eu") == {codex, chat.id}
    assert cli("tag", codex, "q3", "--remove").stdout.startswith("Untagged")
    assert cli("show", codex, "--json").json["tags"] == ["acme", "billing"]


def test_only_a_whole_tag_chooses_what_is_changed(cli, home_dir):
    session = session_of(home_dir, "Add VAT", 1000)
    cli("tag", "--query", "vat", "billing", "--yes")
    assert (
        cli("tag", "-q", "tag:bill", "x", "--yes", "--json", check=False).stdout.count(session) == 0
    )
    assert cli("show", session, "--json").json["tags"] == ["billing"]


@pytest.mark.parametrize("words", [[], [","], ["#"], ["a\x1b[31m"], ["x" * 41], ['a"b'], ["a:b"]])
def test_what_is_no_tag_is_refused(cli, chat, words):
    assert cli("tag", chat.id, *words, check=False).returncode == 2
    assert cli("show", chat.id, "--json").json["tags"] == []


@pytest.mark.parametrize("name", ["हिन्दी", "ลูกค้า", "İstanbul"])
def test_a_tag_may_have_combining_marks(cli, chat, name):
    theirs = Chat(chat.home, "Tagged in the agent")
    theirs.note(type="tag", tag=name)
    cli("tag", chat.id, name)
    assert ids(cli, f"tag:{name}") == {chat.id, theirs.id}


def test_a_tagged_session_outlives_the_sweep(cli, chat):
    cli("tag", chat.id, "acme")
    chat.sweep()
    assert ids(cli, "tag:acme is:kept") == {chat.id}
    assert "Our copy stays" in cli("tag", chat.id, "acme", "--remove").stderr
    assert ids(cli, "is:kept") == {chat.id}


def test_claude_codes_own_tag_and_pull_request_show(cli, chat):
    address = "https://github.com/acme/shop/pull/42"
    chat.note(type="tag", tag="old")
    chat.note(type="tag", tag="Spring Release")
    chat.note(type="pr-link", prNumber=42, prUrl=address, prRepository="acme/shop")
    cli("tag", chat.id, "acme")
    shown = cli("show", chat.id, "--json").json
    assert (shown["tags"], shown["pull_request"]) == (["acme", "spring-release"], address)
    refused = cli("tag", chat.id, "spring-release", "--remove", check=False)
    assert refused.returncode == 1 and "Claude Code's own tag" in refused.stderr
    chat.note(type="tag", tag="")
    assert cli("show", chat.id, "--json").json["tags"] == ["acme"]


def test_a_tag_costs_what_its_sessions_and_their_subagents_do(cli, home_dir):
    both = session_of(home_dir, "Add VAT", 1000)
    spawn = {"subagent": {"thread_spawn": {"parent_thread_id": both, "depth": 1}}}
    session_of(home_dir, "Look around", 2000, id=new_id(), source=spawn)
    one = session_of(home_dir, "Fix the cart", 4000)
    session_of(home_dir, "Say hello", 8000)
    cli("tag", both, "acme", "vat")
    cli("tag", one, "acme")
    stats = cli("stats", "--by", "tag", "--json").json
    sessions = {row["label"]: row["sessions"] for row in stats["rows"]}
    assert (sessions, stats["total"]["sessions"]) == ({"acme": 3, "vat": 2, "(no tag)": 1}, 4)
    (vat,) = [row for row in stats["rows"] if row["label"] == "vat"]
    assert cli("stats", "tag:vat", "--json").json["total"]["cost"] == vat["cost"] > 0


def test_changes_are_reported_by_short_id_and_title(cli, chat):
    for command, *more in (("tag", "acme"), ("delete", "--yes"), ("restore",)):
        _, reported = cli(command, chat.id[-8:], *more).stdout.split(" ", 1)
        assert reported == f"{chat.id[-8:]}  Design the cart\n"
