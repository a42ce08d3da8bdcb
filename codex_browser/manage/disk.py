"""Where a home's bytes are."""

from collections import defaultdict
from collections.abc import Callable, Collection

from msgspec import Struct

from codex_browser.base.display import local_time
from codex_browser.model import Session


class Share(Struct, frozen=True):
    label: str
    bytes: int
    sessions: int
    query: str  # finds them


def _month(session: Session) -> tuple[str, str]:
    month = local_time(session.updated_at, "%Y-%m")
    year, number = map(int, month.split("-"))
    return month, f"after:{month} before:{year + number // 12}-{number % 12 + 1:02}"


def _repo(session: Session) -> tuple[str, str]:
    if not (name := session.repo_label):
        return "(no repository)", ""
    return name, f'repo:"{name}"' if " " in name else f"repo:{name}"


GROUPINGS: dict[str, Callable[[Session], tuple[str, str]]] = {
    "repo": _repo,
    "month": _month,
    "session": lambda session: (session.title, session.id),
}


def disk_use(sessions: Collection[Session], by: str) -> list[Share]:
    """Months are newest first, and the others largest first."""
    sizes = defaultdict(list)
    for session in sessions:
        sizes[GROUPINGS[by](session)].append(session.bytes)
    shares = [Share(label, sum(each), len(each), query) for (label, query), each in sizes.items()]
    return sorted(shares, key=lambda s: (s.label if by == "month" else "", s.bytes), reverse=True)
