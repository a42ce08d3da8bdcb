"""Tags, keeping everything and moved repositories, on the screen."""

import os
import re
import time
from contextlib import nullcontext

import pytest

from tests.support.claude_chats import Chat
from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


async def test_a_moved_repository_is_offered_and_named_once(home_dir, tmp_path, monkeypatch, cli):
    old = make_repo(tmp_path / "shop", {"api/app.py": ""})
    head = git(old, "rev-parse", "HEAD")
    other = Rollout(home_dir, cwd=old / "api", commit=head)
    other.turn("Look around")
    latest = Rollout(home_dir, cwd=old, commit=head, start=other.now)
    latest.turn("Raise the rate", patches={"rate.py": "RATE = 21\n"})
    new = old.rename(tmp_path / "store")
    monkeypatch.chdir(new)
    async with open_screen(size=(160, 45)) as screen:
        await screen.loaded()
        await screen.press("3")
        await screen.sees("Only recorded patches")
        await screen.press("L")
        await screen.sees("Where is the repository now?", "commits.")
        await screen.press("enter")
        await screen.sees("reconstructed", "2 sessions")
        await screen.loses("Only recorded patches")
    assert cli("resume", other.id, "--no-launch", "--json").json["cwd"] == str(new / "api")


async def test_the_expiry_notice_offers_to_keep_everything(user_home, cli):
    chat = Chat(user_home / ".claude", "Design the cart")
    long_ago = time.time() - 28 * 86_400
    os.utime(chat.path, (long_ago, long_ago))
    async with open_screen(size=(80, 24)) as screen:
        await screen.sees("1 expiring")
        await screen.press("K")
        await screen.sees("Or keep everything")
        await screen.press("o")
        await screen.sees("Every session is now kept")
        await screen.loses("1 expiring")
        chat.sweep()
        await screen.sees("kept shop")
        await screen.press("U")
        await screen.sees("Our copies  of every session", "1 only here")
    assert not (chat.home / "settings.json").exists()


async def test_tags_are_edited_for_one_session_or_the_marked(home_dir, cli):
    first = Rollout(home_dir).turn("Add VAT")
    second = Rollout(home_dir, start=first.now).turn("Fix the cart")
    cli("tag", first.id, "acme", "billing")
    async with open_screen(size=(80, 24)) as screen:
        await screen.sees("#acme #billing shop")
        await screen.press("l")
        await screen.sees("Tag this session", "In use: acme billing")
        await screen.press("a", "c")
        await screen.until(lambda: re.search("Tags +acme", screen.text))
        await screen.press("right", "enter")
        await screen.sees("#acme shop")
        await screen.press("*", "l")
        await screen.sees("Tag 2 sessions")
        await screen.press("ctrl+u", "q", "3", "enter")
        await screen.sees("#billing #q3 shop", "Tagged 2 sessions")
        assert cli("show", second.id, "--json").json["tags"] == ["q3"]
        await screen.press("u")
        await screen.sees("#acme #billing shop")
        await screen.press("/", *"tag:b", "tab")
        await screen.until(lambda: screen.titles == ["Add VAT"])
        assert screen.main.search_box.value.strip() == "tag:billing"


@pytest.mark.parametrize("key", ["r", "f"])
async def test_a_moved_session_opens_where_it_is_now(user_home, tmp_path, monkeypatch, cli, key):
    opened = tmp_path / "opened"
    program = tmp_path / "bin" / "claude"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$PWD $*" >> {opened}\n')
    program.chmod(0o700)
    monkeypatch.setenv("PATH", str(program.parent), prepend=os.pathsep)
    chat = Chat(user_home / ".claude", "Design the cart", cwd=tmp_path / "shop")
    cli("pin", chat.id)
    chat.sweep()
    new = make_repo(tmp_path / "store", {})
    monkeypatch.chdir(new)
    async with open_screen(size=(120, 30)) as screen:
        monkeypatch.setattr(screen.app, "suspend", nullcontext)
        await screen.loaded()
        await screen.press(key)
        await screen.sees("somewhere else?")
        await screen.press("tab", "right", "enter")
        await screen.sees("for 1 session")
        await screen.until(lambda: opened.exists() and chat.id in opened.read_text())
    launch = opened.read_text().splitlines()[-1]
    assert launch.startswith(f"{new} ") and ("--fork-session" in launch) == (key == "f")
    shown = cli("show", chat.id, "--json").json
    assert (shown["cwd"], shown["kept"]) == (str(new), False)


async def test_disk_use_selects_the_chosen_session_and_not_a_larger_one_that_names_it(home_dir):
    chosen = Rollout(home_dir).turn("Count herons.")
    Rollout(home_dir).turn(f"Continue {chosen.id}.", "Counted. " * 1000)
    async with open_screen() as screen:
        await screen.press("U")
        await screen.sees("By session")
        await screen.press("j", "enter")
        await screen.loses("By session")
        await screen.until(lambda: screen.selected == "Count herons.")
        assert screen.app.screen.search_box.value == ""
