"""Choosing which of the person's words to pass on when there is not room for them all."""

import re
from collections.abc import Sequence

from codex_browser.notes.journal import Instruction

_RULE = re.compile(
    r"(?i)\b(must|never|always|don['’]t|do not|keep|avoid|only|without|should|make sure|stop|no"
    r"|leave|instead|prefer|remember|important|constraint|unchanged|use)\b|не |必须|不要|しないで"
)
_SHORT_PROMPT_BYTES = 600
_LINE_OVERHEAD = 16


def fit(instructions: Sequence[Instruction], room: int) -> tuple[list[Instruction], int]:
    """What fits in so many bytes, word for word and in order, and how many were cut or left out."""
    # Of words said twice, the first saying is kept.
    distinct = list({each.text.strip(): each for each in reversed(instructions)}.values())[::-1]
    distinct.sort(key=lambda each: each.turn)
    if sum(map(_size, distinct)) <= room:
        return distinct, 0

    def urgency(position: int) -> tuple[bool, int]:
        each = distinct[position]
        binding = each.correction or position == 0 or _RULE.search(each.text[:20_000])
        # The oldest rules are the likeliest to be forgotten; of the rest, the latest matter most.
        return not binding, position if binding else -position

    chosen = {}
    for position in sorted(range(len(distinct)), key=urgency):
        short = _shortened(distinct[position])
        if _size(short) <= room:
            chosen[position], room = short, room - _size(short)
    whole = sum(distinct[position] == each for position, each in chosen.items())
    return [chosen[position] for position in sorted(chosen)], len(distinct) - whole


def _size(instruction: Instruction) -> int:
    return len(instruction.text.encode()) + _LINE_OVERHEAD + 4 * instruction.text.count("\n")


def _shortened(instruction: Instruction) -> Instruction:
    """A long prompt is mostly pasted text: keep its ends, and what sounds like a rule."""
    if _size(instruction) <= _SHORT_PROMPT_BYTES:
        return instruction
    sentences = [
        each for each in re.split(r"(?<=[.!?。])\s+|\n+", instruction.text) if each.strip()
    ]
    rules = [number for number, each in enumerate(sentences) if _RULE.search(each)]
    kept, room = set(), _SHORT_PROMPT_BYTES
    for number in dict.fromkeys([*rules[:3], 0, len(sentences) - 1, *rules[3:]]):
        if len(sentences[number].encode()) <= room:
            kept.add(number)
            room -= len(sentences[number].encode())
    parts = [sentences[number] for number in sorted(kept)] or [instruction.text[:150]]
    ending = "" if len(sentences) - 1 in kept else " […]"
    return instruction._replace(text=" […] ".join(parts) + ending)
