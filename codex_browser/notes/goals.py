"""Which request a session is still about, and which orders the person has since withdrawn."""

import re
from collections.abc import Sequence

from codex_browser.masking.secrets import mask
from codex_browser.notes import cues
from codex_browser.notes.journal import Exchange, Instruction
from codex_browser.notes.prose import Sentence, sentences

# A shorter statement most likely adds a detail to the work in hand. Bytes suit any script.
_SHORTEST_REQUEST_BYTES = 45
_WITHDRAWN_SHARE = 0.75  # of an order's words, that a prohibition has to repeat
_FILLERS = frozenset(["the", "and", "for", "our", "next", "then", "now", "please", "will", "step"])


def is_inquiry(part: Sentence) -> bool:
    return part.is_question and not cues.POLITE_REQUEST.match(part.text)


def is_rule(part: Sentence) -> bool:
    if part.is_row or is_inquiry(part):
        return False
    return bool(cues.RULE.search(part.text) or cues.RULES_HEADING.search(part.under))


def is_task(part: Sentence) -> bool:
    """Tell whether a sentence asks for work, though it may set a rule for that too."""
    return bool(cues.TASK.match(part.text)) and not cues.RULES_HEADING.search(part.under)


def latest_request(exchanges: Sequence[Exchange], has_goal: bool) -> Instruction | None:
    """Return the last prompt that asks for new work. Unless it `has_goal`, the first one does."""
    found = None
    last_answer = ""
    for exchange in exchanges:
        for given in exchange.instructions:
            parts = [] if given.carried else sentences(mask(given.text))
            if all(cues.CHORE.match(part.text) for part in parts):
                continue
            is_first = not (found or has_goal)
            is_reply = last_answer.rstrip().endswith(("?", "？"))
            if is_first or _asks_for_new_work(given, parts, is_reply):
                found = given
        last_answer = exchange.answers[-1] if exchange.answers else ""
    return found


def _asks_for_new_work(given: Instruction, parts: Sequence[Sentence], is_reply: bool) -> bool:
    """As opposed to steering the work in hand, by a rule, a reply or "Test it."."""
    if any(cues.CHANGE_OF_TASK.search(part.text) for part in parts):
        return any(is_task(part) for part in parts)
    is_correction = given.correction or cues.CORRECTION.match(parts[0].text)
    if is_correction or any(cues.REJECTION.search(part.text) for part in parts):
        return False
    for part in parts:
        if cues.CHORE.match(part.text) or cues.SAME_WORK.search(part.text):
            continue
        if is_task(part) and not cues.REFERS_BACK.search(part.text):
            return True
        if part is parts[0] and not is_reply and _is_other_request(part):
            return True
    return False


def _is_other_request(part: Sentence) -> bool:
    """Tell a request with no known verb: the report of a fault, or one in another language."""
    if is_rule(part) or is_inquiry(part) or cues.REFERS_BACK.search(part.text):
        return False
    is_long = len(part.text.encode()) >= _SHORTEST_REQUEST_BYTES
    return is_long or bool(cues.LIKELY_REQUEST.search(part.text))


class Prohibitions:
    """What the person said not to do."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._said: list[tuple[int, set[str]]] = []
        for exchange in exchanges:
            for given in exchange.instructions:
                turn = 0 if given.carried else given.turn
                for part in sentences(mask(given.text)):
                    if found := cues.PROHIBITION.search(part.text):
                        self._said.append((turn, _telling_words(part.text[found.end() :])))

    def withdraw(self, order: str, turn: int) -> bool:
        """Tell whether one from after this turn repeats most of an order's words."""
        if cues.PROHIBITION.search(order):
            return False
        words = _telling_words(order)
        needed = max(2, _WITHDRAWN_SHARE * len(words))
        return any(said_in > turn and len(words & said) >= needed for said_in, said in self._said)


def _telling_words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold())) - _FILLERS
