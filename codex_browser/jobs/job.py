"""What is known about a job."""

from collections.abc import Mapping
from typing import Literal

from msgspec import Struct, field

from codex_browser.base.display import one_line

State = Literal["running", "waiting", "stopped", "failed", "cancelled", "done"]
Phase = Literal["research", "implementation", "verification"]
# How a session ended. The last three close its phase.
Result = Literal["cut short", "incomplete", "complete", "passed", "rejected"]

PHASES: tuple[Phase, ...] = ("research", "implementation", "verification")


class Role(Struct, frozen=True):
    """The agent that does a phase."""

    agent: str
    home: str
    program: str


class Step(Struct, frozen=True):
    """One session."""

    phase: Phase
    session: str | None = None
    result: Result | None = None  # None while it runs


class Job(Struct, frozen=True):
    id: str
    task: str
    repo: str
    base: str  # the commit that it started from
    branch: str
    checks: tuple[str, ...]
    roles: Mapping[Phase, Role]
    created_at: float
    updated_at: float
    project: str | None = None  # the repository's name in the settings
    preapproved: bool = False
    prepare: str | None = None  # runs before the checks, in place of the project's

    state: State = "running"
    phase: Phase = "research"
    reason: str = ""  # why it is not working
    steps: tuple[Step, ...] = ()
    # The steps before this one do not count towards the limits.
    resumed_at_step: int = field(default=0, name="lease_start")
    repairs: int = 0  # since it was last resumed
    pauses: int = 0  # how often it has left `running`
    plan: tuple[str, ...] = ()

    # What is known of the branch
    changed_files: int | None = None  # how many, once they have been counted
    changed_tests: tuple[str, ...] = ()  # tests and check scripts, each with what was done to it
    left_out: tuple[str, ...] = ()  # work in the worktree that is not on the branch, and why
    cut_from_diff: tuple[str, ...] = ()  # files whose diff the verifier was not sent whole
    sandbox: str | None = None  # the one in which the checks last ran
    shown_commit: str | None = None  # the last that the person was asked to look at
    approved_commit: str | None = None  # the last that they approved

    # Files, by their paths within the job's folder
    handoff: str | None = None
    report: str | None = None
    decisions: tuple[str, ...] = ()

    # For a router, which keeps no state of its own
    key: str | None = None
    origin: Mapping[str, str] = field(default_factory=dict)
    notices: tuple[str, ...] = ()  # those that were sent

    @property
    def title(self) -> str:
        return one_line(self.task, 80)

    @property
    def plan_text(self) -> str:
        return "\n".join(f"{number}. {step}" for number, step in enumerate(self.plan, 1))

    @property
    def sessions(self) -> list[str]:
        return [step.session for step in self.steps if step.session]

    @property
    def waiting_for(self) -> Literal["plan", "diff"] | None:
        """What the person is asked to approve."""
        if self.state != "waiting":
            return None
        return "diff" if self.phase == "verification" else "plan"

    @property
    def has_work_to_merge(self) -> bool:
        return self.state == "done" and self.changed_files != 0

    @property
    def warnings(self) -> dict[str, tuple[str, ...]]:
        """The lists that anyone who judges the work should see first, by heading."""
        lists = {
            "Changed tests and check scripts": self.changed_tests,
            "Not on the branch": self.left_out,
            "Cut from the verifier's diff": self.cut_from_diff,
        }
        return {heading: lines for heading, lines in lists.items() if lines}

    @property
    def approval(self) -> str | None:
        """The name of the open request. No later request of this job has the same one."""
        return str(self.pauses) if self.state == "waiting" else None

    @property
    def notice(self) -> str | None:
        """The name of the news that no router has sent yet, if there is any."""
        name = f"{self.state}-{self.pauses}"
        if self.state == "running" or name in self.notices:
            return None
        return name
