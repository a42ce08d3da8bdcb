"""The doctor command: check the set-up, or explain why a session is not listed."""

from argparse import Namespace
from collections.abc import Iterator

from codex_browser import __version__
from codex_browser.base.display import plural, size
from codex_browser.base.log import log_path
from codex_browser.cli import homes, terminal
from codex_browser.cli.arguments import Commands, add_id
from codex_browser.service.doctor import Doctor, HomeReport, Report

Row = tuple[str, str]


def add_commands(commands: Commands) -> None:
    summary = "check the set-up, or say why a session is not listed"
    add_id(commands.add("doctor", doctor, summary), optional=True)


def doctor(args: Namespace) -> None:
    examiner = Doctor(homes.scope_of(args))
    if args.id:
        explanation = examiner.explain(args.id)
        data = {"id": args.id, "explanation": explanation}
        terminal.report(args, data, [*examiner.problems, explanation])
    else:
        report = examiner.examine()
        lines = (f"{label:11} {text}".rstrip() for label, text in _rows(report))
        terminal.report(args, report.as_json(), lines)


def _rows(report: Report) -> Iterator[Row]:
    yield "Version", __version__
    yield "Git", report.git or "not found, so Changes shows recorded patches only"
    yield "Log", log_path()
    for account in report.exclusions:
        yield "MCP exclude", f"“{account.entry}” keeps out {plural(account.sessions, 'session')}"
        yield from (("", f"of {repository}") for repository in account.repositories)
    yield from (("Problem", line) for line in report.problems)
    for home in report.homes:
        yield "", ""
        yield from _home_rows(home)


def _home_rows(home: HomeReport) -> Iterator[Row]:
    facts = home.facts
    program = facts["program"]
    index = facts["index"]
    trash = facts["trash"]
    counts = f"{plural(facts['sessions'], 'session')} in {plural(facts['files'], 'file')}"
    yield "Home", facts["home"]
    yield "", f"{counts}, {size(facts['bytes'])}"
    if facts["database"] or home.without_database:
        yield "Database", facts["database"] or f"none, so {home.without_database}"
    version = program["version"] or "unknown version"
    yield home.title, f"{version} at {program['path']}" if program["path"] else "not found"
    for label, wanted in (("can", True), ("cannot", False)):
        if features := [name for name, works in program["supports"].items() if works is wanted]:
            yield "", f"{label}: {', '.join(features)}"
    yield "Index", f"{index['path']}, {size(index['bytes'])}, {index['unread']:,} left to read"
    trashed = plural(trash["sessions"], "session")
    yield "Trash", f"{trash['path']}, {trashed}, {size(trash['bytes'])}"
    if outlook := home.outlook:
        advice = " `retention raise` keeps them." if outlook.expiring else ""
        yield "Retention", outlook.summary + advice
    yield from (("Hook", line) for line in home.hook_lines)
    yield "MCP", facts["mcp"]["summary"]
    for setting in facts["settings"]:
        yield "Setting", f"{setting['name']}: {setting['value']}, from {setting['origin']}"
        yield from (("", f"overrides {lost}") for lost in setting["overrides"])
    yield from (("Unreadable", line) for line in facts["unreadable"])
    for kind, count in facts["unknown_records"].items():
        yield "Unknown", f"records of the kind “{kind}” in {plural(count, 'session')}"
    for file in facts["damaged"]:
        yield "Damaged", f"{plural(file['skipped_lines'], 'line')} skipped in {file['files'][-1]}"
    yield from (("Problem", line) for line in facts["problems"])
