"""Disk use. Choosing a row lists its sessions, largest first."""

from codex_browser.base import display
from codex_browser.manage.disk import Share
from codex_browser.service import trash
from codex_browser.ui import keys
from codex_browser.ui.draw.text import Block, blank, joined, meter, plain, row
from codex_browser.ui.pages.page import Page

_MOST = {"session": 8, "repo": 12, "month": 24}


class DiskPage(Page):
    HINTS = ((keys.OPEN, "list these sessions"),)

    def on_mount(self) -> None:
        sessions, use = self.state.browser.library.sessions, trash.usage(self.state.browser)
        self.rows.border_title = (
            f"Disk use · {display.plural(len(sessions), 'session')} · {display.size(use.bytes)}"
        )
        blocks: list[Block] = []
        for by, most in _MOST.items():
            shares = use.shares[by]
            more = f"  {len(shares) - most:,} more" if len(shares) > most else ""
            blocks.append(row(joined((f"By {by}", "bold"), (more, "muted"))))
            largest = max((share.bytes for share in shares), default=0) or 1
            blocks += [*(_row(share, largest, by) for share in shares[:most]), blank()]
        if sessions:
            self.rows.fill(len(blocks) - 1, lambda number: [blocks[number]])
        else:
            self.rows.say("No sessions")

    def open(self) -> None:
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
