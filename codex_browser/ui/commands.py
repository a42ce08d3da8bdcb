"""The palette: every action of a screen, by name."""

from functools import partial

from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from codex_browser.ui.keyed import KeyedScreen


class _Actions(Provider):
    async def search(self, query: str) -> Hits:
        screen, matcher = self.screen, self.matcher(query)
        assert isinstance(screen, KeyedScreen)
        for action in screen.actions.values():
            score = matcher.match(action.summary) if query else 1
            label = Content.assemble(action.summary, (f"  {action.label}", "$text-muted"))
            run = partial(screen.action_run, action.name)
            if score and query:
                yield Hit(score, label, run, action.summary, screen.unavailable(action))
            elif score:
                yield DiscoveryHit(label, run, action.summary, screen.unavailable(action))

    async def discover(self) -> Hits:
        async for hit in self.search(""):
            yield hit


def open_palette(screen: KeyedScreen) -> None:
    screen.app.push_screen(CommandPalette([_Actions], placeholder="Type to find an action"))
