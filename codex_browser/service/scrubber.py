"""The detached process that clears a large index of removed words, so that no command waits."""

import sys

from codex_browser.base import log, system
from codex_browser.catalogue.scrubbing import scrub
from codex_browser.model import Home
from codex_browser.search.shard_writer import TantivyIndex
from codex_browser.sources.registry import driver_named, open_source


def main(agent: str, path: str, program: str, cache: str, data: str) -> None:
    system.lower_priority()
    home = Home(driver_named(agent).agent, path, program, cache, data)
    try:
        scrub(open_source(home), TantivyIndex())
    except Exception as error:  # a later update starts it again
        log.record(error)


if __name__ == "__main__":
    main(*sys.argv[1:])
