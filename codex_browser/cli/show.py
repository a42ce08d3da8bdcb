"""The show and changes commands, which print one session."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from textwrap import indent

from codex_browser.base import display
from codex_browser.base.errors import UsageError
from codex_browser.changes.diffs import FileDiff
from codex_browser.changes.steps import Step, shell_caveat
from codex_browser.changes.timeline import changes_json, open_timeline, steps_of
from codex_browser.cli import arguments
from codex_browser.cli.homes import open_browser, open_session
from codex_browser.cli.terminal import note, report, say, write_json
from codex_browser.export.document import Document, parse_turns
from codex_browser.export.exporter import as_json
from codex_browser.model import Agent, Entry, Message, Notice, Transcript, Turn, wording
from codex_browser.service.comparing import Comparison, comparison, comparison_json

IF_MOVED = "If the repository has moved, say so with `moved OLD NEW`, or give --repo."
_COLUMN_WIDTH = 34


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("show", show, "print a session")
    arguments.add_id(parser)
    arguments.add_turns(parser)
    arguments.add_flag(parser, "--output", "include what tools printed")

    parser = commands.add("changes", changes, "what a session did to its repository")
    arguments.add_id(parser)
    arguments.add_repo(parser)
    arguments.add_turns(parser)
    arguments.add_flag(parser, "--patch", "print the turns as a patch for git apply")
    arguments.add_flag(parser, "--reverse", "print a patch that undoes them")
    parser.add_argument(
        "--against", metavar="OTHER", help="compare its result, checks and cost with another's"
    )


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
    marks = [*session.badges.values(), *(f"#{tag}" for tag in session.tags)]
    say(session.title, " · ".join([*document.facts, left, *marks]))
    say(*filter(None, [session.cwd, session.pull_request, session.problem]))
    if session.elsewhere:
        say(f"This is the copy in {session.home}. Also in: {', '.join(session.elsewhere)}")
    for turn, entries in document.read():
        say("", " · ".join([f"── Turn {turn.number}", *wording.turn_labels(turn)]))
        for entry in entries:
            say(*_entry_lines(entry, transcript.agent, turn.passages[0].cwd, args.output))


def _entry_lines(entry: Entry, agent: Agent, cwd: str | None, with_output: bool) -> Iterator[str]:
    if isinstance(entry, Message):
        yield wording.speaker(entry.role, agent)
        yield indent("\n".join([entry.text.strip(), *(f"[{i}]" for i in entry.images)]), "  ")
    elif isinstance(entry, Notice):
        yield f"  ({wording.notice_title(entry)}) {display.one_line(entry.text)}".rstrip()
    else:
        outcome = wording.call_outcome(entry)
        yield f"  {wording.call_mark(entry)} {wording.call_title(entry, cwd)}  {outcome}".rstrip()
        if with_output and entry.output:
            yield indent(wording.plain_output(entry.output), "    ")


def changes(args: Namespace) -> None:
    if args.against is not None:
        _compare(args)
        return
    browser, transcript = open_session(args)
    turns = chosen_turns(args, transcript)
    with open_timeline(browser.library, transcript, args.repo) as history:
        if history.limitation:
            exact = any(step.exact for step in history.steps)  # from the agent's stored diffs
            shown = "Commits are not shown" if exact else "Only the recorded patches are shown"
            note(f"{shown}. {history.limitation} {IF_MOVED}")
            if args.reverse:
                note("Added files stay, since without the repository they may be overwrites.")
        if args.patch or args.reverse:
            patch = history.patch(turns[0].number, turns[-1].number, args.reverse) if turns else b""
            _print_patch(args, patch)
            return
    steps = steps_of(history, turns if args.turns else None)
    lines = [line for _, step in steps for line in _step_lines(step)]
    if caveat := shell_caveat(step for _, step in steps):
        lines.append(f"({caveat})")
    report(args, changes_json(history, steps), lines)


def _compare(args: Namespace) -> None:
    if args.turns:
        raise UsageError("--against compares whole sessions, so it takes no --turns.")
    browser = open_browser(args)
    first = browser.resolve(args.id)
    second = browser.resolve(args.against)
    if args.reverse:
        first, second = second, first
    with comparison(browser, first, second, args.repo) as compared:
        if args.patch or args.reverse:
            note(*compared.notes)
            _print_patch(args, compared.patch())
        else:
            report(args, comparison_json(compared), _comparison_lines(compared))


def _comparison_lines(compared: Comparison) -> Iterator[str]:
    left = compared.first.facts()
    right = compared.second.facts()
    for name in left:
        cells = [display.one_line(column[name], _COLUMN_WIDTH) for column in (left, right)]
        yield f"{name:8} {cells[0]:{_COLUMN_WIDTH}}  {cells[1]}"
    yield ""
    yield compared.heading
    yield from map(_file_line, compared.net)
    yield from (f"({remark})" for remark in compared.notes)


def _file_line(file: FileDiff) -> str:
    counts = "binary" if file.binary else "+{} −{}".format(*file.counts)
    agent = f"  by {file.origin.agent}" if file.origin and file.origin.agent else ""
    return f"  {file.status} {display.one_line(file.title)}  {counts}{agent}"


def _print_patch(args: Namespace, patch: bytes) -> None:
    if args.json or sys.stdout.isatty():
        text = patch.decode(errors="replace")
        report(args, {"patch": text}, [text.removesuffix("\n")])
    else:
        sys.stdout.buffer.write(patch)


def _step_lines(step: Step) -> Iterator[str]:
    if turn := step.turn:
        labels = ", ".join([step.certainty, *wording.turn_labels(turn)])
        yield f"Turn {turn.number}  {display.one_line(turn.caption, 60)}  ({labels})"
    else:
        yield f"Between turns, {step.author}"
    yield from map(_file_line, step.files)
    yield from (f"  ✗ {display.one_line(file.path)}  the patch failed" for file in step.failed)
    yield from (f"  ● {commit.sha[:8]} {commit.subject}" for commit in step.commits)
    yield from (f"  ({remark})" for remark in step.own_notes)
