"""The search box, with completion of filters."""

from textual.events import Paste

from codex_browser.base.display import without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.service.browser import Browser
from codex_browser.ui.text_box import TextBox


class SearchBox(TextBox):
    def __init__(self, browser: Browser) -> None:
        super().__init__(
            placeholder="Search everything said, run or changed",
            compact=True,
            select_on_focus=False,
        )
        self._browser = browser

    @property
    def content_width(self) -> int:
        """Textual lays the whole screen out again whenever this changes."""
        return max(super().content_width, self.size.width)

    def completions(self) -> list[str]:
        if not (self.value and self.cursor_at_end):
            return []
        try:
            found = self._browser.searcher.completions(self.value)
        except BrowserError:  # the search itself meets it too, and deals with it
            return []
        return [each for each in found if not self.value.endswith(each)]

    def complete(self) -> bool:
        if not (found := self.completions()):
            return False
        head, space, _ = self.value.rpartition(" ")
        word = found[0] if found[0].endswith(":") else f"{found[0]} "
        self.value = head + space + word
        self.cursor_position = len(self.value)
        return True

    def validate_value(self, value: str) -> str:
        """Pasted text can hold control codes."""
        return "".join(each if each.isprintable() else " " for each in without_codes(value))

    def _on_paste(self, event: Paste) -> None:
        # Textual would keep only the first line of a pasted error.
        event.text = " ".join(event.text.split())
