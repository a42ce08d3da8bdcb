"""One of an agent's JSON files, read so that a change to it can be shown before it is made."""

import json

from codex_browser.errors import BrowserError
from codex_browser.sources.hooks import Edit
from codex_browser.storage import read_text


class JsonFile:
    def __init__(self, path: str, agent: str) -> None:
        self._path, self._agent = path, agent
        try:
            self._text = read_text(path)
            self.value = json.loads(self._text or "{}")
        except FileNotFoundError:
            self._text, self.value = "", {}
        except (OSError, ValueError) as error:
            raise BrowserError(f"Cannot read {path}, so it is left alone: {error}") from error
        if not isinstance(self.value, dict):
            raise self.unexpected()

    def unexpected(self) -> BrowserError:
        return BrowserError(
            f"{self._path} is not laid out as {self._agent} expects, so it is left alone."
        )

    def edit(self, changed: object) -> Edit:
        if changed == self.value:
            return Edit(self._path, self._text, self._text)
        after = json.dumps(changed, indent=2, ensure_ascii=False)
        return Edit(self._path, self._text, f"{after}\n")
