"""export and secrets."""

import base64
import os
import sys
from argparse import Namespace

from codex_browser import display
from codex_browser.cli import terminal
from codex_browser.cli.showing import chosen_turns, open_session
from codex_browser.errors import BrowserError, UsageError
from codex_browser.export import contract, formats
from codex_browser.export.clipboard import copy_to_desktop
from codex_browser.export.document import Document
from codex_browser.export.saving import FileInTheWayError, save
from codex_browser.export.secrets import masked, secrets_in
from codex_browser.index.transcript import load_transcript


def export(args: Namespace) -> None:
    if args.output and args.clipboard:
        raise UsageError("Choose -o or --clipboard, not both.")
    _, transcript = open_session(args)
    document = Document(transcript, chosen_turns(args, transcript), args.detail, not args.no_mask)
    path = None if args.output == "-" else args.output
    implied = os.path.splitext(path)[1][1:] if path else "json" * args.json
    name = args.format or implied.replace("txt", "md") or "md"
    if name not in formats.FORMATS:
        raise UsageError(f"There is no .{name} export. Choose a --format: md, html or json.")
    if path and os.path.isdir(path):
        path = os.path.join(path, f"{formats.file_stem(document)}.{name}")
    if path:
        path = _save(document, name, path, args.force)
        terminal.report(args, {"path": path, "format": name, "masked": document.masking}, [path])
    elif args.clipboard:
        _copy("".join(formats.render(document, name)))
    else:
        (terminal.write_json if name == "json" else terminal.write)(formats.render(document, name))
        if args.json and name != "json":
            terminal.note(f"--format {name} overrides --json. Leave it out to get JSON.")
    terminal.note(document.footnote)


def _save(document: Document, format_name: str, path: str, overwrite: bool) -> str:
    pieces, home = formats.render(document, format_name), document.transcript.home
    try:
        return save(pieces, path, home, overwrite)
    except FileInTheWayError as error:
        if not terminal.agrees(f"Overwrite {path}?"):
            raise BrowserError(f"{error} Add --force to overwrite it.") from None
    return save(pieces, path, home, overwrite=True)


def _copy(text: str) -> None:
    if copy_to_desktop(text):
        terminal.note("Copied.")
    elif sys.stderr.isatty():
        sys.stderr.write(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a")
        terminal.note("Sent to the terminal's clipboard, if it allows that.")
    else:
        raise BrowserError("There is no clipboard here: it needs pbcopy, wl-copy, xclip or xsel.")


def secrets(args: Namespace) -> None:
    library = terminal.open_library(args)
    sessions = [library.resolve(args.id)] if args.id else list(library.sessions.values())
    data, lines = [], []
    with terminal.progress("Read") as show:
        for position, session in enumerate(sorted(sessions, key=lambda s: -s.updated_at)):
            show(position, len(sessions))
            try:
                found = list(secrets_in(load_transcript(library.home, session)))
            except BrowserError as error:
                terminal.note(str(error))
                continue
            if found:
                safe = masked(session)
                data.append(contract.secrets(safe, found))
                lines.append(f"{session.id}  {display.one_line(safe.title, 60)}")
                lines += [f"  turn {f.turn}: {f.kind}  {display.one_line(f.masked)}" for f in found]
    terminal.report(args, data, lines)
    terminal.note(
        f"Likely secrets in {len(data):,} of {display.plural(len(sessions), 'session')}. "
        "This is best effort." + " Rotate them, then `delete --forever`." * bool(data)
    )
