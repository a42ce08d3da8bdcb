"""Tidying up: naming, marking, deleting and exporting sessions, and an agent's settings."""

import asyncio
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from msgspec.structs import replace

from codex_browser.base.display import one_line, plural, size
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.catalogue.keep_and_restore import keep_marked
from codex_browser.export import exporter
from codex_browser.export.document import Document, parse_turns
from codex_browser.export.exporter import FileInTheWayError
from codex_browser.integrations import hooks, retention
from codex_browser.integrations.plan import diff_of
from codex_browser.integrations.retention import Outlook
from codex_browser.manage import operations
from codex_browser.manage.home_actions import Progress
from codex_browser.manage.operations import Outcome
from codex_browser.manage.planning import Action
from codex_browser.sources.protocol import Ability
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import Controller, Target
from codex_browser.ui.dialogs import ask, run_change, working
from codex_browser.ui.fields import TagsField

_WITH_FORKS = "Include the forks"
# For each action: its button, and what is shown while it runs.
_WORDS = {
    Action.ARCHIVE: ("Archive", "Archiving"),
    Action.UNARCHIVE: ("Unarchive", "Unarchiving"),
    Action.TRASH: ("Move to the trash", "Deleting"),
    Action.ERASE: ("Delete for ever", "Deleting"),
}
_EXPORT_HELP = (
    "Detail: chat is prompts and answers, tools adds their output and diffs, "
    "and full adds reasoning and injected context. Masking is best effort."
)
_MOST_NAMED = 3
_KEEP_ALL = "Or keep everything"
_KEEP_HELP = "To keep everything, we make our own copy of each, and compress it."
_RAISE = "Change the setting"


class ManageController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.RENAME: self.on_session(self.rename, Ability.MANAGER, takes_marked=True),
            keys.PIN: self.on_session(self.pin, takes_marked=True),
            keys.TAG: self.on_session(self.tag, takes_marked=True),
            keys.ARCHIVE: self.on_session(self.archive, takes_marked=True),
            keys.DELETE: self.on_session(self.delete, Ability.MANAGER, takes_marked=True),
            keys.ERASE: self.on_session(self.erase, Ability.MANAGER, takes_marked=True),
            keys.UNDO: Handler(self.undo, self._why_no_undo),
            keys.EXPORT: self.on_session(self.export),
            keys.STATE_HOOK: self.on_session(self.install_state_hook, Ability.HOOKS),
            keys.RETENTION: Handler(self.keep_expiring),
        }

    # Changing sessions

    async def rename(self, target: Target) -> None:
        sessions = target.sessions
        what = "this session" if len(sessions) == 1 else plural(len(sessions), "session")
        fields = {"Name": sessions[0].title}
        if answer := await ask(self.screen, f"Rename {what}", (), ["Rename"], fields):
            job = partial(operations.rename, self.browser, sessions, answer.values["Name"])
            await self._change("Renaming", job)

    async def pin(self, target: Target) -> None:
        pinning = not all(session.pinned for session in target.sessions)
        job = partial(operations.pin, self.browser, target.sessions, pinning)
        await self._change("Pinning" if pinning else "Unpinning", job)

    async def tag(self, target: Target) -> None:
        """Edit the tags that the sessions share. Any others that one of them has stay."""
        sessions = target.sessions
        shared = set(sessions[0].tags).intersection(*(session.tags for session in sessions))
        counts = Counter(tag for session in self.browser.sessions.values() for tag in session.tags)
        lines = ["Put spaces between tags, and delete one to remove it."]
        if others := [tag for tag, _ in counts.most_common() if tag not in shared]:
            lines.append(one_line(f"In use: {' '.join(others)}", 140))
        what = "this session" if len(sessions) == 1 else plural(len(sessions), "session")
        fields = {"Tags": TagsField(sorted(shared), others)}
        answer = await ask(self.screen, f"Tag {what}", lines, ["Save"], fields)
        if answer is None:
            return
        typed = operations.tags_in([answer.values["Tags"]])
        if typed != shared:
            job = partial(operations.tag, self.browser, sessions, typed - shared, shared - typed)
            await self._change("Tagging", job)

    async def archive(self, target: Target) -> None:
        are_archived = all(session.archived for session in target.sessions)
        await self._confirm(Action.UNARCHIVE if are_archived else Action.ARCHIVE, target)

    async def delete(self, target: Target) -> None:
        await self._confirm(Action.TRASH, target)

    async def erase(self, target: Target) -> None:
        await self._confirm(Action.ERASE, target)

    def _why_no_undo(self) -> str | None:
        return None if self.state.undo else "There is nothing to undo."

    async def undo(self) -> None:
        undo = self.state.undo
        if undo is None:
            return
        outcome = await self._change("Undoing", lambda progress: replace(undo(progress), undo=None))
        if outcome.done:
            self.screen.expect(outcome.done[0].id)

    async def _confirm(self, action: Action, target: Target, with_forks: bool = False) -> None:
        """Show what the action would do, and do it if the person agrees."""
        plan = await asyncio.to_thread(
            operations.plan,
            self.browser,
            action,
            target.sessions,
            with_forks,
            bulk=bool(target.marked),
        )
        button, label = _WORDS[action]
        deleting = action in (Action.TRASH, Action.ERASE)
        buttons = [button] if plan.families else []
        if deleting and plan.forks:
            buttons.append(_WITH_FORKS)
        question = plan.question if plan.families else f"Cannot {button.lower()} yet"
        answer = await ask(self.screen, question, plan.details(), buttons, danger=deleting)
        if answer is None:
            return
        if answer.button == _WITH_FORKS:
            await self._confirm(action, target, with_forks=True)
        else:
            agreed = replace(plan, refused=[], pinned=[])  # the dialog has named those
            await self._change(label, partial(operations.carry_out, self.browser, agreed))

    async def _change(self, label: str, job: Callable[[Progress], Outcome]) -> Outcome:
        outcome = await run_change(self.screen, label, job)
        sessions = self.screen.sessions
        sessions.mark(sessions.marked - {session.id for session in outcome.done})
        self.screen.feed.poll()
        return outcome

    # Exporting

    async def export(self, target: Target) -> None:
        transcript = await self.transcript_of(target.session)
        fields = {
            "Format": list(exporter.FORMATS),
            "Detail": ["tools", "chat", "full"],
            "Secrets": ["masked", "left in"],
            "Turns": f"1-{len(transcript.turns)}" if transcript.turns else "",
            "File": exporter.file_stem(Document(transcript, ())),
        }
        title = "Export this session"
        answer = await ask(self.screen, title, [_EXPORT_HELP], ["Save", "Copy"], fields)
        if answer is None:
            return
        values = {label: value.strip() for label, value in answer.values.items()}
        turns = transcript.turns
        if values["Turns"]:
            turns = transcript.span(*parse_turns(values["Turns"]))
        document = Document(transcript, turns, values["Detail"], values["Secrets"] == "masked")
        if answer.button == "Copy":
            await self._copy_export(document, values["Format"])
        else:
            await self._save_export(document, values["Format"], values["File"])

    async def _copy_export(self, document: Document, file_format: str) -> None:
        def render(_: object) -> str:
            return "".join(exporter.render(self.browser, document, file_format))

        text = await working(self.screen, "Exporting", render)
        self.screen.copy(text, f"{size(len(text))}. {document.footnote}")

    async def _save_export(self, document: Document, file_format: str, name: str) -> None:
        stem = name.removesuffix(f".{file_format}") or exporter.file_stem(document)
        save = partial(exporter.save, self.browser, document, file_format, f"{stem}.{file_format}")
        try:
            path = await working(self.screen, "Exporting", lambda _: save(overwrite=False))
        except FileInTheWayError as error:
            title = "Overwrite the file?"
            if not await ask(self.screen, title, [str(error)], ["Overwrite"], danger=True):
                return
            path = await working(self.screen, "Exporting", lambda _: save(overwrite=True))
        self.screen.tell(f"Saved {path}. {document.footnote}")

    # An agent's settings

    async def install_state_hook(self, target: Target) -> None:
        """Have the agent say when it waits for approval, where that is otherwise a guess."""
        source = self.browser.source_of(target.session)
        edit = await asyncio.to_thread(hooks.plan_install, source, ["state"])
        diff = diff_of(edit)
        if not diff:
            raise BrowserError(f"The state hook is installed. {edit.remark}")
        agent = source.home.agent.title
        lines = [f"The state hook lets {agent} say when it waits for approval.", "", *diff[1:]]
        if await ask(self.screen, "Install the state hook?", lines, ["Install"]):
            edit.write()
            self.screen.tell(f"Installed. {edit.remark}")

    async def keep_expiring(self) -> None:
        """Offer the two ways to keep sessions: a longer period in the agent, or our own copies."""
        library = self.browser.library
        exposed = [home for home in library.homes if home.source.sweeps]
        exposed = [home for home in exposed if not home.kept.keeps_everything()]
        outlooks = await asyncio.to_thread(retention.outlooks, library)
        too_short = [outlook for outlook in outlooks if outlook.days < retention.SUGGESTED_DAYS]
        if not (too_short or exposed):
            raise BrowserError("Every session is kept already.")
        button = None
        for outlook in too_short:
            button = await self._offer_longer_period(outlook, may_copy=bool(exposed))
            if button == _KEEP_ALL:
                break
        if not too_short:
            answer = await ask(self.screen, "Keep everything?", [_KEEP_HELP], ["Keep everything"])
            button = _KEEP_ALL if answer else None
        if button == _KEEP_ALL:
            await self._keep_everything(exposed)
        self.screen.feed.poll()

    async def _offer_longer_period(self, outlook: Outlook, may_copy: bool) -> str | None:
        """Ask, and change the agent's setting if that is the answer. Return the button."""
        lines = [outlook.summary]
        for session in outlook.expiring[:_MOST_NAMED]:
            lines.append(f"  {one_line(session.title, 60)}")
        if len(outlook.expiring) > _MOST_NAMED:
            lines.append(f"  and {len(outlook.expiring) - _MOST_NAMED:,} more")
        buttons = []
        try:
            edit = retention.plan_raise(outlook)
        except BrowserError as error:  # a project's own setting outranks it
            lines += ["", str(error)]
        else:
            lines += ["", *(line for line in diff_of(edit)[1:] if line.startswith(("+", "-")))]
            buttons.append(_RAISE)
        if may_copy:
            lines += ["", _KEEP_HELP]
            buttons.append(_KEEP_ALL)
        question = f"Keep sessions for {plural(retention.SUGGESTED_DAYS, 'day')}?"
        answer = await ask(self.screen, question, lines, buttons)
        if answer and answer.button == _RAISE:
            edit.write()
            self.screen.tell(edit.remark)
        return answer.button if answer else None

    async def _keep_everything(self, homes: Sequence[IndexedHome]) -> None:
        for home in homes:
            retention.plan_keeping(home.source, everything=True).write()
        problems = await working(
            self.screen, "Copying", lambda _: [line for h in homes for line in keep_marked(h)]
        )
        if problems:
            raise BrowserError(problems[0])
        self.screen.tell("Every session is now kept. `setup --undo keep` turns that off.")
