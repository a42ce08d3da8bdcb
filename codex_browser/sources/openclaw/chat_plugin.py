"""`openclaw plugins`, given a copy of the folder `plugin` with the relay's command added."""

import json
from pathlib import Path

from msgspec.structs import asdict

from codex_browser.sources.chat_plugin import ChatPlugin
from codex_browser.sources.edits import Edit, read_exactly
from codex_browser.sources.launch import Launch
from codex_browser.sources.mcp_servers import Server, Step
from codex_browser.sources.openclaw.gateway import Gateway
from codex_browser.storage import read_text

_ID = "codex-browser"
_SHIPPED = Path(__file__).with_name("plugin")


class OpenClawChatPlugin(ChatPlugin):
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._copy = Path(gateway.home.data, "plugin")

    def plan_add(self, relay: Server) -> list[Step]:
        files = {path.name: read_text(path) for path in sorted(_SHIPPED.iterdir())}
        files["relay.json"] = json.dumps(asdict(relay), indent=2) + "\n"
        return [
            *(self._edit(name, text) for name, text in files.items()),
            # These options answer OpenClaw's two questions about a plugin from a local folder.
            self._command("install", str(self._copy), "--force", "--accept-capabilities"),
            self._command("enable", _ID),  # removing it leaves it disabled for the next time
        ]

    def plan_remove(self) -> list[Step]:
        steps: list[Step] = []
        if Path(self._gateway.home.path, "extensions", _ID).exists():
            steps.append(self._command("uninstall", _ID, "--force"))
        return [*steps, *(self._edit(path.name, None) for path in sorted(self._copy.glob("*")))]

    def _edit(self, name: str, text: str | None) -> Edit:
        path = self._copy / name
        return Edit(str(path), read_exactly(str(path)), text)

    def _command(self, *words: str) -> Launch:
        return self._gateway.launch(self._gateway.home.path, ["plugins", *words])
