"""Sorting what was said into the open request, rules, dead ends, decisions and open points."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from codex_browser.handoffs import sentence_kinds
from codex_browser.handoffs.journal import Exchange, Instruction
from codex_browser.handoffs.sentence_kinds import Sentence, joined, sentences, shortened
from codex_browser.masking.secrets import mask
from codex_browser.model import PlanStep

# A shorter statement most likely adds a detail to the work in hand. Bytes suit any script.
_SHORTEST_REQUEST_BYTES = 45
_WITHDRAWN_SHARE = 0.75  # of an order's words, that a prohibition has to repeat
_NAMED_SHARE = 0.6  # of a step's words, that a sentence has to repeat
_FILLERS = frozenset(["the", "and", "for", "our", "next", "then", "now", "please", "will", "step"])


def is_inquiry(part: Sentence) -> bool:
    return part.is_question and not sentence_kinds.POLITE_REQUEST.match(part.text)


def is_rule(part: Sentence) -> bool:
    if part.is_row or is_inquiry(part):
        return False
    return bool(
        sentence_kinds.RULE.search(part.text) or sentence_kinds.RULES_HEADING.search(part.under)
    )


def is_task(part: Sentence) -> bool:
    """Tell whether a sentence asks for work, though it may set a rule for that too."""
    return bool(sentence_kinds.TASK.match(part.text)) and not sentence_kinds.RULES_HEADING.search(
        part.under
    )


def latest_request(exchanges: Sequence[Exchange], has_goal: bool) -> Instruction | None:
    """Return the last prompt that asks for new work. Unless it `has_goal`, the first one does.

    A side question that was answered is no new work, and nor is a finished part of an open plan.
    """
    request = None
    last_answer = ""
    plan: Sequence[PlanStep] = ()
    for exchange in exchanges:
        for given in exchange.instructions:
            parts = [] if given.carried else sentences(mask(given.text))
            if all(sentence_kinds.CHORE.match(part.text) for part in parts):
                continue
            is_first = not (request or has_goal)
            is_reply = last_answer.rstrip().endswith(("?", "？"))
            is_new = _asks_for_new_work(given, parts, is_reply)
            if is_first or (is_new and not _was_done_on_the_way(exchange, parts, plan)):
                request = given
        last_answer = exchange.answers[-1] if exchange.answers else ""
        plan = exchange.plan or plan
    return request


def _was_done_on_the_way(
    exchange: Exchange, parts: Sequence[Sentence], plan: Sequence[PlanStep]
) -> bool:
    """Return whether a request was answered, and left the earlier work as the work in hand."""
    if exchange.turn.status != "completed" or not exchange.answers:
        return False
    if any(sentence_kinds.CHANGE_OF_TASK.search(part.text) for part in parts):
        return False
    return _is_side_question(exchange, parts) or _goes_on_with(plan, exchange)


def _is_side_question(exchange: Exchange, parts: Sequence[Sentence]) -> bool:
    if exchange.turn.changed or exchange.plan:
        return False
    others = [part for part in parts if not sentence_kinds.ASKS_FOR_WORDS.match(part.text)]
    return len(others) < len(parts) and not any(map(is_task, others))


def _goes_on_with(plan: Sequence[PlanStep], exchange: Exchange) -> bool:
    """Return whether a turn kept to an unfinished plan, or named one of its open steps."""
    open_steps = [_telling_words(step.text) for step in plan if step.is_open]
    if not open_steps:
        return False
    if exchange.plan:
        return {step.text for step in exchange.plan} <= {step.text for step in plan}
    said = [_telling_words(part.text) for part in sentences(exchange.answers[-1])]
    return any(_repeats(words, step, _NAMED_SHARE) for words in said for step in open_steps)


def _asks_for_new_work(given: Instruction, parts: Sequence[Sentence], is_reply: bool) -> bool:
    """Return whether a prompt starts new work, and does not only steer the work in hand."""
    if sentence_kinds.REVIEW.match(given.text):
        return False
    if any(sentence_kinds.CHANGE_OF_TASK.search(part.text) for part in parts):
        return any(is_task(part) for part in parts)
    is_correction = given.correction or sentence_kinds.CORRECTION.match(parts[0].text)
    if is_correction or any(sentence_kinds.REJECTION.search(part.text) for part in parts):
        return False
    for part in parts:
        if sentence_kinds.CHORE.match(part.text) or sentence_kinds.SAME_WORK.search(part.text):
            continue
        if is_task(part) and not sentence_kinds.REFERS_BACK.search(part.text):
            return True
        if part is parts[0] and not is_reply and _is_other_request(part):
            return True
    return False


def _is_other_request(part: Sentence) -> bool:
    """Tell a request with no known verb: the report of a fault, or one in another language."""
    if is_rule(part) or is_inquiry(part) or sentence_kinds.REFERS_BACK.search(part.text):
        return False
    is_long = len(part.text.encode()) >= _SHORTEST_REQUEST_BYTES
    return is_long or bool(sentence_kinds.LIKELY_REQUEST.search(part.text))


class Prohibitions:
    """What the person said not to do."""

    def __init__(self, exchanges: Sequence[Exchange]) -> None:
        self._said: list[tuple[int, set[str]]] = []
        for exchange in exchanges:
            for given in exchange.instructions:
                turn = 0 if given.carried else given.turn
                for part in sentences(mask(given.text)):
                    if match := sentence_kinds.PROHIBITION.search(part.text):
                        self._said.append((turn, _telling_words(part.text[match.end() :])))

    def withdraw(self, order: str, turn: int) -> bool:
        """Tell whether one from after this turn repeats most of an order's words."""
        if sentence_kinds.PROHIBITION.search(order):
            return False
        words = _telling_words(order)
        later = (said for said_in, said in self._said if said_in > turn)
        return any(_repeats(said, words, _WITHDRAWN_SHARE) for said in later)


def _repeats(said: set[str], words: set[str], share: float) -> bool:
    return len(words & said) >= max(2, share * len(words))


def _telling_words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}", text.casefold())) - _FILLERS


# In bytes.
_GOAL = 900
_QUOTE = 400
_REQUEST = 240
_LAST_ANSWER = 900
# Next to an answer that says what was done, a request such as "Tax next." adds nothing.
_POINTER_WORDS = 5
_REMARK_WORDS = 6  # an answer to a chore that is no longer than this only confirms it
_LATEST = 3  # the weight of what the last turn says
_TERSE_CHARACTERS = 10  # as "Not yet." is, which the next sentence explains


class Finding(Struct, frozen=True):
    text: str
    weight: float = 0  # the lightest are the first to go when room is short


class Findings:
    def __init__(self, exchanges: Sequence[Exchange], goal_request: Instruction | None) -> None:
        """Sort the exchanges. `goal_request` is the goal, unless the user has withdrawn it."""
        self.prohibitions = Prohibitions(exchanges)
        self.goal_request = goal_request
        self.fields: dict[str, list[Finding]] = defaultdict(list)
        self.goal = ""
        self.next_step = ""  # as the last answer names it
        self.last_open_point = ""
        self._proposed: list[Sentence] = []  # the answer before the turn that is being read
        for position, exchange in enumerate(exchanges, 1):
            self._turn = exchange.turn.number
            self._recency = position / len(exchanges)
            self._is_last = position == len(exchanges)
            request = [part for given in exchange.instructions for part in self._request(given)]
            self._answer(exchange, request)

    def _add(self, field: str, text: str, weight: float = 0) -> None:
        self.fields[field].append(Finding(f"{text} (turn {self._turn})", weight + self._recency))

    def _request(self, given: Instruction) -> list[Sentence]:
        """Take the goal and the rules out of an instruction, and return the rest."""
        text = mask(given.text)
        if given.carried:
            self.fields["constraints"].append(Finding(text, 1))
            return []
        if opening := sentence_kinds.REVIEW.match(text):
            text = text[opening.end() :]
            self._proposed = []  # they are about the code, and not about the last answer
        parts = sentences(text)
        if all(sentence_kinds.CHORE.match(part.text) for part in parts):
            return []
        if given is self.goal_request and self._take_goal(parts):
            self._proposed = []
            return []
        is_quoted = bool(self._proposed)
        if self._proposed and any(sentence_kinds.REJECTION.search(part.text) for part in parts):
            tried = shortened(self._proposed, _REQUEST)
            verdict = shortened(parts, _REQUEST)
            self._add("dead_ends", f"{tried} The person then said “{verdict}”", 1)
        elif self._proposed and self._proposed[-1].is_question and not _asks(parts):
            asked = self._proposed[-1].text
            reply = shortened(parts, _REQUEST)
            self._add("decisions", f"Asked “{asked}”, the person said “{reply}”")
        else:
            is_quoted = False
        self._proposed = []
        is_correction = given.correction or sentence_kinds.CORRECTION.match(parts[0].text)
        if is_correction and not all(map(is_inquiry, parts)):
            is_short = len(joined(parts).encode()) <= _QUOTE
            self._add_rule(shortened(parts, _QUOTE), 1)
            if is_short:
                return []
        rest = list(parts)
        for quote in _quotes(parts, [part for part in parts if is_rule(part)]):
            self._add_rule(shortened(quote, _QUOTE), 0)
            rest = [part for part in rest if part not in quote or is_inquiry(part)]
        if is_quoted and len(joined(parts).encode()) <= _REQUEST:
            return []
        return [part for part in rest if not sentence_kinds.CHORE.match(part.text)]

    def _take_goal(self, parts: list[Sentence]) -> bool:
        """Divide a request into the goal and its rules. Return False if it was withdrawn."""
        rules = _quotes(parts, [part for part in parts if is_rule(part) and not is_task(part)])
        rules = [[part for part in quote if not is_task(part)] for quote in rules]
        rest = [part for part in parts if not any(part in quote for quote in rules)]
        if all(part.is_heading or sentence_kinds.CHORE.match(part.text) for part in rest):
            rest = parts
            rules = []
        headings = {f"{part.under}:" for part in rest}  # that still have something under them
        goal = shortened([p for p in rest if not p.is_heading or p.text in headings] or rest, _GOAL)
        if self.prohibitions.withdraw(goal, self._turn):
            return False
        self.goal = goal
        for quote in rules:
            self._add_rule(shortened(quote, _QUOTE), 0)
        return True

    def _add_rule(self, text: str, weight: float) -> None:
        # The first rules frame the work, and the last ones overrule: the middle goes first.
        self.fields["constraints"].append(Finding(text, weight + abs(self._recency - 0.5)))

    def _answer(self, exchange: Exchange, request: list[Sentence]) -> None:
        said = [_statements(text) for text in exchange.answers if "next_action:" not in text]
        parts = said[-1] if said else []
        for earlier in said[:-1]:  # remarks between tool calls are where most attempts are given up
            attempts = [part for part in earlier if _is_dead_end(part)]
            others = self._take(earlier, "dead_ends", attempts, [], earlier)
            if exchange.turn.status != "completed":  # so no answer sums them up
                self._add_fact(
                    [], [p for p in others if not sentence_kinds.INTENTION.search(p.text)]
                )
        parts = [part for part in parts if not self._is_withdrawn(part)]
        to_do = [part for part in parts if _is_to_do(part)]
        if sentence_kinds.ASKS_WHAT_IS_LEFT.search(joined(request)) and self._is_last:
            to_do = [part for part in parts if not part.is_heading]
            request = []
        open_points = [part for part in parts if part in to_do or self._is_open(part)]
        if self._is_last:
            self.next_step = _first_point(parts, to_do)
            self.last_open_point = _first_point(parts, open_points)
        marked = {
            "dead_ends": [part for part in parts if _is_dead_end(part) and part not in to_do],
            "open_questions": open_points,
            "decisions": [part for part in parts if sentence_kinds.DECISION.search(part.text)],
        }
        rest = parts
        for field, chosen in marked.items():
            rest = self._take(parts, field, [p for p in chosen if p in rest], request, rest)
        if parts and parts[0] not in rest and _asks(request):
            request = []  # it went with the answer's start
        if request and not exchange.answers:
            self._add("facts", _exchange(request, "no answer"), _LATEST if self._is_last else 0)
        else:
            self._add_fact(request, rest)
        self._proposed = parts

    def _take(
        self,
        parts: list[Sentence],
        field: str,
        chosen: list[Sentence],
        request: list[Sentence],
        rest: list[Sentence],
    ) -> list[Sentence]:
        """Quote the `chosen` in a field, and return the `rest` without what was quoted."""
        for quote in _quotes(parts, chosen, with_sequel=field == "dead_ends"):
            question = request if quote[0] == parts[0] and _asks(request) else []
            self._add(field, _exchange(question, shortened(quote, _QUOTE)))
            rest = [part for part in rest if part not in quote]
        return rest

    def _is_withdrawn(self, part: Sentence) -> bool:
        is_order = (
            _is_to_do(part) or self._is_open(part) or sentence_kinds.INTENTION.search(part.text)
        )
        return bool(is_order) and self.prohibitions.withdraw(part.text, self._turn)

    def _is_open(self, part: Sentence) -> bool:
        if part.is_question:
            return self._is_last  # an earlier one has had its reply
        return not part.is_row and bool(sentence_kinds.OPEN_POINT.search(part.text))

    def _add_fact(self, request: list[Sentence], answer: list[Sentence]) -> None:
        headings = {f"{part.under}:" for part in answer}  # that still have something under them
        answer = [part for part in answer if not part.is_heading or part.text in headings]
        asked = joined(request)
        said = shortened(answer, _LAST_ANSWER if self._is_last else _QUOTE)
        is_pointer = asked.isascii() and len(asked.split()) <= _POINTER_WORDS and not _asks(request)
        if is_pointer and len(said) > 2 * len(asked):
            request = []
        is_remark = said.isascii() and len(said.split()) <= _REMARK_WORDS
        if asked or (said and (self._is_last or not is_remark)):
            weight = 0.5 if request else 0
            weight += 1 if sentence_kinds.EXPLANATION.search(said) else 0
            self._add("facts", _exchange(request, said), _LATEST if self._is_last else weight)


def _statements(answer: str) -> list[Sentence]:
    return [
        part
        for part in sentences(mask(answer))
        if not sentence_kinds.ACKNOWLEDGEMENT.match(part.text)
    ]


def _is_dead_end(part: Sentence) -> bool:
    return not (part.is_row or part.is_question) and bool(sentence_kinds.DEAD_END.search(part.text))


def _is_to_do(part: Sentence) -> bool:
    named = sentence_kinds.TO_DO_HEADING.match(part.under) or sentence_kinds.NEXT_STEP.search(
        part.text
    )
    return bool(named) and not part.is_heading


def _asks(request: Sequence[Sentence]) -> bool:
    return any(part.is_question for part in request)


def _first_point(parts: list[Sentence], chosen: list[Sentence]) -> str:
    return shortened(_quotes(parts, chosen)[0], _QUOTE) if chosen else ""


def _exchange(request: Sequence[Sentence], answer: str) -> str:
    asked = f"“{shortened(request, _REQUEST)}”" if request else ""
    return " → ".join(filter(None, [asked, answer]))


def _is_listed_under(part: Sentence, heading: Sentence) -> bool:
    return part.is_item and heading.text == f"{part.under}:"


def _quotes(
    parts: list[Sentence], chosen: Sequence[Sentence], with_sequel: bool = False
) -> list[list[Sentence]]:
    """Return each chosen sentence with those on its line that it needs, joining any that overlap.

    A heading needs its list. The sequel to an attempt says what came of it.
    """
    spans: list[range] = []
    wanted = set(chosen)
    for position in (n for n, part in enumerate(parts) if part in wanted):
        part = parts[position]
        start = position
        end = position + 1
        before = parts[position - 1 : position]
        after = parts[end : end + 1]
        leans_back = part.is_item or sentence_kinds.REFERS_BACK.search(part.text)
        if leans_back and before and before[0].line == part.line:
            start -= 1
        is_terse = len(part.text) < _TERSE_CHARACTERS and not part.is_question
        if (with_sequel or is_terse) and after and after[0].line == part.line:
            end += 1
        while part.is_heading and end < len(parts) and _is_listed_under(parts[end], part):
            end += 1
        if spans and start < spans[-1].stop:
            earlier = spans.pop()
            start = min(start, earlier.start)
            end = max(end, earlier.stop)
        spans.append(range(start, end))
    return [parts[span.start : span.stop] for span in spans]
