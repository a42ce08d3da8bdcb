"""An edit of a user's settings keeps all the rest, and its undo gives back the same bytes."""

import json
import random
import subprocess
import tomllib

import pytest

from codex_browser.base.errors import BrowserError
from codex_browser.sources.config_edits import Edit
from codex_browser.sources.json_file import JsonFile
from tests.support.cli import run_here

CODEX, CODEX_HOOKS = ".codex/config.toml", ".codex/hooks.json"
CLAUDE, CLAUDE_STATE = ".claude/settings.json", ".claude.json"
OPENCODE = ".config/opencode/opencode.jsonc"
OWN_HOOK = '{"hooks": [{"type": "command", "command": "say done"}]}'
SERVERS = """\
[mcp_servers.docs]
command = "docs-mcp"  # pinned
from_the_future = 1

# [mcp_servers.staging]

[profiles.x]
note = '''
[mcp_servers.codex-browser]
'''

[mcp_servers.db]
command = "db-mcp"
# the end
"""


@pytest.fixture(autouse=True)
def agents(user_home, tmp_path, monkeypatch):
    """Three agents whose programs do nothing."""
    for folder in (".claude/projects", ".local/share/opencode"):
        (user_home / folder).mkdir(parents=True)
    (programs := tmp_path / "programs").mkdir()
    for name in ("claude", "opencode"):
        (programs / name).write_text("#!/bin/sh\n")
        (programs / name).chmod(0o755)
    (programs / "codex").symlink_to(programs / "claude")
    monkeypatch.setenv("PATH", str(programs), prepend=":")


def write(user_home, name, text):
    path = user_home / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


def has_in_order(text, characters):
    remaining = iter(text)
    return all(character in remaining for character in characters)


def install():
    for agent in ("codex", "claude-code", "opencode"):
        run_here("hooks", "install", "state", "journal", "--agent", agent)
    run_here("mcp", "install")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text"),
    [
        (CODEX, SERVERS),
        (CODEX, SERVERS.replace("\n", "\r\n")),
        (CODEX, '\ufeffmodel = "x"'),
        (CODEX, "# only this\n\n\n"),
        (CODEX, ""),
        (CODEX, "[mcp_servers]\n"),
        (CODEX, 'mcp_servers.docs.command = "x"\n'),
        (CODEX, 'mcp_servers = { docs = { command = "x" } }  # mine\nmodel = "x"\n'),
        (CODEX, "mcp_servers = {}\n"),
        (CODEX_HOOKS, f'{{"hooks": {{"UserPromptSubmit": [{OWN_HOOK}]}}}}'),
        (CLAUDE, '{\n\t"model": "caf\\u00e9",\n\t"limit": 1.50,\n\t"list": [1,2]\n}'),
        (CLAUDE, '\ufeff{\r\n    "model": "x"\r\n}\r\n'),
        (CLAUDE, '{\n  "hooks": {},\n  "model": "x"\n}\n'),
        (CLAUDE, '{"hooks": {"SessionStart": [ ]}}'),
        (CLAUDE, "{}"),
        (CLAUDE, ""),
        (CLAUDE_STATE, '{\n  "numStartups": 3,\n  "mcpServers": {}\n}'),
        (CLAUDE_STATE, '{\n  "numStartups": 3\n}'),
        (OPENCODE, '// top\n{\n  "mcp": {\n    "a": {}, // mine\n  },\n}\n'),
        (OPENCODE, '{"url": "http://x/*" // mine\n}'),
        (OPENCODE, '{\n  "mcp": {\n    // "off": {}\n  }\n}'),
        (OPENCODE, "{ /* nothing yet */ }"),
    ],
)
def test_install_keeps_the_rest_and_undo_gives_the_same_bytes(user_home, name, text):
    path = write(user_home, name, text)
    install()
    installed = path.read_bytes().decode()
    assert "codex_browser" in installed
    assert has_in_order(installed, text.replace("[ ]", "[]"))
    assert ("\r\n" in text) == ("\n" not in installed.replace("\r\n", "") and "\n" in installed)
    assert run_here("mcp", "install").stdout.count("installed already") == 3
    run_here("setup", "--undo", "state")
    run_here("setup", "--undo")
    assert path.read_bytes() == text.encode()


def test_files_and_folders_that_we_created_go_again(user_home):
    def contents():
        paths = (path.relative_to(user_home) for path in user_home.rglob("*"))
        return {path for path in paths if path.parts[:2] != (".local", "state")}

    before = contents()
    install()
    assert len(contents() - before) > 5
    run_here("setup", "--undo")
    assert contents() == before


@pytest.mark.parametrize("variables", ["", '\n[mcp_servers.codex-browser.env]\nLOG = "1"\n'])
def test_an_update_keeps_what_the_user_added_in_and_after_our_table(
    user_home, monkeypatch, variables
):
    first = 'model = "x"\n'
    ours = '\n[mcp_servers.codex-browser]\ncommand = "/gone/python"\nrequired = true  # wait\n'
    later = '\n# the replica\n[mcp_servers.db]\ncommand = "db"\n'
    config = write(user_home, CODEX, first + ours + variables + later)

    monkeypatch.setenv("XDG_CACHE_HOME", str(user_home / "moved"))
    run_here("mcp", "install", "codex")
    entry = tomllib.loads(config.read_text())["mcp_servers"]["codex-browser"]
    assert entry["env"]["XDG_CACHE_HOME"] == str(user_home / "moved")
    assert ("LOG" in entry["env"]) == bool(variables)
    assert "required = true  # wait" in config.read_text()

    run_here("mcp", "uninstall", "codex")
    assert config.read_text() == first + later


def test_a_link_into_dotfiles_stays_a_link_with_its_mode(user_home):
    real = write(user_home, "dotfiles/settings.json", "{}\n")
    real.chmod(0o640)
    (user_home / CLAUDE).symlink_to(real)
    install()
    assert "codex_browser" in real.read_text()
    run_here("setup", "--undo")
    assert (user_home / CLAUDE).is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("{}\n", 0o640)


@pytest.mark.parametrize(("name", "text"), [(CODEX, 'model = "x"'), (CLAUDE_STATE, '{"a": 1}')])
def test_the_diff_that_is_shown_is_the_change_that_is_made(user_home, name, text):
    path = write(user_home, name, text)
    copy = write(user_home, "copy/file", text)
    agents = run_here("mcp", "install", "--dry-run", "--json").json["agents"]
    (diff,) = [step for agent in agents for step in agent["steps"] if f"--- {path}" in step]
    patch = f"{diff.replace(str(path), 'a/file')}\n"
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=copy.parent, check=True)
    run_here("mcp", "install")
    assert path.read_text() == copy.read_text()


def test_raising_retention_changes_only_the_figure(user_home):
    path = write(user_home, CLAUDE, '{\n\t"cleanupPeriodDays" : 7,"a":[1,2]\n}')
    run_here("retention", "raise", "--yes")
    assert path.read_text() == '{\n\t"cleanupPeriodDays" : 3650,"a":[1,2]\n}'


def test_a_file_that_changed_since_the_preview_is_left_alone(user_home):
    path = write(user_home, CLAUDE, '{"a": 1}')
    file = JsonFile(str(path), "Claude Code")
    file.set(["b"], 2)
    path.write_text('{"a": 3}')
    with pytest.raises(BrowserError, match="changed meanwhile"):
        file.edit().write()
    assert [each.name for each in path.parent.glob("settings*")] == ["settings.json"]
    assert json.loads(path.read_text()) == {"a": 3}


def test_an_undo_does_not_remove_a_file_that_changed_since_the_preview(user_home):
    path = write(user_home, CLAUDE, '{"a": 3}')
    with pytest.raises(BrowserError, match="changed meanwhile"):
        Edit(str(path), before='{"ours": 1}', after=None).write()
    assert path.read_text() == '{"a": 3}'


def random_object(chance, depth=0):
    def gap():
        return chance.choice(["", "", " ", "\n", "\n\t", " // }, x\n", "/* ] */", "\n  // y\n  "])

    items = []
    for name in chance.sample("abc", chance.randrange(4)):
        value = random_object(chance, depth + 1) if depth < 2 else chance.choice(["1", '"//"'])
        items.append(f'{gap()}"{name}"{gap()}:{gap()}{value}{gap()}')
    comma = chance.choice(["", ","]) if items else ""
    return "{" + ",".join(items) + comma + gap() + "}"


@pytest.mark.slow
def test_any_layout_comes_back_whatever_the_order_of_removal(tmp_path):
    chance = random.Random(1)
    path = tmp_path / "settings.jsonc"

    def change(method, *arguments):
        file = JsonFile(str(path), "OpenCode", comments=True)
        getattr(file, method)(*arguments)
        file.edit().write()
        return file.value

    for _ in range(300):
        text = random_object(chance)
        path.write_text(text)
        places = [[*chance.choices("abc", k=chance.randrange(3)), name] for name in "xyz"]
        for first, *rest in places:
            value = change("set", [first, *rest], [1])[first]
            for key in rest:
                value = value[key]
            assert value == [1]
        chance.shuffle(places)
        for keys in places:
            change("remove", keys)
        assert path.read_text() == text
