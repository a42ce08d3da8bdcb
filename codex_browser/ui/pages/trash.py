"""The trash."""

from functools import partial

from codex_browser import display
from codex_browser.manage import actions
from codex_browser.manage.trash import Trash, Trashed
from codex_browser.ui.dialogs import ask
from codex_browser.ui.draw.text import Block, joined, row
from codex_browser.ui.flows.shared import carry_through
from codex_browser.ui.keys import Action
from codex_browser.ui.pages.page import Page


class TrashPage(Page):
    KIND = "trash"
    HINTS = (("restore", "restore"), ("purge", "delete for ever"), ("empty", "empty the trash"))

    def on_mount(self) -> None:
        self._load()

    def _load(self) -> None:
        trash = Trash(self.browser.home)
        self._entries = entries = trash.entries()
        total = display.size(sum(entry.bytes for entry in entries))
        self.rows.border_title = f"Trash · {display.plural(len(entries), 'session')} · {total}"
        if entries:
            self.rows.refill(len(entries), lambda number: [_row(entries[number])])
        else:
            self.rows.say("The trash is empty", "A deleted session waits here until you empty it.")
        if trash.unreadable:
            self.tell(f"Cannot read {trash.unreadable[0]}", "error")

    def unavailable(self, action: Action) -> str | None:
        needs_entry = action.group == "Trash" or action.name == "open"
        return "The trash is empty." if needs_entry and not self._entries else None

    @property
    def _chosen(self) -> list[Trashed]:
        return [entry for entry in self._entries if entry.folder == self.rows.value]

    def do_restore(self) -> object:
        return self._restore(self._chosen)

    do_open = do_restore

    def do_purge(self) -> object:
        return self._purge(self._chosen)

    def do_empty(self) -> object:
        return self._purge(self._entries)

    async def _restore(self, entries: list[Trashed]) -> None:
        outcome = await carry_through(
            self, "Restoring", partial(actions.restore, self.browser.home, entries)
        )
        if outcome.done:
            self.browser.main.expect(outcome.done[0].id)
        self._load()

    async def _purge(self, entries: list[Trashed]) -> None:
        lines = [f"  {display.one_line(entry.session.title, 60)}" for entry in entries]
        lines += ["Checkpoints, and handoffs in the default vault, go too. There is no undo."]
        if await ask(
            self, actions.purge_question(entries), lines, ["Delete for ever"], danger=True
        ):
            await carry_through(
                self, "Deleting", partial(actions.purge, self.browser.home, entries)
            )
            self._load()


def _row(entry: Trashed) -> Block:
    subagents = len(entry.members) - 1
    facts = [entry.session.repo, display.plural(subagents, "subagent") * bool(subagents)]
    label = joined(
        display.one_line(entry.session.title, 70),
        (f"  {display.one_line(' · '.join(filter(None, facts)))}", "muted"),
    )
    return row(
        label, f"{display.age(entry.deleted_at)}  {display.size(entry.bytes):>6}", entry.folder
    )
