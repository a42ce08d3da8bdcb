"""An agent's memories as blocks: a row for the list, and the details beside it."""

import re
from collections.abc import Iterator, Mapping, Sequence

from codex_browser.base.display import local_time, one_line
from codex_browser.model import Session
from codex_browser.sources.memories import MemoryFile, Survey, Verdict
from codex_browser.ui.draw.markdown import markdown_blocks
from codex_browser.ui.draw.text import Block, blank, joined, paragraphs, plain, row

_STATE_STYLES = {"remembered": "good", "failed": "bad", "due": "accent", "queued": "accent"}


def file_row(file: MemoryFile, value: object) -> Block:
    name = file.short_name or file.name
    return row(plain(f"  {one_line(name)}"), file.kind.rpartition(" ")[2], value)


def session_row(session: Session, verdict: Verdict, value: object) -> Block:
    state = plain(verdict.label, _STATE_STYLES.get(verdict.state, "muted"))
    return row(plain(f"  {session.title}"), state, value)


def settings_details(survey: Survey) -> Iterator[Block]:
    for setting in survey.settings:
        value, default = str(setting.value).lower(), str(setting.default).lower()
        shown = plain(value, "accent" if setting.value != setting.default else "")
        yield row(plain(setting.name), joined(shown, (f"  default {default:5}", "muted")))
    if survey.caveat:
        yield blank()
        yield from paragraphs(survey.caveat, "warning")


def file_details(file: MemoryFile, sessions: Mapping[str, Session]) -> Iterator[Block]:
    if linked := [sessions[each] for each in file.sessions if each in sessions]:
        yield from (row(plain(f"» {each.title}", "accent"), "session", each) for each in linked)
        yield blank()
    yield from _markdown(file)


def session_details(verdict: Verdict, files: Sequence[MemoryFile]) -> Iterator[Block]:
    yield row(plain(verdict.label.capitalize(), "bold"))
    yield from paragraphs(verdict.reason)
    if verdict.eligible_at and verdict.state == "failed":
        yield from paragraphs(f"The next attempt is after {local_time(verdict.eligible_at)}.")
    for file in files:
        if file.name == verdict.summary_file:
            link = row(plain(f"» {one_line(file.name)}", "accent"), "", file)
            yield from (blank(), link, blank(), *_markdown(file))


def _markdown(file: MemoryFile) -> list[Block]:
    text = file.text.removeprefix(file.header).lstrip("\n")  # its session is linked above it
    # Other `name: value` lines would run together as one paragraph.
    return markdown_blocks(re.sub(r"(?m)^(\w+: .*)$", r"\1  ", text or file.text), None, 0)
