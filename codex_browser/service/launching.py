"""Resuming, forking and rewinding. A door asks whatever an error here leaves open, and runs."""

from collections.abc import Sequence

from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, full_path
from codex_browser.changes import rewind as rewinding
from codex_browser.changes.checkouts import in_scope
from codex_browser.changes.rewind import Rewound
from codex_browser.changes.worktree_settings import carry_into_rewind
from codex_browser.manage import keeping, operations
from codex_browser.model import Session, Transcript
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser
from codex_browser.service.changes import timeline
from codex_browser.service.listing import latest_first
from codex_browser.sources.abilities import Launcher
from codex_browser.sources.launch import Launch, find_program


class UnresumableError(BrowserError):
    """A handoff is the way on."""


class LiveError(BrowserError):
    """It can be forked, or resumed anyway."""


class ArchivedError(BrowserError):
    """It can be unarchived first."""


class NoProgramError(BrowserError):
    """The code can still be rewound."""


class NoHistoryError(BrowserError):
    """The repository may have moved."""


def has_program(browser: Browser, session: Session) -> bool:
    return bool(system.which(browser.home_of(session).home.program))


def check_openable(browser: Browser, session: Session) -> None:
    """What no answer of the person's would help, so that a door can say it before it asks."""
    _launcher(browser, session)
    find_program(browser.home_of(session).home)


def _launcher(browser: Browser, session: Session) -> Launcher:
    launcher = browser.source_of(session).launcher()
    if not session.resumable:
        raise UnresumableError(
            f"{browser.agent_of(session).title} no longer opens this session's format. "
            "Hand it off to a new session instead."
        )
    return launcher


def put_back(browser: Browser, session: Session) -> Session:
    """Return a session to its agent's home if only our copy is left."""
    return keeping.put_back(browser.home_of(session), session)


def _absolute(directory: str | None) -> str | None:
    return None if directory is None else full_path(directory)


# Resuming


def last_session(browser: Browser) -> Session:
    """The latest that someone could carry on with, in this repository or directory."""
    is_here = in_scope("repository", current_directory())
    for session in latest_first(browser.sessions.values()):
        if session.source != "exec" and session.resumable and is_here(session):
            return session
    raise BrowserError("No session was held here. `list` shows those of other directories.")


def prepare_resume(
    browser: Browser,
    session: Session,
    arguments: Sequence[str] = (),
    *,
    anyway: bool = False,
    unarchiving: bool = False,
) -> None:
    """Nothing is unarchived unless all else allows a resume. `reopen` is what follows."""
    launch = _launcher(browser, session).resume(session, None, arguments)
    if session.live and not anyway:
        raise LiveError(f"Another {launch.home.agent.title} has this session open.")
    if session.archived and not unarchiving:
        raise ArchivedError("This session is archived.")
    find_program(launch.home)
    unarchive(browser, session, arguments)


def unarchive(browser: Browser, session: Session, arguments: Sequence[str] = ()) -> None:
    """For a resume, so one that `reopen` would refuse stays archived."""
    if session.archived:
        _launcher(browser, session).resume(session, None, arguments)
        outcome = operations.carry_out(browser, operations.plan(browser, "unarchive", [session]))
        if outcome.failed:
            raise BrowserError(outcome.failed[0][1])


def reopen(
    browser: Browser, session: Session, directory: str | None = None, arguments: Sequence[str] = ()
) -> Launch:
    """Return the command that resumes a session. `arguments` are the person's own.

    A kept session is put back, even if the command is only shown, since it would fail otherwise.
    """
    launcher = _launcher(browser, session)
    session = put_back(browser, session)
    launch = launcher.resume(session, _absolute(directory), arguments)
    if launcher.resume_risks_session:
        keeping.hold(browser.home_of(session), session)
    return launch


# Forking


def check_fork(browser: Browser, transcript: Transcript, turn: int | None) -> None:
    _launcher(browser, transcript.session)
    if turn is not None and transcript.turn(turn).undone:
        agent = transcript.agent.title
        raise BrowserError(f"Turn {turn} was undone, so {agent} has no history to fork there.")


def fork_on_launch(
    browser: Browser, session: Session, directory: str | None = None, arguments: Sequence[str] = ()
) -> Launch | None:
    """Of the whole session. None if the agent cannot make it as it opens, so `fork` has to."""
    launcher = _launcher(browser, session)
    return launcher.fork_on_launch(put_back(browser, session), _absolute(directory), arguments)


def fork(
    browser: Browser,
    transcript: Transcript,
    turn: int | None = None,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> str:
    """Returns the fork's id. Its history ends with `turn`, or with the last."""
    check_fork(browser, transcript, turn)
    last = None if turn is None else transcript.turn(turn)
    launcher = _launcher(browser, transcript.session)
    put_back(browser, transcript.session)
    return launcher.fork(transcript, last, _absolute(directory), arguments)


def reopen_fork(
    browser: Browser,
    original: Session,
    fork_id: str,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> Launch:
    """For one that was just made, without waiting for the index."""
    fork = original._replace(id=fork_id, forked_from=original.id)
    return reopen(browser, fork, directory, arguments)


def indexed_fork(browser: Browser, original: Session, fork_id: str) -> Session:
    home = browser.read_anew(browser.source_of(original))
    if fork_id not in home.sessions:
        raise BrowserError(f"The fork {fork_id} was made, but is not in {home.home.path}.")
    return home.sessions[fork_id]


# Rewinding


def rewind(
    browser: Browser,
    transcript: Transcript,
    turn: int,
    worktree: str,
    *,
    with_chat: bool = True,
    repository: str | None = None,
    arguments: Sequence[str] = (),
) -> Rewound:
    """Turn 0 is before the session. `repository` is where that is now, if it was moved."""
    session = transcript.session
    if turn:
        transcript.turn(turn)
    with timeline(browser, transcript, repository) as found:
        if found.limitation or not found.repository:
            raise NoHistoryError(found.limitation)
        if not with_chat:
            return rewinding.rewind(session, found, turn, worktree)
        # These are refused before there is a worktree.
        files = browser.source_of(session).launcher().settings_files
        if turn:
            check_fork(browser, transcript, turn)
            if not has_program(browser, session):
                raise NoProgramError(f"{transcript.agent.title} was not found.")
        checkout = found.repository.root
        replaced: list[str] = []

        def bring_agent(directory: str) -> str | None:
            replaced.extend(carry_into_rewind(files, directory, checkout))
            return fork(browser, transcript, turn, directory, arguments) if turn else None

        made = rewinding.rewind(session, found, turn, worktree, bring_agent)
    return replace(made, missing=sorted({*made.missing, *replaced}))


def open_rewound(
    browser: Browser, session: Session, made: Rewound, arguments: Sequence[str] = ()
) -> Launch:
    """The agent in the worktree: on the fork, or afresh."""
    if made.fork:
        return reopen_fork(browser, session, made.fork, made.directory, arguments)
    fresh = browser.source_of(session).launcher().start(made.directory, "", read_only=False)
    return replace(fresh, arguments=[*fresh.arguments, *arguments])


def rewound_json(made: Rewound) -> Json:
    return {
        "worktree": made.worktree,
        "branch": made.branch,
        "fork": made.fork,
        "exact": made.exact,
        "missing": made.missing,
        "left_behind": made.left_behind,
        "unseen_commands": [{"turn": turn, "command": text} for turn, text in made.unseen_commands],
    }


def launch_json(launch: Launch, exit_code: int | None) -> Json:
    return {"command": launch.command, "cwd": launch.directory, "exit_code": exit_code}
