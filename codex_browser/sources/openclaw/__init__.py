"""OpenClaw: each of its agents' transcripts, in files or a database, and its Gateway."""

from codex_browser.model import Agent, Home
from codex_browser.sources.base import Driver, Source
from codex_browser.sources.openclaw.homes import is_home, usual_homes

AGENT = Agent(
    name="openclaw",
    title="OpenClaw",
    program="openclaw",
    how_to_install="Install it with: npm install -g openclaw",
    usual_providers=("anthropic", "openai"),
    gauge_note="The gauge counts every token of the last reply, against the window that OpenClaw "
    "recorded for the session's last run.",
)


def driver(harness: Driver) -> Driver:
    """OpenClaw can run its turns in another agent, whose own files then say more about them."""

    def open_home(home: Home) -> Source:
        from codex_browser.sources.openclaw.source import OpenClawSource

        return OpenClawSource(home, harness)

    return Driver(AGENT, usual_homes, is_home, open_home, in_profile=".openclaw")
