"""What a turn is made of: messages, tool calls and notices."""

import re
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from codex_browser.model.shell import count_git_commits, may_commit

CallStatus = Literal["ok", "failed", "interrupted", "unfinished"]
CallKind = Literal["command", "patch", "script", "plan", "mcp", "web", "image", "agent", "other"]
ChangeStatus = Literal["A", "M", "D", "R"]
Role = Literal["prompt", "steer", "answer", "proposal", "reasoning", "mail", "scheduled", "context"]
Speaker = Literal["person", "agent", "other agent", "schedule", "injected"]
NoticeKind = Literal[
    "compaction", "reset", "interrupted", "error", "review", "goal", "damaged", "unknown"
]

# A hunk without line numbers is placed by its context. Its header is `@@`, which a line from above
# it may follow, as in git's. It ends with this line if it is known to be at the end of its file.
END_OF_FILE = "\\ End of file"
NO_NEWLINE = "\\ No newline at end of file"

# Who spoke. Only the person's words are ever an instruction or a title.
_SPEAKERS: dict[Role, Speaker] = {
    "prompt": "person",  # in a subagent's session, this is its task
    "steer": "person",  # once a turn is under way
    "answer": "agent",
    "proposal": "agent",
    "reasoning": "agent",
    "mail": "other agent",  # a teammate, a subagent or another session
    "scheduled": "schedule",  # a timed run, a heartbeat or the agent's own upkeep
    "context": "injected",
}
_ANNOUNCED_COMMIT = re.compile(r"\n\[[^\]\n]{1,200} ([0-9a-f]{7,64})\] ")


class Message(NamedTuple):
    role: Role
    text: str
    time: float | None = None
    images: Sequence[str] = ()  # placeholders such as "image/png, 1.2 MB"

    @property
    def speaker(self) -> Speaker:
        return _SPEAKERS[self.role]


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
        lines = lines_of(self.text)
        sign = "+" if self.status == "A" else "-"
        span = f"-0,0 +1,{len(lines)}" if self.status == "A" else f"-1,{len(lines)} +0,0"
        return f"@@ {span} @@\n" + "".join(f"{sign}{line}\n" for line in lines)


def lines_of(content: str) -> list[str]:
    """Split text into lines. Unlike `splitlines`, this ends a line only where git does."""
    return content.removesuffix("\n").split("\n") if content else []


def hunks_in(patch: str) -> str:
    """Return one file's patch without the lines that name the file."""
    _, marker, rest = patch.partition("\n@@")
    return f"@@{rest}" if marker else ""


def count_lines(hunks: str) -> tuple[int, int]:
    """Return how many lines the hunks add and remove."""
    return hunks.count("\n+") + hunks.startswith("+"), hunks.count("\n-") + hunks.startswith("-")


class PlanStep(NamedTuple):
    text: str
    status: str  # pending, in_progress, completed or cancelled

    @property
    def is_open(self) -> bool:
        return self.status not in ("completed", "cancelled")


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
    directory: str | None = None  # that it ran in, if that is not the turn's

    @property
    def applied(self) -> bool:
        """Whether its changes reached the disk. A command can patch and then fail."""
        return self.status == "ok" or self.kind == "command"

    @property
    def commits(self) -> list[str]:
        """The commits that git announces in its output, unless it only printed a log of them."""
        if self.kind not in ("command", "script"):
            return []
        announced = _ANNOUNCED_COMMIT.findall(f"\n{self.output}")
        if not announced:
            return []
        if self.kind == "script":  # not shell code, so only git's own words can be told
            return announced if count_git_commits(self.input) else []
        return announced if may_commit(self.title) else []

    @property
    def doubtful_commits(self) -> list[str]:
        """Its commits, if it does not say that it makes as many. A script may have printed them."""
        commits = self.commits
        text = self.input if self.kind == "script" else self.title
        return commits if commits and len(commits) > count_git_commits(text) else []


Entry = Message | Notice | ToolCall


def prompt_of(entries: Iterable[Entry]) -> str | None:
    return next((e.text for e in entries if isinstance(e, Message) and e.role == "prompt"), None)


def trigger_of(entries: Iterable[Entry]) -> Message | None:
    """Return the message of another agent or a schedule that started a turn, if one did."""
    for entry in entries:
        if isinstance(entry, ToolCall):
            return None
        if isinstance(entry, Message) and entry.speaker != "injected":
            return entry if entry.speaker in ("other agent", "schedule") else None
    return None


def answer_of(entries: Iterable[Entry]) -> str | None:
    said = {e.role: e.text for e in entries if isinstance(e, Message)}
    return said.get("answer") or said.get("proposal")
