"""Drafting a handoff: a short record from which a person or an agent can go on."""

import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.base.display import iso, one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.masking.secrets import mask, masked
from codex_browser.notes import cues, progress
from codex_browser.notes.findings import Finding, Findings
from codex_browser.notes.goals import latest_request
from codex_browser.notes.journal import Journal, describe_goal
from codex_browser.notes.opening import task_of
from codex_browser.notes.prose import sentences, shortened, words_of
from codex_browser.notes.record import MAX_FILE_BYTES, Record, blank, dump, parse, texts_of

# About 2,000 tokens, at a cautious three and a half bytes each.
MAX_BYTES = 7000
# What an agent is asked to write.
TO_FILL = (
    "phase", "decisions", "facts", "dead_ends", "open_questions", "next_action", "stop_conditions",
)  # fmt: skip
# How the room is shared among the lists. What one does not need goes to the others.
_SHARES = {
    "constraints": 8, "dead_ends": 4, "open_questions": 4, "facts": 4, "decisions": 3,
    "changed_artifacts": 1, "checks_to_run": 1, "stop_conditions": 1,
}  # fmt: skip
_ITEM_OVERHEAD, _LEFT_OUT_BYTES, _SENTENCES_BYTES = 5, 120, 500
_LISTED_CHECKS, _LISTED_FILES = 5, 12
_ESSENTIAL = 10  # a weight above that of any quote
_YAML_BLOCK = re.compile(r"(?ms)^```ya?ml[ \t]*\n(.*?)^```")
_TURN = re.compile(r" \((?:turn \d+|earlier session)\)$")
_REMARKS = re.compile(r"(?: → no answer)? \((?:turn \d+|earlier session|still on the plan)\)$")
# The lists of quotes, of which an earlier one keeps what two have.
_QUOTED = ("constraints", "dead_ends", "decisions", "open_questions", "facts")


class Checkout(Struct, frozen=True):
    """The repository as it is now."""

    branch: str | None
    head: str | None  # a short id and its subject
    uncommitted: Sequence[str]


def draft(
    journal: Journal,
    decisions: Sequence[str] = (),
    checkout: Checkout | None = None,
    written: Record | None = None,
) -> Record:
    """`decisions` link to notes in the vault. What the agent has `written` is added to the rest."""
    session = journal.session
    findings = _findings(journal)
    failing = progress.failing_check(journal)
    record = blank() | {
        "task": _task(journal, findings),
        "goal": findings.goal or _standing_goal(journal, findings),
        "phase": progress.phase(journal),
        "next_action": progress.next_action(journal, findings),
        "failing_output": progress.end_of_output(failing) if failing else "",
        "repository": _repository(checkout) if checkout else {},
        "updated_at": iso(int(time.time())),
        "source": {
            "session": session.id,
            "agent": session.agent,
            "cwd": session.cwd,
            "branch": session.branch,
        },
        "more": (
            f"`codex-browser show {session.id} --turns A-B` prints any of turns 1-"
            f"{journal.exchanges[-1].turn.number if journal.exchanges else 1} in full, "
            "and so does the MCP tool read_session."
        ),
    }
    lists = _lists(journal, findings, decisions)
    for own in filter(None, [_written_at_the_end(journal), written]):
        record |= {field: _text(own, field) or record[field] for field in ("phase", "next_action")}
        for field in lists.keys() & {*TO_FILL, "checks_to_run"}:
            lists[field] += (Finding(_short(each), _ESSENTIAL) for each in texts_of(own, field))
    lists = _without_repeats(record, lists)
    is_bounded = lists["constraints"] or lists["decisions"] or lists["stop_conditions"]
    if record["goal"] and not is_bounded:
        lists["stop_conditions"].append(Finding("Stop once the goal is met."))
    return _fitted(masked(record), lists)


def _findings(journal: Journal) -> Findings:
    """A goal that the agent keeps holds until it is complete. Otherwise the latest request does."""
    exchanges = journal.exchanges
    goal = journal.goal
    if not goal:
        return Findings(exchanges, latest_request(exchanges, bool(journal.handoff.get("goal"))))
    if goal.status != "complete":
        return Findings(exchanges, None)
    later = [each for each in exchanges if each.turn.number > (journal.goal_turn or 1)]
    return Findings(exchanges, latest_request(later, has_goal=True))


def _standing_goal(journal: Journal, findings: Findings) -> str:
    """Return the goal that the agent keeps, or that the session was handed."""
    if journal.goal:
        return f"{_short(journal.goal.objective)} ({describe_goal(journal.goal)})"
    handed = _text(journal.handoff, "goal")
    return "" if findings.prohibitions.withdraw(handed, 0) else handed


def _task(journal: Journal, findings: Findings) -> str:
    """Return the title, unless that only repeats a request that is over."""
    session = journal.session
    title = _text(journal.handoff, "task") or task_of(session)
    if session.name or not findings.goal_request:
        return title
    is_first_request = journal.handoff or session.title == session.first_prompt
    is_over = words_of(title).rstrip() not in words_of(findings.goal_request.text)
    if findings.goal and is_first_request and is_over:
        return one_line(findings.goal, 120)
    if not findings.goal and is_first_request:
        return f"Work after session {session.id}"
    return title


def _without_repeats(
    record: Record, lists: Mapping[str, list[Finding]]
) -> dict[str, list[Finding]]:
    """Drop each quote that the goal, the next action or another list already has."""
    next_action = words_of(record["next_action"])
    seen = {words_of(record["goal"])}
    result = dict(lists)
    for field in _QUOTED:
        words = {each: words_of(_REMARKS.sub("", each.text)) for each in lists[field]}
        if field != "constraints":
            repeated = {each for each in words.values() if each in seen or each in next_action}
            result[field] = [each for each in lists[field] if words[each] not in repeated]
        seen.update(words.values())
    return result


def written_in(answer: str) -> Record:
    """The fields that an agent gave in a block of YAML, or in an answer that is nothing else."""
    blocks = _YAML_BLOCK.findall(answer[:MAX_FILE_BYTES]) or [answer[:MAX_FILE_BYTES]]
    block = next((each for each in reversed(blocks) if "next_action" in each), blocks[-1])
    written = parse(block, "The answer")
    if not texts_of(written, "next_action"):
        raise BrowserError("The answer has no next_action.")
    return written


def _written_at_the_end(journal: Journal) -> Record | None:
    """When its lease ran out."""
    with suppress(BrowserError):
        if journal.exchanges and (answers := journal.exchanges[-1].answers):
            return written_in(answers[-1])
    return None


def _lists(
    journal: Journal, findings: Findings, decisions: Sequence[str]
) -> dict[str, list[Finding]]:
    checks, goal = progress.standing_checks(journal)[:_LISTED_CHECKS], journal.goal
    steps = [step.text for step in progress.open_steps(journal, findings)]
    budget = goal.token_budget if goal else None
    recorded = {
        "facts": [*progress.under_way(journal), *map(progress.describe_check, checks[:3])],
        "open_questions": [f"{_short(step)} (still on the plan)" for step in steps],
        "decisions": decisions,
        "checks_to_run": [check.command for check in checks] or journal.trials,
        "changed_artifacts": [file.path for file in journal.files],
        "stop_conditions": [f"The goal's budget of {budget:,} tokens is spent"] if budget else [],
    }
    lists = {}
    for field in _SHARES:
        lists[field] = [
            *(Finding(mask(text), _ESSENTIAL) for text in recorded.get(field, ())),
            *_carried(journal.handoff, field, findings),
            *findings.fields[field],
        ]
    return lists


def _carried(earlier: Record, field: str, findings: Findings) -> list[Finding]:
    """Return what still holds of the handoff that this session started with."""
    if field == "constraints":  # they come as instructions, but for one that was part of its goal
        goal = _text(earlier, "goal")
        return [Finding(goal, 1)] if findings.goal and cues.RULE.search(goal) else []
    texts = list(map(mask, texts_of(earlier, field)))
    if field == "open_questions":
        withdraw = findings.prohibitions.withdraw
        texts = [text for text in texts if not withdraw(_REMARKS.sub("", text), 0)]
    if field in ("facts", "open_questions", "dead_ends"):
        texts = [f"{_TURN.sub('', text)} (earlier session)" for text in texts]
    return [Finding(text) for text in texts]


def _repository(checkout: Checkout) -> Record:
    files = [one_line(path, 100) for path in checkout.uncommitted[:_LISTED_FILES]]
    if (more := len(checkout.uncommitted) - len(files)) > 0:
        files.append(f"and {plural(more, 'more file')}")
    head = one_line(mask(checkout.head or ""), 100)
    return {"branch": checkout.branch, "head": head, "uncommitted": files or ["nothing"]}


def _text(record: Record, field: str) -> str:
    return _short(" ".join(texts_of(record, field)), 2 * _SENTENCES_BYTES)


def _short(text: str, room: int = _SENTENCES_BYTES) -> str:
    return shortened(sentences(mask(text)), room)


def _fitted(record: Record, lists: Mapping[str, list[Finding]]) -> Record:
    distinct = {field: _distinct(found) for field, found in lists.items()}
    room = MAX_BYTES - len(dump(record).encode()) - _LEFT_OUT_BYTES
    while True:
        record |= _share_out(distinct, room)
        missing = {field: len(found) - len(record[field]) for field, found in distinct.items()}
        record["left_out"] = [f"{n:,} more {field}" for field, n in missing.items() if n]
        if room <= 0 or (excess := len(dump(record).encode()) - MAX_BYTES) <= 0:
            return record
        room -= max(excess, 50)


def _distinct(found: Sequence[Finding]) -> list[Finding]:
    """Of words said twice, the later saying is kept, since later words overrule."""
    by_words: dict[str, Finding] = {}
    for each in found:
        words = _TURN.sub("", each.text)
        earlier = by_words.pop(words, each)
        by_words[words] = Finding(each.text, max(each.weight, earlier.weight))
    return list(by_words.values())


def _share_out(lists: Mapping[str, list[Finding]], room: int) -> dict[str, list[str]]:
    """The list that has had least of its share takes its weightiest item, until none fits."""
    waiting = {
        field: deque(sorted(found, key=lambda each: -each.weight)) for field, found in lists.items()
    }
    used, kept = dict.fromkeys(lists, 0), set()
    while fields := [field for field in waiting if waiting[field]]:
        field = min(fields, key=lambda each: used[each] / _SHARES[each])
        item = waiting[field].popleft()
        if (size := len(item.text.encode()) + _ITEM_OVERHEAD) <= room:
            kept.add((field, item))
            used[field], room = used[field] + size, room - size
    return {field: [e.text for e in found if (field, e) in kept] for field, found in lists.items()}
