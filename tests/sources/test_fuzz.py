"""Whatever an agent's records hold is shown as text. FUZZ_RUNS sets the number of seeds."""

import math
import os
import random
import re
import shutil
from pathlib import Path

import pytest

from codex_browser.base.log import log_path
from codex_browser.catalogue import indexing
from codex_browser.mcp.history import History
from codex_browser.mcp.server import Tools
from codex_browser.service.scope import ScopeRequest, find_scope
from codex_browser.sources.protocol import is_unknown_format
from tests.support import claude_recordings, openclaw_recordings, opencode_recordings
from tests.support.cli import run_here
from tests.support.git import make_repo
from tests.support.screen import open_screen
from tests.support.spoiling import odd_number, odd_shape, odd_text, spoil

pytestmark = pytest.mark.slow

SEEDS = range(int(os.environ.get("FUZZ_RUNS", 1)))
RECORDINGS = {
    ".claude": claude_recordings,
    ".local/share/opencode": opencode_recordings,
    ".openclaw": openclaw_recordings,
}
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
OF_ALL = [
    "list --all", "search test", "recall fix", "usage", "secrets", "memories", "doctor",
    "stats --by model", "stats --by week --format md", "why README.md",
]  # fmt: skip
OF_ONE = ["show --output", "export --detail full", "journal", "handoff", "changes"]


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    return {at: each.extract(tmp_path_factory.mktemp("homes")) for at, each in RECORDINGS.items()}


@pytest.fixture(params=SEEDS)
def sessions(request, pristine, user_home, monkeypatch):
    """Spoils a home of each agent, and gives those of their sessions that have the most in them."""
    seed, dice = request.param, random.Random(request.param)
    repo = make_repo(user_home / "shop", {"README.md": "# Shop\n"})
    monkeypatch.chdir(repo)
    monkeypatch.setattr(indexing, "SMALL_BACKLOG_BYTES", math.inf)  # starts no workers

    def change(value, key):
        if isinstance(value, str):
            value = value.replace(claude_recordings.RECORDED_CWD, str(repo))
        return odd_shape(odd_number(odd_text(value, key, dice), key, dice), dice)

    for place, recordings in RECORDINGS.items():
        version = recordings.VERSIONS[-1 - seed % len(recordings.VERSIONS)]
        spoil(shutil.copytree(pristine[place] / version / "home", user_home / place), change)
    listed = run_here("list", "--agent", "all", "--all", "--json").json
    problems = [each["problem"] for each in listed if each["problem"]]
    # A spoilt version number rightly counts as a format that we do not know.
    assert [problem for problem in problems if not is_unknown_format(problem)] == []
    by_agent = {}
    for each in sorted(listed, key=lambda each: -each["turn_count"]):
        by_agent.setdefault(each["agent"], []).append(each["id"])
    assert len(by_agent) == len(RECORDINGS)
    return [each for ids in by_agent.values() for each in ids[:2]]


def assert_no_bug():
    logged = Path(log_path()).read_text() if os.path.exists(log_path()) else ""
    assert not logged, logged


async def test_commands_mcp_and_the_screen_show_spoilt_homes_as_text(sessions):
    commands = [[*words.split(), "--agent", "all"] for words in OF_ALL]
    commands += [[*words.split(), each] for words in OF_ONE for each in sessions]
    for words in commands:
        result = run_here(*words)
        assert not CONTROLS.findall(result.stdout + result.stderr), words

    tools = Tools(History(lambda: find_scope(ScopeRequest()), os.getcwd()))
    answers = [tools.recall("fix the test"), tools.search("the"), tools.why("README.md")]
    for each in sessions:
        answers += [tools.read_session(each, detail="full"), tools.handoff(each)]
        assert "<script>alert" not in run_here("export", each, "--format", "html").stdout
    assert not CONTROLS.findall("".join(answers))

    async with open_screen() as ui:
        for each in sessions[::2]:
            await ui.search(each)
            await ui.loaded()
            for key in "012345":
                await ui.press(key)
                assert not CONTROLS.findall(ui.text), (each, key)
        await ui.press("$")
        await ui.sees("Stats")
        assert not CONTROLS.findall(ui.text)
    assert_no_bug()
