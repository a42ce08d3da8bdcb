"""What was done and what it cost, counted by the time of each turn."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import date

from codex_browser.base.errors import BrowserError
from codex_browser.catalogue.turn_stats import LedgerLine
from codex_browser.export.markdown import inline
from codex_browser.masking.secrets import mask
from codex_browser.model import public_json
from codex_browser.model.wording import price
from codex_browser.search import periods
from codex_browser.search.filters import Filter, period_in
from codex_browser.search.query import Query, parse_query
from codex_browser.search.tokenizer import fold
from codex_browser.service.browser import Browser
from codex_browser.sources import titles
from codex_browser.stats import phrases
from codex_browser.stats.figures import PERIODS, Figures, Ledger, Work, counted_lines, grouped

Test = Callable[[LedgerLine], bool]

_TIME_FILTERS = ("after", "before", "on")


def work_matching(browser: Browser, text: str) -> list[Work]:
    """Filters of time and model choose turns. The rest of the query chooses sessions."""
    query = parse_query(text)
    of_turns = _turn_filters(query)
    rest = query._replace(groups=[group for group in query.groups if group not in of_turns])
    sessions = browser.sessions.values() if rest.is_empty else browser.searcher.run(rest).results()
    counted = counted_lines(_ledgers(browser))
    work = [
        Work(session, line, date.fromtimestamp(line.time))
        for session in sessions
        for line in counted.get(session.id, ())
    ]
    models = {each.line.model or "" for each in work}
    for group in of_turns:
        tests = [(_test(given, models), given.negated) for given in group]
        work = [each for each in work if any(test(each.line) != no for test, no in tests)]
    return work


def _ledgers(browser: Browser) -> list[Ledger]:
    """Return the ledger of every session. Of its copies in several homes, the listed one counts."""
    ledgers: dict[str, Ledger] = {}
    for home in browser.library.homes:
        stored = home.ledgers() if home.sessions else {}
        for session in home.sessions.values():
            listed = browser.sessions.get(session.id, session)
            if listed.home == session.home:
                ledgers[session.id] = (session, stored.get(session.id, ()))
    return list(ledgers.values())


def _turn_filters(query: Query) -> list[list[Filter]]:
    names, found = (*_TIME_FILTERS, "model"), []
    for group in query.groups:
        filters = [each for each in group if isinstance(each, Filter) and each.name in names]
        if len(filters) == len(group):
            found.append(filters)
    return found


def _test(given: Filter, models: set[str]) -> Test:
    if given.name == "model":
        wanted = fold(given.value)
        exact = {model for model in models if wanted == fold(model)}
        fitting = exact or {model for model in models if wanted in fold(model)}
        return lambda line: line.model in fitting
    if given.name == "on":
        period = period_in(given.value)
        return lambda line: period.start <= line.time < period.end
    moment = periods.moment(given.value)
    return lambda line: (line.time >= moment) == (given.name == "after")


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


def report_on(browser: Browser, query: str, by: str) -> str:
    """On the time that the query names, or else on the latest day, week or month with any work."""
    if not (work := work_matching(browser, query)):
        return "No work to report.\n"
    if any(given.name in _TIME_FILTERS for given in parse_query(query).filters):
        days = [each.day for each in work]
        span = " to ".join(dict.fromkeys([str(min(days)), str(max(days))]))
        return report(browser, Figures(span, work))
    period = by if by in PERIODS else "day"
    latest = grouped(work, period)[-1]
    return report(browser, Figures(phrases.title(latest.label, period), latest.work))


def report(browser: Browser, figures: Figures) -> str:
    """Markdown for a stand-up: each repository's sessions, and where each of them got to."""
    parts = [f"# {_text(figures.label)}", _summary(figures)]
    for repo in grouped(figures.work, "repo", "turns"):
        sessions = sorted(grouped(repo.work, "session"), key=lambda row: row.work[0].line.time)
        items = "\n".join(line for each in sessions for line in _item(browser, each))
        parts += [f"## {_text(repo.label)}", _summary(repo), items]
    if caveats := phrases.caveats(figures):
        parts.append(f"*Cost: {'; '.join(caveats)}.*")
    return "\n\n".join(filter(None, parts)) + "\n"


def _summary(figures: Figures) -> str:
    cost = "" if figures.cost.dollars is None else price(figures.cost)
    return " · ".join(filter(None, [*phrases.done(figures), cost]))


def _item(browser: Browser, figures: Figures) -> Iterator[str]:
    """A subagent's work is in the sums, but it is its parent that tells of it."""
    session, last = figures.work[-1].session, figures.work[-1].line.turn
    if session.subagent and not figures.commits:
        return
    facts = ", ".join(filter(None, [phrases.lines(figures), *figures.commits]))
    yield f"- **{_text(session.title)}**" + (f" ({facts})" if facts else "")
    with suppress(BrowserError):
        transcript = browser.transcript(session)
        for turn, entries in transcript.read([transcript.turn(last)]):
            state = "" if turn.status == "completed" else f"({turn.status}) "
            # Masked before it is cut, since half a secret is not recognised.
            if outcome := state + _text(titles.outcome(entries, mask)):
                yield f"  - {outcome.strip()}"


def _text(text: str) -> str:
    return inline(mask(text))
