"""The stats command: print a table or a report of work and cost."""

from argparse import Namespace
from collections.abc import Iterator, Sequence

from codex_browser.base.errors import UsageError
from codex_browser.cli import arguments, homes, terminal
from codex_browser.search.open_homes import with_sound_index
from codex_browser.service.searching import query_notes
from codex_browser.stats import report as stats
from codex_browser.stats.figures import (
    COLUMNS,
    GROUPINGS,
    Figures,
    cost_caveats,
    group_title,
    grouped,
    table_cells,
)


def add_commands(commands: arguments.Commands) -> None:
    parser = commands.add("stats", show_stats, "add up what was done and what it cost")
    parser.add_argument("--by", choices=GROUPINGS, default="day", help="default: day")
    parser.add_argument(
        "--format",
        choices=("table", "md"),
        default="table",
        help="md is a report for a stand-up, on the query's time or the latest day, week or month",
    )
    arguments.add_query(parser, "QUERY", "only these sessions and times", optional=True)


def show_stats(args: Namespace) -> None:
    if args.json and args.format == "md":
        raise UsageError("Choose --json or --format md, not both.")
    browser = homes.open_browser(args)
    query = " ".join(args.query)
    terminal.note(*with_sound_index(browser, lambda: list(query_notes(browser, query))))
    if args.format == "md":
        report = with_sound_index(browser, lambda: stats.report_on(browser, query, args.by))
        terminal.say(report.rstrip())
        return
    work = with_sound_index(browser, lambda: stats.work_matching(browser, query))
    total = Figures("Total", work)
    rows = grouped(work, args.by)
    terminal.report(args, stats.stats_json(total, rows), _table(total, rows, args.by))
    homes.note_troubled(browser)


def _table(total: Figures, rows: Sequence[Figures], by: str) -> Iterator[str]:
    if not rows:
        yield "No turns to count."
        return
    table = [
        [by, *COLUMNS],
        *([group_title(row.label, by), *table_cells(row).values()] for row in rows),
        [total.label, *table_cells(total).values()],
    ]
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    for label, *cells in table:
        yield "  ".join([label.ljust(first), *map(str.rjust, cells, widths)]).rstrip()
    if caveats := cost_caveats(total):
        yield f"\n{' · '.join(caveats)}"
