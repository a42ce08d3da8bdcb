"""Starting a session, trying a past prompt again, and comparing two attempts."""

from collections.abc import Sequence

from codex_browser.base.errors import BrowserError
from codex_browser.model import Agent, Session
from codex_browser.service import comparing, starting
from codex_browser.service.starting import NewSession, PastTurn
from codex_browser.sources.agent_command import Launch
from codex_browser.ui import keys
from codex_browser.ui.base_screen import Handler, Handlers
from codex_browser.ui.controllers.base_controller import Controller, Target
from codex_browser.ui.dialogs import Field, ask, working
from codex_browser.ui.pages.compare_page import ComparePage


class StartController(Controller):
    def handlers(self) -> Handlers:
        return {
            keys.NEW: Handler(self.new),
            keys.REUSE_PROMPT: self.on_session(self.reuse_prompt),
            keys.COMPARE: Handler(self.compare, self._why_not_comparable),
        }

    # Starting

    async def new(self) -> None:
        like = None if self.screen.sessions.is_on_job else self.screen.session
        await self._start("New session", like, None)

    async def reuse_prompt(self, target: Target) -> None:
        """Start with the prompt of the turn being read, or from the list with the first."""
        transcript = await self.transcript_of(target.session)
        number = target.turn if target.reading and target.turn else 1
        title = f"Start with the prompt of turn {number}"
        await self._start(title, target.session, PastTurn(transcript, number))

    async def _start(self, title: str, like: Session | None, past: PastTurn | None) -> None:
        browser = self.browser

        def suggest(_: object) -> tuple[list[Agent], list[str], NewSession]:
            agents = starting.agents(browser, like)
            places = starting.recent_repositories(browser, like and (like.repo_root or like.cwd))
            if past is None:
                return agents, places, NewSession(agents[0].name, places[0])
            worktree = starting.suggested_worktree(past, places[0])
            return agents, places, NewSession(agents[0].name, places[0], past.prompt(), worktree)

        agents, places, suggested = await working(self.screen, "One moment", suggest)
        origin = f"the code before turn {past.number}" if past else "the last commit"
        lines = [f"Name a worktree to work on a new branch, from {origin}."]
        wanted = await self._ask(title, lines, agents, places, suggested)
        launch = None
        while wanted and not launch:
            try:
                launch = await self._prepare(wanted, like, past)
            except BrowserError as error:  # ask again, so that the prompt is not lost
                wanted = await self._ask(title, [str(error)], agents, places, wanted, danger=True)
        if launch:
            await self.open_new_session(lambda _: launch)

    async def _ask(
        self,
        title: str,
        lines: Sequence[str],
        agents: Sequence[Agent],
        places: Sequence[str],
        given: NewSession,
        danger: bool = False,
    ) -> NewSession | None:
        from codex_browser.ui.fields import MessageField, PathField  # its editor is slow to load

        names = {agent.title: agent.name for agent in agents}
        fields: dict[str, Field | Sequence[str]] = {}
        fields["Prompt"] = MessageField(given.prompt, "Optional. Ctrl+J starts a new line.")
        if len(agents) > 1:
            fields["Agent"] = sorted(names, key=lambda title: names[title] != given.agent)
        else:
            title = f"{title} in {agents[0].title}"
        fields["Repository"] = PathField(places, given.directory)
        fields["Worktree"] = given.worktree
        answer = await ask(self.screen, title, lines, ["Start"], fields, danger)
        if answer is None:
            return None
        values = answer.values
        agent = names[values.get("Agent", agents[0].title)]
        return NewSession(agent, values["Repository"], values["Prompt"], values["Worktree"].strip())

    async def _prepare(
        self, wanted: NewSession, like: Session | None, past: PastTurn | None
    ) -> Launch:
        label = "Making the worktree" if wanted.worktree else "Starting"
        return await working(
            self.screen, label, lambda _: starting.prepare(self.browser, wanted, like, past)
        )

    # Comparing

    def _why_not_comparable(self) -> str | None:
        if len(self.screen.sessions.marked) == 2:
            return None
        return f"Mark two sessions first, with {self.state.keymap.hint(keys.MARK)}."

    async def compare(self) -> None:
        known = self.screen.sessions.listing.known
        marked = [known[key] for key in self.screen.sessions.marked if key in known]
        if len(marked) != 2:
            raise BrowserError("Only two sessions can be compared.")
        first, second = sorted(marked, key=lambda session: session.created_at)
        moved = self.state.repositories
        directory = moved.get(first.id) or moved.get(second.id)

        def read(_: object) -> comparing.Comparison:
            with comparing.comparison(self.browser, first, second, directory) as compared:
                return compared

        compared = await working(self.screen, "Comparing", read)
        await self.screen.app.push_screen(ComparePage(self.state, compared))
