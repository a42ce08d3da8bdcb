"""Which checkpoint is of which turn. Where the agent named no turn, the time has to tell."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from operator import itemgetter

from codex_browser.changes.activity import Activity
from codex_browser.changes.checkpoints import Checkpoint
from codex_browser.model import Session, Turn

# A hook runs within moments of the prompt or the answer that sets it off.
_MOST_DELAY_SECONDS = 30

Timed = Sequence[tuple[float, Checkpoint]]


def match_checkpoints(
    checkpoints: Sequence[Checkpoint],
    session: Session,
    origin: Session,
    activities: Sequence[Activity],
) -> dict[tuple[str, str], Checkpoint]:
    """By a turn's id and the edge. One that might be of another turn is left out."""
    matched = {(each.turn, each.edge): each for each in checkpoints}
    own = _timed(checkpoints, session.id)
    sources = [_timed(checkpoints, each) for each in {origin.id, session.forked_from or origin.id}]
    previous_end = 0.0
    for activity in activities:
        turn = activity.turn
        for timed in sources if turn.inherited else [own]:
            for found in (_start(timed, activity, previous_end), _end(timed, turn)):
                if found and turn.id:
                    matched.setdefault((turn.id, found.edge), found)
        previous_end = turn.ended_at or previous_end
    return matched


def _timed(checkpoints: Sequence[Checkpoint], session: str) -> Timed:
    pairs = [(each.moment, each) for each in checkpoints if each.session == session and each.moment]
    return sorted(pairs, key=lambda pair: pair[0])


def _start(timed: Timed, activity: Activity, previous_end: float) -> Checkpoint | None:
    """A message in mid-turn fires the hook too, by when the turn may have changed something."""
    began, ended = activity.turn.started_at, activity.turn.ended_at
    if not (began and ended):
        return None
    earliest = max(previous_end, began - _MOST_DELAY_SECONDS)
    acted = (action.time for action in activity.actions if action.time)
    latest = min(ended, began + _MOST_DELAY_SECONDS, *acted)
    fitting = [(at, each) for at, each in _between(timed, earliest, latest) if each.edge == "start"]
    return min(fitting, key=lambda pair: abs(pair[0] - began))[1] if fitting else None


def _end(timed: Timed, turn: Turn) -> Checkpoint | None:
    """Return the first after its last answer or error, unless that is the next turn's start."""
    if turn.status not in ("completed", "failed") or not (ended := turn.ended_at):
        return None
    following = _between(timed, ended, ended + _MOST_DELAY_SECONDS)
    if not following:
        return None
    _, first = following[0]
    return first if first.edge == "end" else None


def _between(timed: Timed, earliest: float, latest: float) -> Timed:
    start = bisect_left(timed, earliest, key=itemgetter(0))
    return timed[start : bisect_right(timed, latest, key=itemgetter(0))]
