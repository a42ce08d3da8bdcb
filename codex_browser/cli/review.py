"""The review command: print uncommitted work, with the turn behind each hunk."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from codex_browser.base import display
from codex_browser.changes.authors import Author
from codex_browser.changes.review import CUT_SHORT, ReviewFile, credit, review
from codex_browser.cli import arguments
from codex_browser.cli.homes import open_browser
from codex_browser.cli.terminal import note, report
from codex_browser.search.open_homes import with_sound_index

_LONGEST_TITLE = 40


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("review", run, "show uncommitted work, with the turn behind each hunk")
    parser.add_argument("--repo", metavar="DIR", help="review this checkout, not the current one")
    parser.add_argument("--base", metavar="REF", help="include the commits since this branch")


def run(args: Namespace) -> None:
    browser = open_browser(args)
    reviewed = with_sound_index(
        browser, lambda: review(browser.library, args.repo, args.base or None)
    )
    lines = [reviewed.title if reviewed.files else f"{reviewed.nothing}."]
    for file in reviewed.files:
        lines += _file_lines(file)
    report(args, reviewed.as_json(), lines)
    if reviewed.is_cut_short:
        note(CUT_SHORT)


def _file_lines(file: ReviewFile) -> Iterator[str]:
    diff = file.diff
    name = f"{diff.status} {display.one_line(diff.title, 4096)}"
    yield ""
    if not file.hunks:
        yield f"{name}  {file.instead_of_lines}"
        yield f"── {_credits(file.by, file.has_unknown)}"
        return
    added, removed = diff.counts
    yield f"{name}  +{added:,} −{removed:,}"
    for hunk in file.hunks:
        yield f"── {_credits(hunk.by, hunk.has_unknown)}"
        yield hunk.diff.replace("\r\n", "\n").removesuffix("\n")


def _credits(authors: Sequence[Author], has_unknown: bool) -> str:
    parts = []
    for author in authors:
        title = display.one_line(author.session.title, _LONGEST_TITLE)
        parts.append(credit(author, f"{display.short_id(author.session.id)} “{title}”"))
    if has_unknown:
        parts.append("partly not known" if authors else "not known")
    return " · ".join(parts)
