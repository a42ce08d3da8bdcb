"""Bringing a saved handoff up to date without losing what the person changed in it."""

import re
import zlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

import yaml
from msgspec import Struct

from codex_browser.handoffs.handoff_file import Record, blank, dump, parse, texts_of
from codex_browser.handoffs.journal import Journal
from codex_browser.handoffs.sentence_kinds import words_of
from codex_browser.model import Transcript

_ALWAYS_DERIVED = ("format", "repository", "updated_at", "left_out", "more")
# These say what to do now, so that what the person has said since overrules them.
_ORDERS = ("goal", "phase", "next_action")
# How the first release worded what it derived, other than by quoting.
_DERIVED_WORDING = re.compile(
    r"\bturn \d+|\((?:still on the plan|earlier session)\)$|has no result$|plan steps? done"
    r"|^(?:implementation|research), with |^(?:Finish|Follow up|Get the person's answer to) “"
    r"|^(?:Take up the failure|The last request was answered|Stop once the goal|The goal's budget)"
)


class Origin(Struct, frozen=True):
    """What was derived for a handoff, and from what. Anything else in its file is an edit."""

    progress: str  # see `progress_of`
    digests: Mapping[str, Sequence[int]]  # of each field's texts


class Saved(Struct, frozen=True):
    text: str
    origin: Origin | None  # None for one of the first release, or one that was written by hand
    modified: float


def progress_of(transcript: Transcript) -> str:
    """Return a text that changes whenever a session goes on."""
    turns = transcript.turns
    undone = sum(turn.undone for turn in turns)
    status = turns[-1].status if turns else ""
    return f"{transcript.session.updated_at} {len(turns)} {undone} {status}"


def origin_of(draft: Record, transcript: Transcript, decisions: Sequence[str]) -> Origin:
    """Record what was derived for a draft. `decisions` are all of the project's."""
    written = parse(dump(draft), "The handoff")  # as it will be read back
    digests = {field: list(map(_digest, texts_of(written, field))) for field in written}
    digests["decisions"] = [*digests.get("decisions", ()), *map(_digest, decisions)]
    return Origin(progress_of(transcript), digests)


def _digest(text: str) -> int:
    return zlib.crc32(" ".join(text.split()).encode(errors="replace"))


def has_gone_on(transcript: Transcript, saved: Saved) -> bool:
    """Tell whether a session has gone on since its handoff was drafted."""
    if saved.origin:
        return saved.origin.progress != progress_of(transcript)
    record = parse(saved.text, "The handoff")
    drafted = saved.modified
    with suppress(ValueError):
        drafted = datetime.fromisoformat(str(record.get("updated_at"))).timestamp()
    return drafted <= transcript.session.updated_at


def lacks_any(saved: Saved, decisions: Sequence[str]) -> bool:
    """Tell whether any of these notes was added after the handoff was drafted."""
    known = saved.origin.digests.get("decisions", ()) if saved.origin else ()
    return any(link not in saved.text and _digest(link) not in known for link in decisions)


class Edits:
    """What the person added to a saved handoff, changed in it or took out."""

    def __init__(self, saved: Saved, journal: Journal, are_overruled: bool) -> None:
        """Find the user's edits. With `are_overruled`, those that give an order are dropped."""
        self._saved = saved
        self._record = parse(saved.text, "The handoff")
        self._are_overruled = are_overruled
        self._said = "" if saved.origin else _all_words(journal)

    def applied_to(self, draft: Record) -> str:
        """Return the text of a new draft with these edits."""
        merged = dict(draft)
        earlier_orders = []
        for field in dict.fromkeys([*draft, *self._record]):
            if field in _ALWAYS_DERIVED:
                continue
            if field not in draft:
                merged[field] = self._record[field]
            elif field == "source":  # such as the directory, after a move
                if self._saved.origin and self._edit_of(field, ""):
                    merged[field] = self._record[field]
            elif isinstance(blank()[field], list):
                merged[field] = self._merged_list(field, draft[field])
            elif edit := self._edit_of(field, draft[field]):
                if self._are_overruled and field in _ORDERS:
                    earlier_orders.append(
                        f"An earlier `{field}`, which later turns overrule: {edit}"
                    )
                else:
                    merged[field] = edit
        merged["open_questions"] = [*merged["open_questions"], *earlier_orders]
        return dump(merged) + "".join(f"{line}\n" for line in _comments(self._saved.text))

    def _merged_list(self, field: str, derived: Sequence[str]) -> list[str]:
        """Merge a list: old items in their order, then new ones, since later words overrule."""
        old = texts_of(self._record, field)
        edits = [text for text in old if text not in derived and not self._was_derived(field, text)]
        kept = [text for text in derived if text in old or not self._was_taken_out(field, text)]
        if not edits:
            return kept
        still_there = [text for text in old if text in edits or text in kept]
        return still_there + [text for text in kept if text not in old]

    def _edit_of(self, field: str, derived: str) -> str | None:
        texts = texts_of(self._record, field)
        if all(text == derived or self._was_derived(field, text) for text in texts):
            return None
        return " ".join(texts)

    def _was_taken_out(self, field: str, text: str) -> bool:
        return bool(self._saved.origin) and self._was_derived(field, text)

    def _was_derived(self, field: str, text: str) -> bool:
        if origin := self._saved.origin:
            return _digest(text) in origin.digests.get(field, ())
        is_quote = all(words_of(piece) in self._said for piece in text.split("[…]"))
        return is_quote or bool(_DERIVED_WORDING.search(text))


def _all_words(journal: Journal) -> str:
    texts = [journal.session.title, *(step.text for step in journal.plan)]
    for exchange in journal.exchanges:
        texts += [instruction.text for instruction in exchange.instructions]
        texts += exchange.answers
    return "\n".join(map(words_of, texts))


def _comments(text: str) -> list[str]:
    """Return the comments of some YAML, which stand between its tokens."""
    comments = []
    position = 0
    for token in yaml.scan(text, yaml.BaseLoader):
        comments += re.findall(r"#.*", text[position : token.start_mark.index])
        position = max(position, token.end_mark.index)
    return comments
