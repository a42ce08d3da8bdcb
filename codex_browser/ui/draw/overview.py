"""A session in two lines a turn, then its net change and what is still open."""

from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from rich.text import Text

from codex_browser.base.display import one_line, plural
from codex_browser.changes.steps import total_counts
from codex_browser.model import Turn
from codex_browser.service.overview import Overview
from codex_browser.ui.draw.text import Block, blank, counts, joined, plain, row, rule
from codex_browser.ui.draw.timeline import file_counts, file_label

T = TypeVar("T")

_MOST_FILES, _MOST_LOOSE_ENDS = 4, 6
_INDENT = "    "
_CHECKS = {"passed": ("✓", "good"), "failed": ("✗ check", "bad")}
_MARKS = {"failure": ("✗ ", "bad"), "doubt": ("? ", "warning"), "task": ("○ ", "muted")}


class Link(NamedTuple):
    """What the cursor is on."""

    turn: int
    label: str = ""  # tells apart the lines of the summary


def overview_blocks(overview: Overview, group: int) -> list[Block]:
    """There is a group for each turn, and one more for the summary."""
    turns = overview.transcript.turns
    if group == len(turns):
        return [*_net_change(overview), *_still_open(overview)]
    turn = turns[group]
    blocks = list(_turn(overview, turn))
    if turn.compactions:
        times = f" {turn.compactions} times" if turn.compactions > 1 else ""
        is_bare = not (turn.headline or turn.outcome or overview.edits(turn).touched)
        divider = rule(plain(f"compacted{times}", "muted"), Link(turn.number) if is_bare else None)
        blocks = [divider] if is_bare else [*blocks, divider]
    if turn.inherited and group + 1 < len(turns) and not turns[group + 1].inherited:
        blocks.append(rule(plain("forked here", "muted")))
    return blocks


def _turn(overview: Overview, turn: Turn) -> Iterator[Block]:
    link, style = Link(turn.number), "muted" if turn.inherited or turn.undone else ""
    undone = "undone · " if turn.undone else ""
    prompt = joined((f"{turn.number:>3} ", "accent"), (undone, "warning"), (turn.caption, style))
    yield row(prompt, plain("  ").join(_facts(overview, turn)), link)
    if (ending := _ending(overview, turn)) or turn.outcome:
        gap = " · " if ending and turn.outcome else ""
        yield row(
            joined((f"{_INDENT}→ ", "muted"), ending, (gap + turn.outcome, "muted")), "", link
        )


def _facts(overview: Overview, turn: Turn) -> Iterator[Text]:
    edits = overview.edits(turn)
    if turn.check in _CHECKS:
        yield plain(*_CHECKS[turn.check])
    if edits.touched:
        yield counts(*edits.counts)
    if len(edits.commits) == 1:
        yield plain(f"● {edits.commits[0][:7]}", "violet")
    elif edits.commits:
        yield plain(f"● {len(edits.commits)} commits", "violet")


def _ending(overview: Overview, turn: Turn) -> Text:
    if turn.status == "completed":
        return Text()
    is_last = turn.number == len(overview.transcript.turns)
    if turn.status == "unfinished" and is_last and overview.transcript.session.live:
        return plain("under way", "good")
    return plain(turn.status, "bad" if turn.status == "failed" else "warning")


def _net_change(overview: Overview) -> Iterator[Block]:
    net, editing = overview.refinement.net, overview.editing_turns
    if not (net or editing):
        return
    if net is None:
        title, files = "Changed", len({path for turn in editing for path in turn.changed})
        added, removed = total_counts(editing)
    else:
        title, files, (added, removed) = "Net change", len(net), total_counts(net)
    commits = plural(len(overview.commits), "commit") if overview.commits else ""
    facts = filter(None, (plural(files, "file"), commits, overview.refinement.certainty))
    yield blank()
    heading = joined((f"{_INDENT}{title}", "bold"), (f"  {' · '.join(facts)}", "muted"))
    yield row(heading, counts(added, removed))
    largest = sorted(net or (), key=lambda file: -sum(file.counts))
    shown = _first(largest, _MOST_FILES)
    for file in shown:
        turn = file.origin.turn if file.origin else len(overview.transcript.turns)
        yield row(joined(_INDENT, file_label(file)), file_counts(file), Link(turn, file.path))
    yield from _more(len(largest) - len(shown))
    session = overview.transcript.session
    if (session.added, session.removed) not in ((0, 0), (added, removed)):
        label = plain(f"{_INDENT}The list counts its own patches only", "muted")
        yield row(label, f"+{session.added:,} −{session.removed:,}")


def _still_open(overview: Overview) -> Iterator[Block]:
    if ends := overview.loose_ends:
        yield blank()
        yield row(plain(f"{_INDENT}Still open", "bold"))
    shown = _first(ends, _MOST_LOOSE_ENDS)
    for end in shown:
        line = joined(_INDENT, _MARKS[end.kind], one_line(end.text))
        yield row(line, f"turn {end.turn}", Link(end.turn, end.text))
    yield from _more(len(ends) - len(shown))


def _first(items: list[T], lines: int) -> list[T]:
    """Where they do not all fit, a line is left to say so."""
    return items if len(items) <= lines else items[: lines - 1]


def _more(count: int) -> Iterator[Block]:
    if count:
        yield row(plain(f"{_INDENT}  and {count:,} more", "muted"))
