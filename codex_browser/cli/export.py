"""The export and secrets commands."""

import base64
import sys
from argparse import Namespace

from codex_browser.base import clipboard, display
from codex_browser.base.errors import BrowserError, UsageError
from codex_browser.cli import arguments, homes, terminal
from codex_browser.cli.show import chosen_turns
from codex_browser.export import exporter
from codex_browser.export.document import Document
from codex_browser.export.exporter import FileInTheWayError
from codex_browser.service.browser import Browser


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("export", export, "write a session as Markdown, HTML or JSON")
    arguments.add_id(parser)
    parser.add_argument("--format", choices=exporter.FORMATS, help="default: as FILE ends, or md")
    parser.add_argument("-o", "--output", metavar="FILE")
    arguments.add_flag(parser, "--clipboard", "copy it instead")
    arguments.add_turns(parser)
    parser.add_argument("--detail", choices=("chat", "tools", "full"), default="tools")
    arguments.add_flag(parser, "--no-mask", "leave likely secrets in")
    parser.add_argument("--force", "--yes", action="store_true", help="overwrite FILE")

    parser = commands.add("secrets", secrets, "list the turns that hold likely secrets")
    arguments.add_id(parser, optional=True)


def export(args: Namespace) -> None:
    if args.output and args.clipboard:
        raise UsageError("Choose -o or --clipboard, not both.")
    browser, transcript = homes.open_session(args)
    document = Document(transcript, chosen_turns(args, transcript), args.detail, not args.no_mask)
    if args.output and args.output != "-":
        name = args.format or exporter.format_of(args.output)
        path = _save(browser, document, name, args.output, args.force)
        terminal.report(args, {"path": path, "format": name, "masked": document.masking}, [path])
    else:
        _print(args, browser, document, args.format or ("json" if args.json else "md"))
    terminal.note(document.footnote)


def _print(args: Namespace, browser: Browser, document: Document, format_name: str) -> None:
    pieces = exporter.render(browser, document, format_name)
    if args.clipboard:
        _copy("".join(pieces))
    elif format_name == "json":
        terminal.write_json(pieces)
    else:
        terminal.write(pieces)
        if args.json:
            terminal.note(f"--format {format_name} overrides --json. Leave it out to get JSON.")


def _save(browser: Browser, document: Document, name: str, path: str, overwrite: bool) -> str:
    try:
        return exporter.save(browser, document, name, path, overwrite)
    except FileInTheWayError as error:
        if not terminal.agrees(f"{error} Overwrite it?"):
            raise BrowserError(f"{error} Add --force to overwrite it.") from None
    return exporter.save(browser, document, name, path, overwrite=True)


def _copy(text: str) -> None:
    if clipboard.copy(text):
        terminal.note("Copied.")
    elif sys.stderr.isatty():
        sys.stderr.write(f"\x1b]52;c;{base64.b64encode(text.encode()).decode()}\a")
        terminal.note("Sent to the terminal's clipboard, if it allows that.")
    else:
        raise BrowserError("There is no clipboard here: it needs pbcopy, wl-copy, xclip or xsel.")


def secrets(args: Namespace) -> None:
    browser = homes.open_browser(args)
    sessions = [browser.resolve(args.id)] if args.id else list(browser.library.sessions.values())
    with terminal.progress("Read") as show:
        exposures = list(exporter.exposures(browser, sessions, show))
    lines = []
    for exposure in exposures:
        session = exposure.session
        lines.append(f"{display.short_id(session.id)}  {display.one_line(session.title, 60)}")
        lines += [
            f"  turn {f.turn}: {f.kind}  {display.one_line(f.masked)}" for f in exposure.findings
        ]
    terminal.report(args, [exposure.as_json() for exposure in exposures], lines)
    count = f"{len(exposures):,} of {display.plural(len(sessions), 'session')}"
    advice = " Rotate them, then `delete --forever`." if exposures else ""
    terminal.note(f"Likely secrets in {count}. This is best effort.{advice}")
