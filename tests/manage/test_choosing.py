"""What a query may choose to change."""

import fcntl
import re

import pytest

from codex_browser.errors import BrowserError
from codex_browser.service import managing
from codex_browser.service.choosing import require_exact
from tests.support.library import found, indexed
from tests.support.rollouts import Rollout

GATEWAY, SHOP = "rapid nightly job", "keep the cart"


def fork_of(source):
    base = {"thread_id": source.id, "end_ordinal_exclusive": source.ordinal}
    base["end_byte_offset"] = source.path.stat().st_size
    return Rollout(source.home, paginated=True, history_base=base, forked_from_id=source.id)


def test_a_guess_is_refused_and_its_term_is_named(two):
    browser = indexed()
    partial = ["repo:api", "branch:login", "model:gpt", "file:view.ts", "file:*.ts", "-repo:sho"]
    excluding_nothing = ["-repo:shpo", "-branch:mian", "-model:o9", "-file:no.py", "-keeep"]
    for term in [*partial, *excluding_nothing, "-rpeo:shop", "nightley", "apid", "repo:"]:
        with pytest.raises(BrowserError, match=re.escape(f"“{term}”")):
            require_exact(browser, f"after:2020 {term}", "")
    with pytest.raises(BrowserError, match="“-keep” leaves out no session"):
        require_exact(browser, "in:output -keep", "")


def test_an_exact_query_takes_what_it_names(two):
    browser = indexed()
    for query, titles in {
        "repo:API-gateway": [GATEWAY],
        "-repo:shop": [GATEWAY],
        "-keep -is:live -is:pinned": [GATEWAY],
        '-"the cart"': [GATEWAY],
        "file:src/*.tsx": [GATEWAY],
        "file:pool.py": [SHOP],
        "file:db": [SHOP],
        "cart": [SHOP],
        "repo:absent": [],
        "zzzqqq": [],
    }.items():
        require_exact(browser, query, "")
        assert found(browser, query) == titles, query


def test_the_command_line_deletes_nothing_on_a_guess(two, cli):
    done = cli("delete", "--query", "repo:api", "--forever", "--yes", check=False)
    assert (done.returncode, "Nothing was changed" in done.stderr) == (1, True)
    assert all(rollout.path.exists() for rollout in two)


@pytest.mark.parametrize("verb", ["archive", "delete"])
def test_a_query_skips_a_pinned_session_and_its_id_does_not(manage, finished, agreed, verb):
    pinned, _ = finished("Nightly one."), finished("Nightly two.")
    manage("pin", pinned)
    done = manage(verb, "--query", "nightly", "--yes")
    assert "Skipping 1 pinned session" in done.stderr
    assert agreed()[0] == {pinned}
    manage(verb, pinned, "--yes")
    assert agreed()[0] == set()


def test_a_fork_that_is_not_indexed_yet_keeps_its_source(home_dir):
    source = Rollout(home_dir, paginated=True).turn("Source.")
    browser = indexed()
    fork_of(source).turn("Fork.")
    plan = managing.plan(browser, "erase", [*browser.sessions.values()])
    assert (plan.families, "A fork still needs" in plan.refused[0][1]) == ([], True)


@pytest.mark.parametrize("action", ["archive", "delete", "erase"])
def test_a_session_opened_after_the_plan_was_made_is_left(home_dir, action):
    rollout = Rollout(home_dir).turn("Hello.")
    browser = indexed()
    plan = managing.plan(browser, action, [*browser.sessions.values()])
    locks = home_dir / "thread-writer-locks"
    locks.mkdir()
    (locks / ".coordination.lock").touch()
    with (locks / f"{rollout.id}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        outcome = managing.carry_out(browser, plan)
    assert [why for _, why in outcome.failed] == ["Codex has it open. Quit that Codex first."]
    assert rollout.path.exists()
