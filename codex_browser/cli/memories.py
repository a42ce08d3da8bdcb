"""The memories command: read and add to what an agent remembers."""

from argparse import Namespace
from collections.abc import Iterator, Mapping

from codex_browser.base.display import one_line, short_id
from codex_browser.base.errors import UsageError
from codex_browser.catalogue.indexed_home import IndexedHome
from codex_browser.cli import arguments, terminal
from codex_browser.cli.homes import (
    default_scope_of,
    note_left_out,
    open_browser,
    unindexed_browser,
)
from codex_browser.integrations import agent_memories
from codex_browser.model import Session
from codex_browser.sources.abilities import Survey
from codex_browser.sources.json_values import parse_time


def add_commands(commands: arguments.Commands) -> None:
    summary = "what the agent remembers, and why not the rest"
    verbs = commands.add_with_verbs("memories", summary)
    parser = verbs.add("list", overview, summary)
    arguments.add_id(parser, optional=True)
    parser.add_argument("--now", metavar="TIME", help="judge as of this ISO 8601 time")
    parser.add_argument("-p", "--profile", metavar="NAME", help="judge by this profile's settings")

    parser = verbs.add("show", show, "print one file")
    parser.add_argument("file", metavar="FILE")

    parser = verbs.add("search", search, "find lines in the memory files")
    parser.add_argument("words", nargs="+", metavar="WORD")

    parser = verbs.add("note", note, "leave a note for the agent to remember")
    parser.add_argument("text", metavar="TEXT")

    parser = verbs.add("mode", mode, "let the agent remember a session, or not")
    arguments.add_id(parser)
    parser.add_argument("mode", choices=("enabled", "disabled"))


def overview(args: Namespace) -> None:
    now = parse_time(args.now)
    if args.now and now is None:
        raise UsageError(f"--now takes a time such as 2026-03-02T15:00:00Z, not “{args.now}”.")
    browser = open_browser(args, default_scope_of(args))
    session = browser.resolve(args.id) if args.id else None
    home = browser.home_of(session) if session else browser.home
    survey = agent_memories.survey(home, now, args.profile)
    if session:
        survey = agent_memories.about(survey, session)
    terminal.report(
        args, agent_memories.survey_json(survey, home.sessions), _lines(survey, home.sessions)
    )
    if survey.caveat:
        terminal.note(survey.caveat)
    if not session:
        others = [*browser.scope.homes[1:], *browser.scope.others]
        note_left_out(others, "--agent NAME or --home DIR chooses another.")


def _one_home(args: Namespace) -> IndexedHome:
    return unindexed_browser(args, default_scope_of(args)).home


def _lines(survey: Survey, sessions: Mapping[str, Session]) -> Iterator[str]:
    yield "Settings"
    for setting in survey.settings:
        default = "" if setting.value == setting.default else f"  (default {setting.default})"
        yield f"  {setting.name} = {setting.value}{default}"
    if survey.files:
        yield from ("", "Files", *(f"  {file.name}" for file in survey.files))
    yield from ("", "Sessions")
    for session_id, verdict in survey.verdicts.items():
        title = one_line(sessions[session_id].title, 32)
        yield f"  {short_id(session_id)}  {verdict.label:15}  {title:32}  {verdict.reason}"


def show(args: Namespace) -> None:
    file = agent_memories.find_file(_one_home(args), args.file)
    terminal.report(args, agent_memories.file_json(file), [file.text.removesuffix("\n")])


def search(args: Namespace) -> None:
    matches = agent_memories.search(_one_home(args), " ".join(args.words))
    lines = [f"{file.name}:{number}: {one_line(text)}" for file, number, text in matches]
    terminal.report(args, [agent_memories.line_json(*match) for match in matches], lines)
    if not matches:
        terminal.note("No memory file has all of those words.")


def note(args: Namespace) -> None:
    path = agent_memories.add_note(_one_home(args), args.text)
    terminal.report(args, {"path": path}, [path])


def mode(args: Namespace) -> None:
    browser = open_browser(args)
    session = browser.resolve(args.id)
    agent_memories.allow(browser.home_of(session), session, args.mode == "enabled")
    terminal.report(args, {"id": session.id, "mode": args.mode}, [f"Memory is {args.mode} for it."])
