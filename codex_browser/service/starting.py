"""Starting a new session: in which agent, where, and with what prompt."""

import os
from contextlib import ExitStack

from msgspec import Struct

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory, full_path, same_file
from codex_browser.changes.git import Git, GitError, Repository, open_repository, scratch
from codex_browser.changes.steps import State
from codex_browser.changes.timeline import open_timeline
from codex_browser.changes.worktree_settings import carry_for_successor, carry_into_new_worktree
from codex_browser.changes.worktrees import (
    free_branch,
    new_worktree,
    same_place_in,
    unfinished_branch,
)
from codex_browser.handoffs import workflow
from codex_browser.model import Agent, Message, Session, Transcript
from codex_browser.service.browser import Browser
from codex_browser.service.launching import as_argument
from codex_browser.service.listing import latest_first
from codex_browser.sources.agent_command import Launch, find_program

_RECENT_REPOSITORIES = 4


class PastTurn(Struct, frozen=True):
    """A turn whose prompt is tried again."""

    transcript: Transcript
    number: int

    def prompt(self) -> str:
        for _, entries in self.transcript.read([self.transcript.turn(self.number)]):
            for entry in entries:
                if isinstance(entry, Message) and entry.role == "prompt" and entry.text.strip():
                    return entry.text.strip()
        raise BrowserError(f"Turn {self.number} has no prompt of yours.")


class NewSession(Struct, frozen=True):
    agent: str
    directory: str
    prompt: str = ""
    worktree: str = ""  # the name of a new branch, which gets a folder beside the checkout


def agents(browser: Browser, like: Session | None = None) -> list[Agent]:
    """Return the installed agents that can start, with that of `like` first. Raise if none can."""
    able = workflow.successors(browser, like)
    if not able:
        source = workflow.source_for(browser, like, like.agent if like else None)
        find_program(source.home)  # which says how to install it
        raise BrowserError(f"{source.home.agent.title} cannot start a session in a repository.")
    return able


def recent_repositories(browser: Browser, first: str | None = None) -> list[str]:
    """Return checkouts that are still there, the latest first, and then the current directory."""
    places = [first]
    for session in latest_first(browser.sessions.values()):
        places.append(session.repo_root or session.cwd)
    recent: list[str] = []
    for place in dict.fromkeys(places):
        if place and os.path.isdir(place):
            recent.append(place)
        if len(recent) == _RECENT_REPOSITORIES:
            break
    return list(dict.fromkeys([*recent, current_directory()]))


def suggested_worktree(past: PastTurn, directory: str) -> str:
    """Name a worktree for a turn that changed files, which a second attempt must not start from."""
    if not past.transcript.turn(past.number).changed:
        return ""
    try:
        repository = open_repository(directory)
    except GitError:
        return ""
    attempt = 2
    while not _is_free(repository, f"attempt-{attempt}"):
        attempt += 1
    return f"attempt-{attempt}"


def prepare(
    browser: Browser,
    new: NewSession,
    like: Session | None = None,
    past: PastTurn | None = None,
    only_shown: bool = False,
) -> Launch:
    """Make the worktree, if one is named, and return the command that starts the session.

    The home is that of `like`, if the agent is the same. The worktree starts from HEAD, or from
    the code as it was before a `past` turn. If anything is refused, no worktree is left.
    """
    source = workflow.source_for(browser, like, new.agent)
    launcher = source.launcher()
    prompt = as_argument(new.prompt) if new.prompt.strip() else ""
    directory = full_path(new.directory)
    if not os.path.isdir(directory):
        raise BrowserError(f"There is no directory {directory}.")
    if not only_shown:
        find_program(source.home)
    if not new.worktree:
        carry_for_successor(launcher.settings_files, directory)
        return launcher.start(directory, prompt, read_only=False)

    repository = open_repository(directory)
    _check_name(repository, new.worktree)
    root = _worktree_folder(repository, new.worktree)
    with ExitStack() as stack:
        git, state = _starting_point(stack, browser, repository, past)
        stack.enter_context(new_worktree(repository, git, state, root, new.worktree))
        inside = same_place_in(root, directory, repository)
        carry_into_new_worktree(launcher.settings_files, inside, repository.root)
        return launcher.start(inside, prompt, read_only=False)


def _starting_point(
    stack: ExitStack, browser: Browser, repository: Repository, past: PastTurn | None
) -> tuple[Git, State]:
    """Return the code for a new worktree, and a git that has it for as long as `stack` is open."""
    if past:
        history = stack.enter_context(open_timeline(browser.library, past.transcript))
        if history.repository and same_file(history.repository.objects, repository.objects):
            before = history.turns[past.number - 1].before
            if history.git and before:
                return history.git, before
    head = repository.head()
    if head is None:
        raise GitError("The repository has no commit to start a worktree from.")
    tree = repository.git.text("rev-parse", f"{head}^{{tree}}")
    return stack.enter_context(scratch(repository)), State(tree, head)


def _check_name(repository: Repository, name: str) -> None:
    is_valid = name.isprintable() and not name.startswith("-") and name not in ("HEAD", "@")
    check = ("check-ref-format", "--normalize", f"refs/heads/{name}")
    if not is_valid or repository.git.text(*check, ok=(0, 1)) != f"refs/heads/{name}":
        raise BrowserError(f"“{name}” cannot name a worktree, as it cannot name a git branch.")
    if unfinished_branch(repository, _worktree_folder(repository, name)) == name:
        return
    if free_branch(repository, name) != name:
        raise BrowserError(f"There is a branch {name} already. Give the worktree another name.")
    if os.path.lexists(folder := _worktree_folder(repository, name)):
        raise BrowserError(f"{folder} already exists. Give the worktree another name.")


def _is_free(repository: Repository, name: str) -> bool:
    has_folder = os.path.lexists(_worktree_folder(repository, name))
    return not has_folder and free_branch(repository, name) == name


def _worktree_folder(repository: Repository, name: str) -> str:
    return f"{repository.root}-{name.replace('/', '-')}"
