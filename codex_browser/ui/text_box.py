"""A one-line input on a screen whose keys are letters and signs."""

from textual.keys import REPLACED_KEYS
from textual.widgets import Input


class TextBox(Input):
    def check_consume_key(self, key: str, character: str | None) -> bool:
        if character == "?" and not self.value:  # no query begins so, and help has the syntax
            return False
        # Textual finds no character for the keys that it renames, such as `slash` and `at`.
        return key in REPLACED_KEYS or super().check_consume_key(key, character)
