"""Where a session's work stands, and what comes next, as far as its record gives ground for it."""

from codex_browser.base.display import as_printed, one_line, plural, without_codes
from codex_browser.masking.secrets import mask
from codex_browser.model import PlanStep
from codex_browser.notes import cues
from codex_browser.notes.findings import Findings
from codex_browser.notes.journal import Check, Journal
from codex_browser.notes.prose import sentences, shortened
from codex_browser.notes.record import texts_of

_OUTPUT_LINES, _OUTPUT_BYTES, _LINE_CHARACTERS, _QUOTE_BYTES = 15, 800, 200, 350
_RESULTS = {"not run": "was not run", "unknown": "had an unknown result"}
_ENDINGS = {
    "interrupted": "was interrupted",
    "failed": "ended in an error",
    "unfinished": "has not finished",
}


def standing_checks(journal: Journal) -> list[Check]:
    """Latest first, less any that a wider run has since passed on newer code."""
    standing: list[Check] = []
    for check in reversed(journal.checks):
        passed = (later.command for later in standing if later.result == "passed")
        if not (check.stale and any(check.command.startswith(f"{each} ") for each in passed)):
            standing.append(check)
    return standing


def failing_check(journal: Journal) -> Check | None:
    """One that failed on older code no longer counts once any other has passed."""
    has_passed = False
    for check in standing_checks(journal):
        if check.result == "failed" and not (check.stale and has_passed):
            return check
        has_passed = has_passed or check.result == "passed"
    return None


def describe_check(check: Check) -> str:
    result = _RESULTS.get(check.result, check.result)
    fact = f"{_command(check.command)} {result} in turn {check.turn}"
    return f"{fact}, and files changed since" if check.stale else fact


def end_of_output(check: Check) -> str:
    """Whole lines."""
    printed = mask(check.output).rstrip().split("\n")[-3 * _OUTPUT_LINES :]
    lines = [without_codes(as_printed(line)).expandtabs().rstrip() for line in printed]
    kept = [line[:_LINE_CHARACTERS] for line in lines if line][-_OUTPUT_LINES:]
    while len("\n".join(kept).encode()) > _OUTPUT_BYTES:
        del kept[0]
    return "\n".join(kept)


def phase(journal: Journal) -> str:
    if not journal.exchanges:
        return ""
    failing, last = failing_check(journal), journal.exchanges[-1].turn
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
    """The most definite thing that the session says, or nothing."""
    if not journal.exchanges:
        return ""
    last, failing = journal.exchanges[-1], failing_check(journal)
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
    doubtful = failing or next(iter(standing_checks(journal)), None)
    if doubtful and (doubtful.stale or doubtful.result != "passed"):
        return f"Run the check again, since {describe_check(doubtful)}."
    if journal.files or journal.checks:
        return "The last request was answered, and names no next step. Ask the person for one."
    return ""


def _unfinished(journal: Journal, findings: Findings) -> str:
    """The latest request that is more than "go on", and how far the agent had got with it."""
    task = next(iter(texts_of(journal.handoff, "next_action")), "")
    for exchange in reversed(journal.exchanges):
        prompt = next((given for given in exchange.instructions if not given.carried), None)
        asked = sentences(mask(prompt.text)) if prompt else []
        if all(cues.GO_ON.match(part.text) for part in asked):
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
    intended = [part.text for part in said if cues.INTENTION.search(part.text)]
    return f"{task} The agent had got as far as “{intended[-1]}”".strip() if intended else task


def under_way(journal: Journal) -> list[str]:
    """What may have been left half done."""
    last = journal.exchanges[-1] if journal.exchanges else None
    if not last or last.turn.status == "completed":
        return []
    return [f"{_command(title)} was started, and has no result" for title in last.unfinished]


def _command(command: str) -> str:
    return f"`{one_line(mask(command), 80)}`"
