"""What an action is for. It is fixed when the key is pressed, whatever the list does after."""

from msgspec import Struct

from codex_browser.model import Session


class Target(Struct, frozen=True):
    session: Session
    marked: list[Session]
    turn: int | None  # the current one, once the session is read
    reading: bool  # the focus was in a pane
    repository: str | None  # where the person said that it is now

    @property
    def sessions(self) -> list[Session]:
        return self.marked or [self.session]
