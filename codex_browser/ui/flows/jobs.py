"""Starting a job, and opening one. The rest of jobs is imported only then."""

from pathlib import Path

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.base.files import current_directory
from codex_browser.model import Session
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.rows import job_key


def open_row(screen: MainScreen) -> None:
    """A job's row opens its page, and anything else opens as usual."""
    row = screen.sessions.row
    if not (row and row.job and screen.focused is screen.sessions):
        screen.open()
        return
    from codex_browser.ui.pages.job import JobPage

    screen.app.push_screen(JobPage(screen.state, row.job.id))


async def start(screen: MainScreen) -> None:
    await ask_and_start(screen, screen.session)


async def ask_and_start(
    screen: MainScreen, session: Session | None, handoff: Path | None = None
) -> bool:
    """Whether one was started. A handoff stays with its session's agent."""
    from codex_browser.jobs import control

    browser = screen.state.browser
    directory = (session and session.cwd) or current_directory()
    source = session if handoff else None
    homes = [browser.home_of(source).home] if source else browser.scope.homes
    fields = {"Task": source.title if source else "", "Repository": directory, "Check": ""}
    lines = [
        "Fresh sessions plan it, do it in a new worktree from the last commit, and verify it. "
        "You approve the plan first. The check is a command that must pass, besides any that "
        "the settings give this repository."
    ]
    problem: list[str] = []

    def begin(_: object) -> str:
        project, check = control.project_at(fields["Repository"]), fields["Check"].strip()
        request = control.Request(
            fields["Task"],
            project=project,
            repo=None if project else fields["Repository"],
            checks=[check] if check else [],
            agent=source.agent if source else None,
            handoff=handoff,
        )
        return control.start(request, homes).id

    while answer := await ask(screen, "Start a job", problem or lines, ["Start"], fields):
        fields |= answer.values
        try:
            job_id = await working(screen, "Starting the job", begin)
        except BrowserError as error:  # what was typed is not lost over it
            problem = [str(error)]
            continue
        screen.ask(replace(screen.feed.request, query="", sort="activity"))  # where jobs are listed
        screen.expect(job_key(job_id))
        screen.go_to(screen.sessions)
        screen.tell(f"Job {job_id} has started. It goes on if you quit.")
        return True
    return False
