"""The docs keep up with the tables in the code."""

import json
import re
from itertools import groupby
from pathlib import Path

from codex_browser.base.settings import Settings
from codex_browser.cli.parser import MODULES
from codex_browser.model import Agent, Home
from codex_browser.sources.protocol import Driver
from codex_browser.sources.registry import DRIVERS
from codex_browser.ui.keys import ACTIONS, Keymap
from tests.support.library import found, indexed_homes, transcript_of
from tests.support.rollouts import Rollout
from tests.support.stored import assert_stored

ROOT = Path(__file__).parents[1]


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_the_key_reference_is_the_binding_table():
    text = read("docs/keys.md").partition("## Reference\n")[0] + "## Reference\n"
    keymap = Keymap(Settings(""))
    for group, actions in groupby(ACTIONS.values(), lambda action: action.group):
        text += f"\n### {group}\n\n| Keys | Does | Action |\n|---|---|---|\n"
        for action in actions:
            keys = " ".join(f"`{key}`" for key in keymap.label(action).replace("|", "\\|").split())
            text += f"| {keys} | {action.summary} | `{action.name}` |\n"
    assert_stored(ROOT / "docs/keys.md", text)


def test_every_command_and_field_is_in_the_reference(cli, home_dir):
    documented = set(re.findall(r"`([\w-]+)", read("docs/command-line.md")))
    session = Rollout(home_dir).turn("Hello.", patches={"a.py": "x\n"}).id
    (summary,) = cli("list", "--json").json
    (turn,) = cli("show", session, "--json").json["turns"]
    (step,) = cli("changes", session, "--json").json["turns"]
    names = set().union(*MODULES.values(), summary, turn, step, step["files"][0])
    assert names - documented == set()


def test_the_example_of_an_agent_is_read_and_searched(tmp_path, monkeypatch):
    example = {}
    exec(re.search(r"(?s)```python\n(.*?)```", read("docs/architecture.md"))[1], example)
    agent = Agent("parrot", "Parrot", "parrot")
    driver = Driver(agent, list, bool, example["ParrotSource"], ".parrot")
    monkeypatch.setattr("codex_browser.sources.registry.DRIVERS", [*DRIVERS, driver])
    records = [
        {"type": "user", "cwd": "/shop", "text": "List the files."},
        {"type": "call", "id": "1", "name": "bash", "input": {"command": "ls"}},
        {"type": "result", "id": "1", "text": "basket.py"},
        {"type": "answer", "text": "There is one."},
    ]
    (tmp_path / "home/sessions").mkdir(parents=True)
    lines = [json.dumps({"time": "2026-03-01T10:00:00Z", **record}) + "\n" for record in records]
    (tmp_path / "home/sessions/first.jsonl").write_text("".join(lines))
    path, cache, data = (str(tmp_path / name) for name in ("home", "cache", "data"))

    browser = indexed_homes(Home(agent, path, "parrot", cache, data))

    assert found(browser, "basket") == ["List the files."]
    (turn,) = transcript_of(browser, "first").turns
    assert turn.status == "completed"


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", read(page))
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", read(page)):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            assert not anchor or anchor in anchors(target), (page, name, anchor)


def test_no_agent_is_named_outside_its_folder():
    """But for the registry, the product's own name and the flag --codex."""
    package = ROOT / "codex_browser"
    names = [driver.agent.program for driver in DRIVERS]
    # A short name is also part of ordinary words.
    patterns = [name if len(name) > 3 else rf"\b{name}\b" for name in names]
    naming = re.compile("|".join(patterns), re.IGNORECASE)
    found = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if {"demo", *names}.isdisjoint(path.relative_to(package).with_suffix("").parts)
        and naming.search(re.sub(r"(?i)codex.{1,4}(browser|demo)|args\.codex", "", read(path)))
    }
    assert found == {"sources/registry.py", "cli/arguments.py"}
