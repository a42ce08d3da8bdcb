"""The agents that do a job's phases."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from codex_browser.changes.worktree_settings import carried_into_job
from codex_browser.jobs import store
from codex_browser.jobs.job import Job, Phase, Role
from codex_browser.model import Home
from codex_browser.service.browser import Browser
from codex_browser.service.scope import Scope
from codex_browser.sources import registry
from codex_browser.sources.agent_command import Launch, find_program
from codex_browser.sources.headless import Headless


def role(agent: str | None, homes: Sequence[Home]) -> Role:
    """Choose the agent's first home in `homes`, or else its usual one. Raise if it cannot run."""
    driver = registry.driver_named(agent or homes[0].agent.name)
    home = next((home for home in homes if home.agent == driver.agent), registry.usual_home(driver))
    chosen = Role(home.agent.name, home.path, home.program)
    headless(chosen)
    find_program(home)
    return chosen


def home_of(role: Role) -> Home:
    return registry.make_home(registry.driver_named(role.agent), role.home, role.program)


def headless(role: Role) -> Headless:
    return registry.open_source(home_of(role)).headless()


def why_cannot_write(role: Role, directory: str) -> str | None:
    refusal = headless(role).why_cannot_write(directory)
    return refusal and f"{refusal} A job adds no permission."


def checkout_settings(
    job: Job, phase: Phase, commit: Callable[[], object] = lambda: None
) -> AbstractContextManager[None]:
    """Give the worktree the checkout's settings for the agent of a phase, for one session."""
    files = registry.open_source(home_of(job.roles[phase])).launcher().settings_files
    return carried_into_job(files, store.worktree(job.id), job.repo, commit)


def on_fork(role: Role, session: str, directory: str) -> AbstractContextManager[Launch]:
    browser = Browser(Scope([home_of(role)]))
    browser.update()
    return headless(role).on_fork(browser.transcript(browser.resolve(session)), directory)
