"""The table of tools gives one call one title, whichever agent made it."""

import pytest

from codex_browser.model import FileChange, PlanStep
from codex_browser.sources.tools import tool_call


@pytest.mark.parametrize(
    ("name", "arguments", "kind", "title"),
    [
        ("Bash", {"command": "ls -l"}, "command", "ls -l"),
        ("exec_command", {"cmd": "ls -l"}, "command", "ls -l"),
        ("shell", {"command": ["/bin/bash", "-lc", "ls -l"]}, "command", "ls -l"),
        ("shell", {"command": ["ls", "a b"]}, "command", "ls 'a b'"),
        ("mcp__docs__look_up", {"query": "tea"}, "mcp", 'docs.look_up {"query":"tea"}'),
        ("Read", {"file_path": "/shop/cart.py"}, "other", "Read /shop/cart.py"),
        ("webfetch", {"url": "http://example.com"}, "web", "webfetch http://example.com"),
        ("bash", {}, "other", "bash"),
        ("new_tool", None, "other", "new_tool"),
    ],
)
def test_kind_and_title(name, arguments, kind, title):
    call = tool_call(name, arguments, "/shop")
    assert (call.kind, call.title, call.input) == (kind, title, "")


def test_a_subagent_is_titled_by_its_task_and_not_its_encrypted_message():
    call = tool_call("spawn_agent", {"message": "gAAAAAB", "task_name": "audit"}, None)
    assert call.title == "spawn_agent audit"


def test_what_the_title_leaves_out_is_the_input():
    call = tool_call("grep", {"pattern": "tea", "path": "src"}, None)
    assert (call.title, call.input) == ("grep tea", '{"pattern":"tea","path":"src"}')


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "/shop/cart.py", "old_string": "a", "new_string": "b"},
        {"filePath": "cart.py", "oldString": "a", "newString": "b"},
        {"path": "cart.py", "edits": [{"oldText": "a", "newText": "b"}]},
    ],
)
def test_an_edit_in_any_spelling(arguments):
    call = tool_call("edit", arguments, "/shop")
    assert call.changes == [FileChange("/shop/cart.py", "M", "@@\n-a\n+b\n")]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("update_plan", {"plan": [{"step": "Test", "status": "pending"}]}),
        ("TodoWrite", {"todos": [{"content": "Test", "status": "pending"}]}),
    ],
)
def test_a_plan_in_any_spelling(name, arguments):
    assert tool_call(name, arguments, None).steps == [PlanStep("Test", "pending")]
