"""show and changes."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from textwrap import indent

from codex_browser import display
from codex_browser.changes.steps import Step
from codex_browser.changes.timeline import open_timeline
from codex_browser.cli.terminal import note, open_library, report, resolve, say, write_json
from codex_browser.export import contract, wording
from codex_browser.export.document import Document, parse_turns
from codex_browser.export.formats import as_json
from codex_browser.index.library import Library
from codex_browser.index.transcript import Transcript, load_transcript
from codex_browser.model import Entry, Message, Notice, Turn

IF_MOVED = "If the repository has moved, name it with --repo."


def open_session(args: Namespace) -> tuple[Library, Transcript]:
    library = open_library(args)
    return library, load_transcript(library.home, resolve(library, args.id))


def chosen_turns(args: Namespace, transcript: Transcript) -> Sequence[Turn]:
    return transcript.span(*parse_turns(args.turns)) if args.turns else transcript.turns


def show(args: Namespace) -> None:
    _, transcript = open_session(args)
    document = Document(transcript, chosen_turns(args, transcript), masking=False)
    if args.json:
        write_json(as_json(document))
        return
    session = transcript.session
    left = "context unknown" if session.context_left is None else f"{session.context_left}% left"
    say(session.title, " · ".join([*document.facts, left, *session.states]))
    say(*filter(None, [session.cwd, session.problem]))
    for turn, entries in document.read():
        say("", " · ".join([f"── Turn {turn.number}", *wording.turn_labels(turn)]))
        for entry in entries:
            say(*_entry_lines(entry, turn.passages[0].cwd, args.output))


def _entry_lines(entry: Entry, cwd: str | None, with_output: bool) -> Iterator[str]:
    if isinstance(entry, Message):
        yield wording.SPEAKERS[entry.role]
        yield indent("\n".join([entry.text.strip(), *(f"[{i}]" for i in entry.images)]), "  ")
    elif isinstance(entry, Notice):
        yield f"  ({wording.notice_title(entry)}) {display.one_line(entry.text)}".rstrip()
    else:
        outcome = wording.call_outcome(entry)
        yield f"  {wording.call_mark(entry)} {wording.call_title(entry, cwd)}  {outcome}".rstrip()
        if with_output and entry.output:
            yield indent(wording.plain_output(entry.output), "    ")


def changes(args: Namespace) -> None:
    library, transcript = open_session(args)
    numbers = [turn.number for turn in chosen_turns(args, transcript)]
    with open_timeline(library, transcript, args.repo) as timeline:
        if timeline.limitation:
            note(f"Only the recorded patches are shown. {timeline.limitation} {IF_MOVED}")
            if args.reverse:
                note("Added files stay, since without the repository they may be overwrites.")
        if args.patch or args.reverse:
            patch = timeline.patch(numbers[0], numbers[-1], args.reverse) if numbers else b""
            if args.json or sys.stdout.isatty():
                text = patch.decode(errors="replace")
                report(args, {"patch": text}, [text.removesuffix("\n")])
            else:
                sys.stdout.buffer.write(patch)
            return
    steps, number = [], 0
    for step in timeline.steps:
        number = step.turn.number if step.turn else number
        if number in numbers or not (step.turn or args.turns):
            steps.append((number, step))
    lines = [line for _, step in steps for line in _step_lines(step)]
    report(args, contract.changes(timeline, steps), lines)


def _step_lines(step: Step) -> Iterator[str]:
    if turn := step.turn:
        labels = ", ".join([step.certainty, *wording.turn_labels(turn)])
        yield f"Turn {turn.number}  {display.one_line(turn.caption, 60)}  ({labels})"
    else:
        yield "Between turns, not by the session"
    for file in step.files:
        counts = "binary" if file.binary else "+{} −{}".format(*file.counts)
        agent = f"  by {file.origin.agent}" if file.origin and file.origin.agent else ""
        yield f"  {file.status} {display.one_line(' → '.join(file.paths))}  {counts}{agent}"
    yield from (f"  ✗ {display.one_line(file.path)}  the patch failed" for file in step.failed)
    yield from (f"  ● {commit.sha[:8]} {commit.subject}" for commit in step.commits)
    yield from (f"  ({remark})" for remark in step.notes)
