"""What the hooks tell the agent: its journal after a compaction, and that its lease is over."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from codex_browser.base.display import plural
from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.handoffs.drafting import TO_FILL
from codex_browser.handoffs.journal import Instruction, Journal, as_text, outline
from codex_browser.model import Session, Transcript
from codex_browser.sources.hooks import Event
from codex_browser.sources.protocol import Source

# An agent may cut the middle out of a hook's output past about 10,000 bytes.
MAX_BYTES = 9500
_INSTRUCTION_BYTES = 6500
_PREFACE = (
    "Your context was compacted. This journal is from the session's own record. The instructions "
    "are the person's exact words, and still apply unless a later one says otherwise.\n\n"
)


def journal_reminder(journal: Journal) -> str:
    kept, cut = fit(journal.instructions, _INSTRUCTION_BYTES)
    sections = outline(
        journal, [replace(instruction, before_compaction=False) for instruction in kept]
    )
    text = _PREFACE + as_text({"Instructions": sections.pop("Instructions", [])})
    if cut:
        text += f"({plural(cut, 'prompt')} shortened or left out for lack of room.)\n"
    whole = f"{text}\n{as_text(sections)}".encode()
    if len(whole) <= MAX_BYTES:
        return whole.decode()
    ending = b"\n(The rest is left out for lack of room.)\n"
    return (whole[: MAX_BYTES - len(ending)].rpartition(b"\n")[0] + ending).decode()


def question_for(draft: str) -> str:
    """Return the prompt that asks a session's own agent for what cannot be derived."""
    return (
        "This work is being handed to a new session, which will see only the handoff below. "
        "Change nothing. Answer with one ```yaml block that has next_action (one concrete step), "
        "decisions (each with its reason) and phase. Add dead_ends, open_questions and "
        "checks_to_run only where the handoff lacks one. State only what this conversation shows, "
        f"in a sentence or two each, and put every text in double quotes.\n\n````yaml\n{draft}````"
    )


def lease_reminder(turns: int, compactions: int, most_turns: int, most_compactions: int) -> str:
    """Empty while the lease holds. `turns` counts the one that starts. A limit of 0 is none."""
    if most_turns and turns > most_turns:
        limit = plural(most_turns, "turn")
    elif most_compactions and compactions >= most_compactions:
        limit = plural(most_compactions, "compaction")
    else:
        return ""
    return (
        f"This session's lease of {limit} has expired. Start no new work. Write the handoff and "
        f"stop: answer with one ```yaml block that has {', '.join(TO_FILL)} and checks_to_run, "
        "stating only what you know, with any request that you have not carried out under "
        "next_action. Then tell the person to hand the session off with codex-browser."
    )


_RULE = re.compile(
    r"(?i)\b(must|never|always|don['’]t|do not|keep|avoid|only|without|should|make sure|stop|no"
    r"|leave|instead|prefer|remember|important|constraint|unchanged|use)\b|не |必须|不要|しないで"
)
_SHORT_PROMPT_BYTES = 600
_LINE_OVERHEAD = 16


def fit(instructions: Sequence[Instruction], room: int) -> tuple[list[Instruction], int]:
    """Return what fits in `room` bytes, in order, and how many were cut or left out."""
    # Of words said twice, the first saying is kept.
    distinct = list(
        {candidate.text.strip(): candidate for candidate in reversed(instructions)}.values()
    )[::-1]
    distinct.sort(key=lambda candidate: candidate.turn)
    if sum(map(_size, distinct)) <= room:
        return distinct, 0

    def urgency(position: int) -> tuple[bool, int]:
        candidate = distinct[position]
        binding = candidate.correction or position == 0 or _RULE.search(candidate.text[:20_000])
        # The oldest rules are the likeliest to be forgotten; of the rest, the latest matter most.
        return not binding, position if binding else -position

    chosen = {}
    for position in sorted(range(len(distinct)), key=urgency):
        short = _shortened(distinct[position])
        if _size(short) <= room:
            chosen[position] = short
            room = room - _size(short)
    whole = sum(distinct[position] == candidate for position, candidate in chosen.items())
    return [chosen[position] for position in sorted(chosen)], len(distinct) - whole


def _size(instruction: Instruction) -> int:
    return len(instruction.text.encode()) + _LINE_OVERHEAD + 4 * instruction.text.count("\n")


def _shortened(instruction: Instruction) -> Instruction:
    """Shorten a long prompt to its ends and whatever sounds like a rule."""
    if _size(instruction) <= _SHORT_PROMPT_BYTES:
        return instruction
    sentences = [
        piece for piece in re.split(r"(?<=[.!?。])\s+|\n+", instruction.text) if piece.strip()
    ]
    rules = [number for number, piece in enumerate(sentences) if _RULE.search(piece)]
    kept = set()
    room = _SHORT_PROMPT_BYTES
    for number in dict.fromkeys([*rules[:3], 0, len(sentences) - 1, *rules[3:]]):
        if len(sentences[number].encode()) <= room:
            kept.add(number)
            room -= len(sentences[number].encode())
    parts = [sentences[number] for number in sorted(kept)] or [instruction.text[:150]]
    ending = "" if len(sentences) - 1 in kept else " […]"
    return replace(instruction, text=" […] ".join(parts) + ending)


def journal(source: Source, event: Event) -> str:
    """Return the journal to show the model. It uses the index as it is, so no turn waits."""
    home = IndexedHome(source)
    if (transcript := _transcript(home, event)) is None:
        raise BrowserError(f"The session {event.session} is not in {source.home.path}.")
    with suppress(BrowserError):  # only its subagents come from the index
        home.refresh()
    return journal_reminder(Journal(home, transcript))


def lease(source: Source, event: Event, most_turns: int, most_compactions: int) -> str:
    """Return the request for a handoff once the session has passed its limits."""
    if (transcript := _transcript(IndexedHome(source), event)) is None:
        return ""  # its first turn is not stored yet
    if transcript.session.subagent:
        return ""  # its parent would take the handoff for the result of its task
    # The turn that is under way counts once, whether or not it is stored yet.
    kept = [turn for turn in transcript.turns if not turn.undone and turn.passages[0].prompted]
    is_stored = event.turn is not None and any(turn.id == event.turn for turn in kept)
    turns = len(kept)
    if (event.turn or event.starts_turn) and not is_stored:
        turns += 1
    return lease_reminder(turns, transcript.session.compactions, most_turns, most_compactions)


def _transcript(home: IndexedHome, event: Event) -> Transcript | None:
    name = os.path.basename(event.transcript or "")  # the agent may reach its home by a link
    units = home.source.units().units
    files = [u.path for u in units if u.key == event.session or os.path.basename(u.path) == name]
    return home.transcript(Session(event.session, "", 0, 0, files=files)) if files else None
