"""What goes into an export, whatever its format."""

import re
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from codex_browser.base import display
from codex_browser.base.errors import UsageError
from codex_browser.masking.secrets import BEST_EFFORT, masked
from codex_browser.model import Entry, Notice, Session, ToolCall, Transcript, Turn, answer_of
from codex_browser.sources import titles


def parse_turns(text: str) -> tuple[int, int | None]:
    """Parse a range into its first turn and its last, which is None if the range is open."""
    match = re.fullmatch(r"([0-9]{1,9})?((?:-|–|\.\.|:)([0-9]{1,9})?)?", text)
    if not (match and text):
        raise UsageError(f"Turns are one number or a range, as in 3, 2-5 or 4-; not “{text}”.")
    if match[3] and int(match[1] or 1) > int(match[3]):
        raise UsageError(f"The range {text} runs backwards. Put the earlier turn first.")
    last = match[3] if match[2] else match[1]
    return int(match[1] or 1), int(last) if last else None


class Document(Struct, frozen=True):
    transcript: Transcript
    turns: Sequence[Turn]
    detail: str = "tools"  # "chat" is without tool calls; "full" adds reasoning and context
    masking: bool = True

    @property
    def session(self) -> Session:
        return masked(self.transcript.session) if self.masking else self.transcript.session

    @property
    def facts(self) -> list[str]:
        session = self.session
        ends = dict.fromkeys(str(turn.number) for turn in (*self.turns[:1], *self.turns[-1:]))
        noun = "turns" if len(ends) > 1 else "turn"
        span = f"{noun} {'–'.join(ends)}" if ends else "no turns"
        known = [session.repo, session.branch, session.model]
        return [*filter(None, known), display.local_time(session.created_at), span, session.id]

    @property
    def footnote(self) -> str:
        return f"Likely secrets are masked. {BEST_EFFORT}" if self.masking else "Nothing is masked."

    def read(self) -> Iterator[tuple[Turn, list[Entry]]]:
        for turn, entries in self.transcript.read(self.turns):
            kept = [entry for entry in entries if self._includes(entry)]
            yield turn, masked(kept) if self.masking else kept

    def _includes(self, entry: Entry) -> bool:
        if isinstance(entry, ToolCall):
            return self.detail != "chat"
        if isinstance(entry, Notice):
            return entry.kind != "unknown" or self.detail == "full"
        return entry.role not in ("reasoning", "context") or self.detail == "full"


class ChangedFile(Struct, frozen=True):
    title: str
    hunks: str
    counts: tuple[int, int]


class NetChange(Struct, frozen=True):
    files: Sequence[ChangedFile] = ()
    certainty: str = ""
    commits: Mapping[int, Sequence[str]] = {}  # by turn, as the timeline has them


class TurnLine(Struct, frozen=True):
    turn: Turn
    prompt: str
    outcome: str


class Opening(Struct, frozen=True):
    lines: Sequence[TurnLine]
    last_turn: Turn | None  # that was not undone
    answer: str  # of that turn


def opening_of(document: Document) -> Opening:
    """Sum a document up from its messages. The outlines may be cut in the middle of a secret."""
    lines = []
    last = None
    answer = ""
    for turn, entries in document.transcript.read(document.turns):
        said = [entry for entry in entries if not isinstance(entry, ToolCall) or entry.by_user]
        shown = masked(said) if document.masking else said
        prompt = turn.caption if shown == said else titles.headline(shown)
        lines.append(TurnLine(turn, prompt, titles.outcome(shown)))
        if not turn.undone and (turn.headline or turn.outcome):
            last = turn
            answer = answer_of(shown) or lines[-1].outcome
    return Opening(lines, last, answer)
