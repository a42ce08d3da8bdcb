import threading

from codex_browser.base import timeouts
from codex_browser.base.timeouts import Attempt


def test_quick_work_is_done_in_turn(monkeypatch):
    monkeypatch.setattr(timeouts, "_HEAD_START_SECONDS", 60)
    done = []
    Attempt(lambda: done.append(threading.Event().wait(0.02)), None)
    assert done


def test_slow_work_holds_up_nothing_that_follows():
    released = threading.Event()
    slow, quick = Attempt(released.wait, 0), Attempt(lambda: "quick", None)
    assert (slow.finished(), quick.result()) == (False, "quick")
    released.set()
    assert slow.result()
