"""The first prompt of a session that starts from a handoff."""

from collections.abc import Mapping
from contextlib import suppress

from codex_browser.base.display import one_line
from codex_browser.base.errors import BrowserError
from codex_browser.model import Session
from codex_browser.notes.record import MAX_FILE_BYTES, Record, parse
from codex_browser.sources.titles import HANDOFF_END, HANDOFF_START

# The prompt is one argument, which Linux limits to 128 KiB.
MAX_PROMPT_BYTES = 120_000
# Stored sessions are recognised by these words.
_TAKING_OVER = "You are taking over work from an earlier session"
_CARRY_ON = (
    f"{_TAKING_OVER}, whose transcript you do not have. The brief, if there is one, is fixed. "
    "`constraints` are the person's own words, oldest first, and a later one overrules an earlier. "
    "The other lists quote that session: a later turn may have settled an open question. Do not "
    "repeat the `dead_ends`. Check the facts against the repository, then do `next_action`; "
    "if there is none, ask."
)
_VERIFY = (
    "You are an independent verifier. Change nothing. Do not trust the handoff: check each of its "
    "claims and constraints, and the brief if there is one, against the repository, run "
    "`checks_to_run` as far as the sandbox allows, and report what holds and what does not."
)


def opening_prompt(task: str, handoff: str, notes: Mapping[str, str], verify: bool) -> str:
    """It starts with the task, which becomes the session's title."""
    title = f"{'Verify' if verify else 'Continue'}: {one_line(task, 120)}"
    headed = (f"# {name}\n\n{text.strip()}" for name, text in notes.items())
    prompt = "\n\n".join([title, _VERIFY if verify else _CARRY_ON, *headed])
    prompt += f"{HANDOFF_START}{handoff.strip()}{HANDOFF_END}"
    if len(prompt.encode()) > MAX_PROMPT_BYTES:
        raise BrowserError(f"The brief, decisions and handoff are over {MAX_PROMPT_BYTES:,} bytes.")
    return prompt.replace("\0", "")


def handoff_in(prompt: str) -> Record | None:
    """The one that a prompt of ours asks to carry on from."""
    head, found, rest = prompt.partition(HANDOFF_START)
    if found and _TAKING_OVER in head:
        with suppress(BrowserError):
            return parse(rest.rpartition(HANDOFF_END)[0][:MAX_FILE_BYTES], "The handoff")
    return None


def task_of(session: Session) -> str:
    """Its title, less what one of our prompts put before the task."""
    return session.title.removeprefix("Continue: ") if session.handed_from else session.title
