"""The journal and handoff commands."""

import os
from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from codex_browser.base.display import one_line
from codex_browser.base.editor import edit
from codex_browser.base.errors import BrowserError
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import open_browser, open_session, unindexed_browser, update
from codex_browser.cli.resume import add_launch_options, launch
from codex_browser.handoffs import workflow
from codex_browser.handoffs.handoff_file import dump, problems_of
from codex_browser.handoffs.journal import as_text, outline
from codex_browser.handoffs.vault import read_handoff, read_note
from codex_browser.model import Session
from codex_browser.service.browser import Browser
from codex_browser.service.scope import EVERY_AGENT


def add_commands(commands: arguments.Commands) -> None:
    arguments.add_id(commands.add("journal", journal, "the state of a session's work"))

    verbs = commands.add_with_verbs("handoff", "carry a session's work to a new session")
    parser = verbs.add("write", write, "save the journal as a record for a new session")
    arguments.add_id(parser)
    arguments.add_flag(parser, "--edit", "open it in $EDITOR")
    arguments.add_flag(parser, "--no-save", "only print it")
    arguments.add_flag(parser, "--ask", "have its own agent fill it in, which calls a model")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask before calling it")

    _add_handoff(verbs.add("check", check, "fail unless it is usable"))
    verbs.add("list", list_handoffs, "the saved handoffs, latest first")

    parser = verbs.add("start", start, "start a new session from one, in any --agent")
    _add_handoff(parser)
    add_launch_options(parser)

    parser = verbs.add("verify", partial(start, verify=True), "start a read-only verifier of one")
    _add_handoff(parser)
    add_launch_options(parser)

    parser = verbs.add("brief", brief, "where the project's fixed requirements go")
    arguments.add_id(parser)
    arguments.add_flag(parser, "--edit", "open them in $EDITOR")

    parser = verbs.add("decision", decision, "add a note that handoffs link to")
    arguments.add_id(parser)
    parser.add_argument("text", metavar="TEXT")

    for parser in verbs.parsers.values():
        summary = "the folder of handoffs, briefs and decisions"
        parser.add_argument("--vault", metavar="DIR", help=summary)


def _add_handoff(parser: ArgumentParser) -> None:
    parser.add_argument("handoff", metavar="ID|FILE", help="a handoff, or a session for its latest")


def _named_handoff(
    args: Namespace, browser: Browser, may_write: bool = False
) -> tuple[Path, Session | None]:
    if os.path.exists(args.handoff) or args.handoff.endswith((".yaml", ".yml")):
        return Path(args.handoff), None
    update(browser)
    return workflow.latest_handoff(browser, args.handoff, args.vault, may_write)


def journal(args: Namespace) -> None:
    state = workflow.journal(*open_session(args))
    lines = [state.session.title, "", as_text(outline(state)).rstrip()]
    terminal.report(args, workflow.journal_json(state), lines)


def write(args: Namespace) -> int:
    browser, transcript = open_session(args)
    vault = workflow.vault_of(browser, transcript.session, args.vault)
    record = workflow.draft(browser, transcript, folder=args.vault)
    origin = workflow.origin_of(browser, transcript, record, args.vault)
    status = 0
    terminal.note(*workflow.withheld_notes(browser, transcript.session, args.vault))
    if args.ask:
        terminal.note(workflow.cost_of_asking(browser, transcript.session))
        terminal.confirm(args, "Go ahead?", risky=False)
        try:
            record = workflow.ask(browser, transcript, dump(record), folder=args.vault)
        except BrowserError as error:
            terminal.note(str(error), "This handoff has only what could be derived.")
            status = 1
    text = dump(record, to_edit=args.edit)
    path = None
    if not args.no_save:
        path = vault.save(transcript.session, text, origin)
        terminal.note(f"Saved as {path}")
        if args.edit:
            edit(path)
            record = read_handoff(path)
            text = read_note(path)
    problems = problems_of(record)
    terminal.report(args, workflow.handoff_json(record, path, problems), [text.removesuffix("\n")])
    terminal.note(*(f"To fill in: {problem}" for problem in problems))
    return status


def check(args: Namespace) -> int:
    path, _ = _named_handoff(args, unindexed_browser(args))
    problems = problems_of(read_handoff(path))
    data = {"path": str(path), "ok": not problems, "problems": problems}
    terminal.report(args, data, [] if problems else [f"{path} is usable."])
    terminal.note(*problems)
    return 1 if problems else 0


def list_handoffs(args: Namespace) -> None:
    data = []
    lines = []
    for path in workflow.saved_handoffs(unindexed_browser(args), args.vault):
        record, problems = workflow.inspect(path)
        data.append(workflow.handoff_json(record, path, problems))
        task = one_line(str(record.get("task", "")), 70)
        lines += [str(path), f"    {task} (incomplete)" if problems else f"    {task}"]
    terminal.report(args, data, lines or ["There are no handoffs yet."])


def brought_up_to_date(
    browser: Browser, named: Path, session: Session | None = None, vault: str | None = None
) -> tuple[Path, Session | None]:
    """Return a current handoff and its session, and say what was changed or left out."""
    session = session or workflow.source_session(browser, named)
    path = workflow.to_start_from(browser, session, named, folder=vault)
    if path != named:
        terminal.note(f"The handoff was brought up to date, with your edits, as {path}")
    if session:
        terminal.note(*workflow.withheld_notes(browser, session, vault))
    return path, session


def start(args: Namespace, verify: bool = False) -> int:
    browser = unindexed_browser(args)
    named, session = _named_handoff(args, browser, may_write=True)
    path, session = brought_up_to_date(browser, named, session, args.vault)
    terminal.note(*(f"Incomplete: {problem}" for problem in problems_of(read_handoff(path))))
    agent = None if args.agent == EVERY_AGENT else args.agent
    fresh = partial(workflow.fresh_session, browser, session, path, verify, agent=agent)
    return launch(args, fresh, path=str(path))


def brief(args: Namespace) -> None:
    browser = open_browser(args)
    session = browser.resolve(args.id)
    path = workflow.vault_of(browser, session, args.vault).brief(session)
    terminal.note(*workflow.withheld_notes(browser, session, args.vault))
    if args.edit:
        edit(path)
    terminal.report(args, {"path": str(path), "exists": path.exists()}, [str(path)])


def decision(args: Namespace) -> None:
    browser = open_browser(args)
    session = browser.resolve(args.id)
    path = workflow.vault_of(browser, session, args.vault).add_decision(session, args.text)
    terminal.report(args, {"path": str(path)}, [str(path)])
