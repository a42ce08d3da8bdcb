"""The palette: every action of a screen, by name."""

from collections.abc import Sequence

from textual.command import CommandPalette, DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from codex_browser.base.display import visible
from codex_browser.ui.keymap import Offer
from codex_browser.ui.resizing import SteadyScreen


class Palette(CommandPalette, SteadyScreen):
    def __init__(self, offers: Sequence[Offer]) -> None:
        class Actions(Provider):
            async def discover(self) -> Hits:
                for offer in offers:
                    yield DiscoveryHit(_label(offer), offer.run, offer.action.summary)

            async def search(self, query: str) -> Hits:
                for offer in offers:
                    if score := self.matcher(query).match(offer.action.summary):
                        yield Hit(score, _label(offer), offer.run, offer.action.summary)

        super().__init__([Actions], placeholder="Type to find an action")


def _label(offer: Offer) -> Content:
    obstacle = f"\n{visible(offer.obstacle)}" if offer.obstacle else ""
    return Content.assemble(offer.action.summary, (f"  {offer.label}{obstacle}", "$text-muted"))
