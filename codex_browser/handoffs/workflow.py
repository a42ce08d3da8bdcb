"""The use cases of handoffs: drafting, saving, updating, and starting a session from one."""

import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from codex_browser.base.display import tokens
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import full_path
from codex_browser.catalogue import keep_and_restore
from codex_browser.catalogue.library import NoSuchSessionError
from codex_browser.catalogue.repositories import KnownCheckouts, label_repositories
from codex_browser.changes.git import GitError, open_repository
from codex_browser.changes.timeline import Timeline, open_timeline, steps_of
from codex_browser.changes.worktree_settings import carry_for_successor
from codex_browser.handoffs import drafting, project_folders, user_edits
from codex_browser.handoffs.drafting import Checkout
from codex_browser.handoffs.handoff_file import (
    Record,
    completed,
    dump,
    parse,
    problems_of,
    source_of,
)
from codex_browser.handoffs.journal import Check, Instruction, Journal, Subagent, Touched
from codex_browser.handoffs.reminders import question_for
from codex_browser.handoffs.user_edits import Edits, Origin, Saved
from codex_browser.handoffs.vault import (
    Vault,
    open_vault,
    opening,
    project_of,
    read_handoff,
    read_note,
    read_saved,
)
from codex_browser.masking.secrets import mask
from codex_browser.model import Agent, Session, Transcript
from codex_browser.model.public_json import Json, goal, plan_step, summary
from codex_browser.search.open_homes import OpenHomes
from codex_browser.sources import headless, registry
from codex_browser.sources.agent_command import Launch, find_program
from codex_browser.sources.protocol import Ability, Source

_ASK_SECONDS = 600
_CLOCK_SLACK = 2  # seconds: some agents record only whole ones


class Handoff(Struct, frozen=True):
    """A handoff's text, and what of it was derived."""

    text: str
    origin: Origin | None
    is_saved: bool = False


def journal(homes: OpenHomes, transcript: Transcript, repository: str | None = None) -> Journal:
    """Read a session's journal. `repository` is where that is now, if it was moved."""
    with open_timeline(homes.library, transcript, repository) as timeline:
        return journal_with(homes, transcript, timeline)


def journal_with(homes: OpenHomes, transcript: Transcript, timeline: Timeline | None) -> Journal:
    """Read a journal. Without a timeline, the changed files come from the recorded patches."""
    home = homes.home_of(transcript.session)
    if timeline is None:
        return Journal(home, transcript)
    touched = [
        Touched(number, step.turn is None, [path for file in step.files for path in file.paths])
        for number, step in steps_of(timeline, None)
        if step.files
    ]
    return Journal(home, transcript, touched)


# Drafting


def draft(
    homes: OpenHomes,
    transcript: Transcript,
    repository: str | None = None,
    folder: str | None = None,
    written: Record | None = None,
) -> Record:
    """Draft a handoff without saving it. `folder` is a vault that the user named."""
    session = transcript.session
    decisions = vault_of(homes, session, folder).decisions(session)
    checkout = _checkout(repository or session.cwd)
    return drafting.draft(journal(homes, transcript, repository), decisions, checkout, written)


def _checkout(directory: str | None) -> Checkout | None:
    try:
        repository = open_repository(os.path.expanduser(directory or ""))
        git = repository.git
        head = repository.head()
        branch = git.text("symbolic-ref", "--quiet", "--short", "HEAD", ok=(0, 1))
        status = git.text(
            "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty"
        )
        return Checkout(
            branch or None,
            head and git.text("log", "-1", "--format=%h %s", head, "--"),
            [entry[len("XY ") :] for entry in status.split("\0") if entry],
        )
    except GitError:
        return None


def cost_of_asking(homes: OpenHomes, session: Session) -> str:
    """Describe what asking the agent for a handoff costs. Raise if it cannot be asked."""
    source = homes.source_of(session)
    if reason := source.why_unable(Ability.HEADLESS):
        raise BrowserError(reason)
    if source.home.sample:
        raise BrowserError("A sample session has no model to ask.")
    find_program(source.home)
    size = f", about {tokens(session.context_tokens)} tokens," if session.context_tokens else ""
    return (
        f"This calls a model: {source.home.agent.title} sends the conversation{size} to "
        f"{session.model or 'its model'} again, read-only, in a fork that is not kept."
    )


def ask(
    homes: OpenHomes,
    transcript: Transcript,
    shown: str,
    repository: str | None = None,
    folder: str | None = None,
) -> Record:
    """Show the session's agent a draft, and return the draft with what the agent adds."""
    ability = homes.source_of(transcript.session).headless()
    agent = transcript.agent.title
    directory = os.path.expanduser(repository or transcript.session.cwd or ".")
    if not os.path.isdir(directory):
        raise BrowserError(f"{agent} cannot be asked, since the directory {directory} is gone.")
    keep_and_restore.put_back(homes.home_of(transcript.session), transcript.session)
    with ability.on_fork(transcript, directory) as launch:
        outcome = headless.run(ability, launch, question_for(mask(shown)), _ASK_SECONDS)
    if failure := outcome.failure(agent):
        raise BrowserError(failure)
    try:
        written = drafting.written_in(outcome.answer)
    except BrowserError as error:
        raise BrowserError(f"{agent} gave no usable handoff. {error}") from error
    return draft(homes, transcript, repository, folder, written)


# The vault


def vault_of(homes: OpenHomes, session: Session, folder: str | None = None) -> Vault:
    """Open the vault for a session's notes. `folder` is one that the person named."""
    vault = open_vault(homes.home_of(session).home, folder)
    namesakes = [other for other in homes.sessions.values() if other.repo_id == session.repo_id]
    for name in {project_folders.plain_name(other) for other in (session, *namesakes)}:
        _assign(homes, vault.path / name)
    return vault


def _assign(homes: OpenHomes, project: Path) -> None:
    """Settle whose a folder from the first release is, by the sessions of every home."""
    if not project_folders.is_unassigned(project):
        return
    sessions = {
        session.id: session for home in homes.every_home() for session in home.sessions.values()
    }
    # A repository whose sessions are all gone may have left handoffs.
    checkouts = KnownCheckouts()
    for path in project.glob("handoffs/*.yaml"):
        record, _ = inspect(path)
        cwd = source_of(record, "cwd")
        if cwd and source_of(record, "session") not in sessions and checkouts.checkout_of(cwd):
            sessions[str(path)] = checkouts.locate(Session(str(path), "", 0, 0, cwd=cwd))
    project_folders.assign(project, label_repositories(sessions).values())


def withheld_notes(homes: OpenHomes, session: Session, folder: str | None = None) -> list[str]:
    """Say which notes a repository that has none is not given, since they may be another's."""
    vault = vault_of(homes, session, folder)
    own = vault.project(session)
    if project_folders.notes_in(own):
        return []
    return [
        f"The brief and decisions in {project} may be another repository's, so they are left out. "
        f"Move those of {session.repo_label} to {own}."
        for project in project_folders.doubtful_projects(vault.path, session)
    ]


def saved_handoffs(homes: OpenHomes, folder: str | None = None, session_id: str = "") -> list[Path]:
    """List the saved handoffs of every home in scope, latest first in each."""
    vaults = dict.fromkeys(open_vault(home, folder) for home in homes.scope.homes)
    return [path for vault in vaults for path in reversed(vault.handoffs(session_id))]


def latest_handoff(
    homes: OpenHomes, reference: str, folder: str | None = None, may_write: bool = False
) -> tuple[Path, Session | None]:
    """Find a session's latest handoff. Once the session is gone, the whole id finds it.

    With `may_write`, a session that has none gets its first.
    """
    try:
        session = homes.resolve(reference)
    except NoSuchSessionError:
        if reference and (saved := saved_handoffs(homes, folder, reference)):
            return saved[0], None
        raise
    vault = vault_of(homes, session, folder)
    if may_write and not vault.handoffs(session.id):
        keep(homes, session, current(homes, homes.transcript(session), folder=folder), folder)
    return vault.latest(session), session


def origin_of(
    homes: OpenHomes, transcript: Transcript, record: Record, folder: str | None = None
) -> Origin:
    """Note what was derived for a draft, so that edits can be told from it later."""
    session = transcript.session
    decisions = vault_of(homes, session, folder).decisions(session)
    return user_edits.origin_of(record, transcript, decisions)


def current(
    homes: OpenHomes,
    transcript: Transcript,
    repository: str | None = None,
    folder: str | None = None,
    path: Path | None = None,
) -> Handoff:
    """Return the handoff at `path`, or else the latest, as of now and with the person's edits."""
    session = transcript.session
    vault = vault_of(homes, session, folder)
    decisions = vault.decisions(session)
    path = path or next(reversed(vault.handoffs(session.id)), None)
    saved = read_saved(path) if path else None
    if saved and path and not inspect(path)[0]:  # it is shown, or refused, with its fault
        return Handoff(saved.text, saved.origin, is_saved=True)
    has_gone_on = saved is not None and user_edits.has_gone_on(transcript, saved)
    if saved and not has_gone_on and not user_edits.lacks_any(saved, decisions):
        return Handoff(saved.text, saved.origin, is_saved=True)

    state = journal(homes, transcript, repository)
    record = drafting.draft(state, decisions, _checkout(repository or session.cwd))
    origin = user_edits.origin_of(record, transcript, decisions)
    if not saved:
        return Handoff(dump(record), origin)
    was_edited_last = saved.origin and saved.modified > session.updated_at + _CLOCK_SLACK
    are_overruled = has_gone_on and not was_edited_last
    return Handoff(Edits(saved, state, are_overruled).applied_to(record), origin)


def with_edits(homes: OpenHomes, transcript: Transcript, edited: Handoff, record: Record) -> str:
    """Return the text of another draft, with what the person has changed in this one."""
    state = journal_with(homes, transcript, None)
    saved = Saved(edited.text, edited.origin, time.time())
    return Edits(saved, state, are_overruled=False).applied_to(record)


def keep(homes: OpenHomes, session: Session, new: Handoff, folder: str | None = None) -> Path:
    """Save a handoff, unless it is the latest already."""
    parse(new.text, "The handoff")
    vault = vault_of(homes, session, folder)
    latest = next(reversed(vault.handoffs(session.id)), None)
    is_in_place = latest and project_of(latest) == vault.project(session)
    if latest and is_in_place and read_note(latest) == new.text:
        return latest
    return vault.save(session, new.text, new.origin)


def to_start_from(
    homes: OpenHomes,
    session: Session | None,
    path: Path,
    repository: str | None = None,
    folder: str | None = None,
) -> Path:
    """Return a handoff that is current: the one at `path`, or a newly saved successor to it."""
    project = project_of(path)
    vaults = {open_vault(home, folder).path for home in homes.scope.homes}
    is_in_vault = False
    if project and _is_project(project, session):
        folder = str(project.parent)  # its successor needs the same brief and decisions
        is_in_vault = True
    elif project:
        is_in_vault = project.parent in vaults
    if project and is_in_vault and project_folders.is_unassigned(project):
        homes.update()
        _assign(homes, project)
    if session is None:
        return path
    updated = current(homes, homes.transcript(session), repository, folder, path)
    is_misplaced = is_in_vault and project != vault_of(homes, session, folder).project(session)
    if updated.is_saved and not is_misplaced:
        return path
    return keep(homes, session, updated, folder)


def _is_project(folder: Path, session: Session | None) -> bool:
    """Tell whether the folder above some handoffs is a project's, in any vault."""
    if project_folders.owner_of(folder):
        return True
    is_named_so = session is not None and folder.name == project_folders.plain_name(session)
    return is_named_so and bool(project_folders.notes_in(folder))


def source_session(homes: OpenHomes, path: Path) -> Session | None:
    """Return the session that a handoff was drafted from, if it is still there."""
    session_id = source_of(read_handoff(path), "session")
    if not session_id:
        return None
    # A job's phase writes its own handoff, beside the job's brief.
    project = project_of(path)
    if project and (project / "job.json").exists():
        return None
    homes.update()
    with suppress(BrowserError):
        session = homes.resolve(session_id)
        return session if session.id == session_id else None
    return None


def inspect(path: Path) -> tuple[Record, list[str]]:
    """Return a handoff and its problems. One that cannot be read is empty."""
    try:
        record = read_handoff(path)
    except BrowserError as error:
        return {}, [str(error)]
    return record, problems_of(record)


# Going on


def successors(homes: OpenHomes, session: Session | None) -> list[Agent]:
    """Return the installed agents that can start a session, with the given one's own first."""
    preferred = session.agent if session else homes.scope.homes[0].agent.name
    names = dict.fromkeys([preferred, *(driver.agent.name for driver in registry.DRIVERS)])
    agents = []
    for name in names:
        with suppress(BrowserError):
            source = source_for(homes, session, name)
            find_program(source.home)
            source.launcher().start(os.sep, "", read_only=False)
            agents.append(source.home.agent)
    return agents


def fresh_session(
    homes: OpenHomes,
    session: Session | None,
    path: Path,
    verify: bool,
    directory: str | None = None,
    agent: str | None = None,
) -> Launch:
    """Return the launch of a new session from a handoff.

    It uses the agent that had the work, unless another is named. A verifier can only read.
    """
    record = read_handoff(path)
    if agent is None:
        agent = session.agent if session else source_of(record, "agent")
    where = full_path(directory or source_of(record, "cwd") or ".")
    launcher = source_for(homes, session, agent).launcher()
    carry_for_successor(launcher.settings_files, where)
    return launcher.start(where, opening(path, verify), read_only=verify)


def source_for(homes: OpenHomes, session: Session | None, agent: str | None) -> Source:
    """Choose an agent's home: the session's own, else its first, else the one it will make."""
    if session and session.agent == agent:
        return homes.source_of(session)
    for home in (*homes.scope.homes, *homes.scope.others):
        if agent in (None, home.agent.name):
            return registry.open_source(home)
    if homes.scope.homes[0].sample:
        raise BrowserError("The demo opens no agent.")
    driver = registry.driver_named(agent or "")
    return registry.open_source(registry.usual_home(driver))


# JSON


def handoff_json(record: Record, path: Path | None, problems: list[str]) -> Json:
    return (record and completed(record)) | {"path": path and str(path), "problems": problems}


def journal_json(journal: Journal) -> Json:
    return summary(journal.session) | {
        "goal": goal(journal.goal),
        "instructions": [_instruction(instruction) for instruction in journal.instructions],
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
