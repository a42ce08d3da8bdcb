"""`opencode mcp add`. No command removes a server, so that entry is cut out of the settings."""

import re
from collections.abc import Iterator

from codex_browser.errors import BrowserError
from codex_browser.model import Home
from codex_browser.sources.hooks import Edit
from codex_browser.sources.launch import Launch
from codex_browser.sources.mcp_servers import SERVER_NAME, McpServers, Server
from codex_browser.sources.opencode.levels import global_files, parse_settings
from codex_browser.sources.opencode.program import QUIET, launch
from codex_browser.sources.records import Json, mapping, text
from codex_browser.storage import read_text

_KEY = re.compile(rf'\s*"{SERVER_NAME}"\s*:')
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|//[^\n]*|/\*.*?\*/|[{}]', re.DOTALL)


class OpenCodeMcpServers(McpServers):
    home_variables = ("OPENCODE_DB",)

    def __init__(self, home: Home) -> None:
        self._home = home

    def registered(self) -> Server | None:
        for _, content in _files_with_entry():
            entry = mapping(_servers(content)[SERVER_NAME])
            words = entry.get("command")
            command = [text(word) for word in words] if isinstance(words, list) else []
            return Server(command, mapping(entry.get("environment")))
        return None

    def plan_add(self, server: Server) -> list[Edit | Launch]:
        """An earlier entry goes first, since it may be in another file than the new one."""
        arguments = ["mcp", "add", SERVER_NAME, *server.options("--env")]
        command = launch(self._home, None, self._home.path, arguments)
        return [*self.plan_remove(), command.with_variables(QUIET)]

    def plan_remove(self) -> list[Edit]:
        return [Edit(path, old, _without_entry(path, old)) for path, old in _files_with_entry()]


def _servers(content: str) -> Json:
    return mapping(parse_settings(content.encode()).get("mcp"))


def _files_with_entry() -> Iterator[tuple[str, str]]:
    for path in global_files():
        try:
            content = read_text(path)
            has_entry = SERVER_NAME in content and SERVER_NAME in _servers(content)
        except FileNotFoundError:
            continue
        except (OSError, ValueError) as error:
            raise BrowserError(f"Cannot read {path}, so it is left alone: {error}") from error
        if has_entry:
            yield path, content


def _without_entry(path: str, content: str) -> str:
    """Comments and layout stay. A cut counts only if every other setting reads as before."""
    others = {name: entry for name, entry in _servers(content).items() if name != SERVER_NAME}
    wanted = parse_settings(content.encode()) | {"mcp": others}
    for key in _KEY.finditer(content):
        before, after = content[: key.start()], content[_end_of_object(content, key.end()) :]
        if after.lstrip().startswith(","):
            after = after.lstrip().removeprefix(",")
        else:
            before = before.removesuffix(",")
        for cut in (before + after, f"{before}\n{after}"):  # the line before may end in a comment
            if parse_settings(cut.encode()) == wanted:
                return cut
    raise BrowserError(f"Cannot cut “{SERVER_NAME}” out of {path} safely. Remove it by hand.")


def _end_of_object(content: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(content, start):
        depth += {"{": 1, "}": -1}.get(token[0], 0)
        if token[0] == "}" and not depth:
            return token.end()
    return len(content)
