"""Drafting a handoff: a short record from which a person or an agent can go on."""

import re
import time
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress

from msgspec import Struct

from codex_browser.base.display import as_printed, iso, one_line, plural, without_codes
from codex_browser.base.errors import BrowserError
from codex_browser.handoffs import sentence_kinds
from codex_browser.handoffs.findings import Finding, Findings, latest_request
from codex_browser.handoffs.handoff_file import (
    MAX_FILE_BYTES,
    Record,
    blank,
    dump,
    parse,
    task_of,
    texts_of,
)
from codex_browser.handoffs.journal import Check, Journal, describe_goal
from codex_browser.handoffs.sentence_kinds import sentences, shortened, words_of
from codex_browser.masking.secrets import mask, masked
from codex_browser.model import PlanStep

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
_ITEM_OVERHEAD = 5
_LEFT_OUT_BYTES = 120
_SENTENCES_BYTES = 500
_LISTED_CHECKS = 5
_LISTED_FILES = 12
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
    """Draft a handoff.

    `decisions` link to notes in the vault, and `written` is the agent's part.
    """
    session = journal.session
    findings = _findings(journal)
    failing = failing_check(journal)
    record = blank() | {
        "task": _task(journal, findings),
        "goal": findings.goal or _standing_goal(journal, findings),
        "phase": phase(journal),
        "next_action": next_action(journal, findings),
        "failing_output": end_of_output(failing) if failing else "",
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
            lists[field] += (Finding(_short(item), _ESSENTIAL) for item in texts_of(own, field))
    lists = _without_repeats(record, lists)
    is_bounded = lists["constraints"] or lists["decisions"] or lists["stop_conditions"]
    if record["goal"] and not is_bounded:
        lists["stop_conditions"].append(Finding("Stop once the goal is met."))
    return _fitted(masked(record), lists)


def _findings(journal: Journal) -> Findings:
    """Sort what was said, under the agent's unfinished goal or else the latest request."""
    exchanges = journal.exchanges
    goal = journal.goal
    if not goal:
        return Findings(exchanges, latest_request(exchanges, bool(journal.handoff.get("goal"))))
    if goal.status != "complete":
        return Findings(exchanges, None)
    later = [exchange for exchange in exchanges if exchange.turn.number > (journal.goal_turn or 1)]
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
        words = {item: words_of(_REMARKS.sub("", item.text)) for item in lists[field]}
        if field != "constraints":
            repeated = {item for item in words.values() if item in seen or item in next_action}
            result[field] = [item for item in lists[field] if words[item] not in repeated]
        seen.update(words.values())
    return result


def written_in(answer: str) -> Record:
    """Return the fields that an agent gave in a block of YAML, or as its whole answer."""
    blocks = _YAML_BLOCK.findall(answer[:MAX_FILE_BYTES]) or [answer[:MAX_FILE_BYTES]]
    block = next(
        (candidate for candidate in reversed(blocks) if "next_action" in candidate), blocks[-1]
    )
    written = parse(block, "The answer")
    if not texts_of(written, "next_action"):
        raise BrowserError("The answer has no next_action.")
    return written


def _written_at_the_end(journal: Journal) -> Record | None:
    """Return the handoff that the agent wrote when its lease ran out, if any."""
    with suppress(BrowserError):
        if journal.exchanges and (answers := journal.exchanges[-1].answers):
            return written_in(answers[-1])
    return None


def _lists(
    journal: Journal, findings: Findings, decisions: Sequence[str]
) -> dict[str, list[Finding]]:
    checks = current_checks(journal)[:_LISTED_CHECKS]
    goal = journal.goal
    steps = [step.text for step in open_steps(journal, findings)]
    budget = goal.token_budget if goal else None
    recorded = {
        "facts": [*under_way(journal), *map(describe_check, checks[:3])],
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
        return [Finding(goal, 1)] if findings.goal and sentence_kinds.RULE.search(goal) else []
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
    distinct = {field: _distinct(items) for field, items in lists.items()}
    room = MAX_BYTES - len(dump(record).encode()) - _LEFT_OUT_BYTES
    while True:
        record |= _share_out(distinct, room)
        missing = {field: len(items) - len(record[field]) for field, items in distinct.items()}
        record["left_out"] = [f"{n:,} more {field}" for field, n in missing.items() if n]
        if room <= 0 or (excess := len(dump(record).encode()) - MAX_BYTES) <= 0:
            return record
        room -= max(excess, 50)


def _distinct(findings: Sequence[Finding]) -> list[Finding]:
    """Drop repeated findings. The later one is kept, since later words overrule."""
    by_words: dict[str, Finding] = {}
    for finding in findings:
        words = _TURN.sub("", finding.text)
        earlier = by_words.pop(words, finding)
        by_words[words] = Finding(finding.text, max(finding.weight, earlier.weight))
    return list(by_words.values())


def _share_out(lists: Mapping[str, list[Finding]], room: int) -> dict[str, list[str]]:
    """Share the room between the lists.

    The list that has had least of its share takes its weightiest item, until none fits.
    """
    waiting = {
        field: deque(sorted(items, key=lambda candidate: -candidate.weight))
        for field, items in lists.items()
    }
    used = dict.fromkeys(lists, 0)
    kept = set()
    while fields := [field for field in waiting if waiting[field]]:
        field = min(fields, key=lambda candidate: used[candidate] / _SHARES[candidate])
        item = waiting[field].popleft()
        if (size := len(item.text.encode()) + _ITEM_OVERHEAD) <= room:
            kept.add((field, item))
            used[field] = used[field] + size
            room = room - size
    return {field: [e.text for e in items if (field, e) in kept] for field, items in lists.items()}


_OUTPUT_LINES = 15
_OUTPUT_BYTES = 800
_LINE_CHARACTERS = 200
_QUOTE_BYTES = 350
_RESULTS = {"not run": "was not run", "unknown": "had an unknown result"}
_ENDINGS = {
    "interrupted": "was interrupted",
    "failed": "ended in an error",
    "unfinished": "has not finished",
}


def current_checks(journal: Journal) -> list[Check]:
    """Return the checks, latest first, less any that a wider run has since passed on newer code."""
    current: list[Check] = []
    for check in reversed(journal.checks):
        passed = (later.command for later in current if later.result == "passed")
        if not (check.stale and any(check.command.startswith(f"{success} ") for success in passed)):
            current.append(check)
    return current


def failing_check(journal: Journal) -> Check | None:
    """Return the check that still fails. A failure on older code is void once another passes."""
    has_passed = False
    for check in current_checks(journal):
        if check.result == "failed" and not (check.stale and has_passed):
            return check
        has_passed = has_passed or check.result == "passed"
    return None


def describe_check(check: Check) -> str:
    result = _RESULTS.get(check.result, check.result)
    fact = f"{_command(check.command)} {result} in turn {check.turn}"
    return f"{fact}, and files changed since" if check.stale else fact


def end_of_output(check: Check) -> str:
    """Return the last whole lines of a check's output."""
    printed = mask(check.output).rstrip().split("\n")[-3 * _OUTPUT_LINES :]
    lines = [without_codes(as_printed(line)).expandtabs().rstrip() for line in printed]
    kept = [line[:_LINE_CHARACTERS] for line in lines if line][-_OUTPUT_LINES:]
    while len("\n".join(kept).encode()) > _OUTPUT_BYTES:
        del kept[0]
    return "\n".join(kept)


def phase(journal: Journal) -> str:
    if not journal.exchanges:
        return ""
    failing = failing_check(journal)
    last = journal.exchanges[-1].turn
    if journal.plan:
        done = sum(step.status == "completed" for step in journal.plan)
        stage = f"{done} of {plural(len(journal.plan), 'plan step')} done"
    elif journal.files:
        stage = f"implementation, with {plural(len(journal.files), 'file')} changed"
    else:
        stage = "research, with no change to a file recorded"
    parts = [stage]
    if last.status in _ENDINGS:
        parts.append(f"turn {last.number} {_ENDINGS[last.status]}")
    if failing:
        parts.append(f"{_command(failing.command)} failed when last run")
    return "; ".join(parts)


def open_steps(journal: Journal, findings: Findings) -> list[PlanStep]:
    """Return the steps of the plan that are neither done nor forbidden since."""
    steps = [step for step in journal.plan if step.is_open]
    turn = journal.plan_turn or 0
    return [step for step in steps if not findings.prohibitions.withdraw(step.text, turn)]


def next_action(journal: Journal, findings: Findings) -> str:
    """Return the most definite next step that the session states, or an empty string."""
    if not journal.exchanges:
        return ""
    last = journal.exchanges[-1]
    failing = failing_check(journal)
    is_cut_short = last.turn.status != "completed"
    steps = open_steps(journal, findings)
    begun = [step for step in steps if step.status == "in_progress"]
    step = next(iter(begun or steps), None)
    if step and journal.plan_turn == last.turn.number:
        return one_line(mask(step.text), _QUOTE_BYTES)
    if is_cut_short and (unfinished := _unfinished(journal, findings)):
        return unfinished
    if findings.next_step:
        return findings.next_step
    if step:
        return one_line(mask(step.text), _QUOTE_BYTES)
    if findings.last_open_point.endswith(("?", "？")):
        return f"Get the person's answer to “{findings.last_open_point}”"
    if failing and not failing.stale:
        return f"Take up the failure of {_command(failing.command)}, within the constraints."
    if findings.last_open_point:
        return f"Follow up “{findings.last_open_point}”"
    doubtful = failing or next(iter(current_checks(journal)), None)
    if doubtful and (doubtful.stale or doubtful.result != "passed"):
        return f"Run the check again, since {describe_check(doubtful)}."
    if journal.files or journal.checks:
        return "The last request was answered, and names no next step. Ask the person for one."
    return ""


def _unfinished(journal: Journal, findings: Findings) -> str:
    """Describe the latest request that is more than "go on", and how far the agent got."""
    task = next(iter(texts_of(journal.handoff, "next_action")), "")
    for exchange in reversed(journal.exchanges):
        prompt = next((given for given in exchange.instructions if not given.carried), None)
        asked = sentences(mask(prompt.text)) if prompt else []
        if all(sentence_kinds.GO_ON.match(part.text) for part in asked):
            continue
        quote = shortened(asked, _QUOTE_BYTES)
        if prompt is findings.goal_request and findings.goal:
            task = "Finish the goal."
        elif any(rule.text == quote for rule in findings.fields["constraints"]):
            task = "Go on with the goal, within the latest constraint."
        else:
            task = f"Finish “{quote}”"
        break
    said = [part for text in journal.exchanges[-1].answers[-1:] for part in sentences(mask(text))]
    intended = [part.text for part in said if sentence_kinds.INTENTION.search(part.text)]
    return f"{task} The agent had got as far as “{intended[-1]}”".strip() if intended else task


def under_way(journal: Journal) -> list[str]:
    """List what may have been left half done."""
    last = journal.exchanges[-1] if journal.exchanges else None
    if not last or last.turn.status == "completed":
        return []
    return [f"{_command(title)} was started, and has no result" for title in last.unfinished]


def _command(command: str) -> str:
    return f"`{one_line(mask(command), 80)}`"
