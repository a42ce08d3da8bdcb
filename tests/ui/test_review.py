"""Reviewing the working tree on the screen."""

import pytest

from codex_browser.ui.panes.conversation_pane import Conversation
from tests.changes.test_why import BACKOFF, RETRY, Project
from tests.support.cli import PROGRAM
from tests.support.screen import open_screen

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(tmp_path, home_dir, monkeypatch):
    """Two sessions' work, a shell edit and a file of the person's own."""
    shop = Project(tmp_path / "shop", home_dir, monkeypatch)
    (shop.path / "backoff.py").write_text(BACKOFF)
    patches = {"backoff.py": BACKOFF}
    shop.session().turn("Back off.", patches=patches, reasoning="Doubling is gentle.").turn("Ok.")
    session = shop.write(shop.session(), "Retry failed calls.", "retry.py", RETRY)
    session.turn("Yes.", commands=[("sed -i s/Shop/Store/ README.md",)])
    (shop.path / "README.md").write_text("# Store\n")
    (shop.path / "notes.txt").write_text("Ask about [bold]the limit[/bold].\n")
    return shop


async def leave_remark(screen, text):
    await screen.press("M")
    await screen.sees("Remark on")
    await screen.type(text)
    await screen.press("enter")
    await screen.sees(f"✎ {text}")


async def test_a_search_after_a_review_shows_its_hit(shop):
    async with open_screen() as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Uncommitted · 4 files")
        await screen.search("doubling")
        await screen.until(lambda: isinstance(screen.main.reader.pane, Conversation))
        assert screen.selected == "Back off."


async def test_a_long_title_gives_way_to_the_turn_in_the_list_of_files(shop):
    prompt = "Work out why the totals are wrong when people buy two of something."
    shop.write(shop.session(), prompt, "totals_and_quantities.py", "total = price * quantity\n")
    shop.write(shop.session(), "Log it.", "log.py", "import logging\n")
    async with open_screen(size=(70, 30)) as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Uncommitted · 6 files", "…”, turn 1")  # once the pane has its size
        row = next(line for line in screen.text.splitlines() if "totals_and_quantities" in line)
        assert "“Work out" in row and "…”, turn 1" in row


async def test_the_overview_leads_to_the_review_and_that_to_another_sessions_reasoning(shop):
    async with open_screen() as screen:
        await screen.sees("Uncommitted  1 file, and probably 1 more")
        await screen.press("0", "G", "enter")
        await screen.sees(
            "Uncommitted · 4 files", "probably turn 2, by shell", "“Back off.”, turn 1",
            "not known", "this session, turn 1", "Ask about [bold]the limit[/bold].",
            "Probably turn 2, by shell: sed -i",
        )  # fmt: skip
        await screen.press("j", "j", "j", "j", "enter")
        await screen.sees("Doubling is gentle.")
        assert (screen.selected, screen.turn) == ("Back off.", 1)
        await screen.press("W")
        await screen.sees("This session, turn 1: Back off.")
        await screen.press("v")
        await screen.sees("Turn 1 · reconstructed")
        await screen.press("v", "v", "v")
        await screen.sees("Uncommitted · 4 files")


async def test_remarks_outlive_the_screen_and_follow_their_line(shop):
    async with open_screen(size=(80, 24)) as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Uncommitted · 4 files")
        await screen.press("G")
        await leave_remark(screen, "Raise.")
        await screen.press("k", "k", "k", "k")
        await leave_remark(screen, "Test it.")
    (shop.path / "retry.py").write_text(f"import time\n{RETRY}")
    async with open_screen(size=(80, 24)) as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("2 remarks")
        await screen.press("G", "M")
        await screen.sees("Remark on retry.py:5")
        await screen.press("ctrl+u", "enter")
        await screen.sees("1 remark", "✎ Test it.")
        # Codex is not installed, so the message is copied and the remark is kept.
        await screen.press(">")
        await screen.until(lambda: screen.app.clipboard)
        assert "1. retry.py:1-5\n```diff\n+import time\n" in screen.app.clipboard
        assert len(screen.main.reader.pane.document.remarks) == 1


async def test_what_is_typed_as_a_remark_outlives_a_failure(shop, user_home):
    stored = user_home / ".local/share/codex-browser/remarks.json"
    async with open_screen() as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Uncommitted · 4 files")
        pane = screen.main.reader.pane
        stored.mkdir(parents=True)
        await screen.press("M")
        await screen.sees("Remark on")
        await screen.press("a", "enter")
        await screen.until(lambda: screen.app.clipboard == "a")
        stored.rmdir()

        await screen.press("M")
        await screen.sees("Remark on")
        index = (shop.path / ".git/index").read_bytes()
        (shop.path / ".git/index").write_text("damaged")
        pane.reload()
        await screen.until(lambda: pane.document is None)
        (shop.path / ".git/index").write_bytes(index)
        await screen.press("b", "enter")
        await screen.until(stored.exists, timeout=10)
        pane.reload()
        await screen.sees("✎ b")


async def test_a_base_branch_adds_what_is_committed(shop):
    shop.git("switch", "-c", "retry")
    shop.commit("All of it")
    async with open_screen() as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Nothing is uncommitted")
        await screen.press("O")
        await screen.sees("Compare with a base branch")
        await screen.press("enter")
        await screen.sees("Since main · 4 files", "this session, turn 1")


async def test_remarks_on_two_sessions_lines_make_a_message_for_each(shop):
    async with open_screen() as screen:
        await screen.loaded()
        await screen.press("W")
        await screen.sees("Uncommitted · 4 files")
        await screen.press("j", "j", "j", "j")
        await leave_remark(screen, "Cap it.")
        await screen.press("G")
        await leave_remark(screen, "Raise.")
        await screen.press(">")
        await screen.sees("1  Back off. · 1 remark", "2  Retry failed calls. · 1 remark")
        await screen.press("2")
        await screen.until(lambda: screen.app.clipboard)
        assert "Raise." in screen.app.clipboard
        assert "Cap it." not in screen.app.clipboard


def test_the_editor_opens_at_the_line_and_its_edit_shows(shop, terminal, tmp_path):
    editor = tmp_path / "editor"
    editor.write_text('#!/bin/sh\necho "# opened at $1" >> "$2"\n')
    editor.chmod(0o700)
    screen = terminal(PROGRAM, env={"EDITOR": str(editor)})
    screen.wait_for("turn 2/2")
    screen.press("W")
    screen.wait_for("Uncommitted · 4 files")
    screen.press("G", "k", "E")
    screen.wait_for("+5 −0")
    assert (shop.path / "retry.py").read_text() == f"{RETRY}# opened at +3\n"
