"""A session's turns, and what is known of them without reading their text."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

from codex_browser.model.entries import Speaker
from codex_browser.model.sessions import Goal
from codex_browser.model.usage import Usage, by_model, by_rate

TurnStatus = Literal["completed", "interrupted", "failed", "unfinished"]

_TRIGGER_LABELS = {"other agent": "Message from another agent", "schedule": "Scheduled run"}


class Unit(NamedTuple):
    """What an agent stores and changes as one: a file, or one session's rows in a database."""

    key: str  # unique in its home, and the same after a move
    version: str  # differs whenever the contents may
    path: str
    size: int
    modified: float


class Passage(NamedTuple):
    """A turn, or part of a long one. It is the most that is ever read at once."""

    number: int  # from 0 within its unit
    locator: Any  # JSON by which its source finds it again, and which nobody else reads
    turn: int  # from 1 within its unit; 0 before the first
    continues: bool = False
    turn_id: str | None = None
    status: TurnStatus = "unfinished"
    copied: bool = False  # from the source of a fork
    started_at: float | None = None
    ended_at: float | None = None
    cwd: str | None = None
    model: str | None = None
    provider: str | None = None
    tokens: int | None = None  # in the context, after its last reply
    peak_tokens: int = 0
    window: int | None = None
    usage: Sequence[Usage] = ()  # by rate
    requests: Sequence[Usage] = ()  # the same one by one, where the agent tells them apart
    limits: Sequence[Sequence[float]] = ()  # percent used, window in minutes, time of reset
    goal: Goal | None = None
    skipped: int = 0  # records that could not be read
    # The rest is worked out from its entries, the same way for every agent.
    headline: str = ""  # what the person asked for
    trigger: str = ""  # what started its turn instead
    triggered_by: Speaker | None = None
    outcome: str = ""  # how its last answer or error begins
    prompted: bool = False
    unknown_records: Sequence[str] = ()  # the kinds of those that we do not know
    compactions: int = 0
    calls: int = 0
    failures: int = 0
    changed: Sequence[str] = ()
    visited: Sequence[str] = ()  # directories besides `cwd` that it entered or named in a call
    added: int = 0
    removed: int = 0
    commits: Sequence[str] = ()  # as its commands' output names them
    doubtful_commits: Sequence[str] = ()  # those of them that only their date can confirm
    check: str | None = None  # the result of its last test, linter or build
    check_command: str = ""
    open_steps: Sequence[str] | None = None  # of its last plan, if it has one
    largest_output: int = 0
    pending: str = ""  # its last call, of those that have no result
    pending_is_question: bool = False  # to the person, whose words `pending` then has
    pending_since: float | None = None
    pending_may_ask: bool = False  # a command or an edit, for which an agent may want approval
    handed_from: str | None = None  # the session whose handoff its prompt is
    settled: int = 0  # how many of its first entries the agent has finished writing
    checksum: int = 0  # of their text, which tells an edit from an append


class Turn(NamedTuple):
    number: int
    unit: Unit  # which may have grown since
    passages: Sequence[Passage]
    inherited: bool = False
    undone: bool = False

    @property
    def id(self) -> str | None:
        return self.passages[0].turn_id

    @property
    def headline(self) -> str:
        return self.passages[0].headline

    @property
    def caption(self) -> str:
        """One line that says what the turn was about."""
        if self.headline:
            return self.headline
        if self.trigger_label:
            return f"{self.trigger_label}: {self.passages[0].trigger}"
        return "(compaction)" if self.compactions else "(no prompt)"

    @property
    def trigger_label(self) -> str:
        """What kind of turn it is, if another agent or a schedule started it."""
        return _TRIGGER_LABELS.get(self.passages[0].triggered_by or "", "")

    @property
    def outcome(self) -> str:
        return next((p.outcome for p in reversed(self.passages) if p.outcome), "")

    @property
    def check(self) -> str | None:
        return next((p.check for p in reversed(self.passages) if p.check), None)

    @property
    def counts(self) -> tuple[int, int]:
        """The lines that its patches added and removed."""
        return sum(p.added for p in self.passages), sum(p.removed for p in self.passages)

    @property
    def status(self) -> TurnStatus:
        return self.passages[-1].status

    @property
    def started_at(self) -> float | None:
        return self.passages[0].started_at

    @property
    def ended_at(self) -> float | None:
        return self.passages[-1].ended_at

    @property
    def compactions(self) -> int:
        return sum(passage.compactions for passage in self.passages)

    @property
    def usage(self) -> list[Usage]:
        return by_model(usage for passage in self.passages for usage in passage.usage)

    @property
    def changed(self) -> list[str]:
        return sorted({path for passage in self.passages for path in passage.changed})

    @property
    def commits(self) -> list[str]:
        return [commit for passage in self.passages for commit in passage.commits]

    @property
    def gauge_reading(self) -> Passage | None:
        """The last passage with a token count."""
        return next((p for p in reversed(self.passages) if p.tokens is not None), None)


def count_once(turns: Sequence[Turn], elsewhere: Iterable[Passage] = ()) -> list[Turn]:
    """Return the turns without the usage of requests that are only copies.

    A request counts in the first turn that has it, unless a passage from `elsewhere` has it too.
    """
    counted = {usage.request for passage in elsewhere for usage in passage.requests}
    result = []
    for turn in turns:
        passages = []
        for passage in turn.passages:
            counted.discard("")  # requests without an id all count
            new = [usage for usage in passage.requests if usage.request not in counted]
            counted.update(usage.request for usage in new)
            if len(new) < len(passage.requests):
                passage = passage._replace(requests=new, usage=by_rate(new))
            passages.append(passage)
        result.append(turn._replace(passages=passages))
    return result
