"""The dialogs that start and answer a session, and the page that compares two."""

import pytest

from tests.support.git import git, make_repo
from tests.support.rollouts import Rollout
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


@pytest.fixture
def opened(monkeypatch):
    """The launches that would have had a new tmux window."""
    launches = []
    monkeypatch.setattr("codex_browser.base.tmux.is_inside", lambda: True)
    monkeypatch.setattr("codex_browser.ui.controllers.base_controller.open_window", launches.append)
    return launches


async def test_a_refused_start_keeps_the_prompt(user_home, fake_codex, opened, monkeypatch):
    repo = make_repo(user_home / "shop", {"a.txt": "a\n"})
    monkeypatch.chdir(repo)
    async with open_screen(size=(80, 24), codex=fake_codex) as ui:
        await ui.sees("To start one, press +")
        await ui.press("+")
        await ui.sees("New session in Codex", "~/shop")
        await ui.press(*"-y", "ctrl+j", "n", "tab", "tab", *"main", "enter")
        await ui.sees("There is a branch main already", "-y")
        await ui.press("tab", "tab", *"vat", "enter")
        await ui.until(lambda: opened)
    assert (opened[0].directory, opened[0].arguments) == (f"{repo}-vat", ["--", "-y\nn"])


async def test_a_past_prompt_a_reply_and_a_comparison(user_home, home_dir, fake_codex, opened):
    repo = make_repo(user_home / "shop", {"a.txt": "a\n"})
    place = {"cwd": str(repo), "commit": git(repo, "rev-parse", "HEAD")}
    first = Rollout(home_dir, **place).turn("Count herons.", patches={"birds.txt": "seven\n"})
    second = Rollout(home_dir, start=first.now, **place)
    second.turn("Count again.", patches={"birds.txt": "eight\n"})
    async with open_screen(size=(80, 24), codex=fake_codex) as ui:
        await ui.loaded()
        await ui.press("=")
        await ui.sees("Mark two sessions first")
        await ui.press("*", "=")
        await ui.sees("Count herons.", "Count again.", "- seven", "+ eight", "none was run")
        await ui.sees(
            "They share a checkout", f"{first.id[-8:]} · main", f"{second.id[-8:]} · main"
        )
        await ui.press("escape", "escape")
        ui.main.select(first.id)
        await ui.until(lambda: ui.opened == first.id)

        await ui.press("h")
        await ui.sees("No checks to run: give a way to verify the work.")
        await ui.press("n", "B")
        await ui.sees("Start a job", "Repository  ~/shop")
        await ui.press("escape", ".")
        await ui.sees("Start with the prompt of turn 1", "attempt-2")
        await ui.press("enter")
        await ui.until(lambda: opened and ui.app.screen is ui.main)
        await ui.press("Y")
        await ui.sees("Codex resumes the session")
        await ui.press(*"/no", "enter")
        await ui.until(lambda: len(opened) == 2)
    assert opened[0].arguments == ["--", "Count herons."]
    assert opened[0].directory == f"{repo}-attempt-2"
    assert opened[1].arguments == ["resume", first.id, "--", "\\/no"]
