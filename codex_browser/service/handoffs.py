"""A session's journal, and the handoffs that carry it to a new session."""

import os
import re
from pathlib import Path

from codex_browser.catalogue.library import NoSuchSessionError
from codex_browser.changes.timeline import Timeline
from codex_browser.errors import BrowserError
from codex_browser.model import Session, Transcript
from codex_browser.notes.journal import Check, Instruction, Journal, Subagent, Touched
from codex_browser.notes.record import Record, problems_of
from codex_browser.notes.vault import Vault, open_vault, opening, read_handoff
from codex_browser.service import changes
from codex_browser.service.browser import Browser
from codex_browser.service.shapes import Json, goal, plan_step, summary
from codex_browser.sources.launch import Launch


def journal(browser: Browser, transcript: Transcript, repository: str | None = None) -> Journal:
    """`repository` is where that is now, if it was moved."""
    with changes.timeline(browser, transcript, repository) as timeline:
        return journal_with(browser, transcript, timeline)


def journal_with(browser: Browser, transcript: Transcript, timeline: Timeline | None) -> Journal:
    """Without a timeline, the changed files are those of the recorded patches."""
    home = browser.home_of(transcript.session)
    if timeline is None:
        return Journal(home, transcript)
    touched = [
        Touched(number, step.turn is None, [path for file in step.files for path in file.paths])
        for number, step in changes.steps_of(timeline, None)
        if step.files
    ]
    return Journal(home, transcript, touched)


# The vault


def vault_of(browser: Browser, session: Session, folder: str | None = None) -> Vault:
    """`folder` is one that the person named."""
    return open_vault(browser.home_of(session).home, folder)


def saved_handoffs(browser: Browser, folder: str | None = None) -> list[Path]:
    """Of every home in scope, latest first in each."""
    vaults = (open_vault(home, folder) for home in browser.scope.homes)
    return [path for vault in dict.fromkeys(vaults) for path in reversed(vault.handoffs())]


def latest_handoff(
    browser: Browser, reference: str, folder: str | None = None
) -> tuple[Path, Session | None]:
    """That of a session. It outlives the session, and is then found by the whole id."""
    try:
        session = browser.resolve(reference)
    except NoSuchSessionError:
        name = re.compile(rf"Z-{re.escape(reference)}(-\d+)?$")
        for path in saved_handoffs(browser, folder):
            if name.search(path.stem):
                return path, None
        raise
    return vault_of(browser, session, folder).latest(session), session


def current_handoff(
    browser: Browser, transcript: Transcript, repository: str | None = None
) -> Path:
    """The latest, with whatever was filled in. If the session has gone on since, a new one."""
    session = transcript.session
    vault = vault_of(browser, session)
    saved = vault.handoffs(session.id)
    if saved and saved[-1].stat().st_mtime > session.updated_at:
        return saved[-1]
    return vault.save(session, vault.draft(journal(browser, transcript, repository)))


def inspect(path: Path) -> tuple[Record, list[str]]:
    """A handoff and what keeps it from being usable, even if it cannot be read."""
    try:
        record = read_handoff(path)
    except BrowserError as error:
        return {}, [str(error)]
    return record, problems_of(record)


def fresh_session(
    browser: Browser,
    session: Session | None,
    path: Path,
    verify: bool,
    directory: str | None = None,
) -> Launch:
    """In the home of `session`, or else in the first. A verifier can only read."""
    home = browser.home_of(session) if session else browser.home
    prompt, recorded = opening(path, verify)
    where = os.path.abspath(os.path.expanduser(directory or recorded or "."))
    return home.source.launcher().start(where, prompt, read_only=verify)


# JSON


def handoff_json(record: Record, path: Path | None, problems: list[str]) -> Json:
    return record | {"path": path and str(path), "problems": problems}


def journal_json(journal: Journal) -> Json:
    return summary(journal.session) | {
        "goal": goal(journal.goal),
        "instructions": [_instruction(each) for each in journal.instructions],
        "plan": [plan_step(step) | {"turn": journal.plan_turn} for step in journal.plan],
        "subagents": [_subagent(agent) for agent in journal.agents],
        "changed_files": [{"path": file.path, "turns": file.turns} for file in journal.files],
        "checks": [_check(check) for check in journal.checks],
    }


def _instruction(instruction: Instruction) -> Json:
    return {
        "turn": instruction.turn,
        "text": instruction.text,
        "correction": instruction.correction,
        "before_compaction": instruction.before_compaction,
    }


def _subagent(agent: Subagent) -> Json:
    return {
        "session": agent.session.id,
        "depth": agent.depth,
        "turn": agent.turn,
        "state": agent.state,
        "tokens": agent.tokens,
        "files": agent.files,
        "task": agent.session.title,
    }


def _check(check: Check) -> Json:
    return {
        "command": check.command,
        "turn": check.turn,
        "result": check.result,
        "exit_code": check.exit_code,
        "stale": check.stale,
    }
