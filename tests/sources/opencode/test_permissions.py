"""What a start takes over from OpenCode's settings, and what it makes of a denied edit."""

import json
from contextlib import closing

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources import registry
from codex_browser.sources.agent_command import output_of
from codex_browser.sources.opencode.permissions import never_edits, restrictions
from tests.support import real_opencode
from tests.support.git import make_repo

OWN = ".config/opencode"
DENIED = {"permission": {"read": {"*": "allow", "*.pem": "deny"}}}
MARKDOWN_AGENT = """\
---
description: Mine: strict
permission:
  read:
    "*.pem": deny
---
"""


@pytest.fixture
def shop(user_home):
    """`shop(files)` writes files below the home, and returns the project's directory."""
    repo = make_repo(user_home / "shop", {"cart.py": ""})

    def configure(files):
        for name, content in files.items():
            (user_home / name).parent.mkdir(parents=True, exist_ok=True)
            text = content if isinstance(content, str) else json.dumps(content)
            (user_home / name).write_text(text)
        return str(repo)

    return configure


@pytest.mark.parametrize(
    "files",
    [
        {"shop/opencode.json": {"agent": {"build": DENIED}}},
        {"shop/opencode.json": {"default_agent": "mine", "agent": {"mine": DENIED}}},
        {"shop/opencode.json": {"permission": {"re*": {"*.pem": "deny"}}}},
        {f"{OWN}/agents/build.md": MARKDOWN_AGENT},
        # A rule that a later level repeats stays where it was, before the denial.
        {
            f"{OWN}/opencode.json": DENIED,
            "shop/opencode.json": {"permission": {"read": {"*": "allow"}}},
        },
    ],
)
def test_a_read_only_agent_has_the_default_agents_denials(shop, files):
    added = restrictions(shop(files), read_only=True)
    agent = json.loads(added.variables["OPENCODE_CONFIG_CONTENT"])["agent"][added.options[-1]]
    assert list(agent["permission"]["read"].items())[-1] == ("*.pem", "deny")


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"shop/opencode.json": "{"}, r"shop/opencode\.json"),
        ({"shop/opencode.json": {"plugin": ["unknown"]}}, r"shop/opencode\.json"),
        ({"shop/.opencode/plugins/a.js": "", f"{OWN}/plugins/b.js": '"tool.execute.before"'}, OWN),
    ],
)
def test_a_read_only_start_is_refused_if_it_may_lose_a_restriction(shop, files, named):
    with pytest.raises(BrowserError, match=named):
        restrictions(shop(files), read_only=True)


@pytest.mark.parametrize(
    ("action", "resource"),
    [
        ("tool.use", "*"),
        ("plugin.use", "*"),
        ("integration.use", "plugin:*"),
        ("integration.use", "*"),
    ],
)
def test_a_policy_that_would_outrank_ours_is_refused(shop, action, resource):
    policy = {"action": action, "resource": resource, "effect": "allow"}
    files = {f"{OWN}/opencode.json": {"policies": [policy]}, "shop/.opencode/plugins/a.js": ""}
    with pytest.raises(BrowserError, match="would outrank"):
        restrictions(shop(files), read_only=True, major=2)


def test_only_certain_denials_are_foreseen(shop):
    for settings, expected in [
        ({}, False),
        ({"permission": {"edit": {"*": "deny", "src/*": "allow"}}}, False),
        ({"permission": "ask", "agent": {"build": {"permission": {"edit": "allow"}}}}, False),
        ({"agent": {"build": {"permission": {"edit": "ask"}}}}, True),
        ({"tools": {"edit": False}}, True),
    ]:
        assert never_edits(shop({"shop/opencode.json": settings})) == expected


@pytest.mark.parametrize("settings", [{"default_agent": "plan"}, {"tools": {"write": False}}])
@pytest.mark.slow
def test_the_real_program_reports_a_denied_edit(shop, user_home, monkeypatch, settings):
    driver = registry.driver_named("opencode")
    home = registry.make_home(
        driver, user_home / ".local/share/opencode", real_opencode.find_opencode()
    )
    headless = registry.open_source(home).headless()
    with closing(real_opencode.ChatModel()) as model:
        real_opencode.configure(user_home, model, monkeypatch, **settings)
        model.replies += [("write", {"filePath": "made.txt", "content": ""}), "Written."]
        output = output_of(headless.start(shop({}), read_only=False), "Write it.")
    assert "permission.edit" in headless.denied_edit(output, "")
