"""The real app, which also tells the benchmark each time something has been painted."""

import json
import os
import sys

from codex_browser.cli.main import main
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.session_reader import Reader


def probe(owner, name, describe):
    original = getattr(owner, name)

    def probed(self, argument):
        original(self, argument)
        line = json.dumps(describe(self, argument)).encode() + b"\n"
        self.call_after_refresh(os.write, int(os.environ["PROBE_FD"]), line)

    setattr(owner, name, probed)


def listing(_, shown):
    facts = {"rows": len(shown.rows), "known": len(shown.listing.known)}
    facts |= {"unread": shown.health.unread, "unsearched": shown.health.unsearched}
    return {"query": shown.listing.request.query, "complete": shown.listing.complete} | facts


def session(_, loaded):
    return {"opened": loaded.transcript.session.id, "hit": bool(loaded.hit)}


if __name__ == "__main__":
    probe(MainScreen, "_show", listing)
    probe(MainScreen, "perform", lambda _, action: {"did": action.name})
    probe(Reader, "_take", session)
    sys.exit(main())
