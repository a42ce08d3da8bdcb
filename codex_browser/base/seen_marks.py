"""What the person has looked at or dismissed, so that it stops calling for attention."""

import os
from collections.abc import Mapping
from functools import cache

from msgspec import Struct, field

from codex_browser.base.errors import BrowserError
from codex_browser.base.stored_file import StoredFile

_MOST_KEPT = 1000


class _Marks(Struct, frozen=True):
    """A stored format."""

    # By id, how far it was seen: the time of a session's last turn, or a job's count of pauses.
    seen: dict[str, float] = field(default_factory=dict)


class SeenMarks:
    """The marks in one folder."""

    def __init__(self, folder: str) -> None:
        self._file = StoredFile(os.path.join(folder, "seen.json"), _Marks())

    def read(self) -> Mapping[str, float]:
        """Return the marks. If they cannot be read, nothing counts as seen."""
        try:
            return self._file.read().seen
        except BrowserError:
            return {}

    def add(self, marks: Mapping[str, float]) -> None:
        """Store more marks. Raise rather than write over a file that is not understood."""

        def with_them(stored: _Marks) -> _Marks:
            seen = {**stored.seen, **marks}
            latest = sorted(seen, key=seen.__getitem__)[-_MOST_KEPT:]
            return _Marks({key: seen[key] for key in latest})

        self._file.update(with_them)


@cache
def seen_marks(folder: str) -> SeenMarks:
    """Return a folder's marks. They are shared, so that an unchanged file is parsed once."""
    return SeenMarks(folder)
