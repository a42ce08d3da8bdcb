"""Summing a session up from its turns, whichever agent wrote them."""

from collections.abc import Sequence

from msgspec import Struct

from codex_browser.base import wsl
from codex_browser.base.display import one_line
from codex_browser.model import Agent, Home, Passage, Session, Turn, Usage, by_model
from codex_browser.sources import titles
from codex_browser.sources.passages import is_path
from codex_browser.sources.protocol import Arrangement, Outline

_MOST_KINDS = 10  # of unknown records, which are named


class Sums(Struct, frozen=True):
    """What a session's first turns add up to, so that an append need not go through them again."""

    turns: int = 0
    # Of the turns that were not undone:
    live_turns: int = 0
    compactions: int = 0
    last_check: str | None = None
    # Of those that are not inherited either:
    first_prompt: str = ""
    last_prompt: str = ""
    first_prompted: Passage | None = None
    added: int = 0
    removed: int = 0
    usage: Sequence[Usage] = ()  # with undone turns, which were paid for all the same

    def up_to(self, turns: Sequence[Turn], agent: Agent) -> "Sums":
        """Return the sums of these turns, which begin with those that are summed up already."""
        new = turns[self.turns :]
        live = [turn for turn in new if not turn.undone]
        own_turns = [turn for turn in live if not turn.inherited]
        in_effect = _passages_of(live)
        written = _passages_of(own_turns)
        paid = _passages_of([turn for turn in new if not turn.inherited])
        checks = [passage.check for passage in in_effect if passage.check]
        headlines = [self.first_prompt, self.last_prompt, *(turn.headline for turn in own_turns)]
        prompts = list(filter(None, headlines))
        prompted = (passage for passage in written if passage.prompted)
        spent = [usage for passage in paid for usage in passage.usage]
        return Sums(
            turns=len(turns),
            live_turns=self.live_turns + len(live),
            compactions=self.compactions + sum(passage.compactions for passage in in_effect),
            last_check=checks[-1] if checks else self.last_check,
            first_prompt=titles.title(prompts, agent),
            last_prompt=prompts[-1] if prompts else "",
            first_prompted=self.first_prompted or next(prompted, None),
            added=self.added + sum(passage.added for passage in written),
            removed=self.removed + sum(passage.removed for passage in written),
            usage=by_model([*self.usage, *spent]),
        )


NO_SUMS = Sums()


def summarise(
    home: Home, own: Sequence[Outline], arranged: Arrangement, earlier: Sums = NO_SUMS
) -> Session:
    """Return the session's row in the list, with all that follows from its turns."""
    session = arranged.session
    sums = earlier.up_to(arranged.turns, home.agent)
    title = one_line(session.name or "") or session.title or sums.first_prompt
    problems = [outline.problem for outline in own if outline.problem]
    stored = [passage for outline in own for passage in outline.passages]
    unknown = {kind for passage in stored for kind in passage.unknown_records}
    session = _with_limits(session, arranged.turns)
    return _with_last_turn(session, arranged.turns)._replace(
        agent=home.agent.name,
        home=home.path,
        cwd=wsl.local_path(session.cwd) if is_path(session.cwd) else None,
        title=title or _title_without_prompt(home, arranged.turns),
        own_title=bool(title) or not session.forked_from,
        first_prompt=sums.first_prompt or None,
        last_prompt=sums.last_prompt or None,
        handed_from=sums.first_prompted.handed_from if sums.first_prompted else None,
        added=sums.added,
        removed=sums.removed,
        turn_count=sums.live_turns if all(outline.complete for outline in own) else None,
        compactions=sums.compactions,
        context_left=home.agent.context_left(session.context_tokens, session.context_window),
        usage=sums.usage,
        skipped_lines=sum(passage.skipped for passage in stored),
        unknown_records=sorted(unknown)[:_MOST_KINDS],
        failing=sums.last_check == "failed",
        problem=problems[0] if problems else session.problem,
    )


def last_reading(turns: Sequence[Turn]) -> Passage | None:
    """Return the passage with the count of tokens that a resume would start from."""
    for turn in reversed(turns):
        reading: Passage | None = turn.gauge_reading
        if reading and not turn.undone:
            return reading
    return None


def _passages_of(turns: Sequence[Turn]) -> list[Passage]:
    return [passage for turn in turns for passage in turn.passages]


def _title_without_prompt(home: Home, turns: Sequence[Turn]) -> str:
    """Borrow an inherited or undone prompt, or else say what starts the session's turns."""
    if headlines := [turn.headline for turn in turns if turn.headline]:
        return titles.title(headlines, home.agent)
    return next((turn.trigger_label for turn in turns if turn.trigger_label), "")


def _with_limits(session: Session, turns: Sequence[Turn]) -> Session:
    own_turns = (turn for turn in reversed(turns) if not turn.inherited)
    latest_first = (passage for turn in own_turns for passage in reversed(turn.passages))
    for position, passage in enumerate(latest_first):
        if passage.limits:
            reported_at = passage.ended_at or passage.started_at or 0
            if position == 0 and passage.status == "unfinished":
                reported_at = session.updated_at
            return session._replace(limits=passage.limits, limits_at=reported_at)
    return session


def _with_last_turn(session: Session, turns: Sequence[Turn]) -> Session:
    turn = next((turn for turn in reversed(turns) if not turn.undone), None)
    if turn is None:
        return session
    if turn.status != "unfinished":
        return session._replace(failed=turn.status == "failed", turn_since=turn.ended_at)
    last = turn.passages[-1]
    return session._replace(
        unfinished=True,
        turn_since=turn.started_at,
        pending=last.pending,
        pending_is_question=last.pending_is_question,
        pending_since=last.pending_since,
        pending_may_ask=last.pending_may_ask,
    )
