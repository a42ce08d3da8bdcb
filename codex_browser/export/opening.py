"""What a page opens with: how the session ended, a line for each turn, and the net change."""

from collections.abc import Sequence

from msgspec import Struct

from codex_browser.export.document import Document
from codex_browser.masking.secrets import masked
from codex_browser.model import ToolCall, Turn, answer_of
from codex_browser.sources import titles


class ChangedFile(Struct, frozen=True):
    title: str
    hunks: str
    counts: tuple[int, int]


class NetChange(Struct, frozen=True):
    files: Sequence[ChangedFile] = ()
    certainty: str = ""


class TurnLine(Struct, frozen=True):
    turn: Turn
    prompt: str
    outcome: str


class Opening(Struct, frozen=True):
    lines: Sequence[TurnLine]
    last_turn: Turn | None  # that was not undone
    answer: str  # of that turn


def opening_of(document: Document) -> Opening:
    """From the messages and not the outlines, which may be cut in the middle of a secret."""
    lines, last, answer = [], None, ""
    for turn, entries in document.transcript.read(document.turns):
        said = [entry for entry in entries if not isinstance(entry, ToolCall) or entry.by_user]
        shown = masked(said) if document.masking else said
        prompt = turn.caption if shown == said else titles.headline(shown)
        lines.append(TurnLine(turn, prompt, titles.outcome(shown)))
        if not turn.undone and (turn.headline or turn.outcome):
            last, answer = turn, answer_of(shown) or lines[-1].outcome
    return Opening(lines, last, answer)
