"""Disk use. Choosing a row lists its sessions, largest first."""

from codex_browser import display
from codex_browser.manage.disk import GROUPINGS, Share, disk_use
from codex_browser.ui.draw.text import Block, blank, joined, meter, plain, row
from codex_browser.ui.pages.page import Page

_MOST = {"session": 8, "repo": 12, "month": 24}


class DiskPage(Page):
    HINTS = (("open", "list these sessions"),)

    def on_mount(self) -> None:
        library = self.browser.main.library
        sessions = library.sessions.values()
        total = sum(session.bytes for session in sessions)
        self.rows.border_title = (
            f"Disk use · {display.plural(len(sessions), 'session')} · {display.size(total)}"
        )
        blocks: list[Block] = []
        for by in sorted(GROUPINGS, key=list(_MOST).index):
            shares = disk_use(sessions, by)
            more = f"  {len(shares) - _MOST[by]:,} more" * (len(shares) > _MOST[by])
            blocks.append(row(joined((f"By {by}", "bold"), (more, "muted"))))
            largest = max((share.bytes for share in shares), default=0) or 1
            blocks += [*(_row(share, largest, by) for share in shares[: _MOST[by]]), blank()]
        if sessions:
            self.rows.fill(len(blocks) - 1, lambda number: [blocks[number]])
        else:
            self.rows.say("No sessions")

    def do_open(self) -> None:
        if isinstance(share := self.rows.value, Share):
            self.dismiss(share.query or "size:>0")


def _row(share: Share, largest: int, by: str) -> Block:
    count = "" if by == "session" else display.plural(share.sessions, "session")
    figures = joined(
        (count, "muted"),
        f" {display.size(share.bytes):>7} ",
        meter(share.bytes / largest, 16, "accent"),
    )
    return row(plain(f"  {display.one_line(share.label)}"), figures, share)
