"""What a session is, free of any file format.

These are named tuples rather than dataclasses: they are as frozen, and the command line saves a
tenth of its run time by not importing and building dataclasses. Times are Unix seconds.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

# Codex leaves the system prompt and tool definitions out of its gauge, as this many tokens.
BASELINE_TOKENS = 12_000

TurnStatus = Literal["completed", "interrupted", "failed", "unfinished"]
CallStatus = Literal["ok", "failed", "interrupted", "unfinished"]
CallKind = Literal["command", "patch", "script", "plan", "mcp", "web", "image", "agent", "other"]
ChangeStatus = Literal["A", "M", "D", "R"]
# "steer" is what the person says once a turn is under way; "context" is what Codex injects.
Role = Literal["prompt", "steer", "answer", "proposal", "reasoning", "mail", "context"]
NoticeKind = Literal["compaction", "interrupted", "error", "review", "goal", "damaged", "unknown"]


def context_left(tokens: int | None, window: int | None) -> int | None:
    """The percentage on Codex's own gauge."""
    if tokens is None or not window:
        return None
    room = window - BASELINE_TOKENS
    if room <= 0:
        return 0
    used = max(0, tokens - BASELINE_TOKENS)
    return int(100 * max(0, room - used) / room + 0.5)


class Session(NamedTuple):
    id: str
    title: str
    created_at: float
    updated_at: float
    files: Sequence[str] = ()
    bytes: int = 0
    name: str | None = None
    cwd: str | None = None
    repo: str | None = None
    remote: str | None = None  # host/owner/name, the same for every clone
    branch: str | None = None
    commit: str | None = None
    model: str | None = None
    provider: str | None = None
    source: str | None = None
    forked_from: str | None = None
    parent: str | None = None
    turn_count: int | None = None  # None until the session is read to its end
    compactions: int = 0
    context_left: int | None = None
    skipped_lines: int = 0
    last_prompt: str | None = None
    own_title: bool = True  # False when it is borrowed from a fork's source
    failed: bool = False
    resumable: bool = True
    problem: str | None = None
    archived: bool = False
    pinned: bool = False
    imported: bool = False
    live: bool = False

    @property
    def subagent(self) -> bool:
        """Old review threads are subagents that do not name their parent."""
        return bool(self.parent) or self.source == "subagent"

    @property
    def states(self) -> list[str]:
        flags = {
            "live": self.live, "pinned": self.pinned, "archived": self.archived,
            "subagent": self.subagent, "fork": self.forked_from and not self.subagent,
            "failed": self.failed, "imported": self.imported,
        }  # fmt: skip
        return [state for state, holds in flags.items() if holds]


class Goal(NamedTuple):
    objective: str
    status: str
    token_budget: int | None = None
    tokens_used: int | None = None


class Message(NamedTuple):
    role: Role
    text: str
    time: float | None = None
    images: Sequence[str] = ()  # placeholders such as "image/png, 1.2 MB"


class Notice(NamedTuple):
    kind: NoticeKind
    text: str = ""
    time: float | None = None


class FileChange(NamedTuple):
    path: str
    status: ChangeStatus
    text: str  # the whole file for A and D, hunks for M and R
    old_path: str | None = None

    @property
    def hunks(self) -> str:
        """The change as hunks. Those that come from patch text have no line numbers."""
        if self.status in "MR" or not self.text:
            return self.text
        lines = self.text.removesuffix("\n").split("\n")
        sign = "+" if self.status == "A" else "-"
        span = f"-0,0 +1,{len(lines)}" if self.status == "A" else f"-1,{len(lines)} +0,0"
        return f"@@ {span} @@\n" + "".join(f"{sign}{line}\n" for line in lines)


def count_lines(hunks: str) -> tuple[int, int]:
    """Lines added and removed."""
    return hunks.count("\n+") + hunks.startswith("+"), hunks.count("\n-") + hunks.startswith("-")


class PlanStep(NamedTuple):
    text: str
    status: str  # pending, in_progress or completed


class ToolCall(NamedTuple):
    kind: CallKind
    title: str  # the command, or the tool and its main argument
    status: CallStatus
    input: str = ""
    output: str = ""
    exit_code: int | None = None
    duration: float | None = None
    time: float | None = None
    changes: Sequence[FileChange] = ()
    steps: Sequence[PlanStep] = ()
    agent: str | None = None  # the session that this call started
    nested: bool = False  # made by the script before it
    by_user: bool = False


Entry = Message | Notice | ToolCall


class Passage(NamedTuple):
    """A turn, or part of a long one: where its bytes are and what is known without them."""

    ranges: Sequence[Sequence[int]]  # includes results that arrived during later passages
    end: int
    opened: int  # offset of its first record that is more than a preamble
    turn: int  # from 1 within its file; 0 in a file without a turn
    continues: bool = False
    turn_id: str | None = None
    headline: str = ""
    prompted: bool = False
    status: TurnStatus = "unfinished"
    copied: bool = False
    started_at: float | None = None
    ended_at: float | None = None
    written_at: float | None = None  # its last activity: opening or renaming a session is none
    cwd: str | None = None
    model: str | None = None
    tokens: int | None = None
    peak_tokens: int = 0
    window: int | None = None
    billed: Sequence[int] = ()  # running totals: input, cached, output
    limits: Sequence[Sequence[float]] = ()  # percent used, window in minutes, time of reset
    compactions: int = 0
    rolled_back: int = 0
    calls: int = 0
    failures: int = 0
    changed: Sequence[str] = ()
    largest_call: str = ""
    largest_output: int = 0
    goal: Sequence[str | int | None] = ()
    running: Sequence[str] = ()  # calls whose results may yet arrive
    skipped: int = 0
    renamed: Sequence[str] = ()  # a session's id and its new name

    @property
    def start(self) -> int:
        return self.ranges[0][0]


class Turn(NamedTuple):
    number: int
    path: str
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
        return self.headline or ("(compaction)" if self.compactions else "(no prompt)")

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
    def reading(self) -> Passage | None:
        """The last passage with a token count."""
        return next((p for p in reversed(self.passages) if p.tokens is not None), None)


def prompt_of(entries: Iterable[Entry]) -> str | None:
    return next((e.text for e in entries if isinstance(e, Message) and e.role == "prompt"), None)


def answer_of(entries: Iterable[Entry]) -> str | None:
    said = {e.role: e.text for e in entries if isinstance(e, Message)}
    return said.get("answer") or said.get("proposal")
