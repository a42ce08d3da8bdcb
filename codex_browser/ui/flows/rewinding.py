"""Rewinding to the current turn."""

from codex_browser.base.display import first_few, one_line, plural
from codex_browser.base.errors import BrowserError
from codex_browser.changes import rewind as rewinding
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import Timeline
from codex_browser.service import changes, launching
from codex_browser.service.abilities import why_unable
from codex_browser.ui import keys
from codex_browser.ui.dialogs import ask, working
from codex_browser.ui.flows.starting import open_new
from codex_browser.ui.main_screen import MainScreen
from codex_browser.ui.steps import open_agent, transcript_of
from codex_browser.ui.target import Target

_BOTH, _CODE = "code and chat", "code only"
_LISTED_STEPS = 6


async def rewind(screen: MainScreen, target: Target) -> None:
    browser, session = screen.state.browser, target.session
    transcript = await transcript_of(screen, session)

    def read(_: object) -> Timeline:
        with changes.timeline(browser, transcript, target.repository) as timeline:
            return timeline

    timeline, last = await working(screen, "Reading the changes", read), len(transcript.turns)
    if timeline.limitation:
        remedy = f"If the repository has moved, press {screen.state.keymap.hint(keys.REPOSITORY)}."
        raise BrowserError(f"{timeline.limitation} {remedy}")
    number = target.turn if target.reading and target.turn != last else None
    if number is None and (number := await _ask_for_turn(screen, timeline)) is None:
        return
    can_launch = not why_unable(browser.source_of(session).launcher)
    options = {
        "Worktree": rewinding.suggested_directory(timeline, number),
        "Rewind": [_BOTH, _CODE]
        if can_launch and launching.has_program(browser, session)
        else [_CODE],
    }
    title = f"Rewind to after turn {number}?" if number else "Rewind to before the session?"
    answer = await ask(screen, title, _consequences(timeline, number), ["Rewind"], options)
    if not answer:
        return
    directory, with_chat = answer.values["Worktree"], answer.values["Rewind"] == _BOTH

    def make(_: object) -> rewinding.Rewound:
        return launching.rewind(
            browser,
            transcript,
            number,
            directory,
            with_chat=with_chat,
            repository=target.repository,
        )

    made = await working(screen, "Rewinding", make)
    if made.fork:
        screen.select(made.fork)
    try:
        if with_chat:
            opening = open_agent if made.fork else open_new
            await opening(screen, lambda _: launching.open_rewound(browser, session, made))
    finally:
        screen.tell(f"The code is in {made.worktree}, on branch {made.branch}.")


async def _ask_for_turn(screen: MainScreen, timeline: Timeline) -> int | None:
    """It offers to take back the last turn that changed files."""
    editing = [step.turn for step in timeline.turns if step.turn and step.files][-_LISTED_STEPS:]
    lines = ["The latest turns that changed files:" if editing else "No turn changed a file."]
    lines += [f"{turn.number:>3}  {one_line(turn.caption, 60)}" for turn in editing]
    lines += ["", "Turn 0 is the state before the session."]
    last = len(timeline.turns)
    fields = {"Last turn to keep": str(editing[-1].number - 1 if editing else last)}
    title = "Rewind to which turn?"
    while answer := await ask(screen, title, lines, ["Next"], fields):
        (given,) = answer.values.values()
        if given.strip() in map(str, range(last + 1)):
            return int(given)
        title = f"A turn is a number from 0 to {last}. Rewind to which?"
    return None


def _consequences(timeline: Timeline, number: int) -> list[str]:
    state = timeline.turns[number - 1].after if number else timeline.start
    later = rewinding.left_behind(timeline, number)
    lines = ["Left behind:" if later else "No later change is left behind."]
    lines += first_few([_step_line(step) for step in later], _LISTED_STEPS)
    certainty = rewinding.certainty(state.exact, state.missing) if state else ""
    lines += rewinding.unseen_lines(rewinding.unseen_commands(timeline, number))
    return [*lines, "", f"Your checkout and this session stay as they are. {certainty}"]


def _step_line(step: Step) -> str:
    what = [file.path for file in step.files]
    if step.commits:
        what.append(plural(len(step.commits), "commit"))
    return f"  {step.name.lower()}: {one_line(', '.join(what), 56)}"
