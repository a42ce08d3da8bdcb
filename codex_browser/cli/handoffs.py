"""journal and handoff."""

import os
from argparse import Namespace
from pathlib import Path

from codex_browser.changes.timeline import open_timeline
from codex_browser.cli import terminal
from codex_browser.cli.launching import launch
from codex_browser.cli.showing import open_session
from codex_browser.display import one_line
from codex_browser.errors import BrowserError
from codex_browser.notes import contract
from codex_browser.notes.editor import edit
from codex_browser.notes.journal import Journal
from codex_browser.notes.outline import as_text, outline
from codex_browser.notes.record import dump, problems_of
from codex_browser.notes.vault import Vault, fresh_session, open_vault, read_handoff, read_note


def _journal(args: Namespace) -> Journal:
    library, transcript = open_session(args)
    with open_timeline(library, transcript) as timeline:
        return Journal(library, transcript, timeline)


def _vault(args: Namespace) -> Vault:
    return open_vault(terminal.home_of(args), args.vault)


def _path(args: Namespace) -> Path:
    if os.path.exists(args.handoff) or args.handoff.endswith((".yaml", ".yml")):
        return Path(args.handoff)
    # A handoff outlives its session.
    saved = _vault(args).handoffs(args.handoff) if len(args.handoff) == 36 else []
    return (
        saved[-1]
        if saved
        else _vault(args).latest(terminal.open_library(args).resolve(args.handoff))
    )


def journal(args: Namespace) -> None:
    found = _journal(args)
    data = contract.journal(found)
    terminal.report(args, data, [found.session.title, "", as_text(outline(found)).rstrip()])


def write(args: Namespace) -> None:
    found, vault = _journal(args), _vault(args)
    record = vault.draft(found)
    text, path = dump(record), None
    if not args.no_save:
        path = vault.save(found.session, record)
        terminal.note(f"Saved as {path}")
        if args.edit:
            edit(path)
            record, text = read_handoff(path), read_note(path)
    problems = problems_of(record)
    facts = {"path": path and str(path), "problems": problems}
    terminal.report(args, record | facts, [text.removesuffix("\n")])
    terminal.note(*(f"To fill in: {problem}" for problem in problems))


def check(args: Namespace) -> int:
    path = _path(args)
    problems = problems_of(read_handoff(path))
    data = {"path": str(path), "ok": not problems, "problems": problems}
    terminal.report(args, data, [f"{path} is usable."] * (not problems))
    terminal.note(*problems)
    return int(bool(problems))


def list_handoffs(args: Namespace) -> None:
    data, lines = [], []
    for path in reversed(_vault(args).handoffs()):
        try:
            record = read_handoff(path)
            problems = problems_of(record)
        except BrowserError as error:
            record, problems = {}, [str(error)]
        data.append(record | {"path": str(path), "problems": problems})
        lines += [
            str(path),
            f"    {one_line(str(record.get('task', '')), 70)}" + " (incomplete)" * bool(problems),
        ]
    terminal.report(args, data, lines or ["There are no handoffs yet."])


def start(args: Namespace) -> int:
    home, path, verify = terminal.home_of(args), _path(args), args.command == "handoff verify"
    terminal.note(*(f"Incomplete: {each}" for each in problems_of(read_handoff(path))))
    return launch(args, lambda where: fresh_session(home, path, verify, where), path=str(path))


def brief(args: Namespace) -> None:
    path = _vault(args).brief(terminal.open_library(args).resolve(args.id))
    if args.edit:
        edit(path)
    terminal.report(args, {"path": str(path), "exists": path.exists()}, [str(path)])


def decision(args: Namespace) -> None:
    path = _vault(args).add_decision(terminal.open_library(args).resolve(args.id), args.text)
    terminal.report(args, {"path": str(path)}, [str(path)])
