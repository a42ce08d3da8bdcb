"""When a message may be pasted, in a real tmux pane whose program only records what it gets."""

import shutil
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from codex_browser.base import processes, tmux
from codex_browser.base.tmux import PaneView
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.model import Presence
from codex_browser.service import attention, paste_reply
from codex_browser.sources import registry
from tests.support.library import indexed
from tests.support.rollouts import Rollout
from tests.support.stand_in import StandIn
from tests.ui.test_real_agents import wait_until

ANSWER = "There are seven herons on the far bank of the river."


class Pane:
    """An agent that was started from a shell with the same prompt as its own."""

    def __init__(self, terminal, home, monkeypatch):
        self.home = home
        self.screen = terminal(["env", "PS1=› ", "sh", "-i"], cwd=home)
        self.screen.wait_for("›")
        agent = rf'echo $$ >pid; stty -echo; printf "\33[2J\33[H{ANSWER}\n› "; exec cat >got'
        self.screen.type(f"sh -c '{agent}'\n")
        self.screen.wait_for(f"{ANSWER}\n›")
        self.id = Rollout(home).turn("Count the herons.", ANSWER).id
        self.presence = Presence("idle", pid=int((home / "pid").read_text()))
        self.others = {}
        monkeypatch.setenv("TMUX", f"{self.screen.ask('socket_path')},0,0")
        monkeypatch.setattr(IndexedHome, "live_now", self._live)

    def _live(self):
        return {self.id: self.presence, **self.others}

    def paste(self, message="touch escaped\nand more"):
        browser = indexed()
        return paste_reply.paste(browser, browser.sessions[self.id], message)

    def refuses(self, reason):
        with pytest.raises(paste_reply.NotAtPromptError, match=reason):
            self.paste()

    def quit(self):
        self.screen.press("C-d")
        self.screen.wait_for("› ›")

    def received(self):
        self.screen.press("Enter")
        self.quit()
        return (self.home / "got").read_text()


@pytest.fixture
def pane(terminal, home_dir, monkeypatch):
    return Pane(terminal, home_dir, monkeypatch)


def test_it_arrives_as_text(pane):
    pane.paste("!rm\x1b[201~\r\x03\nmore")
    assert pane.received() == "\\!rm␛[201~␍␃\nmore \n"
    assert pane.screen.ask("buffer_name") == ""


def test_nothing_is_pasted_unless_the_session_certainly_waits_there(pane, home_dir, monkeypatch):
    idle = pane.presence
    for change, reason in [
        ({"state": "approval"}, "in a dialog"),
        ({"state": "working"}, "still working"),
        ({"certain": False}, "another session"),
    ]:
        pane.presence = idle._replace(**change)
        pane.refuses(reason)
    with closing(StandIn(Rollout(home_dir).turn("Elsewhere."))) as elsewhere:
        pane.presence = idle._replace(pid=elsewhere.process.pid)
        pane.refuses("outside this tmux")
    pane.presence = idle
    pane.screen.press("C-z")
    pane.screen.wait_for("Stopped")
    pane.refuses("not what runs in its pane")


def test_a_pane_that_is_ours_scrolled_back_or_past_its_prompt_gets_nothing(pane, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TMUX_PANE", pane.screen.ask("pane_id"))
        pane.refuses("outside this tmux")
    pane.screen._tmux("copy-mode")
    pane.refuses("empty prompt")
    pane.screen.press("q")
    Path(pane.screen.ask("pane_tty")).write_text("a draft")
    pane.screen.wait_for("a draft")
    pane.refuses("empty prompt")


def test_a_list_that_is_behind_does_not_decide(pane):
    browser = indexed()
    session = browser.sessions[pane.id]._replace(presence=pane.presence)
    pane.presence = pane.presence._replace(state="approval")
    with pytest.raises(paste_reply.NotAtPromptError, match="in a dialog"):
        paste_reply.paste(browser, session, "y")


def test_a_daemons_session_needs_a_client_in_front_that_shows_it(pane, home_dir, monkeypatch):
    guess = attention.Pane(pane.screen.ask("pane_id"), certain=False)
    clients = []
    monkeypatch.setattr(paste_reply, "pane_of", lambda *_: guess)
    monkeypatch.setattr(processes, "named", lambda _: clients)
    client = SimpleNamespace(pid=pane.presence.pid)
    pane.presence = pane.presence._replace(pid=None)
    pane.refuses("not what runs in its pane")
    clients.append(client)
    pane.id = Rollout(home_dir).turn("And ibises?", "Only two ibises were wading by the bridge.").id
    pane.refuses("another session")
    pane.screen.press("C-z")
    pane.screen.wait_for("Stopped")
    pane.refuses("not what runs in its pane")


def test_a_paste_is_one_bracketed_paste_for_the_program_that_was_seen(
    terminal, tmp_path, monkeypatch
):
    (tmp_path / "c,a}t#").symlink_to(shutil.which("cat"))
    script = r"stty raw -echo; printf '\33[?2004hready'; head -c1 >first; './c,a}t#' >got; :"
    screen = terminal(["sh", "-mc", script], cwd=tmp_path)
    screen.wait_for("ready")
    monkeypatch.setenv("TMUX", f"{screen.ask('socket_path')},0,0")
    pane = screen.ask("pane_id")
    wait_until(lambda: screen.ask("pane_current_command") == "head", screen)
    earlier = tmux.view(pane)
    screen.press("a")
    wait_until(lambda: screen.ask("pane_current_command").endswith("t#"), screen)
    assert not tmux.paste(pane, "stray", earlier)
    assert tmux.paste(pane, "one\x1b[201~\ntwo", tmux.view(pane))
    wait_until(lambda: b"two" in (tmp_path / "got").read_bytes(), screen)
    assert (tmp_path / "got").read_bytes().decode() == "\x1b[200~one␛[201~\ntwo\x1b[201~"


def test_of_several_sessions_the_pane_must_show_this_ones_last_words_alone(pane, home_dir):
    ours = pane.id
    other = Rollout(home_dir).turn("And ibises?", "Only two ibises were wading by the bridge.").id
    twin = Rollout(home_dir).turn("Count again.", ANSWER).id
    brief = Rollout(home_dir).turn("How many?", "seven").id
    third = Rollout(home_dir).turn("And storks?", "No stork has come back from the south yet.").id
    for asked, also_open in [(other, third), (ours, twin), (ours, "unindexed"), (brief, other)]:
        pane.id, pane.others = asked, {also_open: pane.presence}
        pane.refuses("another session")
    pane.id, pane.others = ours, {other: pane.presence}
    pane.paste("Again.")
    assert pane.received() == "Again. \n"


def test_an_agent_that_quits_after_the_look_leaves_its_shell_nothing(pane, monkeypatch):
    paste = tmux.paste

    def paste_late(*words):
        pane.quit()
        return paste(*words)

    monkeypatch.setattr(tmux, "paste", paste_late)
    pane.refuses("changed")
    assert "escaped" not in pane.screen.screen()
    assert pane.screen.ask("buffer_name") == ""


def test_a_pane_that_closes_after_the_look_is_a_refusal(pane, monkeypatch):
    paste = tmux.paste
    pane.screen.new_window(["cat"], pane.home)

    def paste_late(target, *words):
        pane.screen._tmux("kill-pane", "-t", target)
        return paste(target, *words)

    monkeypatch.setattr(tmux, "paste", paste_late)
    pane.refuses("changed")
    assert "escaped" not in pane.screen.screen()
    assert pane.screen.ask("buffer_name") == ""


@pytest.mark.parametrize(
    ("agent", "lines", "shows_cursor", "is_at_prompt"),
    [
        ("codex", ["", "› "], True, True),
        ("codex", ["", "› 1. Yes"], False, False),
        ("codex", ["", "! "], True, False),
        ("codex", ["", "› ", "Side from main thread"], True, False),
        ("claude-code", ["────", "❯\xa0"], True, True),
        ("claude-code", ["────", "❯ 1. Yes"], True, False),
        ("claude-code", ["~/shop", "❯\xa0"], True, False),
    ],
)
def test_what_counts_as_a_prompt(tmp_path, agent, lines, shows_cursor, is_at_prompt):
    home = registry.make_home(registry.driver_named(agent), tmp_path, agent)
    view = PaneView(lines, 1, 2, shows_cursor, takes_input=True)
    assert registry.open_source(home).launcher().is_at_prompt(view) == is_at_prompt
