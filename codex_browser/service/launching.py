"""Resuming, forking and rewinding. Each error class names a way out for the caller to offer."""

from collections.abc import Sequence

from msgspec.structs import replace

from codex_browser.base import system
from codex_browser.base.display import size, visible
from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, full_path
from codex_browser.catalogue import keep_and_restore
from codex_browser.changes import rewind as rewinding
from codex_browser.changes.repository_paths import in_scope
from codex_browser.changes.rewind import Rewound
from codex_browser.changes.timeline import open_timeline
from codex_browser.changes.worktree_settings import carry_into_new_worktree
from codex_browser.manage import operations
from codex_browser.manage.guards import guards_for
from codex_browser.manage.planning import Action
from codex_browser.model import Session, Transcript
from codex_browser.model.public_json import Json
from codex_browser.service.browser import Browser
from codex_browser.service.listing import latest_first
from codex_browser.sources.abilities import Launcher
from codex_browser.sources.agent_command import Launch, find_program

_LONGEST_PROMPT_BYTES = 30_000 if system.WINDOWS else 100_000


class UnresumableError(BrowserError):
    """The agent no longer opens the session's format. It can be handed off instead."""


class LiveError(BrowserError):
    """An agent has the session open. It can be forked, or resumed anyway."""

    def __init__(self, agent: str, certain: bool) -> None:
        has = "has" if certain else "probably has"
        super().__init__(f"Another {agent} {has} this session open.")
        self.certain = certain


class ArchivedError(BrowserError):
    """The session is archived. It can be unarchived first."""


class PromptRefusedError(BrowserError):
    """The prompt cannot be passed to the agent. It can be pasted there instead."""


class NoProgramError(BrowserError):
    """The agent's program is not installed. The code alone can still be rewound."""


class NoHistoryError(BrowserError):
    """The session's code cannot be reconstructed. Its repository may have moved."""


def has_program(browser: Browser, session: Session) -> bool:
    return bool(system.which(browser.home_of(session).home.program))


def check_openable(browser: Browser, session: Session) -> None:
    """Raise if the agent cannot open the session at all, so that nothing is asked in vain."""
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
    return keep_and_restore.put_back(browser.home_of(session), session)


def _chosen(directory: str | None, session: Session) -> str | None:
    """Return where to open a session, unless that is the directory which its agent recorded."""
    if directory is not None:
        return full_path(directory)
    return session.cwd if session.moved_from else None


# Resuming


def last_session(browser: Browser) -> Session:
    """Return the latest session that can be resumed in this repository or directory."""
    is_here = in_scope("repository", current_directory())
    for session in latest_first(browser.sessions.values()):
        if session.source != "exec" and session.resumable and is_here(session):
            return session
    raise BrowserError("No session was held here. `list` shows those of other directories.")


def check_resume(
    browser: Browser,
    session: Session,
    arguments: Sequence[str] = (),
    *,
    anyway: bool = False,
    unarchiving: bool = False,
) -> None:
    """Raise if the session cannot be resumed, is open in any home, or is archived."""
    launch = _launcher(browser, session).resume(session, _chosen(None, session), arguments)
    if not anyway:
        guards = guards_for(browser, browser.home_of(session), [session])
        if presence := session.presence or guards.presence(session):
            raise LiveError(launch.home.agent.title, presence.certain)
    if session.archived and not unarchiving:
        raise ArchivedError("This session is archived.")
    find_program(launch.home)


def prepare_resume(
    browser: Browser,
    session: Session,
    arguments: Sequence[str] = (),
    *,
    anyway: bool = False,
    unarchiving: bool = False,
) -> None:
    """Check a resume, and only then unarchive the session. Call `reopen` next."""
    check_resume(browser, session, arguments, anyway=anyway, unarchiving=unarchiving)
    unarchive(browser, session, arguments)


def unarchive(browser: Browser, session: Session, arguments: Sequence[str] = ()) -> None:
    """Unarchive a session for a resume. One that `reopen` would refuse stays archived."""
    if session.archived:
        _launcher(browser, session).resume(session, _chosen(None, session), arguments)
        plan = operations.plan(browser, Action.UNARCHIVE, [session])
        outcome = operations.carry_out(browser, plan)
        if outcome.failed:
            _, reason = outcome.failed[0]
            raise BrowserError(reason)


def prompt_arguments(browser: Browser, session: Session, prompt: str) -> Sequence[str]:
    """Return the last arguments of a resume that sends a prompt. Raise if none can."""
    arguments = _launcher(browser, session).resume_prompt(session, as_argument(prompt))
    if not arguments:
        agent = browser.agent_of(session).title
        raise PromptRefusedError(f"{agent} takes no message as it resumes.")
    return arguments


def as_argument(prompt: str) -> str:
    """Return a prompt without control codes. Raise if no command line can hold it."""
    prompt = visible(prompt)
    if len(prompt.encode()) > _LONGEST_PROMPT_BYTES:
        limit = size(_LONGEST_PROMPT_BYTES)
        raise PromptRefusedError(f"An agent cannot be opened with a message of over {limit}.")
    return prompt


def reopen(
    browser: Browser, session: Session, directory: str | None = None, arguments: Sequence[str] = ()
) -> Launch:
    """Return the command that resumes a session. `arguments` are the person's own.

    A kept session is put back, even if the command is only shown, since it would fail otherwise.
    """
    launcher = _launcher(browser, session)
    session = put_back(browser, session)
    launch = launcher.resume(session, _chosen(directory, session), arguments)
    if launcher.resume_risks_session:
        keep_and_restore.hold(browser.home_of(session), session)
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
    """Return a command that forks the whole session as it opens, or None if `fork` has to."""
    launcher = _launcher(browser, session)
    session = put_back(browser, session)
    return launcher.fork_on_launch(session, _chosen(directory, session), arguments)


def fork(
    browser: Browser,
    transcript: Transcript,
    turn: int | None = None,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> str:
    """Make a fork that ends with `turn`, or with the last, and return its id."""
    check_fork(browser, transcript, turn)
    last = None if turn is None else transcript.turn(turn)
    launcher = _launcher(browser, transcript.session)
    put_back(browser, transcript.session)
    return launcher.fork(transcript, last, _chosen(directory, transcript.session), arguments)


def reopen_fork(
    browser: Browser,
    original: Session,
    fork_id: str,
    directory: str | None = None,
    arguments: Sequence[str] = (),
) -> Launch:
    """Return the command that opens a fork that was just made, without waiting for the index."""
    fork = original._replace(id=fork_id, forked_from=original.id)
    return reopen(browser, fork, directory, arguments)


def indexed_fork(browser: Browser, original: Session, fork_id: str) -> Session:
    home = browser.reindex(browser.source_of(original))
    if fork_id not in home.sessions:
        raise BrowserError(f"The fork {fork_id} was made, but is not in {home.path}.")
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
    """Rewind into a new worktree. Turn 0 is before the session, and `repository` a moved one."""
    session = transcript.session
    if turn:
        transcript.turn(turn)  # raises if there is no such turn
    with open_timeline(browser.library, transcript, repository) as history:
        if history.limitation or not history.repository:
            raise NoHistoryError(history.limitation)
        if not with_chat:
            return rewinding.rewind(session, history, turn, worktree)
        # These are refused before there is a worktree.
        files = browser.source_of(session).launcher().settings_files
        if turn:
            check_fork(browser, transcript, turn)
            if not has_program(browser, session):
                raise NoProgramError(f"{transcript.agent.title} was not found.")
        checkout = history.repository.root
        replaced: list[str] = []

        def bring_agent(directory: str) -> str | None:
            replaced.extend(carry_into_new_worktree(files, directory, checkout))
            return fork(browser, transcript, turn, directory, arguments) if turn else None

        made = rewinding.rewind(session, history, turn, worktree, bring_agent)
    return replace(made, missing=sorted({*made.missing, *replaced}))


def open_rewound(
    browser: Browser, session: Session, made: Rewound, arguments: Sequence[str] = ()
) -> Launch:
    """Return the command that opens the agent in the worktree: on the fork, or afresh."""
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
