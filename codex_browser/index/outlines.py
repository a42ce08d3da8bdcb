"""A session's files and turns as the catalogue has them, and its summary from those."""

from collections.abc import Callable, Iterable, Sequence

from codex_browser.codex.home import Home
from codex_browser.codex.state import thread_row
from codex_browser.index.catalogue import Catalogue, Rollout
from codex_browser.sources.codex.rollout.files import rollout_key
from codex_browser.sources.codex.rollout.lineage import History, Outline, history
from codex_browser.sources.codex.rollout.summary import summarise


def stored_outline(catalogue: Catalogue, rollout: Rollout) -> Outline:
    header, _ = catalogue.head(rollout.id)
    return Outline(rollout.key, rollout.file.path, header, catalogue.passages(rollout.id))


def arrange(
    home: Home, files: Iterable[Outline], find: Callable[[str], Outline | None]
) -> tuple[list[Outline], History]:
    """A session's files, oldest first, and the history that runs through them."""
    own = sorted(files, key=lambda file: (file.header.created_at or 0, file.key))
    by_key, current = {file.key: file for file in own}, own[-1]
    if len(own) > 1:
        chosen = thread_row(home, current.header.id).get("rollout_path")
        current = by_key.get(rollout_key(str(chosen)), current)
    return own, history(own, current, lambda key: by_key.get(key) or find(key))


def summarise_sessions(home: Home, catalogue: Catalogue, changed: Sequence[Rollout]) -> None:
    """Write the summaries that depend on some rollouts: their own sessions' and their forks'."""
    affected, queue = {rollout.id: rollout for rollout in changed}, list(changed)
    while queue:
        forks = [r for r in catalogue.rollouts(base=queue.pop().key) if r.id not in affected]
        affected |= {fork.id: fork for fork in forks}
        queue += forks
    for session_id in {rollout.session for rollout in affected.values()}:
        _summarise(home, catalogue, session_id)


def _summarise(home: Home, catalogue: Catalogue, session_id: str) -> None:
    def find(key: str) -> Outline | None:
        return next((stored_outline(catalogue, base) for base in catalogue.rollouts(key=key)), None)

    rollouts = {rollout.key: rollout for rollout in catalogue.rollouts(session=session_id)}
    if not rollouts:
        catalogue.remove_session(session_id)
        return
    own, past = arrange(home, [stored_outline(catalogue, r) for r in rollouts.values()], find)
    ordered = [rollouts[file.key] for file in own]
    session = summarise(own, [r.file for r in ordered], past, all(r.done for r in ordered))
    session = session._replace(
        title=session.title or catalogue.head(ordered[0].id)[1],
        problem=next((r.problem for r in ordered if r.problem), session.problem),
    )
    for rollout in ordered:
        if rollout.turns_before != past.turns_before[rollout.key]:
            catalogue.update_rollout(rollout.id, turns_before=past.turns_before[rollout.key])
    passages = (passage for file in own for passage in file.passages if not passage.copied)
    catalogue.put_session(session, sorted({path for p in passages for path in p.changed}))
