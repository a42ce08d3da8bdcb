"""A session as the list shows it, the agent that ran it, and the home that holds it."""

import os
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from msgspec import Struct

from codex_browser.model.usage import Cost, Usage, total_cost

State = Literal["working", "approval", "idle", "closed"]
# Why a live session calls for the person, the most urgent first.
Attention = Literal["approval", "question", "failure", "finished"]


class Presence(NamedTuple):
    """What is known of a session that a running agent has open."""

    state: State | None = None  # None where only its last turn can tell
    since: float | None = None
    certain: bool = True  # False where the agent leaves no sign, so that it is "probably" open
    pid: int | None = None
    opened_at: float | None = None
    guessed: bool = False  # its state, where only a hook could tell
    asked_at: float | None = None  # a process that it starts after this shows that it was answered
    seen: bool = False  # the person has looked at the end of its last turn, or dismissed it


class Goal(NamedTuple):
    objective: str
    status: str
    token_budget: int | None = None
    tokens_used: int | None = None


class Session(NamedTuple):
    id: str
    title: str
    created_at: float
    updated_at: float
    agent: str = ""
    home: str = ""
    files: Sequence[str] = ()
    bytes: int = 0
    name: str | None = None
    cwd: str | None = None
    moved_from: str | None = None  # the directory that it recorded, if `cwd` is where that is now
    repo: str | None = None  # its name. The catalogue fills in this and the next three.
    repo_id: str | None = None  # the same for a repository's worktrees and clones, and for no other
    repo_root: str | None = None  # the main checkout, if the session ran there or in a worktree
    qualified_repo: str | None = None  # such as owner/name, where the name alone would mislead
    remote: str | None = None  # host/owner/name, if the agent recorded it
    branch: str | None = None
    commit: str | None = None
    model: str | None = None
    provider: str | None = None
    source: str | None = None  # what started it; "exec" for a run with nobody at a terminal
    forked_from: str | None = None
    fork_inferred: bool = False  # where the agent does not record what it forked
    parent: str | None = None
    handed_from: str | None = None  # the session whose handoff it started from
    turn_count: int | None = None  # None until the session is read to its end
    compactions: int = 0
    context_tokens: int | None = None  # at the last reply
    context_window: int | None = None
    context_left: int | None = None
    window_estimated: bool = False
    usage: Sequence[Usage] = ()  # by model, without what it inherited
    cost: Cost = Cost()  # of that usage
    limits: Sequence[Sequence[float]] = ()  # the last rate limits in it, as a passage has them
    limits_at: float = 0
    skipped_lines: int = 0
    unknown_records: Sequence[str] = ()  # the kinds of those that we do not know
    added: int = 0  # lines, in its own turns
    removed: int = 0
    first_prompt: str | None = None  # of its own
    last_prompt: str | None = None
    own_title: bool = True  # False when it is borrowed from a fork's source
    failed: bool = False  # its last turn
    unfinished: bool = False  # its last turn
    turn_since: float | None = None  # when that began if it is unfinished, or else when it ended
    pending: str = ""  # the call in it that has no result yet
    pending_is_question: bool = False  # to the person, whose words `pending` then has
    pending_since: float | None = None
    pending_may_ask: bool = False
    failing: bool = False  # its last check
    resumable: bool = True
    problem: str | None = None
    archived: bool = False
    pinned: bool = False
    tags: Sequence[str] = ()  # ours and its agent's, in order
    pull_request: str | None = None  # the address of the last that its agent linked it to
    kept: bool = False  # its agent has deleted it, and only our copy is left
    imported: bool = False
    presence: Presence | None = None
    stands_for: Sequence[str] = ()  # sessions in which another agent ran its turns for it
    subagents_cost: Cost | None = None  # of those at any depth
    elsewhere: Sequence[str] = ()  # other homes that have a copy

    @property
    def recorded_cwd(self) -> str | None:
        """The directory that the paths in its turns start from."""
        return self.moved_from or self.cwd

    @property
    def marked(self) -> bool:
        """Whether the person has marked it, so that it must outlive its agent's clean-up."""
        return self.pinned or self.archived or bool(self.tags)

    @property
    def repo_label(self) -> str | None:
        """What its repository is shown and grouped as. No other repository has the same."""
        return self.qualified_repo or self.repo

    @property
    def family_cost(self) -> Cost:
        """Its cost with that of its subagents."""
        return total_cost([self.cost, self.subagents_cost]) if self.subagents_cost else self.cost

    @property
    def live(self) -> bool:
        return self.presence is not None

    @property
    def state(self) -> State:
        if self.presence is None:
            return "closed"
        if self.asks:
            return "approval"
        return self.presence.state or ("working" if self.unfinished else "idle")

    @property
    def asks(self) -> str | None:
        """The question that it waits for the person to answer."""
        if self.presence is None or self.presence.state == "idle" or self.source == "exec":
            return None
        return self.pending if self.pending_is_question else None

    @property
    def state_since(self) -> float | None:
        if self.asks and self.pending_since:
            return self.pending_since
        return self.presence and self.presence.since

    @property
    def state_is_guess(self) -> bool:
        return self.presence is not None and (self.presence.guessed or not self.presence.certain)

    @property
    def waiting(self) -> bool:
        """For the person. A subagent or a script that has finished waits for nobody."""
        if self.state == "idle":
            return not self.subagent and self.source != "exec"
        return self.state == "approval"

    @property
    def attention(self) -> Attention | None:
        """Why it calls for the person. A turn that has ended does so only until it is seen."""
        if self.state == "approval":
            return "question" if self.asks else "approval"
        if not (self.presence and self.waiting) or self.presence.seen or not self.turn_count:
            return None
        return "failure" if self.failed else "finished"

    @property
    def last_turn_at(self) -> float:
        """When its last turn ended, or began if it has not."""
        return self.turn_since or self.updated_at

    @property
    def origin(self) -> str:
        """The session that it is listed under, if any."""
        return self.parent or self.forked_from or self.handed_from or ""

    @property
    def subagent(self) -> bool:
        """Some subagents, such as old review threads, do not name their parent."""
        return bool(self.parent) or self.source == "subagent"

    @property
    def states(self) -> list[str]:
        flags = {
            "live": self.live, "pinned": self.pinned, "archived": self.archived,
            "subagent": self.subagent, "fork": self.forked_from and not self.subagent,
            "failed": self.failed, "imported": self.imported, "kept": self.kept,
        }  # fmt: skip
        return [state for state, holds in flags.items() if holds]

    @property
    def badges(self) -> dict[str, str]:
        """Its states, each in words that say how sure it is."""
        words = {state: state for state in self.states}
        if self.presence and not self.presence.certain:
            words["live"] = "probably live"
        if self.presence:
            words["state"] = f"probably {self.state}" if self.state_is_guess else self.state
        if self.fork_inferred and "fork" in words:
            words["fork"] = "inferred fork"
        return words


def share_left(tokens: int, window: int) -> int:
    """Return the percentage of the window that is left, rounded as most agents show it."""
    return max(0, 100 - int(100 * tokens / window + 0.5))


class Agent(Struct, frozen=True):
    name: str  # in JSON, flags and queries
    title: str  # in sentences, and as the speaker
    program: str  # on PATH
    how_to_install: str = ""
    gauge: Callable[[int, int], int] = share_left  # tokens and window to the percentage left
    gauge_note: str = ""  # explains the gauge to people
    window_from_price_list: bool = False  # where a session does not record it
    records_commit: bool = False  # that a session began at, if it began in a repository
    fork_argument: str = ""  # with which its program opens a copy of the session that it is given
    usual_providers: tuple[str, ...] = ()  # which go without saying

    def context_left(self, tokens: int | None, window: int | None) -> int | None:
        return None if tokens is None or not window else self.gauge(tokens, window)


class Home(Struct, frozen=True):
    agent: Agent
    path: str
    program: str  # the agent's executable: a name on PATH, or a path
    cache: str  # our index of it
    data: str  # our trash and vault for it
    sample: bool = False  # the demo's, which no agent knows

    def __truediv__(self, name: str) -> str:
        return os.path.join(self.path, name)
