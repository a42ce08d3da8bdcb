"""What goes into an export, whatever its format."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codex_browser import display
from codex_browser.export.secrets import BEST_EFFORT, masked
from codex_browser.index.transcript import Transcript
from codex_browser.model import Entry, Message, Notice, Session, ToolCall, Turn

DETAILS = {
    "chat": "prompts and answers",
    "tools": "also tool calls, their output and diffs",
    "full": "also reasoning and injected context",
}


class Document(NamedTuple):
    transcript: Transcript
    turns: Sequence[Turn]
    detail: str = "tools"
    masking: bool = True

    @property
    def session(self) -> Session:
        return masked(self.transcript.session) if self.masking else self.transcript.session

    @property
    def facts(self) -> list[str]:
        session = self.session
        span = f"turns {self.turns[0].number}–{self.turns[-1].number}" if self.turns else "no turns"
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
        return isinstance(entry, Message) and (
            entry.role not in ("reasoning", "context") or self.detail == "full"
        )
