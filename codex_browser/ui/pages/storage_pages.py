"""The two pages about stored sessions: what they take on disk, and the trash."""

from collections.abc import Callable, Sequence
from functools import partial

from codex_browser.base import display
from codex_browser.catalogue.library import Library
from codex_browser.manage import disk_usage, operations
from codex_browser.manage.disk_usage import Share
from codex_browser.manage.planning import NO_UNDO
from codex_browser.manage.trash import Trashed
from codex_browser.ui import keys
from codex_browser.ui.app_state import AppState, HomeNames
from codex_browser.ui.base_screen import Handler, Handlers, Page
from codex_browser.ui.dialogs import ask, run_change
from codex_browser.ui.draw.blocks import Block, blank, joined, meter, plain, row
from codex_browser.ui.keys import Hint

_MOST = {"session": 8, "repo": 12, "month": 24}


class DiskPage(Page):
    """Disk use. Choosing a row goes to its session, or lists its sessions, largest first."""

    HINTS = ((keys.OPEN, "show in the list"),)

    def on_mount(self) -> None:
        library = self.state.browser.library
        sessions = library.sessions
        use = disk_usage.usage(self.state.browser)
        self.rows.border_title = (
            f"Disk use · {display.plural(len(sessions), 'session')} · {display.size(use.bytes)}"
        )
        blocks: list[Block] = []
        if use.kept_bytes or any(home.kept.keeps_everything() for home in library.homes):
            blocks += [_kept_row(library, use.kept_bytes), blank()]
        for by, most in _MOST.items():
            shares = use.shares[by]
            more = f"  {most} of {len(shares):,}" if len(shares) > most else ""
            blocks.append(row(joined((f"By {by}", "bold"), (more, "muted"))))
            largest = max((share.bytes for share in shares), default=0) or 1
            blocks += [*(_share_row(share, largest, by) for share in shares[:most]), blank()]
        if sessions:
            self.rows.fill(len(blocks) - 1, lambda number: [blocks[number]])
        else:
            self.rows.say("No sessions")

    def open(self) -> None:
        if isinstance(share := self.rows.value, Share):
            self.dismiss(share.query or "size:>0")


def _kept_row(library: Library, taken: int) -> Block:
    """Say what our own copies take. Choosing it lists the sessions that only they hold."""
    keeps_everything = any(home.kept.keeps_everything() for home in library.homes)
    which = "every session" if keeps_everything else "marked sessions"
    count = sum(session.kept for session in library.sessions.values())
    label = joined(("Our copies", "bold"), (f"  of {which}", "muted"))
    figures = joined((f"{count:,} only here", "muted"), f" {display.size(taken):>7} ", " " * 16)
    return row(label, figures, Share("Our copies", taken, count, "is:kept"))


def _share_row(share: Share, largest: int, by: str) -> Block:
    count = "" if by == "session" else display.plural(share.sessions, "session")
    figures = joined(
        (count, "muted"),
        f" {display.size(share.bytes):>7} ",
        meter(share.bytes / largest, 16, "accent"),
    )
    return row(plain(f"  {display.one_line(share.label)}"), figures, share)


class TrashPage(Page):
    GROUPS = ("Anywhere", "Trash")
    HINTS = (
        (keys.RESTORE, "restore"),
        (keys.PURGE, "delete for ever"),
        (keys.EMPTY, "empty the trash"),
    )

    def __init__(self, state: AppState, on_restored: Callable[[str], object]) -> None:
        super().__init__(state)
        self._on_restored = on_restored
        self._entries: Sequence[Trashed] = ()

    def handlers(self) -> Handlers:
        def is_empty() -> str | None:
            return None if self._entries else "The trash is empty."

        return super().handlers() | {
            keys.OPEN: Handler(lambda: self._restore(self._chosen), is_empty),
            keys.RESTORE: Handler(lambda: self._restore(self._chosen), is_empty),
            keys.PURGE: Handler(lambda: self._purge(self._chosen), is_empty),
            keys.EMPTY: Handler(lambda: self._purge(self._entries), is_empty),
        }

    def on_mount(self) -> None:
        self._load()

    def hints(self) -> Sequence[Hint]:
        return self.HINTS if self._entries else ()

    def _load(self) -> None:
        contents = disk_usage.contents(self.state.browser)
        self._entries = entries = contents.entries
        total = display.size(sum(entry.bytes for entry in entries))
        self.rows.border_title = f"Trash · {display.plural(len(entries), 'session')} · {total}"
        if entries:
            self.rows.refill(
                len(entries), lambda number: [_trash_row(entries[number], self.state.homes)]
            )
        else:
            self.rows.say("The trash is empty", "A deleted session waits here until you empty it.")
        self.show_keys()
        if contents.unreadable:
            self.tell(f"Cannot read {contents.unreadable[0]}", "error")

    @property
    def _chosen(self) -> Sequence[Trashed]:
        return [entry for entry in self._entries if entry.folder == self.rows.value]

    async def _restore(self, entries: Sequence[Trashed]) -> None:
        outcome = await run_change(
            self, "Restoring", partial(operations.restore, self.state.browser, entries)
        )
        if outcome.done:
            self._on_restored(outcome.done[0].id)
        self._load()

    async def _purge(self, entries: Sequence[Trashed]) -> None:
        lines = [f"  {display.one_line(entry.session.title, 60)}" for entry in entries]
        lines.append(NO_UNDO)
        if await ask(
            self, disk_usage.purge_question(entries), lines, ["Delete for ever"], danger=True
        ):
            await run_change(
                self, "Deleting", partial(operations.purge, self.state.browser, entries)
            )
            self._load()


def _trash_row(entry: Trashed, homes: HomeNames) -> Block:
    subagents = len(entry.members) - 1
    facts = [entry.session.repo, *homes.origin(entry.session)]
    if subagents:
        facts.append(display.plural(subagents, "subagent"))
    label = joined(
        display.one_line(entry.session.title, 70),
        (f"  {display.one_line(' · '.join(filter(None, facts)))}", "muted"),
    )
    return row(
        label, f"{display.age(entry.deleted_at)}  {display.size(entry.bytes):>6}", entry.folder
    )
