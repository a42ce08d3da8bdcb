"""What was done and what it cost, counted by the time of each turn."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from itertools import chain

from msgspec.structs import replace

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.cache_folder import open_catalogue
from codex_browser.catalogue.turn_stats import TurnStats, TurnStatsTable
from codex_browser.export.markdown import inline
from codex_browser.masking.secrets import mask
from codex_browser.model import Session, public_json
from codex_browser.model.tags import family_tags
from codex_browser.model.wording import price
from codex_browser.search import periods
from codex_browser.search.filters import Filter, period_in
from codex_browser.search.open_homes import OpenHomes
from codex_browser.search.query import Query, parse_query
from codex_browser.search.tokenizer import fold
from codex_browser.sources import titles
from codex_browser.stats.figures import (
    PERIODS,
    Figures,
    Work,
    adopted_turns,
    cost_caveats,
    group_title,
    grouped,
    line_counts,
    work_done,
)

Test = Callable[[TurnStats], bool]

_TIME_FILTERS = ("after", "before", "on")


def work_matching(homes: OpenHomes, text: str, chosen: Sequence[Session] = ()) -> list[Work]:
    """Return the work that a query names. Its filters of time and model choose turns.

    Sessions that are `chosen` take the place of those that it finds.
    """
    query = parse_query(text)
    of_turns = _turn_filters(query)
    rest = replace(query, groups=[group for group in query.groups if group not in of_turns])
    sessions: Iterable[Session] = chosen
    if not chosen:
        sessions = homes.sessions.values() if rest.is_empty else homes.searcher.run(rest).results()
    periods_named = {given: _period(given) for group in of_turns for given in group}
    cuts = [moment for period in periods_named.values() if period for moment in period]
    counted = _counted_turns(homes, cuts)
    work = [
        Work(session, stats, date.fromtimestamp(stats.time))
        for session in _with_family_tags(sessions, homes.sessions)
        for stats in counted.get(session.id, ())
    ]
    models = {part.stats.model or "" for part in work}
    for group in of_turns:
        tests = [_test(given, periods_named[given], models) for given in group]
        work = [part for part in work if any(test(part.stats) for test in tests)]
    return _without_printed_commits(work)


def _without_printed_commits(work: list[Work]) -> list[Work]:
    """Drop the commits that a script announced but that are older than its turn, going by git."""
    doubtful: dict[str, list[str]] = defaultdict(list)  # by directory
    for part in work:
        if part.stats.doubtful_commits and part.session.cwd:
            doubtful[part.session.cwd] += part.stats.doubtful_commits.split()
    times: dict[str, int] = {}
    for directory, names in doubtful.items():
        # Few histories have any, so git is loaded only here.
        from codex_browser.changes.commits import Commits
        from codex_browser.changes.git import open_repository

        with suppress(BrowserError):  # without the repository, the output is taken at its word
            times |= Commits(open_repository(directory).git).times(names)
    return [_made_only(part, times) if part.stats.doubtful_commits else part for part in work]


def _made_only(part: Work, times: Mapping[str, int]) -> Work:
    began = int(part.stats.time)
    made = part.stats.commits.split()
    for sha in part.stats.doubtful_commits.split():
        if times.get(sha, began) < began:
            made.remove(sha)
    return replace(part, stats=part.stats._replace(commits=" ".join(made)))


def _with_family_tags(chosen: Iterable[Session], known: Mapping[str, Session]) -> Iterator[Session]:
    """Give subagents their parents' tags, since their work is part of what was tagged."""
    for session in chosen:
        tags = family_tags(session, known) if session.parent else None
        yield session._replace(tags=sorted(tags)) if tags else session


def _counted_turns(homes: OpenHomes, cuts: Sequence[float]) -> dict[str, list[TurnStats]]:
    """Return what counts for each session. An inherited turn counts in the session that ran it."""
    counted = _ask_homes(homes, lambda table: table.daily_sums(cuts))
    sessions = _counted_sessions(homes)
    sourceless = [
        session.id for session in sessions.values() if session.forked_from not in sessions
    ]
    inherited = _ask_homes(homes, lambda table: table.inherited(sourceless))
    if not inherited:
        return counted
    prompts = {row.prompt_checksum for rows in inherited.values() for row in rows}
    alike = _ask_homes(homes, lambda table: table.with_prompts(prompts))
    forks = [(sessions[session_id], rows) for session_id, rows in inherited.items()]
    for session_id, rows in adopted_turns(forks, chain(*alike.values())).items():
        counted[session_id] = rows + counted.get(session_id, [])
    return counted


def _counted_sessions(homes: OpenHomes) -> dict[str, Session]:
    """Return every session by its id. Of its copies in several homes, the listed one counts."""
    sessions: dict[str, Session] = {}
    for index in homes.library.homes:
        sessions |= index.sessions
    sessions.update(homes.sessions)
    return sessions


def _ask_homes(
    homes: OpenHomes, ask: Callable[[TurnStatsTable], dict[str, list[TurnStats]]]
) -> dict[str, list[TurnStats]]:
    """Ask each home for rows by session, and keep those of the copy that counts."""
    sessions = _counted_sessions(homes)
    answer = {}
    for index in homes.library.homes:
        if not index.sessions:
            continue
        with open_catalogue(index.home) as tables:
            by_session = ask(tables.turn_stats)
        for session_id, rows in by_session.items():
            if session_id in sessions and sessions[session_id].home == index.path:
                answer[session_id] = rows
    return answer


def _turn_filters(query: Query) -> list[list[Filter]]:
    """Return the query's groups that have only filters of time and model."""
    names = (*_TIME_FILTERS, "model")
    groups = []
    for group in query.groups:
        filters = [given for given in group if isinstance(given, Filter) and given.name in names]
        if len(filters) == len(group):
            groups.append(filters)
    return groups


def _period(given: Filter) -> periods.Period | None:
    if given.name == "on":
        return period_in(given.value)
    if given.name == "after":
        return periods.Period(periods.moment(given.value), math.inf)
    if given.name == "before":
        return periods.Period(-math.inf, periods.moment(given.value))
    return None


def _test(given: Filter, period: periods.Period | None, models: set[str]) -> Test:
    if period:
        return lambda stats: (period.start <= stats.time < period.end) != given.negated
    wanted = fold(given.value)
    exact = {model for model in models if wanted == fold(model)}
    fitting = exact or {model for model in models if wanted in fold(model)}
    return lambda stats: (stats.model in fitting) != given.negated


def stats_json(total: Figures, rows: Sequence[Figures]) -> public_json.Json:
    return {"total": _row(total), "rows": [{"label": row.label} | _row(row) for row in rows]}


def _row(figures: Figures) -> public_json.Json:
    share = figures.cache_share
    return {
        "sessions": figures.sessions,
        "turns": figures.turns,
        "commits": len(figures.commits),
        "added": figures.added,
        "removed": figures.removed,
        "tokens": public_json.tokens(figures.usage),
        "cache_share": None if share is None else round(share, 4),
        **public_json.cost(figures.cost),
    }


def report_on(homes: OpenHomes, query: str, by: str) -> str:
    """Report on the time that the query names, or else on the latest period with any work."""
    if not (work := work_matching(homes, query)):
        return "No work to report.\n"
    if any(given.name in _TIME_FILTERS for given in parse_query(query).filters):
        days = [part.day for part in work]
        span = " to ".join(dict.fromkeys([str(min(days)), str(max(days))]))
        return report(homes, Figures(span, work))
    period = by if by in PERIODS else "day"
    latest = grouped(work, period)[-1]
    return report(homes, Figures(group_title(latest.label, period), latest.work))


def report(homes: OpenHomes, figures: Figures) -> str:
    """Return Markdown for a stand-up: each repository's sessions, and where each got to."""
    parts = [f"# {_text(figures.label)}", _summary(figures)]
    for repo in grouped(figures.work, "repo", "turns"):
        sessions = sorted(grouped(repo.work, "session"), key=lambda row: row.work[0].stats.time)
        items = "\n".join(line for session in sessions for line in _item(homes, session))
        parts += [f"## {_text(repo.label)}", _summary(repo), items]
    if caveats := cost_caveats(figures):
        parts.append(f"*Cost: {'; '.join(caveats)}.*")
    return "\n\n".join(filter(None, parts)) + "\n"


def _summary(figures: Figures) -> str:
    cost = "" if figures.cost.dollars is None else price(figures.cost)
    return " · ".join(filter(None, [*work_done(figures), cost]))


def _item(homes: OpenHomes, figures: Figures) -> Iterator[str]:
    """Yield a session's lines. A subagent has none unless it committed: its parent tells of it."""
    session = figures.work[-1].session
    last = figures.work[-1].stats.turn
    if session.subagent and not figures.commits:
        return
    facts = ", ".join(filter(None, [line_counts(figures), *figures.commits]))
    yield f"- **{_text(session.title)}**" + (f" ({facts})" if facts else "")
    with suppress(BrowserError):
        transcript = homes.transcript(session)
        for turn, entries in transcript.read([transcript.turn(last)]):
            state = "" if turn.status == "completed" else f"({turn.status}) "
            # Masked before it is cut, since half a secret is not recognised.
            if outcome := state + _text(titles.outcome(entries, mask)):
                yield f"  - {outcome.strip()}"


def _text(text: str) -> str:
    return inline(mask(text))
